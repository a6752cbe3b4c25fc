//go:build linux && (amd64 || arm64)

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/seccomp"
)

// A Supervisor serves one command and its descendants.
type Supervisor struct {
	machine  *machine.Machine
	fault    simfault.Fault
	cmd      *exec.Cmd
	listener *seccomp.Listener
	tree     *tree
	backing  fileID // of the machine's memory

	ended   context.Context // done when the command has ended
	end     context.CancelFunc
	workers sync.WaitGroup // every goroutine that uses the listener

	// These belong to the goroutine that serves.
	starter         int          // the thread that starts the command
	sighted, denied bool         // some process's memory could be read, and could not
	err             error        // why serving failed
	known           map[int]bool // the pids that have opened a device, if the fault keeps their records

	mu        sync.Mutex // guards the rest
	processes map[int]*process
	devices   map[int64]*device // by tag
	lastTag   int64
	dmabufs   map[fileID]*dmabuf
	waits     map[*wait]struct{}
}

// Start makes a machine and starts cmd on it. The command is killed if this
// process dies, and so is any descendant that has opened a device.
// cfg must have a Description.
func Start(cfg machine.Config, cmd *exec.Cmd) (*Supervisor, error) {
	return StartBroken(cfg, simfault.Fault{}, cmd)
}

// StartBroken is [Start], with a driver that has a fault.
func StartBroken(cfg machine.Config, fault simfault.Fault, cmd *exec.Cmd) (*Supervisor, error) {
	cfg.LowOffsets = true // a memfd refuses the kernel's
	m, err := machine.New(cfg)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{
		machine: m, fault: fault, cmd: cmd, known: map[int]bool{},
		processes: map[int]*process{}, devices: map[int64]*device{}, lastTag: firstTag(), waits: map[*wait]struct{}{},
	}
	s.dmabufs = map[fileID]*dmabuf{}
	s.backing = idOf(int(m.Backing().Fd()))
	s.tree = newTree(m, cfg.Description.Host, s.usage, func() { s.retire((*process).gone) })
	if fault.Topology != nil {
		s.tree.topology = fault.Topology(s.tree.topology)
	}
	if fault.Tune != nil {
		m.Tune(fault.Tune)
	}
	s.ended, s.end = context.WithCancel(context.Background())
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL

	started := make(chan error)
	go func() {
		// The command inherits its filter from this thread, which must not run
		// other goroutines, and whose end sends the parent-death signal.
		runtime.LockOSThread()
		started <- s.start()
		<-s.ended.Done()
	}()
	if err := <-started; err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Supervisor) start() (err error) {
	s.starter = unix.Gettid()
	if s.listener, err = seccomp.Install(rules(len(s.machine.GPUs()) > 1)); err != nil {
		return err
	}
	s.workers.Go(s.serve) // first, as starting the command may open files
	s.workers.Go(s.watch)
	return s.cmd.Start()
}

// Control returns the handle on the machine.
func (s *Supervisor) Control() simhook.Control { return s.machine }

// Wait is the command's Wait. It then kills the descendants that still use the
// machine, and releases everything.
func (s *Supervisor) Wait() error {
	err := s.cmd.Wait()
	s.close()
	if s.denied && !s.sighted {
		return errBlind
	}
	return cmp.Or(s.err, s.tree.err, err)
}

var errBlind = errors.New("the command saw no GPU, as its memory could not be read: " +
	"its file must be readable, kernel.yama.ptrace_scope at most 1, and process_vm_readv allowed in a container")

func (s *Supervisor) close() {
	s.end()
	if s.listener != nil {
		s.listener.Stop()
		s.workers.Wait()
		s.retire(func(*process) bool { return true })
		s.listener.Close()
	}
	s.closeDmabufs(func(*dmabuf) bool { return true })
	s.machine.Close()
	s.tree.remove()
}

// serve answers calls until there are no more. One that may sleep has another
// goroutine take over.
func (s *Supervisor) serve() {
	for {
		call, err := s.listener.Receive()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				s.err = err
			}
			return
		}
		switch call.Number {
		case unix.SYS_IOCTL:
			if maySleep(&call) {
				s.workers.Go(s.serve)
				s.ioctl(&call)
				return
			}
			s.ioctl(&call)
		case unix.SYS_MMAP:
			s.mmap(&call)
		case unix.SYS_FSTAT:
			s.statDescriptor(&call, int(int32(call.Args[0])), pathCall{action: statFile, arg: 1})
		default:
			s.pathCall(&call, pathCalls[call.Number])
		}
	}
}

// watchInterval bounds how late a signal reaches a thread in WAIT_EVENTS, and
// how long a dead process's queues run on.
const watchInterval = 20 * time.Millisecond

// watch looks for what no system call announces.
func (s *Supervisor) watch() {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.retire((*process).gone)
			s.closeDmabufs((*dmabuf).unused)
			s.interruptWaits()
		case <-s.ended.Done():
			return
		}
	}
}

// errnoOf returns the errno that a call reports for err.
func errnoOf(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	if errors.Is(err, fs.ErrNotExist) {
		return unix.ENOENT
	}
	return unix.EIO
}
