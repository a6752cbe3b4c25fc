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

// An Event lets a GPU wake a sleeping thread. It is a hint: wake-ups merge and
// may be lost, so a waiter rereads memory after each one.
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
	p, k := g.p, g.p.k
	if err := p.lock(); err != nil {
		return nil, err
	}
	defer p.unlock()
	args := ioctl.CreateEventArgs{EventType: ioctl.KFD_IOC_EVENT_SIGNAL, AutoReset: 1}
	page := k.eventPage
	if page == nil {
		var err error
		if page, err = g.alloc(eventPageSize, Host); err != nil {
			return nil, err
		}
		args.EventPageOffset = page.handle
	}
	var e *Event
	err := p.mapEverywhere(page)
	if err == nil {
		e, err = p.createEvent(&args)
	}
	// The first event hands the page of mailboxes to the kernel for good. That
	// can happen even though the call fails, and then FREE is refused.
	if k.eventPage == nil && (err == nil || errors.Is(page.free(), syscall.EPERM)) {
		delete(p.memory, page)
		k.eventPage = page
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

func (p *Process) createEvent(args *ioctl.CreateEventArgs) (*Event, error) {
	if err := call(p, ioctl.AMDKFD_IOC_CREATE_EVENT, args); err != nil {
		return nil, err
	}
	e := &Event{p: p, id: args.EventID}
	p.events[e] = struct{}{}
	return e, nil
}

// ID returns the number that a GPU sends with its interrupt.
func (e *Event) ID() uint32 { return e.id }

// Mailbox returns the address that a GPU writes before its interrupt.
func (e *Event) Mailbox() uint64 { return e.mailbox }

// Set wakes the event's waiter from the host.
func (e *Event) Set() error {
	return e.ifLive(func() error { return call(e.p, ioctl.AMDKFD_IOC_SET_EVENT, &ioctl.SetEventArgs{EventID: e.id}) })
}

// Close releases the event.
func (e *Event) Close() error { return e.ifLive(e.destroy) }

// ifLive keeps a stale id, which may be another event's by now, from the kernel.
func (e *Event) ifLive(f func() error) error {
	e.p.k.mu.Lock()
	defer e.p.k.mu.Unlock()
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

// Wait sleeps until the event is set, a GPU of the process faults, or the
// timeout passes, and reports whether it was woken. The driver may cut the
// timeout short. Only one goroutine at a time may wait on an event.
func (e *Event) Wait(timeout time.Duration) (woken bool, err error) {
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
	faultEvents := [2]*Event{p.faultEvents[0].Load(), p.faultEvents[1].Load()}

	// The entries start as zeros: only those that fired are written.
	entries := make([]ioctl.EventData, 0, len(faultEvents)+1)
	for _, f := range faultEvents {
		if f != nil {
			entries = append(entries, ioctl.EventData{EventID: f.id})
		}
	}
	faults := len(entries)
	if e != nil {
		entries = append(entries, ioctl.EventData{EventID: e.id})
		entries[faults].SignalEventData().LastEventAge = e.age
	}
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
	if err := call(p, ioctl.AMDKFD_IOC_WAIT_EVENTS, &args); err != nil || args.WaitResult != ioctl.KFD_IOC_WAIT_RESULT_COMPLETE {
		return false, err
	}
	explained := faults < len(faultEvents)
	if e != nil && e.age != 0 {
		age := entries[faults].SignalEventData().LastEventAge
		explained = explained || age != e.age
		e.age = age
	}
	if faults == len(faultEvents) {
		if memory, hw := entries[0].MemoryExceptionData(), entries[1].HWExceptionData(); memory.GPUID != 0 || hw.GPUID != 0 {
			return true, p.recordFaults(faultEvents, memory, hw)
		}
	}
	// Older kernels, Linux 6.1 among them, set the hardware exception event
	// and copy out none of its data. Only a wait without e can tell.
	switch {
	case explained:
		return true, nil
	case e != nil:
		return true, p.PollFaults()
	}
	return true, p.recordFaults(faultEvents, new(ioctl.MemoryExceptionData), &ioctl.HWExceptionData{GPUID: everyGPU})
}
