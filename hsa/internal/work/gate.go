package work

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/signal"
)

// A gate is a signal that a ring waits for, and that the host completes. It is the
// one exception to the rule that work waits only for work queued before it.
type gate struct {
	system *System
	waiter *Device // whose ring waits at it for a host event, if any
	lent   bool    // the host may be waiting for its signal too
	fence  fence   // of no engine; only its holder knows it
}

// newGate takes a signal that holds 1. The caller releases the gate's fence.
func (s *System) newGate(sig *signal.Signal) *gate {
	g := &gate{system: s}
	g.fence.signal = sig
	g.fence.refs.Store(2) // the caller's, and that of whoever opens it
	return g
}

// gatekeeper lets goroutines that may outlive Close look at signals.
type gatekeeper struct {
	ctx    context.Context // ends once Close has drained the devices
	cancel context.CancelFunc

	calls   atomic.Int64   // functions of Stream.Call that have yet to return
	callers sync.WaitGroup // their goroutines

	mu    sync.RWMutex // guards ended, and is read-held while a signal is in use
	ended bool
}

// use runs f, unless the signals are gone.
func (k *gatekeeper) use(f func()) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if !k.ended {
		f()
	}
}

func (k *gatekeeper) end() {
	k.cancel()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ended = true
}

// shut makes the stream's later work wait for a new gate. The lock is held, with
// room for a packet.
func (s *Stream) shut(r *ring) *gate {
	g := s.dev.system.newGate(r.takeSignal())
	r.holds = append(r.holds, &g.fence)
	s.waitOutside(r, g.fence.signal)
	return g
}

// waitOutside makes the stream's later work wait for a signal that none of the
// system's queues completes. The lock is held, with room for a packet.
func (s *Stream) waitOutside(r *ring, sig *signal.Signal) {
	barrier := aql.Barrier{Header: aql.Ordered}
	barrier.Dependencies[0] = sig.Handle()
	r.pushGated(barrier)
	s.dirty, r.dirty = true, true
	s.oweAcquire() // whoever completes it may write first
}

// pushGated publishes a barrier that waits for a gate, or for work behind one. Its
// fence tells how long the ring is held up.
func (r *ring) pushGated(barrier aql.Barrier) {
	f, s := new(fence), r.takeSignal()
	barrier.Signal = s.Handle()
	r.aql.Push(barrier.Packet())
	r.fenceLast(f, s)
	f.gated = f      // not the one before it, so that they form no chain
	r.gated.Store(f) // last, since a stall's report reads it with no lock
}

// isGated reports whether the fence may be waiting for the host.
func (f *fence) isGated() bool { return f != nil && !f.gated.finished() }

// open is called once.
func (g *gate) open() {
	// The host may have written. This also tells Go's memory model, and so the race
	// detector, that those writes precede whatever sees the later work finish.
	g.system.newEpoch(nil)
	g.system.gatekeeper.use(func() {
		g.fence.signal.Store(0)
		g.fence.release()
		if g.lent {
			g.system.signals.Wake()
		}
	})
}

// Call has a goroutine run f after the stream's work, and holds later work until f
// has returned. If the earlier work never finishes, f is not called.
func (s *Stream) Call(f func()) error {
	r, err := s.lock(InPassing, &noNeeds, room{packets: 1})
	if err != nil {
		return err
	}
	defer r.unlock()
	s.join(r)
	before := Event{fence: s.seal(r), printouts: s.printouts}
	g := s.shut(r)
	previous, over := s.lastCall, make(chan struct{})
	s.lastCall = over
	system := s.dev.system
	system.gatekeeper.calls.Add(1)
	s.dev.calls.begin()
	system.gatekeeper.callers.Go(func() {
		defer s.dev.endCall()
		defer close(over)
		if previous != nil {
			<-previous // so that a stream has one waiter, however many calls
		}
		reached := s.dev.awaitQuietly(before)
		if !reached {
			return
		}
		defer g.open() // even if f ends its goroutine
		f()
	})
	return nil
}

// awaitCalls keeps Close from unmapping memory under a function that still runs,
// as one may when its device has failed.
func (s *System) awaitCalls() error {
	returned := make(chan struct{})
	go func() {
		s.gatekeeper.callers.Wait()
		close(returned)
	}()
	return s.awaitHost(InPassing, hostWait{stage: "waiting for a function of Stream.Call"}, returned)
}

// awaitQuietly reports whether an event has happened, on a device that is well. It
// goes on while Close drains, and leaves a fault for the user's calls to report.
func (d *Device) awaitQuietly(e Event) (happened bool) {
	s := d.system
	s.gatekeeper.use(func() {
		over := func() (bool, error) { return e.fence.finished() || d.problem() != nil, nil }
		err := s.signals.Wait(s.gatekeeper.ctx, over)
		happened = err == nil && d.problem() == nil
		if happened {
			s.noteProgress(nil)
		}
	})
	if !happened {
		return false
	}
	for _, p := range e.printouts {
		select {
		case <-p.out:
		case <-s.gatekeeper.ctx.Done():
			return false
		}
	}
	return true
}
