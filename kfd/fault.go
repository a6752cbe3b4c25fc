package kfd

import (
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A MemoryFault is a GPU's access to an address that it may not use. The kernel
// then stops the process's queues on that GPU for good.
type MemoryFault struct {
	Addr   uint64 // the start of the page
	Reason string // as far as the hardware tells
}

func (e *MemoryFault) Error() string {
	return fmt.Sprintf("memory fault at page %#x (%s)", e.Addr, e.Reason)
}

// A Reset is a reset of the GPU, which any process may have caused.
type Reset struct {
	ECC        bool // an ECC error caused it, not a hang
	MemoryLost bool // VRAM lost its content
}

func (e *Reset) Error() string {
	cause, memory := "a hang", ""
	if e.ECC {
		cause = "an ECC error"
	}
	if e.MemoryLost {
		memory = ", and its memory was lost"
	}
	return "the GPU was reset after " + cause + memory + "; dmesg has the details"
}

// Err returns the [*MemoryFault] or [*Reset] that has ended this process's
// use of the GPU, or nil. Only a new process recovers. Faults are learnt of in
// [Event.Wait] and [Process.PollFaults].
func (g *GPU) Err() error {
	if err := g.space.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// PollFaults asks the kernel for faults without sleeping. See [GPU.Err].
func (p *Process) PollFaults() error {
	_, err := p.wait(nil, 0)
	return err
}

// everyGPU stands for the gpu_id of a reset that came without one.
const everyGPU = ^uint32(0)

var faultEventTypes = [2]uint32{ioctl.KFD_IOC_EVENT_MEMORY, ioctl.KFD_IOC_EVENT_HW_EXCEPTION}

// watchFaults creates the fault events, which must exist before any queue.
// They do not reset themselves, since that could lose a report.
func (p *Process) watchFaults() error {
	if p.caps.NoFaultReports {
		return nil
	}
	return errors.Join(p.renewFaultEvent(0, nil), p.renewFaultEvent(1, nil))
}

func (p *Process) recordFaults(events [2]*Event, memory *ioctl.MemoryExceptionData, hw *ioctl.HWExceptionData) error {
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	var errs []error
	if memory.GPUID != 0 {
		if s := p.k.spaces[memory.GPUID]; s != nil {
			s.fault.CompareAndSwap(nil, new(error(&MemoryFault{Addr: memory.VA, Reason: faultReason(memory)})))
		}
		errs = append(errs, p.renewFaultEvent(0, events[0]))
	}
	if hw.GPUID != 0 {
		reset := error(&Reset{ECC: hw.ResetCause == ioctl.KFD_HW_EXCEPTION_ECC, MemoryLost: hw.MemoryLost != 0})
		for _, n := range p.system.Nodes {
			for _, s := range p.k.spaces {
				if hw.GPUID == everyGPU || n.GPUID == hw.GPUID && sameCard(n, s.node) {
					s.fault.CompareAndSwap(nil, &reset)
				}
			}
		}
		errs = append(errs, p.renewFaultEvent(1, events[1]))
	}
	return errors.Join(errs...)
}

// sameCard reports whether two nodes are one GPU or its partitions. A reset is
// reported for each partition in turn, and each report overwrites the last.
func sameCard(a, b *topology.Node) bool {
	return a.GPUID == b.GPUID || a.PCI.Domain == b.PCI.Domain && a.PCI.Bus == b.PCI.Bus && a.PCI.Device == b.PCI.Device
}

// renewFaultEvent makes an event, or replaces one that has fired: it cannot be
// reset, and the other GPUs still need watching.
func (p *Process) renewFaultEvent(i int, fired *Event) error {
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
