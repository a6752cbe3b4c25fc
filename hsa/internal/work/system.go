package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// ErrRuntimeClosed is the error of every call once Close has begun.
var ErrRuntimeClosed = fmt.Errorf("runtime: %w", kfd.ErrClosed)

// The life of a system.
const (
	running  int32 = iota
	evicting       // Close has begun, and ends the calls that are under way
	draining       // only Close is left, and it may wait for the GPU
	closed
)

// A Config holds the options of a [System].
type Config struct {
	StallTimeout   time.Duration
	StackSize      int           // bytes for each work-item of a kernel with a dynamic stack
	Spin           time.Duration // of a wait, before it sleeps
	Args           ArgChoice
	Guard          bool
	NoSDMA         bool
	Stdout, Stderr io.Writer // nil discards
	Timeline       io.Writer // nil for none
}

// A System is the work of one runtime.
type System struct {
	config     Config
	process    *kfd.Process
	memory     *mem.System
	chores     chores
	text       text
	timeline   *recorder // nil for none
	gatekeeper gatekeeper

	state      atomic.Int32
	calls      atomic.Int64 // under way, and so possibly touching mapped memory
	background atomic.Int64 // goroutines that call the driver for the system

	evicted context.Context // ends when Close begins
	evict   context.CancelFunc
	closing sync.Mutex // held by Close

	opening sync.Mutex   // held while a device is opened
	signals *signal.Pool // made with the first device
	devices list[*Device]
}

// NewSystem returns a system that owns the process.
func NewSystem(process *kfd.Process, c Config) *System {
	s := &System{config: c, process: process}
	s.memory = mem.NewSystem(holder{s}, c.Guard, simnote.Of(process.Driver(), process.FD()))
	s.memory.StaleCoherent = slices.ContainsFunc(process.System().GPUs, keepsStaleCoherent)
	s.text.init(c.Stdout, c.Stderr)
	if c.Timeline != nil {
		s.timeline = newRecorder(c.Timeline)
	}
	s.evicted, s.evict = context.WithCancel(context.Background())
	s.gatekeeper.ctx, s.gatekeeper.cancel = context.WithCancel(context.Background())
	return s
}

func keepsStaleCoherent(node *topology.GPU) bool {
	chip := gfx.Of(node.Target, node.Override)
	isMI300A := node.Properties.Uint("device_id") == gfx.MI300A
	return isMI300A || chip != nil && chip.Family.StaleCoherent
}

// Memory returns the system's memory.
func (s *System) Memory() *mem.System { return s.memory }

// Running reports whether Close has not begun.
func (s *System) Running() bool { return s.state.Load() == running }

// Enter begins a call that Close must wait for.
func (s *System) Enter() error {
	s.calls.Add(1)
	if !s.Running() {
		s.Leave()
		return ErrRuntimeClosed
	}
	return nil
}

// Leave ends a call that [System.Enter] began.
func (s *System) Leave() { s.calls.Add(-1) }

// spawn runs f on a goroutine that Close waits for.
func (s *System) spawn(f func()) {
	s.background.Add(1)
	go func() {
		defer s.background.Add(-1)
		f()
	}()
}

// lifetime returns the context that ends a caller's wait when Close begins.
// Nothing ends those of Close itself.
func (s *System) lifetime() context.Context {
	if s.state.Load() == draining {
		return context.Background()
	}
	return s.evicted
}

// Close lets queued work finish, and frees everything. For each healthy device it
// first calls finish, which may queue some last work.
func (s *System) Close(finish func(*Device) error) error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if !s.Running() {
		return s.process.Close()
	}
	s.state.Store(evicting)
	s.evictCallers()
	s.state.Store(draining)
	defer s.state.Store(closed)

	s.dropUnsignalled()
	errs := s.drainDevices(finish)
	s.gatekeeper.end()
	if hasStalled := errors.Is(errors.Join(errs...), queue.ErrStalled); !hasStalled {
		errs = append(errs, s.awaitCalls())
	}
	s.chores.run()
	awaitZero(&s.background) // which may still be making a queue
	for _, d := range s.devices.all() {
		errs = append(errs, d.shutDown())
	}
	errs = append(errs, s.finishOutput())
	awaitZero(&s.background)
	if s.signals != nil {
		s.signals.Stop() // the process frees the signals, once its queues are gone
	}
	errs = append(errs, s.process.Close())
	return errors.Join(errs...)
}

// evictCallers returns when no other call can touch the runtime's memory.
func (s *System) evictCallers() {
	s.evict()
	s.opening.Lock()
	signals := s.signals
	s.opening.Unlock()
	if signals != nil && s.calls.Load() > 0 {
		signals.Wake()
	}
	// A launch by the short way does not count itself. It tests the state under
	// its queue's lock, which draining the queue also takes.
	awaitZero(&s.calls)
	awaitZero(&s.background)
}

// drainDevices waits for all devices at once, so that a hung one costs the
// others no time.
func (s *System) drainDevices(finish func(*Device) error) []error {
	devices := s.devices.all()
	errs := make([]error, len(devices))
	var unreported []int
	for i, d := range devices {
		if !d.stopped() || !d.failure.Load().reported.Load() { // a fault is not reported twice
			unreported = append(unreported, i)
		}
	}
	var draining sync.WaitGroup
	for _, i := range unreported {
		draining.Go(func() { errs[i] = devices[i].drain(finish) })
	}
	draining.Wait()
	return errs
}

func awaitZero(count *atomic.Int64) {
	for count.Load() > 0 {
		time.Sleep(100 * time.Microsecond)
	}
}
