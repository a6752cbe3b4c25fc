package hsa

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/loader"
)

const (
	// packetDimensions is what HIP sends for every grid.
	packetDimensions = 3
	// systemAcquire is the header of a dispatch that may read what the host, a
	// copy or another GPU has written.
	systemAcquire = aql.Header(aql.TypeDispatch) | aql.Ordered | aql.AcquireSystem | aql.ReleaseAgent
)

// Launch queues a kernel.
//
// For a pointer the kernel takes a [*Buffer], an [Address] or nil. For anything
// else it takes a value of the same size and layout: int32 for int, float32 for
// float, a struct for a struct, or its bytes as a []byte. The number, sizes and
// kinds of the arguments are checked, but a kernel's metadata cannot tell an
// int from a float.
//
// In a steady state Launch allocates nothing and makes no system call.
func (s *Stream) Launch(k *Kernel, g Grid, args ...any) error {
	if s == nil {
		return errNilStream
	}
	if k == nil || k.dev != s.dev || len(args) != len(k.params) || !k.surelyAllows(g) {
		return s.launchSlowly(k, g, args)
	}
	// The short way is for a launch that needs nothing but a packet.
	q := s.queue
	q.mu.Lock()
	position, index := q.argHead, q.aql.Next()
	if !k.plain || index >= q.indexLimit || position+k.argSize > q.argLimit || k.scratchWave > q.scratchWave || len(s.after) > 0 || g.empty() ||
		s.closed || s.dev.rt.state.Load() != running || s.dev.failure.Load() != nil || k.module.memory.freed() {
		q.mu.Unlock()
		return s.launchSlowly(k, g, args)
	}
	at := position % argRingSize
	block := unsafe.Pointer(&q.args[at])
	keys, ok := k.writeKnownArgs(block, args)
	host := keys&hostKey != 0
	if !ok {
		var err error
		if host, err = k.writeEachArg(q.args[at:], args); err != nil {
			q.mu.Unlock()
			return err
		}
	}
	k.writePlainHidden(block, g)
	k.writePacket(q.aql.Slot().AsDispatch(), g, q.argAddr+at, 0)
	q.argHead, q.rung = position+k.argSize, index+1
	q.aql.Publish(s.header(k.header, host), packetDimensions)
	q.aql.Ring()
	q.mu.Unlock()
	return nil
}

// checkLaunch checks all but the values of the arguments.
func (d *Device) checkLaunch(k *Kernel, g Grid, args int) error {
	switch {
	case k == nil:
		return invalid("the kernel is nil: get one with Module.Kernel")
	case k.dev != d:
		return invalid("launch %v: its module is loaded on %v, not on this %v; load the code on each device of each runtime", k, k.dev, d)
	case args != len(k.params):
		return k.countError(args)
	}
	return k.checkGrid(g)
}

func (s *Stream) launchSlowly(k *Kernel, g Grid, args []any) error {
	if err := s.dev.enter(); err != nil {
		return err
	}
	defer s.dev.rt.leave()
	if err := s.dev.checkLaunch(k, g, len(args)); err != nil {
		return err
	}
	return s.launch(inPassing, k, g, func(block []byte) (bool, error) { return k.writeArgs(block, args) })
}

// launch is the general case. Under the lock, write fills in the explicit
// arguments and reports whether one is host memory.
func (s *Stream) launch(ctx context.Context, k *Kernel, g Grid, write func(block []byte) (host bool, err error)) (err error) {
	if err := s.provide(k); err != nil {
		return fmt.Errorf("launch %v: %w", k, err)
	}
	if s.dev.rt.timeline != nil {
		s.dev.chores.runOldest()
	}
	var printf chunk
	if k.info.Hidden&loader.HiddenPrintfBuffer != 0 {
		if printf, err = s.printfBuffer(ctx); err != nil {
			return fmt.Errorf("launch %v: %w", k, err)
		}
		defer func() { s.printLater(k, printf) }()
	}
	if err := s.lock(ctx, 2, k.argSize); err != nil {
		return err
	}
	q := s.queue
	defer q.unlock()
	if k.module.memory.freed() {
		return fmt.Errorf("launch %v: %w", k, errModuleFreed)
	}
	position, block := q.nextArgs(k)
	host, err := write(block)
	if err != nil || g.empty() {
		return err
	}
	s.join()
	s.hidden.PrintfBuffer = printf.addr
	if timeline := s.dev.rt.timeline; timeline == nil {
		s.dispatch(k, g, position, block, host, 0)
	} else {
		q.retire()
		f := new(fence)
		if err := f.arm(s.dev, q.aql); err != nil {
			return err
		}
		s.dispatch(k, g, position, block, host, f.signal.Handle())
		q.follow(f)
		timeline.addKernel(s, f, k, g)
	}
	if printf.alloc != nil {
		if err := s.seal(); err != nil {
			printf = chunk{} // the kernel may write it at any time, so it is given up
			return err
		}
		printf.done, s.printed = s.mark, s.mark
	}
	return nil
}

// dispatch completes the arguments in block and publishes the packet. The lock
// is held.
func (s *Stream) dispatch(k *Kernel, g Grid, position uint64, block []byte, host bool, signal uint64) {
	q := s.queue
	k.writeHidden(block, g, &s.hidden)
	q.argHead = position + k.argSize
	k.writePacket(q.aql.Slot().AsDispatch(), g, q.argAddr+position%argRingSize, signal)
	q.aql.Publish(s.header(k.header, host), packetDimensions)
}

// header returns the header of the stream's next dispatch. The host may write
// its own memory at any time.
func (s *Stream) header(usual aql.Header, host bool) aql.Header {
	s.dirty, s.queue.dirty = true, true
	if epoch := s.dev.rt.epoch.Load(); host || epoch != s.epoch {
		s.epoch = epoch
		return systemAcquire
	}
	return usual
}
