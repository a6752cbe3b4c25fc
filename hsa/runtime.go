// Package hsa runs kernels on AMD GPUs, with no ROCm and no cgo.
//
// [Open] a [Runtime], take a [Device], [Device.Load] compiled code, [Alloc]
// buffers, and queue copies and launches on a [Stream].
//
// Everything is safe for concurrent use. A call whose purpose is to wait takes
// a context. Others wait only in passing, as for room in a full ring, and give
// up with [ErrStalled] when the GPU makes no progress for a long time. A GPU's
// fault is a [*Fault], never the end of the process. The GPU never holds a
// pointer into the Go heap.
package hsa

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// The life of a runtime.
const (
	running  int32 = iota
	evicting       // Close has begun, and ends the calls that are under way
	draining       // only Close is left, and it may wait for the GPU
	closed
)

// A Runtime is a connection to the machine's GPUs, and the owner of all that is
// made from it.
type Runtime struct {
	config
	process *kfd.Process
	guard   bool // GOKFD_GUARD
	noSDMA  bool

	state atomic.Int32
	calls atomic.Int64 // under way, and so possibly touching mapped memory
	// epoch rises whenever the host learns that work has finished, or loads
	// code. A stream's next kernel must then acquire at system scope.
	epoch   atomic.Uint64
	frees   atomic.Uint64 // counts freed allocations, so that a replay need not look at each
	serving atomic.Bool   // some goroutine answers hostcalls

	evicted context.Context // ends when Close begins
	evict   context.CancelFunc
	closing sync.Mutex // held by Close

	mu      sync.Mutex   // held while a device is opened
	signals *signal.Pool // made with the first device
	devices list[*Device]
}

// Open connects to the driver. It wakes no GPU: [Runtime.Device] does. With no
// GPU to use, the error matches [ErrNoGPU] and says why.
func Open(options ...Option) (*Runtime, error) {
	c, err := configure(options)
	if err != nil {
		return nil, err
	}
	process, err := kfd.Open(c.driver)
	if err != nil {
		return nil, err
	}
	rt := &Runtime{
		config:  c,
		process: process,
		guard:   os.Getenv("GOKFD_GUARD") == "1",
		noSDMA:  os.Getenv("HSA_ENABLE_SDMA") == "0" || process.Capabilities().NoSDMA,
	}
	rt.epoch.Store(1)
	rt.evicted, rt.evict = context.WithCancel(context.Background())
	return rt, nil
}

// GPUs describes the visible GPUs, in the order of [Runtime.Device].
func (rt *Runtime) GPUs() []*topology.GPU { return rt.process.System().GPUs }

// Simulated reports whether the GPUs are the simulator's.
func (rt *Runtime) Simulated() bool { return rt.process.Capabilities().Simulated }

// Device returns a GPU, numbered as HIP does after ROCR_VISIBLE_DEVICES and
// HIP_VISIBLE_DEVICES. Asking again returns the same Device.
func (rt *Runtime) Device(index int) (*Device, error) {
	if err := rt.enter(); err != nil {
		return nil, err
	}
	defer rt.leave()
	if gpus := rt.GPUs(); index < 0 || index >= len(gpus) {
		return nil, invalid("there is no device %d: devices are numbered from 0, as kfdinfo lists them, and the visible ones are %v", index, gpus)
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for _, d := range rt.devices.all() {
		if d.index == index {
			return d, nil
		}
	}
	d, err := openDevice(rt, index)
	if err != nil {
		return nil, err
	}
	rt.devices.add(d)
	return d, nil
}

// DefaultDevice returns the first GPU that gokfd supports.
func (rt *Runtime) DefaultDevice() (*Device, error) {
	if err := rt.enter(); err != nil {
		return nil, err
	}
	defer rt.leave()
	return rt.Device(max(0, slices.IndexFunc(rt.GPUs(), (*topology.GPU).Supported)))
}

// Close lets queued work finish, runs the destructors of modules, and frees
// everything made from the runtime. Calls under way end with [ErrClosed]. If
// the GPU stalls, the work is dropped and the error is [ErrStalled]. What the
// driver refuses to release is tried again by the next Close.
func (rt *Runtime) Close() error {
	if rt == nil { // deferred before the error of Open was checked
		return nil
	}
	rt.closing.Lock()
	defer rt.closing.Unlock()
	if !rt.state.CompareAndSwap(running, evicting) {
		return rt.process.Close()
	}
	rt.evictCallers()
	rt.state.Store(draining)
	defer rt.state.Store(closed)

	var errs []error
	devices := rt.devices.all()
	for _, d := range devices {
		errs = append(errs, d.drain())
	}
	for _, d := range devices {
		errs = append(errs, d.closeQueues())
	}
	if rt.timeline != nil {
		errs = append(errs, rt.timeline.close())
	}
	if rt.signals != nil {
		rt.signals.Stop() // the process frees the signals, once its queues are gone
	}
	return errors.Join(append(errs, rt.process.Close())...)
}

// evictCallers returns when no other call can touch the runtime's memory.
func (rt *Runtime) evictCallers() {
	rt.evict()
	rt.mu.Lock()
	signals := rt.signals
	rt.mu.Unlock()
	if signals != nil && rt.calls.Load() > 0 {
		signals.Wake()
	}
	for rt.calls.Load() > 0 {
		time.Sleep(100 * time.Microsecond)
	}
	// Launch does not count itself. It tests the state under its queue's lock.
	for _, d := range rt.devices.all() {
		for _, q := range d.queues.all() {
			q.mu.Lock()
			q.unlock()
		}
	}
}

// enter begins a call that Close must wait for.
func (rt *Runtime) enter() error {
	if rt == nil {
		return invalid("the runtime is nil: make one with Open")
	}
	rt.calls.Add(1)
	if rt.state.Load() != running {
		rt.leave()
		return errRuntimeClosed
	}
	return nil
}

func (rt *Runtime) leave() { rt.calls.Add(-1) }

// setupContext bounds the creation of a queue.
func (rt *Runtime) setupContext() context.Context {
	if rt.state.Load() == draining {
		return context.Background()
	}
	return rt.evicted
}

func (rt *Runtime) warn(text string) { fmt.Fprintln(rt.output.Stderr, "gokfd:", text) }

// A list only grows, and is read without a lock. Its owner serialises add.
type list[T any] struct{ items atomic.Pointer[[]T] }

func (l *list[T]) all() []T {
	if items := l.items.Load(); items != nil {
		return *items
	}
	return nil
}

func (l *list[T]) add(item T) { l.items.Store(new(append(l.all(), item))) }
