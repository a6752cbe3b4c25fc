package hsa

import (
	"context"
	"sync"
	"time"

	"github.com/gokfd/gokfd/hsa/internal/work"
)

// An Event is something that streams and the host can wait for. [Stream.Record]
// makes one that marks a point in a stream. [Runtime.NewHostEvent] makes one that
// the host triggers, and [Runtime.EventOf] one that follows a signal.
//
// An Event needs no closing, and is safe for concurrent use. The zero value is not
// usable.
type Event struct {
	rt      *Runtime
	dev     *Device
	work    work.Event
	outside work.OutsideEvent // in place of the last two

	watch sync.Once
	done  chan struct{}
}

var errNilEvent = invalid("the event is nil or was not made by Stream.Record or Runtime.NewHostEvent")

func (e *Event) isNil() bool { return e == nil || e.rt == nil }

// enter lets a call go on after a fault too, which the call itself reports.
func (e *Event) enter() error {
	if e.isNil() {
		return errNilEvent
	}
	return e.rt.enter()
}

func (e *Event) leave() { e.rt.leave() }

// Record returns an event that happens when all work queued so far has finished.
func (s *Stream) Record() (*Event, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	point, err := s.work.Record()
	if err != nil {
		return nil, err
	}
	return &Event{rt: s.dev.rt, dev: s.dev, work: point}, nil
}

// NewHostEvent returns an event that happens when signal is first called, from any
// goroutine. Work that waits for it sees what the host wrote before that call.
//
// A stream that waits for the event holds up the streams that share its hardware
// queue, so do not wait for their work before you call signal. If a stream still
// waits at [Runtime.Close], its device's unfinished work is dropped, and Close
// returns an error.
func (rt *Runtime) NewHostEvent() (e *Event, signal func()) {
	if rt.isNil() {
		return new(Event), func() {} // whose methods say what is wrong
	}
	host := rt.work.NewHostEvent()
	return &Event{rt: rt, outside: host}, host.Signal
}

// Wait makes the work queued from now on wait for an event of any stream and
// device of the runtime. The caller does not wait.
func (s *Stream) Wait(e *Event) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	switch {
	case e.isNil():
		return errNilEvent
	case e.rt != s.dev.rt:
		return invalid("the event belongs to another runtime")
	case e.outside != nil:
		return s.work.WaitOutside(e.outside)
	}
	return s.work.Wait(&e.work)
}

// Sync waits until the event has happened.
func (e *Event) Sync(ctx context.Context) error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.leave()
	if e.outside != nil {
		return e.outside.Sync(work.Until(ctx))
	}
	return e.work.Sync(work.Until(ctx))
}

// Query reports whether the event has happened, without waiting. An error means that
// it never will happen, or that the results of the work before it cannot be trusted,
// as after a fault.
func (e *Event) Query() (happened bool, err error) {
	if err := e.enter(); err != nil {
		return false, err
	}
	defer e.leave()
	if e.outside != nil {
		return e.outside.Query()
	}
	return e.work.Query()
}

// Done returns a channel for select. It is closed when the event has happened
// or never will: [Event.Query] tells which.
func (e *Event) Done() <-chan struct{} {
	if e == nil {
		e = new(Event) // whose Sync fails at once
	}
	e.watch.Do(func() {
		e.done = make(chan struct{})
		go func() {
			defer close(e.done)
			_ = e.Sync(context.Background()) // its errors are sticky, so Query repeats them
		}()
	})
	return e.done
}

// Elapsed returns the GPU's time between two events of one device that have
// both happened.
func Elapsed(start, end *Event) (time.Duration, error) {
	for _, e := range []*Event{start, end} {
		if err := e.checkReached(); err != nil {
			return 0, err
		}
	}
	if start.dev != end.dev {
		return 0, invalid("the events are on %v and %v, whose clocks are unrelated", start.dev, end.dev)
	}
	if err := start.enter(); err != nil {
		return 0, err
	}
	defer start.leave()
	return work.Elapsed(&start.work, &end.work)
}

// checkReached is [Event.Query] with no regard for text that is still on its way.
func (e *Event) checkReached() error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.leave()
	if e.outside != nil {
		return invalid("a host event or a signal's has no time on a GPU: record an event after the stream's Wait for it")
	}
	if _, err := e.work.Query(); err != nil {
		return err
	}
	if !e.work.Reached() {
		return invalid("an event has not happened yet: call its Sync first")
	}
	return nil
}
