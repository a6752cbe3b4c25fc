//go:build linux && (amd64 || arm64)

package seccomp

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Listener receives the calls that a filter selects.
type Listener struct {
	fd   int
	stop int // an eventfd that interrupts Receive
}

// Install puts a filter on the calling thread, from which every process that
// the thread starts inherits it. A filter cannot be removed, so the caller must
// lock its goroutine to the thread and never unlock it.
//
// Once a call has been received, only a fatal signal interrupts it. Otherwise
// each signal would have the call made, and served, a second time.
func Install(rules []Rule) (*Listener, error) {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	fd, err := install(compile(rules))
	if err != nil {
		unix.Close(stop)
		return nil, fmt.Errorf("install a seccomp filter: %w%s", err, advice(err))
	}
	// Caller and server then take turns on one CPU. It is a hint, new in Linux 6.6.
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Listener{fd: fd, stop: stop}, nil
}

func install(filter []unix.SockFilter) (int, error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

func advice(err error) string {
	switch {
	case errors.Is(err, unix.EBUSY):
		return " (this process already has a supervisor, such as kfdsim, and Linux allows only one)"
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOSYS):
		return " (it takes Linux 5.19 or later, and no emulator such as gVisor or qemu-user)"
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return " (the container's security profile must allow the seccomp system call)"
	}
	return ""
}

// A Call is a system call whose thread waits for exactly one answer. Answers
// report no failure, as the only cause is that the thread has been killed.
type Call struct {
	l      *Listener
	id     uint64
	Thread int // the caller's thread id
	Number int
	Args   [6]uint64
}

// notification mirrors struct seccomp_notif.
type notification struct {
	_      structs.HostLayout
	id     uint64
	thread uint32
	_      uint32 // flags
	number int32
	_      uint32 // architecture
	_      uint64 // instruction pointer
	args   [6]uint64
}

// response mirrors struct seccomp_notif_resp.
type response struct {
	_     structs.HostLayout
	id    uint64
	value int64
	errno int32 // negated
	flags uint32
}

// addFD mirrors struct seccomp_notif_addfd.
type addFD struct {
	_         structs.HostLayout
	id        uint64
	flags     uint32
	source    uint32
	_         uint32 // the number to give it
	openFlags uint32
}

// Receive waits for the next call. It returns [io.EOF] after [Listener.Stop],
// or when no thread has the filter any more. One goroutine may use it at a time.
func (l *Listener) Receive() (Call, error) {
	for {
		fds := [...]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(l.stop), Events: unix.POLLIN}}
		switch _, err := unix.Poll(fds[:], -1); {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return Call{}, fmt.Errorf("poll the seccomp listener: %w", err)
		case fds[1].Revents != 0, fds[0].Revents&unix.POLLHUP != 0:
			return Call{}, io.EOF
		case fds[0].Revents&unix.POLLIN == 0: // POLLERR: a signal came in the way
			runtime.Gosched()
			continue
		}
		var n notification
		switch errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); errno {
		case 0:
			return Call{l: l, id: n.id, Thread: int(n.thread), Number: int(n.number), Args: n.args}, nil
		case unix.ENOENT: // a signal has withdrawn the call
		default:
			return Call{}, fmt.Errorf("receive from the seccomp listener: %w", errno)
		}
	}
}

// Stop ends Receive, now and in future.
func (l *Listener) Stop() {
	_, _ = unix.Write(l.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // an open eventfd takes it
}

// Close releases the listener, which must be idle. Selected calls then fail with ENOSYS.
func (l *Listener) Close() {
	unix.Close(l.fd)
	unix.Close(l.stop)
}

func (l *Listener) ioctl(req uintptr, arg unsafe.Pointer) unix.Errno {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), req, uintptr(arg)); errno != unix.EINTR {
			return errno
		}
	}
}

// Continue lets the kernel carry out the call.
func (c *Call) Continue() {
	r := response{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	_ = c.l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

// Return makes the call fail with errno or, if that is 0, return 0.
func (c *Call) Return(errno unix.Errno) {
	r := response{id: c.id, errno: -int32(errno)}
	_ = c.l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

// ReturnValue makes the call succeed with a result, such as a count of bytes.
func (c *Call) ReturnValue(value int64) {
	r := response{id: c.id, value: value}
	_ = c.l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

// ReturnFile makes the call return a new descriptor for the open file behind fd.
func (c *Call) ReturnFile(fd int, closeOnExec bool) {
	add := addFD{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd)}
	if closeOnExec {
		add.openFlags = unix.O_CLOEXEC
	}
	// A signal here withdraws the descriptor but leaves the call marked as
	// answered, so that it returns 0. Go's preemption sends signals.
	restore := blockSignals()
	errno := c.l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
	restore()
	if errno != 0 {
		c.Return(errno) // EMFILE, for one
	}
}

// AddFile gives the caller a new descriptor for the open file behind fd, and
// leaves the call waiting.
func (c *Call) AddFile(fd int, closeOnExec bool) (theirs int, err error) {
	add := addFD{id: c.id, source: uint32(fd)}
	if closeOnExec {
		add.openFlags = unix.O_CLOEXEC
	}
	defer blockSignals()()
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.l.fd), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&add)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func blockSignals() (restore func()) {
	var old unix.Sigset_t
	all := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	runtime.LockOSThread()
	// These calls fail only on a bad first argument.
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &old)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		runtime.UnlockOSThread()
	}
}

// Waiting reports whether the thread still waits for an answer, which shows
// that its id has not passed to another thread.
func (c *Call) Waiting() bool {
	return c.l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == 0
}
