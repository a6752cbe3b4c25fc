package work

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/hsa/trap"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// An Owner is what a user knows a device by.
type Owner interface {
	// String names the device.
	String() string
	// Describe makes the device's lasting error of what has stopped it. objects
	// are the addresses of the kernels that may not have finished, oldest first.
	Describe(cause error, objects []uint64) error
	// KernelNames names the first few kernels whose descriptors are at some addresses.
	KernelNames(objects []uint64) []string
}

// A Device is the work of one GPU.
type Device struct {
	system   *System
	index    int
	owner    Owner
	gpu      *kfd.GPU
	chip     *gfx.Target
	memory   *mem.GPU
	lds      uint64                        // bytes for a workgroup
	hostLink func() (topology.Link, error) // reads the topology once

	failure  atomic.Pointer[failure] // sticky
	lastPoll atomic.Int64            // when a query last asked the kernel for faults
	clock    atomic.Pointer[kfd.Clock]

	epoch   epoch
	queues  queues
	rings   list[*ring]
	routes  routes
	copiers copiers
	blit    lazy[blitCode]
	heap    lazy[mem.View] // the state of device malloc

	peers       peers
	calls       pendingCalls
	unsignalled atomic.Int64 // its gates that wait for a host event

	mu        sync.Mutex // guards printouts
	printouts printouts  // of all its streams
}

// Open wakes a GPU, which the user knows by an index, unless that has been done. newOwner is called
// for a new device only, and before anything can fail on it.
func (s *System) Open(index int, node *topology.GPU, newOwner func(*Device) Owner) (*Device, error) {
	if d := s.opened(index); d != nil {
		return d, nil
	}
	d, isNew, err := s.openOnce(index, node, newOwner)
	if isNew {
		d.warnOfOverride(node) // outside s.opening, since the user's writer may block
	}
	return d, err
}

func (s *System) openOnce(index int, node *topology.GPU, newOwner func(*Device) Owner) (_ *Device, isNew bool, _ error) {
	s.opening.Lock()
	defer s.opening.Unlock()
	if d := s.opened(index); d != nil {
		return d, false, nil
	}
	var gpu *kfd.GPU
	acquire := func() (err error) {
		gpu, err = s.process.Acquire(node)
		return err
	}
	patience, host := waiter{system: s, direct: true}, mem.Place{Host: true}
	if err := s.memory.Retry(patience, host, acquire, nil); err != nil {
		return nil, false, err
	}
	d := &Device{system: s, index: index, gpu: gpu, chip: gfx.Of(node.Target, node.Override)}
	d.lds = node.Properties.Uint("lds_size_in_kb") << 10
	d.hostLink = sync.OnceValues(gpu.HostLink)
	d.epoch.number.Store(1)
	d.queues.init(d)
	d.routes.init(node)
	d.copiers.making = newTurn()
	d.blit.making = newTurn()
	d.heap.making = newTurn()
	d.memory = s.memory.NewGPU(gpu)
	d.owner = newOwner(d)
	if err := s.memory.Retry(patience, host, d.prepare, nil); err != nil {
		return nil, false, err
	}
	s.memory.Add(d.memory)
	s.devices.add(d)
	return d, true, nil
}

// warnOfOverride only warns, since simple kernels do run on the wrong chip.
func (d *Device) warnOfOverride(node *topology.GPU) {
	model := gfx.ByVersion(node.Override.Version())
	if model == nil || d.chip.Resembles(model) {
		return
	}
	d.system.warn(fmt.Sprintf("%s makes a %v pass as %v, whose instructions differ, so kernels may fail or give wrong results; unset it, and compile for %[2]v",
		node.OverrideBy, node.Target, node.Override))
	d.system.awaitWarnings(InPassing)
}

func (s *System) opened(index int) *Device {
	for _, d := range s.devices.all() {
		if d.index == index {
			return d
		}
	}
	return nil
}

// prepare is called with s.opening held.
func (d *Device) prepare() error {
	s := d.system
	if err := d.Err(); err != nil { // from before this runtime
		return err
	}
	if s.signals == nil {
		s.signals = signal.NewPool(d.gpu)
		s.signals.SetSpin(s.config.Spin)
	}
	if err := s.signals.Share(d.gpu); err != nil {
		return err
	}
	if err := d.installTrapHandler(); err != nil {
		return err
	}
	if s.timeline == nil {
		return nil
	}
	_, err := d.readClock()
	return err
}

// installTrapHandler does without a handler that could tell no one.
func (d *Device) installTrapHandler() error {
	err := trap.Install(d.gpu)
	if errors.Is(err, errors.ErrUnsupported) && !d.system.process.ReportsTraps() {
		return nil
	}
	return err
}

// Owner returns what the device was opened for.
func (d *Device) Owner() Owner { return d.owner }

// OwnerOf returns the owner of the device that has the memory, or nil.
func (s *System) OwnerOf(g *mem.GPU) Owner {
	if d := s.deviceOf(g); d != nil {
		return d.owner
	}
	return nil
}

// Chip returns the device's row in the table of targets.
func (d *Device) Chip() *gfx.Target { return d.chip }

// LDS returns the bytes of LDS that a workgroup can have.
func (d *Device) LDS() uint64 { return d.lds }

// Memory returns the device's memory.
func (d *Device) Memory() *mem.GPU { return d.memory }

// readClock asks the driver only once.
func (d *Device) readClock() (*kfd.Clock, error) {
	if clock := d.clock.Load(); clock != nil {
		return clock, nil
	}
	clock, err := d.gpu.Clock()
	if err != nil {
		return nil, err
	}
	d.clock.Store(&clock)
	return &clock, nil
}

// busy appends fences that together follow all work in the device's hardware
// queues. It never waits.
func (d *Device) busy(fences []*fence) []*fence {
	for _, r := range d.rings.all() {
		if f := r.tail(); !f.finished() {
			fences = append(fences, f)
		}
	}
	for _, c := range d.copiers.live.all() {
		if f := c.last.Load(); !f.finished() {
			fences = append(fences, f)
		}
	}
	return fences
}

// Sync waits for all that has been queued on the device's streams, which includes
// the other devices' work that they wait for.
func (d *Device) Sync(limit Limit) error {
	text := d.expectedPrintouts() // first, so that the wait covers their kernels
	debts := d.epoch.debts.Load()
	expected := d.expectedFences()
	if err := d.awaitQueues(limit); err != nil {
		return err
	}
	var lost error
	for _, f := range expected {
		err := d.awaitFence(limit, "waiting for the device's work", f)
		switch {
		case errors.Is(err, errNeverFinishes) && !d.stopped():
			d.forgetFence(f) // the device goes on, and its stream has the error for good
			lost = err
		case err != nil:
			return err
		}
	}
	if lost != nil {
		return lost
	}
	neverPrints := func(p *printout) bool { return !p.fence.over() } // as an earlier Sync has reported
	d.epoch.settle(debts)
	return d.settle(limit, slices.DeleteFunc(text, neverPrints), d)
}

func (d *Device) awaitQueues(limit Limit) error {
	for _, f := range d.busy(nil) {
		if err := d.awaitFence(limit, "waiting for the device's work", f); err != nil {
			return err
		}
	}
	return nil
}

// awaitFence waits for a fence of the device, or for one that it has followed.
func (d *Device) awaitFence(limit Limit, stage string, f *fence) error {
	if f.finished() {
		return nil
	}
	wait, source := gpuWait{stage: stage, engine: f.engine, signal: f.signal}, f.engine.dev
	if source == d {
		return d.await(limit, wait, f.finished)
	}
	if err := d.await(limit, wait, func() bool { return f.finished() || source.problem() != nil }); err != nil {
		return err
	}
	if f.finished() {
		return nil
	}
	return d.neverFinishes(source)
}

var errNeverFinishes = errors.New("waits for work that will never finish")

// neverFinishes is the error of a stream of d that waits for a failed device.
func (d *Device) neverFinishes(source *Device) error {
	if err := d.knownFailure(); err != nil {
		return err
	}
	return fmt.Errorf("a stream of %v %w: %w", d.owner, errNeverFinishes, source.knownFailure())
}

// pollSource is [Device.poll] for a device that a stream of d waits for.
func (d *Device) pollSource(source *Device) error {
	if source == d || source.problem() == nil {
		return nil
	}
	return d.neverFinishes(source)
}

// await waits until done holds, or the device fails.
func (d *Device) await(limit Limit, w gpuWait, done func() bool) error {
	condition := func() (bool, error) {
		if done() {
			return true, nil
		}
		if p := d.problem(); p != nil {
			return false, p
		}
		return false, nil
	}
	err := d.system.awaitGPU(limit, w, condition, func() uint64 { return progress(d, w.engine.dev) })
	if p, ok := errors.AsType[*problem](err); ok {
		d.system.text.queue.Order() // a failed assertion has printed
		return d.fail(p)
	}
	return err
}

// noteFinished follows the host's seeing that work has finished. A short kernel
// may signal before its fault is reported, so that is no proof that it succeeded.
func (d *Device) noteFinished(acquiredBy *Device) error {
	d.system.noteProgress(acquiredBy)
	return d.Err()
}

// noteProgress is noteFinished with no look at a device. For acquiredBy, see [System.newEpoch].
func (s *System) noteProgress(acquiredBy *Device) {
	s.newEpoch(acquiredBy)
	if s.text.inUse.Load() {
		s.text.queue.Order()
	}
	s.chores.run()
}

// settle is noteFinished, and then waits until the work's text is out.
func (d *Device) settle(limit Limit, text printouts, acquiredBy *Device) error {
	if err := d.noteFinished(acquiredBy); err != nil {
		return err
	}
	return d.system.awaitPrintouts(limit, text)
}

// drain finishes the device's work for Close.
func (d *Device) drain(finish func(*Device) error) error {
	finishErr := finish(d)
	if errors.Is(finishErr, queue.ErrStalled) || d.stopped() {
		return cmp.Or(finishErr, d.Err())
	}
	if err := d.awaitQueues(InPassing); err != nil {
		return errors.Join(finishErr, err)
	}
	_ = d.system.process.PollFaults() // a last look, for a fault that no wait has slept through
	return errors.Join(finishErr, d.noteFinished(nil))
}

// shutDown takes all the device's queues off the GPU, and drops their work.
func (d *Device) shutDown() error {
	var errs []error
	for _, r := range d.rings.all() {
		errs = append(errs, r.queue.shutDown())
	}
	for _, c := range d.copiers.live.all() {
		errs = append(errs, c.shutDown())
	}
	return errors.Join(errs...)
}

// isShutDown reports whether the device has failed, and none of its queues is left.
func (d *Device) isShutDown() bool {
	return d.stopped() && len(d.rings.all()) == 0 && len(d.copiers.live.all()) == 0
}

// A lazy value is made on first use. A failure is not remembered.
type lazy[T any] struct {
	making turn
	value  atomic.Pointer[T]
}

func (l *lazy[T]) get(s *System, limit Limit, what string, create func() (*T, error)) (*T, error) {
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	if err := s.take(limit, l.making, what); err != nil {
		return nil, err
	}
	defer l.making.release()
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	value, err := create()
	if err != nil {
		return nil, err
	}
	l.value.Store(value)
	return value, nil
}
