//go:build amd64 || arm64

package ptrace

import (
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const restriction = "security.bsd.unprivileged_proc_debug or security.bsd.allow_ptrace"

func newKernel() (kernel, error) { return newFreeBSD(system{}), nil }

// system implements [freebsdCalls] on the running kernel.
type system struct{}

func (system) start(cmd *exec.Cmd) (int, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	err := cmd.Start()
	if err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

func (system) wait(pid int) (int, uint32, error) {
	id, ws, err := wait4(pid, 0)
	return id, uint32(ws), err
}

func (system) kill(pid, sig int) error { return syscall.Kill(pid, syscall.Signal(sig)) }

func (system) ptrace(req, id int, addr unsafe.Pointer, data int) error {
	_, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, uintptr(req), uintptr(id), uintptr(addr), uintptr(data), 0, 0)
	return ptraceError(errno)
}

func (system) threads(pid int) ([]int32, error) {
	n, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, unix.PT_GETNUMLWPS, uintptr(pid), 0, 0, 0, 0)
	if errno != 0 || n == 0 {
		return nil, ptraceError(errno)
	}
	tids := make([]int32, n)
	_, _, errno = syscall.Syscall6(syscall.SYS_PTRACE, unix.PT_GETLWPLIST, uintptr(pid), uintptr(unsafe.Pointer(&tids[0])), n, 0, 0)
	return tids, ptraceError(errno)
}

func (system) proceed(req, pid, sig int) error {
	_, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, uintptr(req), uintptr(pid), whereItStopped, uintptr(sig), 0, 0)
	return ptraceError(errno)
}

func ptraceError(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError("ptrace", errno)
}
