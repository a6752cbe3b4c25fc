package work

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/kfd"
)

// KFD returns the device's address space.
func (d *Device) KFD() *kfd.GPU { return d.gpu }

// Signals returns the system's pool, or nil if no device has been opened.
func (s *System) Signals() *signal.Pool {
	if len(s.devices.all()) == 0 {
		return nil
	}
	return s.signals
}

// Object returns the address of the kernel's descriptor.
func (k *Kernel) Object() uint64 { return k.object }

// Submit queues packets as they are. It returns how many are queued, which is all
// of them unless it fails.
func (s *Stream) Submit(packets []aql.Packet) (queued int, err error) {
	if len(packets) == 0 {
		return 0, s.wouldAdmit(&noNeeds)
	}
	need := needs{equipment: scratchFor(packets)}
	for batch := range slices.Chunk(packets, checkpointPackets) {
		r, err := s.lock(InPassing, &need, room{packets: len(batch) + 1})
		if err != nil {
			return queued, err
		}
		s.join(r)
		if queued == 0 {
			s.orderRaw(r, batch[0].Header)
		}
		r.aql.Push(batch...)
		s.dirty, r.dirty = true, true
		r.unlock()
		queued += len(batch)
	}
	return queued, nil
}

// scratchFor reckons with the wider wave, since only the GPU reads a descriptor.
func scratchFor(packets []aql.Packet) (need equipment) {
	const lanes = 64
	for i := range packets {
		if packets[i].Header.Type() == aql.TypeDispatch {
			bytes := int(packets[i].AsDispatch().PrivateSegmentSize)
			need.add(equipment{laneBytes: bytes, lanes: lanes, waveBytes: bytes * lanes})
		}
	}
	return need
}

// orderRaw puts a barrier before raw packets, unless the first waits and acquires
// for itself. The lock is held.
func (s *Stream) orderRaw(r *ring, first aql.Header) {
	const acquires = aql.Ordered | aql.AcquireSystem
	if first&acquires != acquires {
		r.aql.Push(aql.Barrier{Header: acquires}.Packet())
	}
	s.oweAcquire() // they may bring in what others have written
}

// Lend returns the event's signal, which is not recycled until release is called.
func (e *Event) Lend() (sig *signal.Signal, release func(), err error) {
	held := e.fence.hold()
	if !held {
		return e.device().system.lendZero()
	}
	return e.fence.signal, sync.OnceFunc(e.fence.release), nil
}

func (s *System) lendZero() (sig *signal.Signal, release func(), err error) {
	sig, err = s.newSignal(0)
	if err != nil {
		return nil, nil, err
	}
	return sig, sync.OnceFunc(sig.Free), nil
}

var errNoDevice = errors.New("the runtime has no signals until a device is opened")

// newSignal takes as long as the driver does.
func (s *System) newSignal(value int64) (*signal.Signal, error) {
	pool := s.Signals()
	if pool == nil {
		return nil, errNoDevice
	}
	return pool.New(value)
}

// A signalEvent happens when a signal of the user's is 0.
type signalEvent struct {
	system *System
	signal *signal.Signal
	seen   atomic.Bool // after which the signal may be anything
}

// EventOf returns the event of a signal from the system's pool.
func (s *System) EventOf(sig *signal.Signal) OutsideEvent {
	return &signalEvent{system: s, signal: sig}
}

func (e *signalEvent) freed() bool { return lifetime.SignalFreed(e.signal) }

func (e *signalEvent) happened() bool {
	if !e.seen.Load() && e.signal.Load() == 0 && !e.freed() {
		e.seen.Store(true)
		e.system.newEpoch(nil)
	}
	return e.seen.Load()
}

var errSignalFreed = fmt.Errorf("the event's signal: %w", kfd.ErrClosed)

func (e *signalEvent) Query() (happened bool, err error) {
	switch {
	case e.happened():
		return true, nil
	case e.freed():
		return false, errSignalFreed
	}
	for _, d := range e.system.devices.all() {
		if err := d.poll(); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (e *signalEvent) Sync(limit Limit) error {
	s := e.system
	hasProblem := func(d *Device) bool { return d.problem() != nil }
	over := func() (bool, error) {
		switch {
		case e.happened() || e.freed():
			return true, nil
		case !s.Running():
			return false, ErrRuntimeClosed
		}
		return slices.ContainsFunc(s.devices.all(), hasProblem), nil
	}
	for {
		if err := s.signals.Wait(limit.ctx, over); err != nil {
			return err
		}
		if happened, err := e.Query(); happened || err != nil {
			return err
		}
	}
}

func (e *signalEvent) holdUp(s *Stream, r *ring) error {
	switch {
	case e.happened():
		return nil
	case e.freed():
		return errSignalFreed
	}
	s.waitOutside(r, e.signal)
	return nil
}

func (e *signalEvent) Lend() (sig *signal.Signal, release func(), err error) {
	switch {
	case e.happened():
		return e.system.lendZero()
	case e.freed():
		return nil, nil, errSignalFreed
	}
	return e.signal, func() {}, nil
}
