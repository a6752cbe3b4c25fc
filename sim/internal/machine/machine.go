// Package machine is the simulator's machinery: Linux's amdkfd and the GPUs
// behind it, serving any number of processes.
//
// One mutex guards a machine. Ioctls take it on the caller's goroutine. One
// scheduler goroutine polls the doorbells and steps every queue under it. Only
// kernel code runs outside it, on a goroutine for each dispatch.
//
// The engines also serve a real kernel, through a [Space].
//
// Comments name the functions of Linux that a handler answers for.
package machine

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/sim/internal/profile"
	"github.com/gokfd/gokfd/sim/internal/shm"
)

// Config describes a machine.
type Config struct {
	// Description gives the GPUs and their topology tree.
	Description *profile.Machine
	// Topology, a KFD topology tree, is replayed if there is no Description.
	Topology fs.FS
	// Minor is the KFD minor version; 0 means 17.
	Minor uint32
	// Early selects the rules of kernels before January 2026.
	Early bool
	// Null completes packets at once, unchecked, and runs no kernel or copy.
	Null bool
	// Seed picks the timing. With 0, a packet never runs before its doorbell,
	// and no interrupt is lost.
	Seed uint64
	// Sanitize reports the mistakes of kernels themselves.
	Sanitize bool
	// LowOffsets makes every mmap offset a plain offset into [Machine.Backing].
	LowOffsets bool
	// OnViolation, if set, is called for each violation, with the machine locked.
	OnViolation func(Violation)
	// OnMessage, if set, is called likewise for each line of the kernel log.
	OnMessage func(string)
	Observer  Observer
}

// The KFD minor versions that changed something here.
const (
	minorDmabufExport  = 12
	minorRuntimeEnable = 13 // before it, a packet of an unknown type sets a reset's event
	minorTargetXCC     = 13
	minorEventAge      = 14 // and the data of a reset's event
	minorHighTrapPages = 15 // which leaves the GPU addresses under 0x4000 to the client
	minorQueueChecks   = 17 // of a queue's buffers
	minorProcessFlags  = 18 // which change no result here
	minorSecondary     = 19 // processes, which have no USERPTR or SVM memory
	minorMetadataRing  = 22 // for which there must be room behind an AQL ring
	minorProfiler      = 23 // which answers as to a user without CAP_PERFMON
)

// A Machine is a kernel and its GPUs. It implements [simhook.Control].
type Machine struct {
	cfg   Config
	gpus  []*gpu
	nodes int    // CPUs and GPUs
	ram   uint64 // bytes
	boot  time.Time

	kick    chan struct{} // wakes the scheduler
	stopped chan struct{} // closed when it has ended
	held    atomic.Bool   // it is to step no queue

	mu           sync.Mutex // guards the fields below, and all that they lead to
	kernelDone   sync.Cond  // a dispatch has returned, or its waves have stopped or may go on
	closed       bool
	backing      *shm.File
	signalled    chan struct{} // closed to interrupt the waits that sleep now
	knobs        simhook.Knobs
	count        simhook.Counters
	engineBytes  map[simhook.Engine]uint64
	dice         dice
	processes    []*Process
	queues       []*queue
	turn         int // the index of the one to step next
	serial       int // of the next queue
	commandBytes int // of PM4, that all queues have read ahead
	spaces       spaces
	running      int // dispatches
	report       report
	spare        [][]byte // snapshots of chunks, for reuse
}

var _ simhook.Control = (*Machine)(nil)

// New starts a machine.
func New(cfg Config) (*Machine, error) {
	cfg.Minor = cmp.Or(cfg.Minor, profile.DefaultMinor)
	cfg.Early = cfg.Early || cfg.Minor < minorQueueChecks
	if cfg.Null {
		cfg.Seed = 0
	}
	m := &Machine{
		cfg:       cfg,
		boot:      time.Now().Add(-time.Hour), // so that no clock is near 0
		kick:      make(chan struct{}, 1),
		stopped:   make(chan struct{}),
		signalled: make(chan struct{}),
		dice:      newDice(cfg.Seed),
		spaces:    spaces{room: newRoom()},
	}
	m.kernelDone.L = &m.mu
	if err := m.addDevices(); err != nil {
		return nil, fmt.Errorf("simulated topology: %w", err)
	}
	var err error
	if m.backing, err = shm.New(); err != nil {
		return nil, err
	}
	go m.schedule()
	return m, nil
}

// Backing returns the sparse file that holds every process's buffers and doorbells.
func (m *Machine) Backing() *os.File { return m.backing.OS() }

// Close ends every process and stops the machine.
func (m *Machine) Close() {
	m.lockStill()
	m.closed = true
	processes := slices.Clone(m.processes)
	m.mu.Unlock()
	for _, p := range processes {
		p.Exit()
	}
	m.wake()
	<-m.stopped
	for _, g := range m.gpus {
		for _, l := range g.listeners {
			l.stream.Close()
		}
	}
	m.backing.Close()
}

// Counters implements [simhook.Control].
func (m *Machine) Counters() simhook.Counters {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.count
	c.Queues = uint64(len(m.queues))
	for _, p := range m.processes {
		c.Events += uint64(len(p.events))
		for s := range p.reserved.all() {
			c.ReservedBytes += s.size()
		}
		for _, v := range p.vms {
			c.Buffers += uint64(len(v.handles.items))
			c.GPUMappings += uint64(v.mapped.count)
		}
	}
	for _, g := range m.gpus {
		c.VRAMBytes += g.vramUsed
	}
	return c
}

// Tune implements [simhook.Control].
func (m *Machine) Tune(edit func(*simhook.Knobs)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit(&m.knobs)
	m.wake()
}

// Hold implements [simhook.Control].
func (m *Machine) Hold(still bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held.Store(still)
	m.wake()
}

// InterruptWaits implements [simhook.Control].
func (m *Machine) InterruptWaits() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.signalled)
	m.signalled = make(chan struct{})
}

// hasLimits reports whether the kernel has the minimum ring size and the check
// of the aperture count. Both were backported as far as Linux 6.1.
func (m *Machine) hasLimits() bool { return !m.cfg.Early || m.cfg.Minor < minorQueueChecks }

// linux73 reports whether the kernel has the changes after Linux 6.12 that came
// with no version of their own. It refuses to open /dev/kfd with no visible GPU, to
// map an inherited /dev/kfd or the event page, to make a signal event before the
// event page, and to wait for over 4,096 events. A reset unmaps doorbells, and
// RUNTIME_ENABLE times out on a sleeping GPU.
func (m *Machine) linux73() bool { return m.cfg.Minor >= minorLinux73 }

// Leaks implements [simhook.Control].
func (m *Machine) Leaks() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var leaks []string
	for _, p := range m.processes {
		leaks = append(leaks, p.leaks()...)
	}
	return leaks
}
