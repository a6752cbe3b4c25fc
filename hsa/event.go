package hsa

import (
	"context"
	"sync"
	"time"
)

// An Event is a point in a stream. It holds nothing that needs closing.
type Event struct {
	fence *fence

	watch sync.Once
	done  chan struct{}
}

var errNilEvent = invalid("the event is nil: make one with Stream.Record")

// Record returns an event that happens when all work queued so far has finished.
func (s *Stream) Record() (*Event, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.dev.rt.leave()
	if err := s.lock(inPassing, 0, 0); err != nil {
		return nil, err
	}
	defer s.queue.unlock()
	s.join()
	s.dirty = true // each event has its own barrier, for its timestamp
	if err := s.seal(); err != nil {
		return nil, err
	}
	return &Event{fence: s.mark}, nil
}

// Wait makes the work queued from now on wait for an event of any stream and
// device of the runtime. The caller does not wait.
func (s *Stream) Wait(e *Event) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.dev.rt.leave()
	switch {
	case e == nil || e.fence == nil:
		return errNilEvent
	case e.fence.dev.rt != s.dev.rt:
		return invalid("the event belongs to another runtime")
	}
	if err := e.fence.dev.Err(); err != nil && !e.fence.finished() {
		return err // waiting would stop this device too
	}
	return s.follow(inPassing, e.fence)
}

// Sync waits until the event has happened.
func (e *Event) Sync(ctx context.Context) error {
	if e == nil || e.fence == nil {
		return errNilEvent
	}
	d := e.fence.dev
	if err := d.rt.enter(); err != nil {
		return err
	}
	defer d.rt.leave()
	if err := e.fence.wait(ctx, "waiting for an event"); err != nil {
		return err
	}
	return d.settle()
}

// Query reports whether the event has happened, without waiting. An error means
// that it never will, or that its work cannot be trusted.
func (e *Event) Query() (happened bool, err error) {
	if e == nil || e.fence == nil {
		return false, errNilEvent
	}
	d := e.fence.dev
	if err := d.rt.enter(); err != nil {
		return false, err
	}
	defer d.rt.leave()
	if !e.fence.finished() {
		return false, d.poll()
	}
	err = d.settle()
	return err == nil, err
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
		if happened, err := e.Query(); err != nil {
			return 0, err
		} else if !happened {
			return 0, invalid("an event has not happened yet: call its Sync first")
		}
	}
	d := start.fence.dev
	if end.fence.dev != d {
		return 0, invalid("the events are on %v and %v, whose clocks are unrelated", d, end.fence.dev)
	}
	if err := d.rt.enter(); err != nil {
		return 0, err
	}
	defer d.rt.leave()
	clock, err := d.clock()
	if err != nil {
		return 0, err
	}
	_, from := start.fence.times()
	_, to := end.fence.times()
	return clock.Duration(int64(to - from)), nil
}
