//go:build linux || freebsd

package check

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// forkSharing makes a child that shares pages with this process, and that does
// nothing until end is called or this process dies. Package os cannot: its child
// shares all memory, and soon calls exec.
func forkSharing(pages []byte) (end func() error, err error) {
	if err := letChildrenInherit(pages); err != nil {
		return nil, err
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	pid, errno := forkAndWait(pipe, new(byte))
	_ = unix.Close(pipe[0]) // it was only the child's
	if errno != 0 {
		return nil, errors.Join(errno, unix.Close(pipe[1]))
	}
	return func() error {
		err := unix.Close(pipe[1])
		for err == nil {
			_, err = unix.Wait4(int(pid), nil, 0, nil)
			if !errors.Is(err, unix.EINTR) {
				break
			}
			err = nil
		}
		return err
	}, nil
}

// forkAndWait returns only in the parent. The child has no Go runtime to grow
// its stack or to schedule it, so it makes nothing but raw system calls.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkAndWait(pipe [2]int, buffer *byte) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall(sysFork, forkFlags, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(pipe[1]), 0, 0)
	_, _, _ = syscall.RawSyscall(unix.SYS_READ, uintptr(pipe[0]), uintptr(unsafe.Pointer(buffer)), 1)
	for {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT, 0, 0, 0)
	}
}
