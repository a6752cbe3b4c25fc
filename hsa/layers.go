package hsa

import (
	"fmt"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/kfd"
)

// KFD returns the device's handle in package kfd, for use with the lower-level
// packages. The runtime owns the handle and its [kfd.Process], so do not close that
// process.
//
// [Runtime.Close] releases any memory, queues and events that were made from the
// handle and still exist. Nothing may be using them by then, so first close any
// hostcall.Server or signal.Pool of your own.
func (d *Device) KFD() *kfd.GPU {
	if d.isNil() {
		return nil
	}
	return d.work.KFD()
}

// Signals returns the runtime's pool of signals, which all its devices can reach.
// Queues that the caller makes with package queue may use the pool too. The runtime
// owns it, so do not stop or close it. Its signals are valid until [Runtime.Close].
func (d *Device) Signals() *signal.Pool {
	if d.isNil() {
		return nil
	}
	return d.rt.work.Signals()
}

// Addr returns the address of the kernel's descriptor, which is the KernelObject
// of an [aql.Dispatch]. It does not keep the module from being freed.
func (k *Kernel) Addr() Address {
	if k.isNil() {
		return 0
	}
	return Address(k.work.Object())
}

// Submit queues raw AQL packets, after the stream's earlier work and before its
// later work. The packets see what the earlier work wrote, and each dispatch gets
// the scratch memory that it asks for. As after a launch, a buffer or a module that
// they use may be freed at once. Signals and any other memory must last until the
// packets have run. [WithTimeline] does not record them.
//
// The caller is responsible for each packet's kernel arguments, including the hidden
// ones, and for its fences. Give each dispatch a release fence, at agent scope at
// least, or later work may not see its results. On gfx12, also give it an acquire
// fence at system scope, as HIP does.
//
// If the fields of any packet show that the GPU would refuse it, none is queued. Up
// to 1024 packets take one doorbell write. If Submit fails half-way, the error is a
// [*PartialError].
func (s *Stream) Submit(packets ...aql.Packet) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	lds := s.dev.work.LDS()
	for i := range packets {
		if flaw := packetFlaw(&packets[i], lds); flaw != "" {
			return invalid("packet %d %s", i, flaw)
		}
	}
	queued, err := s.work.Submit(packets)
	return partial(queued, len(packets), "packets", err)
}

// EventOf returns an event that happens when a signal from [Device.Signals] is 0, so
// that streams can wait for a queue of the caller's own. The caller still owns the
// signal. While anything may wait for the event, the caller must not free the
// signal, nor change it once it is 0.
//
// As with [Runtime.NewHostEvent], a stream that waits for the event holds up the
// streams that share its hardware queue. Until the event has happened, its Sync and
// Query fail if any device has faulted, since the runtime cannot tell which device
// was to complete the signal.
func (rt *Runtime) EventOf(sig *signal.Signal) (*Event, error) {
	if err := rt.enter(); err != nil {
		return nil, err
	}
	defer rt.leave()
	switch {
	case sig.Pool() == nil || sig.Pool() != rt.work.Signals():
		return nil, invalid("the signal is nil, or not from this runtime; take it from Device.Signals")
	case lifetime.SignalFreed(sig):
		return nil, fmt.Errorf("signal: %w", ErrClosed)
	}
	return &Event{rt: rt, outside: rt.work.EventOf(sig)}, nil
}

// AsSignal returns a signal that is 0 once the event has happened, so that a queue
// of the caller's own can wait for it. The runtime owns the signal, so only read it.
// Call release once no pending packet names it. If the event's device fails, the
// signal may never reach 0.
func (e *Event) AsSignal() (sig *signal.Signal, release func(), err error) {
	if err := e.enter(); err != nil {
		return nil, nil, err
	}
	defer e.leave()
	if e.outside != nil {
		return e.outside.Lend()
	}
	return e.work.Lend()
}
