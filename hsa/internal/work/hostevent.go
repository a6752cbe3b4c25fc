package work

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gokfd/gokfd/hsa/signal"
)

// An OutsideEvent is an event that no stream has recorded.
type OutsideEvent interface {
	// Query reports whether the event has happened, or why it may never.
	Query() (happened bool, err error)
	// Sync waits until it has, within a context.
	Sync(Limit) error
	// Lend is as [Event.Lend].
	Lend() (sig *signal.Signal, release func(), err error)

	// holdUp makes a stream wait. The lock is held, with room for a packet.
	holdUp(*Stream, *ring) error
}

// WaitOutside makes the work queued from now on wait for an event.
func (s *Stream) WaitOutside(e OutsideEvent) error {
	r, err := s.lock(InPassing, &noNeeds, room{packets: 1})
	if err != nil {
		return err
	}
	defer r.unlock()
	s.oweAcquire()
	return e.holdUp(s, r)
}

// A HostEvent happens when the host says so. It takes a gate in each ring that
// waits for it, and nothing else.
type HostEvent struct {
	system *System
	done   chan struct{}

	mu    sync.Mutex // guards gates, and the closing of done
	gates []*gate
}

// NewHostEvent returns an event that has not happened.
func (s *System) NewHostEvent() *HostEvent { return &HostEvent{system: s, done: make(chan struct{})} }

func (e *HostEvent) happened() bool { return isOut(e.done) }

// Query reports whether [HostEvent.Signal] has been called.
func (e *HostEvent) Query() (happened bool, err error) { return e.happened(), nil }

// Signal makes the event happen. It never waits for a GPU.
func (e *HostEvent) Signal() {
	e.mu.Lock()
	gates := e.gates
	e.gates = nil
	if !e.happened() {
		close(e.done)
	}
	e.mu.Unlock()
	for _, g := range gates {
		g.open()
		if g.waiter != nil {
			g.waiter.unsignalled.Add(-1)
		}
	}
}

// Sync waits until the event has happened.
func (e *HostEvent) Sync(limit Limit) error {
	return e.system.awaitHost(limit, hostWait{stage: "waiting for the host to signal an event"}, e.done)
}

func (e *HostEvent) holdUp(s *Stream, r *ring) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.happened() {
		return nil
	}
	g := s.shut(r)
	g.waiter = s.dev
	s.dev.unsignalled.Add(1)
	e.gates = append(e.gates, g)
	return nil
}

// Lend implements [OutsideEvent].
func (e *HostEvent) Lend() (sig *signal.Signal, release func(), err error) {
	sig, err = e.system.newSignal(1)
	if err != nil {
		return nil, nil, err
	}
	g := e.system.newGate(sig)
	g.lent = true
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.happened() {
		g.open()
	} else {
		e.gates = append(e.gates, g)
	}
	return sig, sync.OnceFunc(g.fence.release), nil
}

var errNeverSignalled = errors.New("a stream still waits for a host event that was never signalled, so the device's unfinished work is dropped")

// dropUnsignalled stops the devices that Close would wait for in vain.
func (s *System) dropUnsignalled() {
	if s.gatekeeper.calls.Load() > 0 {
		return // one of them may yet signal
	}
	for _, d := range s.devices.all() {
		if d.unsignalled.Load() > 0 {
			d.failure.CompareAndSwap(nil, &failure{err: fmt.Errorf("%v: %w", d.owner, errNeverSignalled)})
		}
	}
}
