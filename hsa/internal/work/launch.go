package work

import (
	"fmt"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// ErrBufferFreed is the error of using a buffer after its Free.
var ErrBufferFreed = fmt.Errorf("buffer: %w", kfd.ErrClosed)

// A FreedError says which buffer of a launch has been freed.
type FreedError struct{ Arg int }

func (e *FreedError) Error() string {
	return fmt.Sprintf("argument %d (counted from 0): %v", e.Arg, ErrBufferFreed)
}
func (e *FreedError) Unwrap() error { return ErrBufferFreed }

// TryLaunch is the short way to launch: it allocates nothing, waits for nothing
// and makes no system call. If it declines, nothing has happened, and [Stream.Launch]
// is the way. The grid suits the kernel and is not empty.
func (s *Stream) TryLaunch(k *Kernel, g *kernarg.Grid, args *kernarg.Values) (launched bool) {
	q := s.queue
	q.mu.Lock()
	refusal := s.admit(&k.needs)
	r := q.ring
	if refusal != nil || !k.quick || len(s.after) > 0 || !r.fitsQuickly(&k.Args) {
		q.mu.Unlock()
		return false
	}
	offset := r.argHead % argRingSize
	block := unsafe.Pointer(&r.args.bytes[offset])
	slot := r.aql.Slot()
	mmio.PrefetchAhead(unsafe.Pointer(slot), block, k.Args.Size)
	var states mem.State
	if args.IsList() {
		states = k.Args.WriteList(block, s.dev.memory, args)
	} else {
		states = args.WriteStruct(block, s.dev.memory)
	}
	if states&kernarg.Unusual != 0 {
		q.mu.Unlock()
		return false
	}
	k.Args.WriteGrid(block, g)
	r.takeArgs(r.argHead, &k.Args)
	k.writePacket(slot.AsDispatch(), g, r.args.addr+offset)
	r.aql.Publish(s.header(r, k.header, states&mem.Shared != 0), kernarg.Dimensions)
	r.rung = r.aql.Next()
	r.aql.Ring()
	q.mu.Unlock()
	return true
}

// Launch is the long way, for arguments that have been checked.
func (s *Stream) Launch(limit Limit, k *Kernel, g kernarg.Range, args *kernarg.Values) error {
	if err := k.fitLocals(&g, args.LocalSize); err != nil {
		return err
	}
	write := func(block []byte) (shared bool, err error) {
		for i := range k.Args.Params {
			view := args.View(i)
			if view == nil {
				continue
			}
			if view.Alloc.Freed() {
				return false, &FreedError{Arg: i}
			}
			shared = shared || view.Alloc.State()&mem.Shared != 0
		}
		k.Args.Write(block, args)
		k.writeLocals(block, &g, args.LocalSize)
		return shared, nil
	}
	_, err := s.launch(limit, k, g, write, nil, false)
	return err
}

// An argWriter fills in a kernel's explicit arguments, under the queue's lock. It
// reports whether one is shared: see [mem.Shared].
type argWriter func(block []byte) (shared bool, err error)

// launch queues a kernel, or else nothing. If fenced, it returns a fence after it. sides
// are the destination and any source of the runtime's own kernel, for the timeline.
func (s *Stream) launch(limit Limit, k *Kernel, g kernarg.Range, write argWriter, sides []Region, fenced bool) (*fence, error) {
	if g.Empty() {
		return nil, s.wouldAdmit(&k.needs)
	}
	if k.takes(servedArguments) { // so that a launch that is refused takes nothing
		if err := s.wouldAdmit(&k.needs); err != nil {
			return nil, err
		}
	}
	if err := s.dev.provide(limit, k); err != nil {
		return nil, err
	}
	if !k.takes(loader.HiddenPrintfBuffer) {
		return s.queueKernel(limit, k, &g, write, sides, nil, fenced)
	}
	text, err := s.newPrintout(limit)
	if err != nil {
		return nil, err
	}
	f, err := s.queueKernel(limit, k, &g, write, sides, text, true)
	if err != nil {
		text.buffer.Alloc.Put()
	}
	return f, err
}

func (s *Stream) queueKernel(limit Limit, k *Kernel, g *kernarg.Range, write argWriter, sides []Region, text *printout, fenced bool) (*fence, error) {
	if err := s.dev.system.makeRoomOnTimeline(limit); err != nil {
		return nil, err
	}
	r, err := s.lock(limit, &k.needs, room{packets: 1, argBytes: k.Args.Room()})
	if err != nil {
		return nil, err
	}
	defer r.unlock()
	start, block := r.nextArgs(&k.Args)
	shared, err := write(block)
	if err != nil {
		return nil, err
	}
	s.join(r)
	if text != nil {
		r.hidden.PrintfBuffer = text.buffer.Addr
	}
	s.dispatch(r, k, g, start, shared, sides)
	if !fenced {
		return nil, nil
	}
	f := s.seal(r)
	if text != nil {
		s.printAfter(f, k, text)
	}
	return f, nil
}

// dispatch completes the arguments at a place that nextArgs gave, and publishes
// the packet. The lock is held.
func (s *Stream) dispatch(r *ring, k *Kernel, g *kernarg.Range, start uint64, shared bool, sides []Region) {
	if heap := s.dev.heap.value.Load(); heap != nil {
		r.hidden.Heap = heap.Addr
	}
	offset := start % argRingSize
	k.Args.WriteHidden(r.args.bytes[offset:][:k.Args.Size], g, &r.hidden)
	r.takeArgs(start, &k.Args)
	shared = shared || offset == 0 // the GPU may have cached the arguments of the last lap
	packet := r.aql.Slot().AsDispatch()
	k.writePacket(packet, g.WithLocals(), r.args.addr+offset)
	if s.dev.system.timeline == nil {
		r.aql.Publish(s.header(r, k.header, shared), kernarg.Dimensions)
		return
	}
	r.retire()
	timed, signal := new(fence), r.takeSignal()
	packet.Signal = signal.Handle()
	r.aql.Publish(s.header(r, k.header, shared), kernarg.Dimensions)
	r.fenceLast(timed, signal)
	s.recordLaunch(timed, k, g.Grid, sides)
}

// header returns the header of the stream's next dispatch. Others may write shared
// memory at any time. The lock is held.
func (s *Stream) header(r *ring, usual aql.Header, shared bool) aql.Header {
	s.dirty, r.dirty = true, true
	epoch := s.dev.epoch.number.Load()
	if shared || epoch != s.epoch {
		s.epoch = epoch
		return systemAcquire
	}
	return usual
}
