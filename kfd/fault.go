package kfd

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A MemoryFault is a GPU's access to an address that it may not use. The kernel
// then stops the process's queues on that GPU for good.
type MemoryFault struct {
	Addr   uint64 // the start of the page
	Reason string // as far as the hardware tells
	// AddrUnknown is set if the kernel's report was lost. Addr is then 0.
	AddrUnknown bool
}

// Error gives the page and the reason.
func (e *MemoryFault) Error() string {
	if e.AddrUnknown {
		return fmt.Sprintf("memory fault at an unknown address (%s)", e.Reason)
	}
	return fmt.Sprintf("memory fault at page %#x (%s)", e.Addr, e.Reason)
}

// health is what the kernel has reported of one GPU.
type health struct {
	fault          atomic.Pointer[error]
	suspectedFault atomic.Pointer[suspicion]
	hadQueue       atomic.Bool
}

// fail makes err the GPU's fault, unless it has one.
func (h *health) fail(err error) { h.fault.CompareAndSwap(nil, &err) }

// Err returns the [*MemoryFault] or [*Reset] that has ended this process's use of
// the GPU, or nil. Only a new process recovers. Err does not ask the kernel. It
// returns what [Event.Wait], [Process.PollFaults] or [Queue.Ring] has noticed.
func (g *GPU) Err() error {
	if g.isNil() {
		return errNilGPU
	}
	if err := g.health.fault.Load(); err != nil {
		return *err
	}
	if reset := g.p.bareException.Load(); reset != nil {
		return reset
	}
	return nil
}

// PollFaults asks the kernel for faults without sleeping. See [GPU.Err].
func (p *Process) PollFaults() error {
	if p.isNil() {
		return errNilProcess
	}
	_, err := p.wait(nil, 0)
	return err
}

// The fault events, by their place in a wait.
const (
	memoryEvent = iota
	hardwareEvent
	faultEventCount
)

var faultEventTypes = [faultEventCount]uint32{
	memoryEvent:   ioctl.KFD_IOC_EVENT_MEMORY,
	hardwareEvent: ioctl.KFD_IOC_EVENT_HW_EXCEPTION,
}

// watchFaults creates the fault events, which must exist before any queue.
// They do not reset themselves, since that could lose a report.
func (p *Process) watchFaults() error {
	if p.caps.NoFaultReports {
		return nil
	}
	return errors.Join(p.renewFaultEvent(memoryEvent, nil), p.renewFaultEvent(hardwareEvent, nil))
}

// recordFaults takes in the data that a wait has returned for the fault events,
// and reports whether there was any.
func (p *Process) recordFaults(events [faultEventCount]*Event, entries []ioctl.EventData) (found bool, err error) {
	memory, hw := entries[memoryEvent].MemoryExceptionData(), entries[hardwareEvent].HWExceptionData()
	if memory.GPUID != 0 {
		if h := p.k.health[memory.GPUID]; h != nil {
			h.fail(&MemoryFault{Addr: memory.VA, Reason: faultReason(memory)})
		}
		err = p.renewFaultEvent(memoryEvent, events[memoryEvent])
		p.k.suspectOverwrittenFaults() // only now, when the fresh event hears of all later ones
	}
	if hw.GPUID != 0 {
		p.recordReset(hw)
		err = errors.Join(err, p.renewFaultEvent(hardwareEvent, events[hardwareEvent]))
	}
	return memory.GPUID != 0 || hw.GPUID != 0, err
}

// renewFaultEvent makes an event, or replaces one that has fired: it cannot be
// reset, and the other GPUs still need watching.
func (p *Process) renewFaultEvent(i int, fired *Event) error {
	p.eventMu.Lock()
	defer p.eventMu.Unlock()
	if p.closed.Load() || p.faultEvents[i].Load() != fired {
		return nil
	}
	fresh, err := p.createEvent(&ioctl.CreateEventArgs{EventType: faultEventTypes[i]})
	if err != nil {
		return err
	}
	// The old event stays until Close, since another wait may still name it.
	p.faultEvents[i].Store(fresh)
	return nil
}

func faultReason(d *ioctl.MemoryExceptionData) string {
	switch {
	case d.ErrorType == ioctl.KFD_MEM_ERR_SRAM_ECC:
		return "SRAM ECC error"
	case d.ErrorType == ioctl.KFD_MEM_ERR_POISON_CONSUMED:
		return "uncorrectable ECC error"
	case d.ErrorType == ioctl.KFD_MEM_ERR_GPU_HANG:
		return "GPU hang"
	case d.Failure.NotPresent != 0:
		return "page not present"
	case d.Failure.NoExecute != 0:
		return "page not executable"
	}
	// The ReadOnly bit is raw interrupt data, which any write may set.
	return "page not present or not permitted"
}
