package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

const (
	packetSize     = int(unsafe.Sizeof(aql.Packet{}))
	defaultPackets = 4096
	minPackets     = 64
	maxPackets     = 1 << 17
)

// A Config holds the options of a queue. The zero value selects the defaults.
type Config struct {
	// StartTimeout is how long a new queue may take to complete the packet that tests
	// it. If it is 0, the limit is 10 s.
	StartTimeout time.Duration

	// Uploads says that an SDMA queue will only copy from the host to its GPU.
	// Where the choice of engine matters, such a queue gets one to itself.
	Uploads bool
	// XGMIEngine, if not 0, puts an SDMA queue on the engine with that number. It must
	// be one of the engines for xGMI, AMD's direct link between GPUs, which are numbered
	// after those for PCIe. Before KFD 1.17 the driver picks among the xGMI engines
	// itself.
	XGMIEngine int

	// Packets is the size of an AQL ring, a power of two from 64 to 131072. If it is 0,
	// the size is 4096. A PM4 ring has 16 dwords (32-bit words) for each packet. A ring
	// takes at least a page.
	Packets int
	// Priority is the priority of an AQL or PM4 queue.
	Priority kfd.Priority
	// AllocScratch, if not nil, is called in place of [kfd.GPU.Alloc] to allocate an AQL
	// queue's [kfd.Scratch] memory. That lets the caller first release memory that it
	// has cached. It may be called on another goroutine. The queue frees the memory.
	AllocScratch func(size int) (*kfd.Memory, error)

	_ [0]func() // not comparable, so that a field of any type can be added
}

// ringSize returns the bytes of a compute queue's ring.
func (c Config) ringSize() (int, error) {
	packets := cmp.Or(c.Packets, defaultPackets)
	if packets < minPackets || packets > maxPackets || packets&(packets-1) != 0 {
		return 0, fmt.Errorf("a ring of %d packets: the size must be a power of two from %d to %d", packets, minPackets, maxPackets)
	}
	return max(packets*packetSize, os.Getpagesize()), nil
}

// An AQL is a queue of kernel dispatches and barriers. It comes from [NewAQL], whose
// caller closes it, and the zero value is not usable. Only one goroutine at a time
// may add work.
//
// [AQL.Submit] is the simple way to add packets. The fast way is to check
// [AQL.HasRoom], fill [AQL.Slot] and [AQL.Publish] it for each packet, and then
// [AQL.Ring] once. For speed, those four, [AQL.Push] and [AQL.Next] do not test for a
// nil or zero queue.
type AQL struct {
	ring
	slots      []aql.Packet
	descriptor *descriptor
	invalidate aql.Indirect
	// The firmware reports through inactive, and the kernel through exception. Where the
	// kernel passes no trap on, the trap handler uses inactive too.
	inactive, exception *signal.Signal

	err     error // guarded by mu
	scratch scratchState
}

// NewAQL creates a queue and tests it with one barrier packet. If the GPU does not
// complete that within [Config.StartTimeout], the error is a [*StallError].
func NewAQL(ctx context.Context, g *kfd.GPU, signals *signal.Pool, c Config) (*AQL, error) {
	if err := signals.Share(g); err != nil {
		return nil, err
	}
	q := &AQL{ring: ring{kind: kfd.AQL, gpu: g, signals: signals}}
	q.scratch.alloc = c.AllocScratch
	var proof *signal.Signal
	err := q.create(c)
	if err == nil {
		proof, err = q.prove(ctx, c.StartTimeout, "waiting for a new queue's first barrier packet", q.Err, func(s *signal.Signal) {
			q.Push(aql.Barrier{Header: aql.SystemFence, Signal: s.Handle()}.Packet())
			q.Ring()
		})
	}
	if err != nil {
		return nil, errors.Join(err, q.Close())
	}
	proof.Free()
	return q, nil
}

func (q *AQL) create(c Config) (err error) {
	const writeOffset, readOffset = int(unsafe.Offsetof(descriptor{}.writeIndex)), int(unsafe.Offsetof(descriptor{}.readIndex))
	size, err := c.ringSize()
	if err != nil {
		return err
	}
	if err := q.allocate(size, writeOffset, readOffset); err != nil {
		return err
	}
	q.slots = rawmem.Slice[aql.Packet](uintptr(q.memory.Addr()), q.memory.Size()/packetSize)
	for i := range q.slots {
		q.slots[i] = aql.Packet{Header: aql.Header(aql.TypeInvalid)} // a zero header is a live packet
	}
	q.inactive, err = q.signals.New(0)
	if err != nil {
		return err
	}
	q.exception, err = q.signals.New(0)
	if err != nil {
		return err
	}
	q.fillDescriptor()
	err = q.start(kfd.QueueConfig{
		Type: kfd.AQL, Priority: c.Priority,
		WriteOffset: writeOffset, ReadOffset: readOffset,
		ErrorPayload: q.exception.Handle() + signal.ValueOffset, ErrorEvent: q.signals.Event(),
	})
	if err != nil {
		return err
	}
	lifetime.OnDestroy(q.hw, q.detach)
	return nil
}

// detach sends later packets to a slot that no GPU reads, since the ring is about to
// be unmapped. A ring of one slot never has room.
func (q *AQL) detach() { q.slots = make([]aql.Packet, 1) }

// SetCUMask confines the queue to some compute units. See [kfd.Queue.SetCUMask].
func (q *AQL) SetCUMask(mask []uint32) error { return q.KFD().SetCUMask(mask) }

// Addr returns the address of the queue's amd_queue_t, which some kernels take
// as a hidden argument.
func (q *AQL) Addr() uint64 {
	if q.isNil() {
		return 0
	}
	return q.page.Addr()
}

// Warning describes a defect of the driver that affects the queue, or is empty.
func (q *AQL) Warning() string { return q.KFD().Warning() }

// Next returns the index that the next packet will have.
func (q *AQL) Next() uint64 { return q.write }

// HasRoom reports whether n more packets fit in the ring. A closed queue has no room.
func (q *AQL) HasRoom(n int) bool { return q.hasRoom(uint64(n), uint64(len(q.slots))) }

// Slot returns the slot of the next packet, for which there must be room. The
// caller writes all of it but Header and Setup, and reads none of it.
func (q *AQL) Slot() *aql.Packet { return &q.slots[q.write&uint64(len(q.slots)-1)] }

// Publish completes the packet in [AQL.Slot] with its first four bytes, in one
// store that follows all earlier ones.
func (q *AQL) Publish(header aql.Header, setup uint16) {
	mmio.Store32((*uint32)(unsafe.Pointer(q.Slot())), uint32(header)|uint32(setup)<<16)
	q.write++
}

// Push copies packets into the next slots, for which there must be room, and
// publishes them.
func (q *AQL) Push(packets ...aql.Packet) {
	for len(packets) > 0 {
		free := q.slots[q.write&uint64(len(q.slots)-1):]
		n := min(len(packets), len(free))
		mmio.CopyPackets(unsafe.Pointer(&free[0]), unsafe.Pointer(&packets[0]), n)
		q.write, packets = q.write+uint64(n), packets[n:]
	}
}

// Ring rings the doorbell, which tells the GPU of all packets published so far. At
// least one must have been published since the last call.
func (q *AQL) Ring() { q.hw.Ring(q.write, q.write-1) }

// Submit adds packets and rings the doorbell, waiting while the ring is full. If it
// fails while it waits, the packets that it has already added still run.
func (q *AQL) Submit(ctx context.Context, packets ...aql.Packet) error {
	if err := q.Err(); err != nil {
		return err
	}
	for len(packets) > 0 {
		if err := q.wait(ctx, q.Err, func() bool { return q.HasRoom(1) }); err != nil {
			return err
		}
		for ; len(packets) > 0 && q.HasRoom(1); packets = packets[1:] {
			q.Push(packets[0])
		}
		q.Ring()
	}
	return nil
}

// Wait waits until the signal is 0, or the queue fails.
func (q *AQL) Wait(ctx context.Context, s *signal.Signal) error {
	if q.isNil() {
		return errNilQueue
	}
	return q.waitForSignal(ctx, q.Err, s)
}

// InvalidateCode returns the packet that drops the GPU's cached instructions.
// Submit it on any one queue after the code has arrived, and wait for it before
// running that code. It does not wait for earlier packets.
func (q *AQL) InvalidateCode(done *signal.Signal) aql.Packet {
	if q.isNil() {
		return aql.Packet{}
	}
	c := q.invalidate
	c.Signal = done.Handle()
	return c.Packet()
}

// The codes in the inactive signal by which the firmware asks for scratch.
const needsScratch, wave32 = 0x401, 0x400

// Err returns the error that has stopped the queue for good, or nil. It is a
// [*Trap], a [*BadPacket], or the fault of the queue's GPU. Err also answers the
// firmware when that asks for more scratch memory, so code that waits for the queue
// by other means than [AQL.Wait] must keep calling it. It never waits for the
// driver.
func (q *AQL) Err() error {
	if q.isNil() {
		return errNilQueue
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.stateErr(); err != nil {
		return q.sharpen(err)
	}
	if q.err != nil {
		return q.err
	}
	switch mask, code := uint64(q.exception.Load()), uint64(q.inactive.Load()); {
	case mask != 0:
		q.err = payloadError(mask)
	case code&needsScratch != 0:
		q.answerScratch(code&wave32 != 0)
	case code != 0:
		q.err = inactiveError(code)
	}
	return q.err
}

// sharpen prefers the queue's own report of a bad packet, which an old kernel also
// passes on as a reset. q.mu is held.
func (q *AQL) sharpen(err error) error {
	if _, isReset := errors.AsType[*kfd.Reset](err); !isReset {
		return err
	}
	if code := uint64(q.inactive.Load()); q.err == nil && code != 0 && code&needsScratch == 0 {
		q.err = inactiveError(code)
	}
	if bad, ok := errors.AsType[*BadPacket](q.err); ok {
		return bad
	}
	return err
}

// Close destroys the queue, dropping its pending work, and frees its memory.
func (q *AQL) Close() error {
	if q.isNil() {
		return errNilQueue
	}
	q.stopScratchWatch()
	q.markClosed()
	q.scratch.helpers.Wait()
	scratch := []*kfd.Memory{q.scratch.current.memory, q.scratch.next.memory}
	return q.destroy(scratch, []*signal.Signal{q.inactive, q.exception})
}

// KernelObjects returns the KernelObject field of each packet from an index on,
// as far as the ring still holds them, for a report of what was running. The
// GPU erases the types of packets, so some values are not kernels.
func (q *AQL) KernelObjects(from uint64) (objects []uint64) {
	if q.KFD().Destroyed() {
		return nil
	}
	size := uint64(len(q.slots))
	for i := q.write - min(q.write-from, size); i != q.write; i++ {
		if object := q.slots[i%size].AsDispatch().KernelObject; object != 0 && !slices.Contains(objects, object) {
			objects = append(objects, object)
		}
	}
	return objects
}
