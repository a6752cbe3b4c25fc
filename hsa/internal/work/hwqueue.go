package work

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
)

// An equipment is what a ring has, or a kernel needs, besides room.
type equipment struct {
	laneBytes, lanes int // of scratch
	waveBytes        int // their product
	hostcalls        bool
}

func (e *equipment) covers(need *equipment) bool {
	return e.waveBytes >= need.waveBytes && (e.hostcalls || !need.hostcalls)
}

// add makes e cover another equipment too.
func (e *equipment) add(more equipment) {
	if more.waveBytes > e.waveBytes {
		e.laneBytes, e.lanes, e.waveBytes = more.laneBytes, more.lanes, more.waveBytes
	}
	e.hostcalls = e.hostcalls || more.hostcalls
}

// A hwQueue is the place of one hardware queue, which several streams may share.
// Its ring is made when it is needed, and may be given back whenever it is idle.
// That is also how scratch is given back, since the firmware keeps a copy of a
// living queue's.
type hwQueue struct {
	dev      *Device
	priority kfd.Priority
	masked   bool // one stream has it to itself
	mask     []uint32
	streams  atomic.Int32 // the user's while they are open, or a relay's while it is queued
	serves   *hwQueue     // see [Device.relayQueue], whose turn guards it

	// setup is held across calls of the driver, while the ring is made, equipped
	// or destroyed. Whoever changes ring or its equipment holds both locks.
	setup sync.Mutex

	mu   sync.Mutex // guards ring, and the state of the ring and of the queue's streams
	ring *ring      // nil while there is none

	_ [128]byte // queues lie side by side, and each launch writes mu
}

// equip gives the queue a ring that covers a need, within the waiter's patience.
// By the time that the caller has the lock, a trim may have undone that.
func (q *hwQueue) equip(w waiter, need equipment) error {
	d, s := q.dev, q.dev.system
	w.grace = s.startTimeout()
	w.growing = q
	place := mem.Place{GPU: d.memory, Host: true}
	err := s.memory.Retry(w, place, func() error { return q.setUp(need) }, nil)
	if err != nil {
		return d.explain(err)
	}
	s.awaitWarnings(w.limit)
	return nil
}

func (q *hwQueue) setUp(need equipment) error {
	q.setup.Lock()
	defer q.setup.Unlock()
	switch {
	case q.dev.stopped():
		return errStopped
	case q.masked && q.streams.Load() == 0:
		return ErrStreamClosed
	}
	if err := q.start(); err != nil {
		return err
	}
	r := q.ring
	if need.waveBytes > r.equipment.waveBytes {
		if err := r.aql.ReserveScratch(need.laneBytes, need.lanes); err != nil {
			return err
		}
		q.mu.Lock()
		r.equipment.add(equipment{laneBytes: need.laneBytes, lanes: need.lanes, waveBytes: need.waveBytes})
		q.mu.Unlock()
	}
	if !need.hostcalls || r.equipment.hostcalls {
		return nil
	}
	server, err := q.dev.serveHostcalls()
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	r.hostcalls, r.equipment.hostcalls = server, true
	r.hidden.HostcallBuffer = server.Addr()
	return nil
}

// start makes the ring if there is none. q.setup is held.
func (q *hwQueue) start() error {
	if q.ring != nil {
		return nil
	}
	r, err := q.newRing()
	if err != nil {
		return err
	}
	d := q.dev
	if warning := r.aql.Warning(); warning != "" {
		d.queues.warnOnce.Do(func() { d.system.warn(warning) })
	}
	d.epoch.number.Add(1)
	d.rings.add(r)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ring = r
	return nil
}

func (q *hwQueue) newRing() (*ring, error) {
	d, s := q.dev, q.dev.system
	args, err := d.newArgMemory()
	if err != nil {
		return nil, err
	}
	r := &ring{queue: q, args: args, hidden: d.hiddenArgs()}
	r.aql, err = queue.NewAQL(s.lifetime(), d.gpu, s.signals, queue.Config{
		Packets:      ringPackets,
		Priority:     q.priority,
		StartTimeout: s.startTimeout(),
		AllocScratch: r.allocScratch,
	})
	if err != nil {
		return nil, errors.Join(closedIfCancelled(err), args.memory.Free())
	}
	r.dev, r.hardware = d, r.aql
	r.hidden.Queue = r.aql.Addr()
	r.rung = r.aql.Next()
	r.fenced.packet, r.reusable.packet = r.rung, r.rung
	if q.masked {
		if err := r.aql.SetCUMask(q.mask); err != nil {
			return nil, errors.Join(err, r.destroy())
		}
	}
	return r, nil
}

func (r *ring) allocScratch(size int) (*kfd.Memory, error) {
	m, err := r.queue.dev.memory.Scratch(size)
	if err == nil {
		r.scratchBytes.Store(uint64(m.Size()))
	}
	return m, err
}

// trim gives back an idle ring that no stream has, and the equipment of one that
// a stream does have.
func (q *hwQueue) trim() error {
	q.setup.Lock()
	defer q.setup.Unlock()
	r := q.takeIdleRing()
	if err := q.destroyFormerRings(); err != nil {
		return err
	}
	if r != nil && q.streams.Load() > 0 {
		// At once, while there is memory for it. Failing that, the next call tries.
		_ = q.start()
	}
	return nil
}

// spareRing returns the ring if a trim would give it back once it is idle. The
// queue's lock is held.
func (q *hwQueue) spareRing() *ring {
	if q.ring == nil || q.streams.Load() > 0 && q.ring.equipment == (equipment{}) {
		return nil
	}
	return q.ring
}

func (q *hwQueue) takeIdleRing() *ring {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.spareRing()
	if r == nil || !r.idle() {
		return nil
	}
	r.retire()
	q.ring = nil
	return r
}

// probe marks a spare ring whose last packets have no fence, so that a trim can
// learn whether they have finished. It returns the new mark, or nil.
func (q *hwQueue) probe() *fence {
	q.mu.Lock()
	r := q.spareRing()
	if r == nil || !r.dirty {
		q.mu.Unlock()
		return nil
	}
	defer r.unlock()
	return r.mark()
}

// currentRing returns the ring, which may be given back at any time, or nil.
func (q *hwQueue) currentRing() *ring {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ring
}

// shutDown destroys the ring, whatever it has yet to run.
func (q *hwQueue) shutDown() error {
	q.setup.Lock()
	defer q.setup.Unlock()
	r := q.ring
	q.mu.Lock()
	q.ring = nil
	if r != nil && r.dirty {
		r.mark() // so that a free meanwhile has a fence to wait for, and leaves the ring alone
	}
	q.mu.Unlock()
	return q.destroyFormerRings()
}

// destroyFormerRings destroys those that the queue has let go of, now or before a
// refusal of the driver. q.setup is held.
func (q *hwQueue) destroyFormerRings() error {
	var errs []error
	for _, r := range q.dev.rings.all() {
		if r.queue == q && r != q.ring {
			errs = append(errs, r.destroy())
		}
	}
	return errors.Join(errs...)
}

// destroy ends a ring that its queue has let go of. If the driver refuses, the
// ring stays listed, so that no memory is freed under it.
func (r *ring) destroy() error {
	if r.hostcalls != nil {
		r.hostcalls.stop()
	}
	err := r.aql.Close()
	if !r.aql.KFD().Destroyed() {
		return err
	}
	r.destroyed.Store(true)
	r.dev.rings.remove(r)
	for _, s := range r.signals {
		s.Free()
	}
	if r.hostcalls != nil {
		return errors.Join(err, r.args.memory.Free(), r.hostcalls.Close())
	}
	return errors.Join(err, r.args.memory.Free())
}
