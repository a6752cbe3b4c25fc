package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

// A PM4 is a compute queue that takes the command processor's own packets, as
// package [pm4] encodes them. It has no scratch memory. On a GPU of several compute
// dies (XCCs), it runs only on the first. A wrong command may hang the GPU.
//
// It comes from [NewPM4], whose caller closes it, and the zero value is not usable.
// Only one goroutine at a time may add work.
type PM4 struct {
	ring
	encoder   *pm4.Encoder
	dwords    []uint32
	ending    []uint32       // reused by each submission
	exception *signal.Signal // through which the kernel reports

	err error // guarded by mu
}

// NewPM4 creates a queue and tests it by having it complete one signal. If that does
// not happen within [Config.StartTimeout], the error is a [*StallError].
func NewPM4(ctx context.Context, g *kfd.GPU, signals *signal.Pool, c Config) (*PM4, error) {
	if err := signals.Share(g); err != nil {
		return nil, err
	}
	q := &PM4{ring: ring{kind: kfd.PM4, gpu: g, signals: signals}}
	var proof *signal.Signal
	err := q.create(c)
	if err == nil {
		proof, err = q.prove(ctx, c.StartTimeout, "waiting for a new queue's first signal", q.Err, func(s *signal.Signal) {
			q.encodeEnding(s)
			q.push(nil)
		})
	}
	if err != nil {
		return nil, errors.Join(err, q.Close())
	}
	proof.Free()
	return q, nil
}

func (q *PM4) create(c Config) error {
	const writeOffset, readOffset = 8, 16
	size, err := c.ringSize()
	if err != nil {
		return err
	}
	info := q.gpu.Info()
	q.encoder, err = pm4.NewEncoder(gfx.Of(info.Target, info.Override).Name)
	if err != nil {
		return err
	}
	if err := q.allocate(size, writeOffset, readOffset); err != nil {
		return err
	}
	q.dwords = rawmem.Slice[uint32](uintptr(q.memory.Addr()), size/4)
	clear(q.dwords)
	q.exception, err = q.signals.New(0)
	if err != nil {
		return err
	}
	return q.start(kfd.QueueConfig{
		Type: kfd.PM4, Priority: c.Priority,
		WriteOffset: writeOffset, ReadOffset: readOffset,
		ErrorPayload: q.exception.Handle() + signal.ValueOffset, ErrorEvent: q.signals.Event(),
	})
}

// Encoder returns the encoder of commands for the queue's GPU.
func (q *PM4) Encoder() *pm4.Encoder {
	if q.isNil() {
		return nil
	}
	return q.encoder
}

// Submit copies whole commands into the ring and rings the doorbell, waiting until
// all of them fit. After an error, none of them runs. The caller may reuse the slice
// as soon as Submit returns. Memory that the commands name must stay valid until the
// done signal of this or a later call has completed, or the queue is closed.
//
// If done is not nil, a [pm4.Release] follows the commands and sets done to 0. It
// stores 0, whereas an AQL packet subtracts 1, so a signal can serve only one call
// at a time.
func (q *PM4) Submit(ctx context.Context, commands []uint32, done *signal.Signal) error {
	if err := q.Err(); err != nil {
		return err
	}
	if err := checkCommands(commands); err != nil {
		return err
	}
	if done != nil {
		if err := checkSignals(done); err != nil {
			return err
		}
	}
	q.encodeEnding(done)
	n, size := uint64(len(commands)+len(q.ending)), uint64(len(q.dwords))
	switch {
	case n == 0:
		return nil
	case n >= size:
		return fmt.Errorf("%d dwords of PM4, and %d for the signal, do not fit in a ring of %d: submit fewer at a time, or raise Config.Packets", len(commands), len(q.ending), size)
	}
	if err := q.wait(ctx, q.Err, func() bool { return q.hasRoom(n, size) }); err != nil {
		return err
	}
	q.push(commands)
	return nil
}

// checkCommands follows the headers. The GPU would take whatever is submitted
// next for the rest of a command that is cut short.
func checkCommands(commands []uint32) error {
	const (
		type3, countMask = 3, 0x3fff
		loneNOP          = 0xffff10 // a header's upper bytes: NOP, with the count that means no body
	)
	for at := 0; at < len(commands); {
		header := commands[at]
		size := int(header>>16&countMask) + 2
		switch {
		case header>>8 == loneNOP:
			size = 1
		case header>>30 != type3:
			return fmt.Errorf("dword %d of the PM4 commands, %#08x, should be the header of a type-3 packet", at, header)
		case size > len(commands)-at:
			return fmt.Errorf("the PM4 command at dword %d has %d dwords, and only %d are there: submit whole commands", at, size, len(commands)-at)
		}
		at += size
	}
	return nil
}

// encodeEnding prepares the commands that complete a signal, which may be nil.
// As in tinygrad's AMDComputeQueue.signal, a second release wakes the host. The
// addresses are the pool's, so neither can be refused.
func (q *PM4) encodeEnding(done *signal.Signal) {
	q.ending = q.ending[:0]
	if done == nil {
		return
	}
	q.ending, _ = q.encoder.AppendRelease(q.ending, pm4.Release{Addr: done.Handle() + signal.ValueOffset})
	if e := q.signals.Event(); e != nil {
		q.ending, _ = q.encoder.AppendRelease(q.ending, pm4.Release{Addr: e.Mailbox(), Value: uint64(e.ID()), Interrupt: true})
	}
}

// push submits commands and the ending, for which there is room. A command may
// wrap round the end of the ring, as in tinygrad's AMDComputeQueue._submit.
func (q *PM4) push(commands []uint32) {
	for _, part := range [...][]uint32{commands, q.ending} {
		beforeEnd := copy(q.dwords[q.write%uint64(len(q.dwords)):], part)
		copy(q.dwords, part[beforeEnd:])
		q.write += uint64(len(part))
	}
	q.hw.Ring(q.write, q.write)
}

// Wait waits until the signal is 0, or the queue fails.
func (q *PM4) Wait(ctx context.Context, s *signal.Signal) error {
	if q.isNil() {
		return errNilQueue
	}
	return q.waitForSignal(ctx, q.Err, s)
}

// Err returns the error that has stopped the queue for good, or nil. It is a
// [*Trap], a [*BadPacket], or the fault of the queue's GPU. The first two are seen
// only if [kfd.Process.ReportsTraps] is true.
func (q *PM4) Err() error {
	if q.isNil() {
		return errNilQueue
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.stateErr(); err != nil {
		return err
	}
	if mask := uint64(q.exception.Load()); mask != 0 && q.err == nil {
		q.err = payloadError(mask)
	}
	return q.err
}

// Close destroys the queue, dropping its pending work, and frees its memory.
func (q *PM4) Close() error {
	if q.isNil() {
		return errNilQueue
	}
	q.markClosed()
	return q.destroy(nil, []*signal.Signal{q.exception})
}
