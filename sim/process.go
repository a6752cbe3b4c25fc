package sim

import (
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/simcause"
	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// A system is a machine and the kernel that it runs.
type system struct {
	machine *machine.Machine
	desc    *profile.Machine
	fault   *simfault.Fault // nil for a sound driver
}

// A process is a client of a system. It implements [simhook.Process].
type process struct {
	*system
	linux  *machine.Local
	driver ioctl.Driver // linux, under the fault and the personality
	stop   func()       // ends the personality
}

// newProcess adds a client. A disowned one is taken for another process.
func (s *system) newProcess(rules machine.Rules, disowned bool) (*process, error) {
	linux, err := s.machine.NewLocal(rules)
	if err != nil {
		return nil, err
	}
	p := &process{system: s, linux: linux, driver: linux, stop: func() {}}
	if s.fault != nil {
		p.driver = &broken{Driver: p.driver, fault: s.fault, process: p}
	}
	if disowned {
		p.driver = &broken{Driver: p.driver, fault: &simfault.Fault{Ioctl: func(simfault.Call) error { return syscall.EBADF }}}
	}
	if s.desc.FreeBSD {
		p.driver, p.stop = linuxkpi.Personality(p.driver, s.desc.Repaired, s.machine.Violate)
		p.stop = sync.OnceFunc(p.stop)
	}
	simhook.Attach(p.driver, s.machine)
	simhook.AttachProcess(p.driver, p)
	simcause.Attach(p.driver, linux.Cause)
	simnote.Attach(p.driver, linux.Listener())
	return p, nil
}

// isStablePort reports whether the kernel is FreeBSD's without MMU notifiers.
func (s *system) isStablePort() bool { return s.desc.FreeBSD && !s.desc.Repaired }

// spawn adds a client to which gokfd's own rules do not apply: it may be killed.
func (s *system) spawn(disowned bool) (ioctl.Driver, error) {
	p, err := s.newProcess(machine.Hardware, disowned)
	if err != nil {
		return nil, err
	}
	return p.driver, nil
}

func (p *process) Spawn() (ioctl.Driver, error) { return p.spawn(false) }

func (p *process) Exec() (ioctl.Driver, error) {
	p.Kill()
	return p.spawn(p.isStablePort() || p.fault != nil && p.fault.ExecKeepsRecord)
}

func (p *process) Kill() {
	defer p.stop()
	if p.isStablePort() || p.fault != nil && p.fault.NoExitCleanup {
		return // what it holds stays until the machine closes
	}
	p.linux.Exit()
	if p.fault != nil && p.fault.Exit != nil {
		p.fault.Exit(p)
	}
}

func (p *process) Moving(how simhook.Move) {
	if p.fault != nil && p.fault.MissesMove == how {
		p.linux.StrandPins()
	}
}

// broken is a driver with a fault.
type broken struct {
	ioctl.Driver
	fault   *simfault.Fault
	process *process
	opener  atomic.Int64 // the thread that first opened KFD
}

func (b *broken) Open(path string) (int, error) {
	if b.fault.Open != nil {
		if err := b.fault.Open(path); err != nil {
			return -1, err
		}
	}
	if path == ioctl.KFDPath {
		b.opener.CompareAndSwap(0, int64(linuxkpi.ThreadID()))
	}
	return b.Driver.Open(path)
}

func (b *broken) Topology() fs.FS {
	if b.fault.Topology == nil {
		return b.Driver.Topology()
	}
	return b.fault.Topology(b.Driver.Topology())
}

func (b *broken) Mmap(addr, size uintptr, fd int, offset uint64) error {
	const doorbellType = 3
	if b.fault.Mmap != nil {
		if answered, err := b.fault.Mmap(offset>>62 == doorbellType); answered {
			return err
		}
	}
	return b.Driver.Mmap(addr, size, fd, offset)
}

func (b *broken) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if b.fault.Ioctl == nil || arg == nil {
		return b.Driver.Ioctl(fd, req, arg)
	}
	return b.fault.Ioctl(simfault.Call{
		Request:     req,
		Arg:         unsafe.Slice((*byte)(arg), req.Size()),
		Process:     b.process,
		OtherThread: b.opener.Load() != int64(linuxkpi.ThreadID()),
		Serve:       func(arg []byte) error { return b.Driver.Ioctl(fd, req, unsafe.Pointer(unsafe.SliceData(arg))) },
		Kill:        killSelf,
	})
}

func killSelf() {
	self, err := os.FindProcess(os.Getpid())
	if err == nil && self.Kill() == nil {
		time.Sleep(time.Hour) // until the signal arrives
	}
}
