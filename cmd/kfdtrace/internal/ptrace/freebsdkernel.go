package ptrace

import (
	"errors"
	"os/exec"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/recorder"
)

// freebsdCalls is FreeBSD's system calls, bare.
type freebsdCalls interface {
	// start starts cmd after PT_TRACE_ME.
	start(cmd *exec.Cmd) (pid int, err error)
	wait(pid int) (id int, status uint32, err error)
	kill(pid, sig int) error
	ptrace(req, id int, addr unsafe.Pointer, data int) error
	// threads is PT_GETNUMLWPS, then PT_GETLWPLIST.
	threads(pid int) ([]int32, error)
	// proceed is ptrace with the address whereItStopped.
	proceed(req, pid, sig int) error
}

// freebsdKernel stops a whole process for any of its threads. New threads are
// traced with it, and stop signals have no effect on it.
type freebsdKernel struct {
	sys freebsdCalls
	// traced holds the processes that have stopped, or are about to.
	traced map[int]bool
	// halfBorn holds the children whose birth only one side has reported. The
	// parent and the child each do, in either order.
	halfBorn map[int]bool
}

func newFreeBSD(sys freebsdCalls) *freebsdKernel {
	return &freebsdKernel{sys: sys, traced: make(map[int]bool), halfBorn: make(map[int]bool)}
}

func (k *freebsdKernel) launch(cmd *exec.Cmd) (int, error) {
	pid, err := k.sys.start(cmd)
	if err != nil {
		return 0, err
	}
	_, _, err = k.sys.wait(pid) // for the SIGTRAP that follows exec
	if err == nil {
		err = k.sys.ptrace(ptFollowFork, pid, nil, 1)
	}
	if err == nil {
		err = k.sys.proceed(ptSyscall, pid, 0)
	}
	if err != nil {
		_ = k.sys.kill(pid, sigKill) // it has run no instruction
		return 0, err
	}
	k.traced[pid] = true
	return pid, nil
}

func (k *freebsdKernel) wait() (stop, error) {
	pid, status, err := k.sys.wait(-1)
	if err != nil {
		return stop{}, err
	}
	code, fatal := int(status>>8&0xff), int(status&statusMask)
	if fatal != statusStopped {
		delete(k.traced, pid)
		if fatal != 0 {
			code = 128 + fatal
		}
		return stop{reason: ended, pid: pid, tid: pid, status: code}, nil
	}
	s, err := k.describe(pid, code)
	if wasKilled(busyAsKilled(err)) {
		return stop{pid: pid, tid: pid}, nil
	}
	if err != nil {
		_ = k.resume(stop{pid: pid}) // so that it can stop once more, to be detached
	}
	return s, err
}

// busyAsKilled allows for a process that is killed while stopped: until it has
// begun to exit, it counts as running, which is EBUSY.
func busyAsKilled(err error) error {
	if errors.Is(err, syscall.EBUSY) {
		return syscall.ESRCH
	}
	return err
}

// threadInfo takes a thread's id, or a process's for the thread that stopped it.
func (k *freebsdKernel) threadInfo(id int) (info lwpInfo, err error) {
	err = k.sys.ptrace(ptLWPInfo, id, unsafe.Pointer(&info), int(unsafe.Sizeof(info)))
	return info, err
}

// describe finds why a process has stopped with a signal.
func (k *freebsdKernel) describe(pid, sig int) (stop, error) {
	info, err := k.threadInfo(pid)
	if err != nil {
		return stop{}, err
	}
	s := stop{pid: pid, tid: int(info.tid)}
	call, traced := freebsdTraced[info.syscall]
	switch {
	case info.flags&plFlagChild != 0:
		k.noteBirth(pid)
		return s, k.sys.ptrace(ptFollowFork, pid, nil, 1) // a child does not inherit that
	case sig != sigTrap, info.flags&plFlagSI != 0:
		// This comes first: a thread that sleeps in a call still has plFlagSCE.
		s.signal = sig
	case info.flags&plFlagForked != 0:
		k.noteBirth(int(info.childPID))
	case info.flags&plFlagExec != 0:
		s.reason = executed
	case traced && info.flags&plFlagSCE != 0:
		return k.describeEntry(s, call)
	case traced && info.flags&plFlagSCX != 0:
		return k.describeReturn(s)
	}
	return s, nil
}

// noteBirth takes the first report of a child: by the second, it may have ended.
func (k *freebsdKernel) noteBirth(pid int) {
	if k.halfBorn[pid] {
		delete(k.halfBorn, pid)
		return
	}
	k.halfBorn[pid], k.traced[pid] = true, true
}

func (k *freebsdKernel) describeEntry(s stop, call capture.Call) (stop, error) {
	var args [6]uint64
	err := k.sys.ptrace(ptGetSCArgs, s.tid, unsafe.Pointer(&args), int(unsafe.Sizeof(args)))
	if err != nil || !freebsdConcernsFile(call, args) {
		return s, err
	}
	if call == capture.Ioctl {
		args[1] = uint64(linuxRequest(uint32(args[1])))
	}
	s.reason, s.call, s.args = entering, call, args
	return s, nil
}

func freebsdConcernsFile(call capture.Call, args [6]uint64) bool {
	switch call {
	case capture.Mmap:
		return args[3]&mapAnon == 0 && int32(args[4]) >= 0
	case capture.Fcntl:
		cmd := int32(args[1])
		return cmd == fDupFD || cmd == fDup2FD || cmd == fDupFDCloexec || cmd == fDup2FDCloexec
	}
	return true
}

// linuxRequest is the inverse of ioctl.Request.FreeBSD.
func linuxRequest(cmd uint32) uint32 {
	req := cmd &^ (iocVoid | iocOut | iocIn)
	if cmd&iocIn != 0 {
		req |= 1 << 30
	}
	if cmd&iocOut != 0 {
		req |= 1 << 31
	}
	return req
}

func (k *freebsdKernel) describeReturn(s stop) (stop, error) {
	var ret scRet
	err := k.sys.ptrace(ptGetSCRet, s.tid, unsafe.Pointer(&ret), int(unsafe.Sizeof(ret)))
	s.reason, s.result = returning, ret.values[0]
	switch ret.errno {
	case eJustReturn:
	case eRestart:
		s.errno = "ERESTARTSYS"
	default:
		s.errno = recorder.ErrnoName(freebsd.Errno(ret.errno).Err())
	}
	return s, err
}

func (k *freebsdKernel) read(s stop, addr uint64, b []byte) error {
	desc := ioDesc{op: piodReadD, remote: addr, local: unsafe.Pointer(&b[0]), size: uint64(len(b))}
	err := k.sys.ptrace(ptIO, s.pid, unsafe.Pointer(&desc), 0)
	if err == nil && desc.size != uint64(len(b)) {
		return syscall.EFAULT
	}
	return err
}

func (k *freebsdKernel) resume(s stop) error {
	err := busyAsKilled(k.sys.proceed(ptSyscall, s.pid, s.signal))
	if err != nil {
		delete(k.traced, s.pid) // it will not stop again
	}
	return err
}
