package work

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
)

// The reasons why a stream refuses work.
var (
	ErrStreamClosed = fmt.Errorf("stream: %w", kfd.ErrClosed)
	ErrModuleFreed  = fmt.Errorf("module: %w", kfd.ErrClosed)

	errStopped    = errors.New("the device has stopped") // which [Device.explain] replaces
	errUnequipped = errors.New("the queue lacks a ring, or some equipment")
)

// A Stream runs launches and copies in the order in which they were queued.
type Stream struct {
	dev   *Device
	queue *hwQueue
	id    int // 0 for the runtime's own
	// relaysFor is set for a stream of a relay, to the one whose copy that is. The
	// relay itself looks after the other devices' fences that the stream waits for.
	relaysFor    *Stream
	onRelayQueue bool // see [Stream.leaveSharedQueue]
	window       window

	// queue.mu guards the rest. The stream's past is its packets in the queue,
	// followed by the fences in after.
	closed bool
	after  frontier // what the next operation must wait for
	dirty  bool     // packets follow mark
	mark   *fence
	epoch  uint64 // the device's epoch at the last system-scope acquire, or 0

	printouts    printouts       // of its own kernels, and of those that it has waited for
	lastPrintout *printout       // of its own
	lastCall     <-chan struct{} // closed when the goroutine of its last Call ends
}

// needs are what an operation asks of a stream, besides room.
type needs struct {
	equipment
	code *mem.Allocation // the module that must not have been freed, if any
}

var noNeeds needs

// admit is the one test of whether an operation may be queued now, for the short
// and the long way alike. The queue's lock is held, so whoever closes, frees or
// trims afterwards will find what was queued.
func (s *Stream) admit(n *needs) error {
	r := s.queue.ring
	switch {
	case !s.dev.system.Running() && s.id != 0:
		return ErrRuntimeClosed
	case s.dev.stopped():
		return errStopped
	case s.closed:
		return ErrStreamClosed
	case n.code != nil && n.code.State()&mem.Marked != 0:
		return ErrModuleFreed
	case r == nil || !r.equipment.covers(&n.equipment):
		return errUnequipped
	}
	return nil
}

// lock returns the stream's ring, locked, once it admits an operation and has room
// for it, for the stream's waits before it, and for the fences after it. Nothing
// can fail from then on. It never waits with the lock.
func (s *Stream) lock(limit Limit, n *needs, want room) (*ring, error) {
	for {
		r, remedy, err := s.tryLock(n, want)
		if r != nil {
			return r, nil
		}
		if err == nil {
			err = remedy(limit)
		}
		if errors.Is(err, errStopped) {
			return nil, s.dev.Err()
		}
		if err != nil {
			return nil, err
		}
	}
}

// tryLock returns the locked ring, or what must be done before the next try, or
// why there is no use in one.
func (s *Stream) tryLock(n *needs, want room) (locked *ring, remedy func(Limit) error, err error) {
	q := s.queue
	q.mu.Lock()
	remedy, err = s.obstacle(n, want)
	if remedy == nil && err == nil {
		return q.ring, nil, nil
	}
	q.mu.Unlock()
	return nil, remedy, err
}

// obstacle is called with the queue's lock held.
func (s *Stream) obstacle(n *needs, want room) (remedy func(Limit) error, err error) {
	err = s.admit(n)
	if errors.Is(err, errUnequipped) {
		need := n.equipment
		return func(limit Limit) error { return s.queue.equip(waiter{system: s.dev.system, limit: limit}, need) }, nil
	}
	if err != nil {
		return nil, err
	}
	if source := s.failedSource(); source != nil {
		return func(Limit) error { return s.dev.neverFinishes(source) }, nil
	}
	r := s.queue.ring
	want.packets += (len(s.after) + aql.MaxDependencies - 1) / aql.MaxDependencies
	if !r.fits(want) {
		r.retire()
		if !r.fits(want) {
			return r.roomWaiter(), nil
		}
	}
	stocked := r.stockSignals()
	if !stocked {
		return s.dev.growSignals, nil
	}
	return nil, nil
}

// failedSource returns a device that the stream is to wait for and that has failed,
// if there is one. Queueing that wait would stop this device too.
func (s *Stream) failedSource() *Device {
	for _, f := range s.after {
		source := f.engine.dev
		hasFailed := source.stopped() || source.gpu.Err() != nil
		if source != s.dev && hasFailed && !f.finished() {
			return source
		}
	}
	return nil
}

// commit notes that a hardware queue is about to wait for the fences in s.after.
func (s *Stream) commit() {
	if s.relaysFor == nil {
		s.dev.dependOn(s.after...)
	}
}

// roomWaiter returns a wait for the ring to have more room than now.
func (r *ring) roomWaiter() func(Limit) error {
	wait := gpuWait{stage: "waiting for room in the ring", engine: &r.engine}
	retirements := r.retirements.Load()
	read, _ := r.aql.Indices()
	if r.oldest != nil {
		wait.signal = r.oldest.signal // the fence itself may be reused meanwhile
	}
	moved := func() bool {
		if wait.signal != nil {
			return wait.signal.Load() == 0 || r.retirements.Load() != retirements
		}
		now, write := r.aql.Indices() // all has finished, and only the read index lags
		return now != read || now == write
	}
	return func(limit Limit) error { return r.dev.await(limit, wait, moved) }
}

// growSignals sees to it that the pool has signals to give.
func (d *Device) growSignals(limit Limit) error {
	s := d.system
	grow := func() error {
		one, err := s.signals.New(0)
		if err == nil {
			one.Free()
		}
		return err
	}
	return d.explain(s.memory.Retry(waiter{system: s, limit: limit}, mem.Place{Host: true}, grow, nil))
}

// join makes the ring wait for the fences in s.after. The lock is held.
func (s *Stream) join(r *ring) {
	if len(s.after) == 0 {
		return
	}
	s.commit()
	first := len(r.holds)
	r.holds = holdUnfinished(r.holds, s.after...)
	gated := slices.ContainsFunc(r.holds[first:], (*fence).isGated)
	for fences := range slices.Chunk(r.holds[first:], aql.MaxDependencies) {
		barrier := aql.Barrier{Header: aql.Ordered}
		for i, f := range fences {
			barrier.Dependencies[i] = f.signal.Handle()
		}
		r.aql.Push(barrier.Packet())
		s.dirty, r.dirty = true, true
	}
	if gated {
		r.pushGated(aql.Barrier{Header: aql.SystemFence})
	}
	clear(s.after)
	s.after = s.after[:0]
}

// seal returns a fence that follows all the stream's packets. The lock is held.
func (s *Stream) seal(r *ring) *fence {
	if s.dirty {
		s.mark, s.dirty = r.mark(), false
	}
	return s.mark
}

// tail returns the point after all the stream's work.
func (s *Stream) tail(limit Limit) (Event, error) {
	r, err := s.lock(limit, &noNeeds, room{})
	if err != nil {
		return Event{}, err
	}
	defer r.unlock()
	if len(s.after) == 1 && !s.dirty && s.mark.finished() {
		return Event{s.after[0], s.printouts, s.acquiredBy()}, nil // a copy, which needs no barrier behind it
	}
	s.join(r)
	return Event{s.seal(r), s.printouts, s.acquiredBy()}, nil
}

// follow makes the stream's later work wait for f. It neither waits nor fails.
func (s *Stream) follow(f *fence) {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	hasAcquired := f != nil && f.isEvent && f.engine.dev == s.dev
	if !hasAcquired {
		s.oweAcquire()
	}
	if f.finished() {
		return
	}
	s.after = s.after.with(f)
	if s.relaysFor == nil {
		s.dev.expectFence(f)
	}
}

// wouldAdmit is admit for what needs no ring, or does not need one yet.
func (s *Stream) wouldAdmit(n *needs) error {
	s.queue.mu.Lock()
	err := s.admit(n)
	s.queue.mu.Unlock()
	switch {
	case errors.Is(err, errUnequipped):
		return nil
	case errors.Is(err, errStopped):
		return s.dev.Err()
	}
	return err
}

// Sync waits for all the work queued so far. The stage describes a stall.
func (s *Stream) Sync(limit Limit, stage string) error {
	end, err := s.tail(limit)
	if err != nil {
		return err
	}
	if err := s.dev.awaitFence(limit, stage, end.fence); err != nil {
		return err
	}
	return s.dev.settle(limit, end.printouts, end.acquiredBy)
}

// Query reports whether [Stream.Sync] would return at once, with no error. It needs
// no room and no memory.
func (s *Stream) Query() (done bool, err error) {
	if err := s.wouldAdmit(&noNeeds); err != nil {
		return false, err
	}
	unfinished, end := s.unfinishedPast()
	if len(unfinished) == 0 {
		err := s.dev.noteFinished(end.acquiredBy)
		return err == nil && end.printouts.areOut(), err
	}
	err = s.dev.poll()
	for _, f := range unfinished {
		err = cmp.Or(err, s.dev.pollSource(f.engine.dev))
	}
	return false, err
}

// unfinishedPast returns the fences that the stream's work has yet to pass, and its
// end, with no fence. It adds a mark only if the ring's last does not follow all its packets.
func (s *Stream) unfinishedPast() (frontier, Event) {
	s.queue.mu.Lock()
	end := Event{printouts: s.printouts, acquiredBy: s.acquiredBy()}
	r := s.queue.ring
	if r == nil { // it was given back when it was idle
		defer s.queue.mu.Unlock()
		return slices.Clone(s.after).unfinished(), end
	}
	defer r.unlock()
	if s.dirty && r.dirty {
		r.mark()
	}
	if s.dirty {
		s.mark, s.dirty = r.last, false
	}
	return append(slices.Clone(s.after), s.mark).unfinished(), end
}

// InvalidateCode drops the GPU's cached instructions, and waits until it has. The
// code must already have arrived.
func (s *Stream) InvalidateCode(limit Limit) error {
	r, err := s.lock(limit, &noNeeds, room{})
	if err != nil {
		return err
	}
	f := r.invalidateCode()
	r.unlock()
	return s.dev.awaitFence(limit, "invalidating the instruction cache", f)
}

// Close ends the stream without waiting for its work, which still runs.
func (s *Stream) Close() error {
	s.queue.mu.Lock()
	wasClosed := s.closed
	s.closed = true
	s.queue.mu.Unlock()
	if wasClosed {
		return ErrStreamClosed
	}
	return s.queue.leave()
}
