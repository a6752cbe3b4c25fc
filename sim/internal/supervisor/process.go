//go:build linux && (amd64 || arm64)

package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/seccomp"
)

// A process is an address space that has opened a device. Like KFD's, it ends
// with exit or exec, and not with close.
type process struct {
	*machine.Process
	s        *Supervisor
	pid      int
	opener   int  // the thread that first opened a device
	disowned bool // the fault takes it for the program that it replaced
	// mem and maps, of /proc/PID, are tied to the address space: unlike the pid,
	// they can never come to mean another program's memory.
	mem, maps *os.File
	call      *seccomp.Call // the ioctl that is being served, unless it may sleep
	pidfd     int           // guarded by s.mu
	tripwire  [2]int
	// lastCaller is a thread through which /proc shows the descriptors, as the
	// first thread may have ended.
	lastCaller atomic.Int64
}

// processOf returns the caller's process, which is new on its first open.
func (s *Supervisor) processOf(call *seccomp.Call) (*process, error) {
	s.retire((*process).gone) // frees their memory, and their pids
	status, err := readFields(fmt.Sprintf("/proc/%d/status", call.Thread))
	if err != nil {
		return nil, err
	}
	pid := int(status.number("Tgid", 10))
	s.mu.Lock()
	p := s.processes[pid]
	s.mu.Unlock()
	if p != nil {
		return p, nil
	}

	p = &process{s: s, pid: pid, opener: call.Thread, disowned: s.known[pid], pidfd: -1, tripwire: [2]int{-1, -1}}
	if s.fault.ExecKeepsRecord {
		s.known[pid] = true
	}
	if err := p.attach(call); err != nil {
		p.release()
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes[pid] = p
	return p, nil
}

func (p *process) attach(call *seccomp.Call) (err error) {
	if p.mem, err = os.OpenFile(fmt.Sprintf("/proc/%d/mem", call.Thread), os.O_RDWR, 0); err != nil {
		return err
	}
	if p.maps, err = os.Open(fmt.Sprintf("/proc/%d/maps", call.Thread)); err != nil {
		return err
	}
	if fd, err := unix.PidfdOpen(p.pid, 0); err == nil { // it only saves time
		p.pidfd = fd
	}
	if err := unix.Pipe2(p.tripwire[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	// When one end of a pipe is closed, the kernel signals the owner of the
	// other. So the process dies with its GPU, even if nobody lives to kill it.
	for _, fd := range p.tripwire {
		if err := errors.Join(fcntl(fd, unix.F_SETOWN, p.pid), fcntl(fd, unix.F_SETSIG, int(unix.SIGKILL))); err != nil {
			return err
		}
	}
	if !call.Waiting() {
		return unix.ESRCH // all of that may refer to a stranger
	}
	if p.Process, err = p.s.machine.NewProcess(p, machine.Hardware); err != nil {
		return err
	}
	return p.arm(unix.O_ASYNC)
}

// arm sets the flags of the tripwire, which is live with O_ASYNC.
func (p *process) arm(flags int) error {
	return errors.Join(fcntl(p.tripwire[0], unix.F_SETFL, flags), fcntl(p.tripwire[1], unix.F_SETFL, flags))
}

func fcntl(fd, cmd, arg int) error {
	_, err := unix.FcntlInt(uintptr(fd), cmd, arg)
	return err
}

// retire ends the processes that match, and kills those of them that still run.
func (s *Supervisor) retire(match func(*process) bool) {
	var ended []*process
	s.mu.Lock()
	for pid, p := range s.processes {
		if match(p) {
			ended = append(ended, p)
			delete(s.processes, pid)
			maps.DeleteFunc(s.devices, func(_ int64, d *device) bool { return d.process == p })
		}
	}
	s.mu.Unlock()
	for _, p := range ended {
		p.release()
	}
}

func (p *process) release() {
	if p.gone() {
		_ = p.arm(0) // after exec the pid lives on; an open pipe takes the flags
	}
	closeAll(p.tripwire[:]...)
	if p.Process != nil {
		p.exit()
	}
	closeAll(p.pidfd)
	p.mem.Close()
	p.maps.Close()
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// usage returns what each process holds, as sysfs shows it.
func (s *Supervisor) usage() fs.FS {
	s.retire((*process).gone)
	s.mu.Lock()
	processes := maps.Clone(s.processes)
	s.mu.Unlock()
	files := fstest.MapFS{}
	for pid, p := range processes {
		files[fmt.Sprint(pid, "/queues")] = &fstest.MapFile{Mode: fs.ModeDir | 0o555}
		for name, text := range p.Usage() {
			files[fmt.Sprint(pid, "/", name)] = &fstest.MapFile{Data: []byte(text), Mode: 0o444}
		}
	}
	return files
}

// has reports whether a thread belongs to the process. Signal 0 is not sent.
func (p *process) has(thread int) bool {
	return thread == p.pid || unix.Tgkill(p.pid, thread, 0) == nil
}

// File implements [machine.Client].
func (p *process) File(fd int) *machine.File {
	if d := p.s.deviceOf(int(p.lastCaller.Load()), fd); d != nil && d.process == p {
		return d.file
	}
	return p.s.dmabufOf(int(p.lastCaller.Load()), fd)
}

// Identity implements [machine.Client].
func (p *process) Identity() (pid int, name string) {
	comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.pid)) // it may have ended
	return p.pid, strings.TrimSpace(string(comm))
}

// Kill implements [machine.Client].
func (p *process) Kill() bool {
	p.s.mu.Lock()
	defer p.s.mu.Unlock()
	if p.s.processes[p.pid] != p || p.gone() {
		return false
	}
	_, err := unix.Write(p.tripwire[1], []byte{0}) // data trips it too
	return err == nil
}

// fields is a file of /proc with lines like "Tgid:\t12".
type fields string

func readFields(path string) (fields, error) {
	data, err := os.ReadFile(path)
	return "\n" + fields(data), err
}

// number returns a field's value, or 0 if there is none.
func (f fields) number(name string, base int) uint64 {
	_, rest, _ := strings.Cut(string(f), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseUint(value, base, 64)
	return n
}
