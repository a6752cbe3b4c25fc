// Package pm4 encodes PM4, the packet format of the command processor, which is the
// part of an AMD GPU that reads queues. It has the commands that launching a kernel
// needs. It does no I/O, and keeps nothing that it is given. Package hsa/queue has
// the ring that runs the commands.
//
// Kernels are usually launched with AQL (Architected Queuing Language) packets, for
// which the firmware reads the kernel's descriptor and sets the GPU's registers.
// With PM4 the host sets them. ROCr, AMD's own runtime, never launches in that way.
// So the commands here are those of two programs that do so on hardware: AMD's
// kfdtest (Dispatch.cpp, PM4Packet.cpp) and tinygrad (AMDComputeQueue in
// ops_amd.py).
package pm4

import (
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/internal/gfx"
)

// The opcodes, from amdgpu's soc15d.h and nvd.h.
const (
	opDispatchDirect = 0x15
	opEventWrite     = 0x46
	opReleaseMem     = 0x49
	opAcquireMem     = 0x58
	opSetShReg       = 0x76
)

// addressLimit bounds the addresses that commands and registers have room for.
const addressLimit = 1 << 48

// An Encoder appends commands for one kind of GPU to a slice of dwords (32-bit
// words). It comes from [NewEncoder], and the zero value is not usable. It needs no
// closing, and is safe for concurrent use.
type Encoder struct {
	target *gfx.Target
}

var errNilEncoder = errors.New("the encoder is nil or was not made by NewEncoder")

func (e *Encoder) isNil() bool { return e == nil || e.target == nil }

// NewEncoder returns the encoder for a chip such as "gfx1100". For one that gokfd
// does not support, the error matches [errors.ErrUnsupported].
func NewEncoder(processor string) (*Encoder, error) {
	target := gfx.ByName(processor)
	if !target.Supported() {
		return nil, fmt.Errorf("%w: PM4 commands for %q; gokfd encodes them for %s", errors.ErrUnsupported, processor, gfx.SupportedNames())
	}
	return &Encoder{target}, nil
}

// command appends a packet, with the header of kfdtest's InitPM4Header.
func command(dst []uint32, opcode uint32, body ...uint32) []uint32 {
	const type3, computeShader = 3 << 30, 1 << 1
	dst = append(dst, type3|uint32(len(body)-1)<<16|opcode<<8|computeShader)
	return append(dst, body...)
}

func low(v uint64) uint32  { return uint32(v) }
func high(v uint64) uint32 { return uint32(v >> 32) }

// AppendAcquire appends a command that invalidates all of the GPU's caches,
// including the instruction cache. Kernels after it see the code and data that the
// host, a copy engine or another GPU wrote before. It does not flush the CPU's
// writes to device memory.
func (e *Encoder) AppendAcquire(dst []uint32) []uint32 {
	if e.isNil() {
		return dst // the dispatch that follows reports it
	}
	// The values are those of tinygrad's acquire_mem.
	const everything = 0xffffffff // each half of the size, from address 0
	if !e.target.Family.GCR {
		const (
			l2WriteBack, l1, l2, scalars, instructions = 1 << 18, 1 << 22, 1 << 23, 1 << 27, 1 << 29 // CP_COHER_CNTL
			pollInterval                               = 10
		)
		return command(dst, opAcquireMem, l2WriteBack|l1|l2|scalars|instructions, everything, everything, 0, 0, pollInterval)
	}
	const ( // GCR_CNTL
		instructions                = 1 << 0
		metadataWriteBack, metadata = 1 << 4, 1 << 5
		scalarsWriteBack, scalars   = 1 << 6, 1 << 7
		vectors, l1                 = 1 << 8, 1 << 9
		l2, l2WriteBack             = 1 << 14, 1 << 15

		caches = instructions | metadataWriteBack | metadata | scalarsWriteBack | scalars | vectors | l1 | l2 | l2WriteBack
	)
	return command(dst, opAcquireMem, 0, everything, everything, 0, 0, 0, caches)
}

// A Release is a command that waits for earlier kernels, writes the caches back so
// that the host sees their results, and then stores Value at Addr.
type Release struct {
	Addr  uint64 // a multiple of 8, which stays mapped until the store
	Value uint64
	// Interrupt wakes the host after the store. Addr is then the mailbox of a
	// kfd.Event, and Value its id.
	Interrupt bool

	_ [0]func() // not comparable, so that a field of any type can be added
}

// AppendRelease appends the command of a release. After an error, dst is as it was.
func (e *Encoder) AppendRelease(dst []uint32, r Release) ([]uint32, error) {
	// The values are those of kfdtest's PM4ReleaseMemoryPacket.
	const (
		flushAtEndOfPipe = 0x14 | 5<<8 // CACHE_FLUSH_AND_INV_TS_EVENT, and its index

		gfx9Caches = 1<<15 | 1<<17                         // TC_WB_ACTION_ENA, TC_ACTION_ENA
		gcrCaches  = 1<<14 | 1<<15 | 1<<20 | 1<<21 | 1<<22 // GLV_INV, GL1_INV, GL2_INV, GL2_WB, SEQ

		store64                 = 2 << 29          // DATA_SEL
		thenInterrupt, thenWait = 2 << 24, 3 << 24 // INT_SEL: what follows the store's confirmation
	)
	if e.isNil() {
		return dst, errNilEncoder
	}
	if r.Addr == 0 || r.Addr%8 != 0 || r.Addr >= addressLimit {
		return dst, fmt.Errorf("a PM4 release to %#x: it needs a GPU address that is a multiple of 8", r.Addr)
	}
	event, action := uint32(flushAtEndOfPipe|gfx9Caches), uint32(store64|thenWait)
	if e.target.Family.GCR {
		event = flushAtEndOfPipe | gcrCaches
	}
	if r.Interrupt {
		action = store64 | thenInterrupt
	}
	interruptContext := low(r.Value)
	return command(dst, opReleaseMem, event, action, low(r.Addr), high(r.Addr), low(r.Value), high(r.Value), interruptContext), nil
}
