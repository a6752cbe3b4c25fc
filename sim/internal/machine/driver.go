package machine

import (
	"context"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A driver is the kernel behind an address space, as the engines see it. It is
// their one way to memory and to interrupts. Either this package plays the
// kernel, as [ownDriver], or a real one does, behind a [Space].
//
// Its methods but run are called with the machine locked.
type driver interface {
	// lookUp returns what is mapped at addr, or nil.
	lookUp(addr uint64) *buffer
	// admit sets where a new queue starts to read, or objects to its pointers.
	admit(q *queue) error
	// equip gives a dispatch its trap handler, and its waves' way to interrupt.
	equip(k *kernelRun, d *isa.Dispatch)
	// run is [isa.Run], once there is room for the waves.
	run(ctx context.Context, d *isa.Dispatch) error

	// interrupt passes on a queue's interrupt for an event.
	interrupt(q *queue, eventID uint32)
	// pageFault passes on a fault that has stopped a queue.
	pageFault(f *pageFault, detail string)
	// queueError passes on an error of the firmware's, and reports whether the
	// client can hear of it.
	queueError(q *queue, code errorCode) bool
	// hang follows a queue's stopping in a way that no interrupt reports.
	hang()
}

// ownDriver is the simulated amdkfd.
type ownDriver struct{ v *vm }

func (o ownDriver) lookUp(addr uint64) *buffer {
	if n := o.v.mapped.at(addr); n != nil {
		return n.value
	}
	return nil
}

func (o ownDriver) admit(q *queue) error { return q.checkStartIndex() }

func (o ownDriver) equip(k *kernelRun, d *isa.Dispatch) {
	d.TBA, d.TMA = o.v.trapHandler(), o.v.tma
	d.Interrupt = k.interrupt
}

func (o ownDriver) run(ctx context.Context, d *isa.Dispatch) error { return isa.Run(ctx, d) }

func (o ownDriver) interrupt(_ *queue, eventID uint32) { o.v.p.interrupt(eventID) }

func (o ownDriver) pageFault(f *pageFault, detail string) { o.v.fault(f, detail) }

func (o ownDriver) queueError(q *queue, code errorCode) bool {
	q.signalBadOpcode(code)
	return q.sendException(1 << (code.exception - 1))
}

func (o ownDriver) hang() { o.v.reportHang() }
