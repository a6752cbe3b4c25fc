package work

import "time"

// An Event is a point in a stream.
type Event struct {
	fence      *fence
	printouts  printouts // of the work before it
	acquiredBy *Device   // see [System.newEpoch]
}

// Record returns an event that happens when all work queued so far has finished.
func (s *Stream) Record() (Event, error) { return s.markAnew(true) }

// markAnew is tail with a barrier of its own, as an event's timestamp needs.
func (s *Stream) markAnew(isEvent bool) (Event, error) {
	r, err := s.lock(InPassing, &noNeeds, room{})
	if err != nil {
		return Event{}, err
	}
	defer r.unlock()
	s.join(r)
	s.mark, s.dirty = r.mark(), false
	s.mark.isEvent = isEvent
	return Event{s.mark, s.printouts, s.dev}, nil
}

// Wait makes the work queued from now on wait for an event. The caller does not.
func (s *Stream) Wait(e *Event) error {
	if err := s.wouldAdmit(&noNeeds); err != nil {
		return err
	}
	if !e.Reached() {
		// Waiting for a device that has failed would stop this one too.
		if err := e.device().knownFailure(); err != nil {
			return err
		}
	}
	s.follow(e.fence)
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	s.expect(e.printouts...)
	return nil
}

func (e *Event) device() *Device { return e.fence.engine.dev }

// Reached reports whether the GPU has come to the event.
func (e *Event) Reached() bool { return e.fence.finished() }

// Sync waits until the event has happened.
func (e *Event) Sync(limit Limit) error {
	d := e.device()
	if err := d.awaitFence(limit, "waiting for an event", e.fence); err != nil {
		return err
	}
	return d.settle(limit, e.printouts, e.acquiredBy)
}

// Query reports whether [Event.Sync] would return at once, with no error.
func (e *Event) Query() (happened bool, err error) {
	if !e.Reached() {
		return false, e.device().poll()
	}
	if err := e.device().noteFinished(e.acquiredBy); err != nil {
		return false, err
	}
	return e.printouts.areOut(), nil
}

// Elapsed returns the GPU's time between two events that one device has reached.
func Elapsed(start, end *Event) (time.Duration, error) {
	clock, err := start.device().readClock()
	if err != nil {
		return 0, err
	}
	_, from := start.fence.times()
	_, to := end.fence.times()
	return clock.Duration(int64(to - from)), nil
}
