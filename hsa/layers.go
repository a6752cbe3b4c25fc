package hsa

import (
	"fmt"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/kfd"
)

// KFD returns the device's address space, for the layers below. It and its process
// stay the runtime's, so do not close that. [Runtime.Close] releases the memory,
// queues and events that have been made from them and are still there. By then
// nothing may use those: close a hostcall.Server or a signal.Pool of your own first.
func (d *Device) KFD() *kfd.GPU {
	if d.isNil() {
		return nil
	}
	return d.work.KFD()
}

// Signals returns the runtime's pool of signals, which all its devices reach. It
// suits queues of package queue too. It stays the runtime's, so do not stop or
// close it; its signals end with [Runtime.Close].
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

// Submit queues packets as they are, after the stream's earlier work and before
// its later work. They see what that earlier work wrote, and each dispatch gets the
// scratch that it asks for. Memory of this package that they use may be freed at
// once, as after a launch. Signals and other memory must last until they have run.
// The timeline does not show them.
//
// Their arguments, hidden ones included, and their fences are the caller's business.
// Let each dispatch release, at agent scope at least, or later work may not see its
// results. On gfx12, let each acquire at system scope, as HIP does.
//
// If the fields of any packet show that the GPU would refuse it, none is queued. Up to
// 1024 packets take one doorbell write. If it fails half-way, the error is a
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

// EventOf returns an event that happens when a signal from [Device.Signals] is 0,
// so that streams can wait for a queue of the caller's own. The signal stays the
// caller's, who must neither change it from 0 nor free it while anything may still
// wait for the event. As with [Runtime.NewHostEvent], a stream that waits holds up
// those that share its hardware queue. Until the event has happened, its Sync and
// Query fail if any device has, since they cannot tell which was to complete it.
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
// of the caller's own can wait for it. The signal stays the runtime's: only read
// it, and call release when no packet that names it is still pending. If the
// event's device fails, the signal may never reach 0.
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
