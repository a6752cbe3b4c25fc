//go:build amd64 || arm64

package ptrace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"structs"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/capture"
)

const restriction = "kernel.yama.ptrace_scope or the container"

const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC |
	unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK

// syscallInfo is struct ptrace_syscall_info.
type syscallInfo struct {
	_     structs.HostLayout
	op    uint8
	arch  uint32
	_     [2]uint64
	value uint64 // the call's number on entry, and its result on exit
	args  [6]uint64
}

// linux stops each thread alone.
type linux struct {
	calls     map[int32]capture.Call
	arch      uint32
	processes map[int]int // by thread
	// ownSignal is set until the SIGCONT that launch sent has been dropped.
	ownSignal bool
}

func newKernel() (kernel, error) {
	k := &linux{calls: capture.LinuxCalls(), arch: unix.AUDIT_ARCH_X86_64, processes: make(map[int]int)}
	if runtime.GOARCH == "arm64" {
		k.arch = unix.AUDIT_ARCH_AARCH64
	}
	return k, nil
}

func request(req, tid int, data uintptr) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(req), uintptr(tid), 0, data, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("ptrace", errno)
	}
	return nil
}

func getSyscallInfo(tid int, info *syscallInfo) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(*info), uintptr(unsafe.Pointer(info)), 0, 0)
	if errno != 0 {
		return os.NewSyscallError("ptrace", errno)
	}
	return nil
}

func (k *linux) launch(cmd *exec.Cmd) (int, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	err := cmd.Start()
	if err != nil {
		return 0, err
	}
	pid := cmd.Process.Pid
	err = seize(pid)
	if err != nil {
		_ = cmd.Process.Kill() // it has run no instruction
		_ = cmd.Wait()
		return 0, err
	}
	k.ownSignal = true
	return pid, nil
}

// seize takes over a child that has asked to be traced, since only a seized
// process can be suspended by job control.
func seize(pid int) error {
	_, _, err := wait4(pid, 0)
	if err != nil {
		return err
	}
	err = getSyscallInfo(pid, new(syscallInfo))
	if errors.Is(err, unix.EIO) {
		return fmt.Errorf("%w: tracing with ptrace needs Linux 5.3 or later", errors.ErrUnsupported)
	}
	err = request(unix.PTRACE_DETACH, pid, uintptr(unix.SIGSTOP))
	if err != nil {
		return err
	}
	_, _, err = wait4(pid, unix.WUNTRACED)
	if err != nil {
		return err
	}
	err = request(unix.PTRACE_SEIZE, pid, options)
	if err != nil {
		return err
	}
	return unix.Kill(pid, unix.SIGCONT)
}

func (k *linux) wait() (stop, error) {
	tid, ws, err := wait4(-1, unix.WALL|unix.WNOTHREAD)
	if err != nil {
		return stop{}, err
	}
	if ws.Exited() || ws.Signaled() {
		s := stop{reason: ended, pid: k.processes[tid], tid: tid, status: ws.ExitStatus()}
		if ws.Signaled() {
			s.status = 128 + int(ws.Signal())
		}
		delete(k.processes, tid)
		return s, nil
	}
	s := stop{pid: k.processOf(tid), tid: tid}
	event, sig := int(ws>>16), syscall.Signal(ws>>8&0xff)
	switch {
	case sig == unix.SIGTRAP|0x80:
		return k.describeCall(s)
	case event == unix.PTRACE_EVENT_STOP && sig != unix.SIGTRAP:
		s.reason = suspended
	case event == unix.PTRACE_EVENT_EXEC:
		// The thread has taken the process's id, and its own ends unreported.
		former, _ := unix.PtraceGetEventMsg(tid) // it may have been killed
		if int(former) != tid {
			delete(k.processes, int(former))
		}
		s.reason = executed
	case event != 0: // the birth of a thread or a process
	case sig == unix.SIGCONT && k.ownSignal:
		k.ownSignal = false
	default:
		s.signal = int(sig)
	}
	return s, nil
}

// processOf finds a thread's process with signal 0, which is only a question.
// A process's first thread stops before it can start another.
func (k *linux) processOf(tid int) int {
	if k.processes[tid] != 0 {
		return k.processes[tid]
	}
	k.processes[tid] = tid
	for thread, pid := range k.processes {
		if thread == pid && !errors.Is(unix.Tgkill(pid, tid, 0), unix.ESRCH) {
			k.processes[tid] = pid
			break
		}
	}
	return k.processes[tid]
}

func (k *linux) describeCall(s stop) (stop, error) {
	var info syscallInfo
	err := getSyscallInfo(s.tid, &info)
	switch {
	case wasKilled(err):
	case err != nil:
		return s, err
	case info.arch != k.arch: // a 32-bit program has other numbers
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT:
		s.reason, s.result, s.errno = returning, info.value, capture.LinuxErrno(int64(info.value))
	case info.op == unix.PTRACE_SYSCALL_INFO_ENTRY:
		call, traced := k.calls[int32(info.value)]
		if traced && linuxConcernsFile(call, info.args) {
			s.reason, s.call, s.args = entering, call, info.args
		}
	}
	return s, nil
}

func linuxConcernsFile(call capture.Call, args [6]uint64) bool {
	switch call {
	case capture.Mmap:
		return args[3]&unix.MAP_ANONYMOUS == 0
	case capture.Fcntl:
		return int32(args[1]) == unix.F_DUPFD || int32(args[1]) == unix.F_DUPFD_CLOEXEC
	}
	return call != capture.Exec // it has a stop of its own
}

func (*linux) read(s stop, addr uint64, b []byte) error {
	local := []unix.Iovec{{Base: &b[0], Len: uint64(len(b))}}
	_, err := unix.ProcessVMReadv(s.tid, local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}, 0)
	return err
}

func (*linux) resume(s stop) error {
	if s.reason == suspended {
		return request(unix.PTRACE_LISTEN, s.tid, 0)
	}
	return request(unix.PTRACE_SYSCALL, s.tid, uintptr(s.signal))
}

// release leaves it to the kernel, which lets go when the tracing thread ends.
func (*linux) release() error { return nil }
