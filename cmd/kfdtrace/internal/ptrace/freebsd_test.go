package ptrace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
)

func drain(t *testing.T, next func() (*trace.Record, error)) (records []*trace.Record) {
	t.Helper()
	for {
		r, err := next()
		if errors.Is(err, io.EOF) {
			return records
		} else if err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
}

func finish(t *testing.T, tracer *Tracer, status int) []*trace.Record {
	t.Helper()
	records := drain(t, tracer.Next)
	if got, err := tracer.Wait(); got != status || err != nil {
		t.Errorf("status %d (%v), want %d", got, err, status)
	}
	return records
}

// A report is what FreeBSD's wait4 and ptrace say of one stop. The scripts follow
// its sys_process.c, subr_syscall.c, kern_sig.c and kern_fork.c.
type report struct {
	pid     int
	status  uint32
	info    lwpInfo
	args    [6]uint64
	ret     scRet
	memory  map[uint64][]byte
	waiting bool // another thread has a stop to report
	killed  bool // before the tracer could look
	refused int  // a request that fails, if not 0
}

const (
	command, offspring   = 500, 501
	mainThread, helper   = 100001, 100002
	offspringThread      = 100003
	argAt, pathAt, kfdFD = 0x8000, 0x9000, 3
)

func stopped(pid int, tid int32, sig uint32, flags int32, number uint32) report {
	return report{pid: pid, status: sig<<8 | 0x7f, info: lwpInfo{tid: tid, event: 1, flags: flags, syscall: number}}
}

func enter(tid int32, number uint32, data []byte, args ...uint64) report {
	r := stopped(command, tid, sigTrap, plFlagSCE, number)
	copy(r.args[:], args)
	r.memory = map[uint64][]byte{argAt: data, pathAt: append(data, make([]byte, 64)...)}
	return r
}

func leave(tid int32, number uint32, data []byte, value uint64, errno int32) report {
	r := stopped(command, tid, sigTrap, plFlagSCX, number)
	r.ret, r.memory = scRet{values: [2]uint64{value}, errno: errno}, map[uint64][]byte{argAt: data}
	return r
}

func words(values ...uint32) []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, values)
	return b
}

// A script is a FreeBSD kernel that plays reports, and logs what else it is asked.
type script struct {
	reports []report
	now     report
	stopped bool // now has not been resumed
	log     []string
}

func (s *script) start(cmd *exec.Cmd) (int, error) {
	cmd.Process = new(os.Process)
	return command, nil
}

func (s *script) wait(int) (int, uint32, error) {
	if len(s.reports) == 0 {
		return 0, 0, syscall.ECHILD
	}
	if s.stopped && !s.now.killed {
		return 0, 0, errors.New("this wait would hang, since a process is still stopped")
	}
	s.now, s.reports = s.reports[0], s.reports[1:]
	s.stopped = s.now.status&0x7f == 0x7f
	return s.now.pid, s.now.status, nil
}

func (s *script) kill(pid, sig int) error {
	s.log = append(s.log, fmt.Sprint("kill ", pid, sig))
	return nil
}

func (s *script) threads(int) ([]int32, error) { return []int32{s.now.info.tid, helper}, nil }

func (s *script) proceed(req, pid, sig int) error {
	if s.now.killed {
		return syscall.EBUSY
	}
	s.stopped = false
	if req != ptSyscall || sig != 0 {
		name := map[int]string{ptSyscall: "syscall", ptContinue: "continue", ptDetach: "detach"}[req]
		s.log = append(s.log, fmt.Sprint(name, " ", pid, sig))
	}
	return nil
}

func (s *script) ptrace(req, id int, addr unsafe.Pointer, data int) error {
	r := &s.now
	switch {
	case r.killed:
		return syscall.EBUSY
	case req == r.refused:
		return syscall.EINVAL
	case req == ptLWPInfo && id != r.pid && id != int(r.info.tid):
		if r.waiting {
			(*lwpInfo)(addr).event = 1
		}
	case req == ptLWPInfo && data == 160:
		*(*lwpInfo)(addr) = r.info
	case req == ptGetSCArgs && r.info.flags&(plFlagSCE|plFlagSCX) != 0 && data == 48:
		*(*[6]uint64)(addr) = r.args
	case req == ptGetSCRet && r.info.flags&plFlagSCX != 0 && data == 24:
		*(*scRet)(addr) = r.ret
	case req == ptIO && (*ioDesc)(addr).op == piodReadD:
		d := (*ioDesc)(addr)
		d.size = uint64(copy(unsafe.Slice((*byte)(d.local), d.size), r.memory[d.remote]))
	case req == ptFollowFork && data == 1:
		s.log = append(s.log, fmt.Sprint("follow ", id))
	case req == ptSetEventMask && data == 4 && *(*int32)(addr) == 0:
	default:
		return syscall.EINVAL
	}
	return nil
}

// replay traces a script, and returns its records and its log.
func replay(t *testing.T, status int, reports ...report) (lines, log []string) {
	t.Helper()
	first := stopped(command, mainThread, sigTrap, plFlagSCX|plFlagExec, 59)
	s := &script{reports: append([]report{first}, reports...)}
	tracer, err := start(newFreeBSD(s), new(exec.Cmd), func(*trace.Record) {})
	if err != nil {
		t.Fatal(err)
	}
	defer tracer.Close()
	for _, r := range finish(t, tracer, status) {
		lines = append(lines, fmt.Sprint(r.PID, "/", r.TID, " ", r))
	}
	if len(s.reports) > 0 {
		t.Errorf("%d stops were never waited for", len(s.reports))
	}
	return lines, s.log
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFreeBSDCallsReadAsOnLinux(t *testing.T) {
	const getVersion, setEvent = 0x40084b01, 0x80084b0a
	const doorbells = 0xc000_0000_0000_0000
	lines, log := replay(t, 3,
		enter(mainThread, sysOpenat, []byte("/dev/kfd/0"), 0, pathAt), leave(mainThread, sysOpenat, nil, kfdFD, 0),
		enter(mainThread, sysOpen, []byte("/dev/drm/0"), pathAt), leave(mainThread, sysOpen, nil, 4, 0),
		enter(mainThread, sysOpen, []byte("/dev/drm/128"), pathAt), leave(mainThread, sysOpen, nil, 0, 13),
		stopped(command, helper, sigTrap, plFlagSCX, 455), // a new thread returns from thr_new
		enter(mainThread, sysIoctl, words(0, 0), kfdFD, getVersion, argAt),
		enter(helper, sysIoctl, words(5, 0), kfdFD, 0xffffffff_00000000|setEvent, argAt),
		stopped(command, helper, 30, plFlagSCE|plFlagSI, sysIoctl),      // a signal while it sleeps there
		stopped(command, helper, sigTrap, plFlagSCE|plFlagSI, sysIoctl), // and a real SIGTRAP
		leave(helper, sysIoctl, words(5, 0), 0, eRestart),
		leave(mainThread, sysIoctl, words(1, 22), 0, 0),
		enter(helper, sysIoctl, nil, kfdFD, setEvent, argAt), leave(helper, sysIoctl, nil, 0, 35),
		enter(mainThread, sysFcntl, nil, kfdFD, fDup2FDCloexec, 9), leave(mainThread, sysFcntl, nil, 9, 0),
		enter(mainThread, sysMmap, nil, 0, 0x2000, 3, 1, 9, doorbells), leave(mainThread, sysMmap, nil, 0x7000, 0),
		enter(mainThread, sysMmap, nil, 0, 0x2000, 3, mapAnon, 9), leave(mainThread, sysMmap, nil, 0x7000, 0),
		enter(mainThread, sysClose, nil, 9), leave(mainThread, sysClose, nil, 0, 0),
		enter(helper, sysIoctl, words(6, 0), kfdFD, setEvent, argAt),
		stopped(command, mainThread, sigTrap, plFlagSCX|plFlagExec, 59),
		enter(mainThread, sysClose, nil, kfdFD), leave(mainThread, sysClose, nil, 0, 0),
		report{pid: command, status: 3 << 8},
	)
	wantLines(t, lines,
		`500/100001 open(path="/dev/kfd/0") = ok {fd=3}`,
		`500/100001 open(path="/dev/drm/128") = EACCES`,
		"500/100002 SET_EVENT(fd=3 event_id=5) = ERESTARTSYS",
		"500/100001 GET_VERSION(fd=3) = ok {major_version=1 minor_version=22}",
		"500/100002 SET_EVENT(fd=3) = EAGAIN",
		"500/100001 mmap(fd=9 addr=0x7000 size=0x2000 offset=0xc000000000000000) = ok",
		"500/100001 close(fd=9) = ok",
		"500/100002 SET_EVENT(fd=3 event_id=6) = unfinished",
	)
	wantLines(t, log, "follow 500", "syscall 500 30", "syscall 500 5")
}

func TestFreeBSDRefusalEndsTheTraceAndNotTheCommand(t *testing.T) {
	call := enter(mainThread, sysClose, nil, kfdFD)
	call.refused = ptGetSCArgs
	s := &script{reports: []report{
		stopped(command, mainThread, sigTrap, plFlagSCX|plFlagExec, 59), call, stopped(command, mainThread, sigStop, plFlagSI, 0),
	}}
	tracer, err := start(newFreeBSD(s), new(exec.Cmd), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer tracer.Close()
	if _, err := tracer.Wait(); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("Wait: %v", err)
	}
	wantLines(t, s.log, "follow 500", "kill 500 17", "detach 500 0")
}

func TestFreeBSDRequestsTurnBack(t *testing.T) {
	for _, req := range []ioctl.Request{ioctl.AMDKFD_IOC_GET_VERSION, ioctl.AMDKFD_IOC_ACQUIRE_VM, ioctl.AMDKFD_IOC_CREATE_QUEUE, 0x4b33} {
		cmd, _ := req.FreeBSD()
		if got := linuxRequest(cmd); got != uint32(req) {
			t.Errorf("%#x became %#x, want %#x", cmd, got, uint32(req))
		}
	}
}

func TestFreeBSDChildren(t *testing.T) {
	forked := stopped(command, mainThread, sigTrap, plFlagSCX|plFlagForked, 2)
	forked.info.childPID = offspring
	born := stopped(offspring, offspringThread, sigStop, plFlagSCX|plFlagChild, 2)
	asked := stopped(offspring, offspringThread, sigStop, plFlagSI, 0)
	tooSoon := asked
	tooSoon.waiting = true
	killed := born
	killed.killed = true
	commandDies, childDies := report{pid: command, status: 0x80 | 6}, report{pid: offspring, status: sigKill}

	for name, c := range map[string]struct {
		reports []report
		log     []string
	}{
		"ends before its parent reports": {[]report{born, childDies, forked, commandDies}, []string{"follow 501"}},
		"is killed while stopped":        {[]report{forked, killed, childDies, commandDies}, nil},
		"reports after the command ends": {[]report{forked, commandDies, born, asked},
			[]string{"kill 501 17", "follow 501", "continue 501 0", "detach 501 0"}},
		"ends while it is let go": {[]report{forked, born, commandDies, childDies}, []string{"follow 501", "kill 501 17"}},
		"has more stops to report": {
			[]report{forked, born, commandDies, tooSoon, stopped(offspring, offspringThread, 15, plFlagSI, 0), asked},
			[]string{"follow 501", "kill 501 17", "continue 501 0", "kill 501 17", "continue 501 15", "detach 501 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, log := replay(t, 128+6, c.reports...)
			wantLines(t, log[1:], append([]string{}, c.log...)...)
		})
	}
}
