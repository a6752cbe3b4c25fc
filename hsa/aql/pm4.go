package aql

import "github.com/gokfd/gokfd/internal/gfx"

// PM4 is the command processor's own packet format, which AQL wraps.
const (
	opIndirectBuffer = 0x3f
	opAcquireMem     = 0x58

	formatIndirect = 1       // the vendor packet that runs a PM4 buffer
	indirectValid  = 1 << 23 // beside the buffer's length
	dwordsLeft     = 0xa     // of the vendor packet, after its jump

	// COHER_CNTL on gfx9.
	l2WriteBack           = 1 << 18
	l2Invalidate          = 1 << 23
	scalarCacheInvalidate = 1 << 27
	instructionInvalidate = 1 << 29

	// GCR_CNTL from gfx10 on.
	gcrInstruction = 1 << 0
	gcrScalar      = 1 << 7
	gcrVector      = 1 << 8
	gcrL1          = 1 << 9
	gcrL2          = 1 << 14

	allMemoryLow, allMemoryHigh = 0xffffffff, 0xff
)

func pm4Header(opcode, dwords uint32) uint32 { return 3<<30 | (dwords-2)<<16 | opcode<<8 }

// An Indirect is a packet that runs commands in PM4, the GPU command processor's own
// packet format. The commands lie in executable memory, which must stay intact until
// the packet completes.
type Indirect struct {
	Header Header // flags
	Addr   uint64 // of the commands; a multiple of 4
	Dwords int    // their length, in 32-bit words
	Signal uint64 // as in Packet
}

// Packet encodes the jump as a vendor packet.
func (c Indirect) Packet() Packet {
	return Packet{
		Header: c.Header | Header(TypeVendor),
		Setup:  formatIndirect,
		Word:   pm4Header(opIndirectBuffer, 4),
		Body:   [6]uint64{c.Addr, uint64(c.Dwords) | indirectValid | dwordsLeft<<32},
		Signal: c.Signal,
	}
}

// InvalidateCaches returns the PM4 commands that ROCr, AMD's own runtime, runs after
// loading code. They are needed because no AQL fence reaches the instruction cache.
// major is the GPU's generation, such as 9 for gfx90a.
func InvalidateCaches(major int) []uint32 {
	if !gfx.NearestGeneration(major).GCR {
		const actions = instructionInvalidate | scalarCacheInvalidate | l2Invalidate | l2WriteBack
		return []uint32{pm4Header(opAcquireMem, 7), actions, allMemoryLow, allMemoryHigh, 0, 0, 0}
	}
	const caches = gcrInstruction | gcrScalar | gcrVector | gcrL1 | gcrL2
	return []uint32{pm4Header(opAcquireMem, 8), 0, allMemoryLow, allMemoryHigh, 0, 0, 0, caches}
}
