package kfd

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

const (
	eventSlotSize = 8
	eventPageSize = ioctl.KFD_SIGNAL_EVENT_LIMIT * eventSlotSize
	// longestWait bounds a sleep that nothing could cancel.
	longestWait = time.Minute
)

// An Event lets a GPU wake a sleeping thread. A wake-up is only a hint, since
// several may merge and one may be lost. So a waiter reads memory again after each.
//
// An Event comes from [GPU.NewEvent], and the zero value is not usable. Its
// [Process] owns it until [Event.Close]. It is safe for concurrent use, except that
// only one goroutine at a time may call [Event.Wait].
type Event struct {
	p       *Process
	id      uint32
	mailbox uint64
	age     uint64 // as last seen; 0 on a kernel without ages

	destroyed atomic.Bool
}

var errEventDestroyed = fmt.Errorf("event: %w", ErrClosed)

// NewEvent creates an event that every acquired GPU can set. A process has at
// most 4095; the next fails with ENOSPC.
func (g *GPU) NewEvent() (*Event, error) {
	if g.isNil() {
		return nil, errNilGPU
	}
	p, k := g.p, g.p.k
	if err := p.lock(); err != nil {
		return nil, err
	}
	defer p.unlock()
	args := ioctl.CreateEventArgs{EventType: ioctl.KFD_IOC_EVENT_SIGNAL, AutoReset: 1}
	page := k.eventPage
	if page == nil {
		var err error
		page, err = g.alloc(eventPageSize, Host)
		if err != nil {
			return nil, err
		}
		args.EventPageOffset = page.handle
	}
	e, err := p.createSignalEvent(page, &args)
	if k.eventPage == nil {
		p.keepEventPage(page, err == nil)
	}
	if err != nil {
		return nil, err
	}
	e.mailbox = k.eventPage.Addr() + eventSlotSize*uint64(args.EventSlotIndex)
	if k.minor >= eventAgeMinor {
		e.age = 1
	}
	return e, nil
}

func (p *Process) createSignalEvent(page *Memory, args *ioctl.CreateEventArgs) (*Event, error) {
	if err := p.mapEverywhere(page); err != nil {
		return nil, err
	}
	p.eventMu.Lock()
	defer p.eventMu.Unlock()
	return p.createEvent(args)
}

// keepEventPage notes that the first event has handed the page of mailboxes to
// the kernel for good. That can happen even though the call fails, and then
// FREE is refused.
func (p *Process) keepEventPage(page *Memory, created bool) {
	if !created {
		err := page.free()
		if !errors.Is(err, syscall.EPERM) {
			return
		}
	}
	delete(p.memory, page)
	p.k.eventPage = page
}

func (p *Process) mapEverywhere(m *Memory) error {
	for _, s := range p.k.spaces {
		if s.ready {
			if err := p.mapTo(m, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// createEvent is called with eventMu held.
func (p *Process) createEvent(args *ioctl.CreateEventArgs) (*Event, error) {
	if err := call(p, ioctl.AMDKFD_IOC_CREATE_EVENT, args); err != nil {
		return nil, err
	}
	e := &Event{p: p, id: args.EventID}
	p.events[e] = struct{}{}
	return e, nil
}

// ID returns the number that a GPU sends with its interrupt, which is the event_id
// that raw ioctls take. Release the event with Close, never with a raw
// DESTROY_EVENT. Once the event or its Process is closed, the kernel gives the
// number to another event.
func (e *Event) ID() uint32 {
	if e.isNil() {
		return 0
	}
	return e.id
}

// Mailbox returns the address that a GPU writes before its interrupt. No
// pending packet may name it when the event closes.
func (e *Event) Mailbox() uint64 {
	if e.isNil() {
		return 0
	}
	return e.mailbox
}

// Set wakes the event's waiter from the host.
func (e *Event) Set() error {
	return e.ifLive(func() error { return call(e.p, ioctl.AMDKFD_IOC_SET_EVENT, &ioctl.SetEventArgs{EventID: e.id}) })
}

// Close releases the event.
func (e *Event) Close() error { return e.ifLive(e.destroy) }

// ifLive keeps a stale id, which may be another event's by now, from the kernel.
func (e *Event) ifLive(f func() error) error {
	if e.isNil() {
		return errNilEvent
	}
	e.p.eventMu.Lock()
	defer e.p.eventMu.Unlock()
	if e.destroyed.Load() {
		return errEventDestroyed
	}
	return f()
}

func (e *Event) destroy() error {
	err := call(e.p, ioctl.AMDKFD_IOC_DESTROY_EVENT, &ioctl.DestroyEventArgs{EventID: e.id})
	if err == nil {
		delete(e.p.events, e)
		e.destroyed.Store(true)
	}
	return err
}

// destroyEvents destroys all of the process's events.
func (p *Process) destroyEvents() error {
	p.eventMu.Lock()
	defer p.eventMu.Unlock()
	var errs []error
	for e := range p.events {
		errs = append(errs, e.destroy())
	}
	return errors.Join(errs...)
}

// Wait sleeps until the event is set, a GPU of the process faults, or the
// timeout passes, and reports whether it was woken. The driver may cut the
// timeout short. Only one goroutine at a time may wait on an event.
func (e *Event) Wait(timeout time.Duration) (woken bool, err error) {
	if e.isNil() {
		return false, errNilEvent
	}
	if e.destroyed.Load() {
		return false, errEventDestroyed
	}
	return e.p.wait(e, timeout)
}

// wait waits for the fault events and, if it is not nil, for e.
func (p *Process) wait(e *Event, timeout time.Duration) (woken bool, err error) {
	if p.closed.Load() {
		return false, errProcessClosed
	}
	confirmed := p.settleSuspicions()
	if confirmed {
		return true, nil
	}
	faultEvents := [faultEventCount]*Event{p.faultEvents[memoryEvent].Load(), p.faultEvents[hardwareEvent].Load()}
	watching := faultEvents[memoryEvent] != nil && faultEvents[hardwareEvent] != nil

	// The entries start as zeros: only those that fired are written.
	entries := make([]ioctl.EventData, 0, faultEventCount+1)
	if watching {
		for _, f := range faultEvents {
			entries = append(entries, ioctl.EventData{EventID: f.id})
		}
	}
	if e != nil {
		entries = append(entries, ioctl.EventData{EventID: e.id})
		entries[len(entries)-1].SignalEventData().LastEventAge = e.age
	}
	woken, err = p.waitEvents(entries, timeout)
	if !woken {
		return false, err
	}
	aged := e != nil && e.updateAge(&entries[len(entries)-1])
	if !watching {
		return true, nil
	}
	faulted, err := p.recordFaults(faultEvents, entries)
	if faulted || aged {
		return true, err
	}
	// Older kernels, Linux 6.1 among them, set the hardware exception event
	// and copy out none of its data. Only a wait without e can tell.
	if e != nil {
		return true, p.PollFaults()
	}
	p.recordBareException()
	return true, p.renewFaultEvent(hardwareEvent, faultEvents[hardwareEvent])
}

// waitEvents makes one WAIT_EVENTS call, and reports whether any event was set.
func (p *Process) waitEvents(entries []ioctl.EventData, timeout time.Duration) (set bool, err error) {
	if len(entries) == 0 {
		return false, nil
	}
	timeout = min(max(timeout, 0), longestWait)
	if p.caps.MaxWait != 0 {
		timeout = min(timeout, p.caps.MaxWait)
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	args := ioctl.WaitEventsArgs{
		EventsPtr: pinned(&pin, &entries[0]),
		NumEvents: uint32(len(entries)),
		Timeout:   uint32((timeout + time.Millisecond - 1) / time.Millisecond),
	}
	err = call(p, ioctl.AMDKFD_IOC_WAIT_EVENTS, &args)
	return err == nil && args.WaitResult == ioctl.KFD_IOC_WAIT_RESULT_COMPLETE, err
}

// updateAge takes the event's age from its entry, and reports whether it has
// grown. On a kernel without ages it never does.
func (e *Event) updateAge(entry *ioctl.EventData) (grown bool) {
	if e.age == 0 {
		return false
	}
	before := e.age
	e.age = entry.SignalEventData().LastEventAge
	return e.age != before
}
