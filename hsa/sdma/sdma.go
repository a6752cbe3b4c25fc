// Package sdma encodes commands for the copy engines of AMD GPUs, which are called
// SDMA (system DMA) engines. The commands come in the order that ROCr, AMD's own
// runtime, uses.
//
// The package does no I/O: package hsa/queue puts commands on a ring. Its types are
// plain values, which own none of the memory that they name.
package sdma

import (
	"github.com/gokfd/gokfd/hsa/internal/inparts"
	"github.com/gokfd/gokfd/internal/gfx"
)

// The first dword of each command: its opcode, sub-opcode and flags.
const (
	opCopyLinear = 0x1
	opFence      = 0x5
	opTrap       = 0x6
	opPoll       = 0x8
	opAtomic     = 0xa
	opTimestamp  = 0xd | 2<<8 // the global counter
	opGCR        = 0x11 | 1<<8

	fenceUncached = 3 << 16 // from gfx10 on
	fenceSystem   = 1 << 20 // from gfx12 on
	pollMemory    = 1 << 31
	pollEqual     = 3 << 28
	atomicAdd64   = 47 << 25
)

const (
	pollForever   = 0xfff<<16 | 4 // retries and interval
	hdpRegister   = 0x80000000
	gcrInvalidate = 0xc3c00000 // write back and invalidate every level
	gcrWriteBack  = 0x80400000

	// The most that one command moves, on every engine and on some.
	maxShortCopy = 0x3fffe0
	maxLongCopy  = 0x3fffffe0
)

// An Engine holds the facts about a GPU on which the encoding depends.
type Engine struct {
	Major   int  // the GPU's generation: 9 for gfx90a
	Atomics bool // 64-bit atomics reach host memory
	HDP     bool // the CPU reaches VRAM over PCIe, through the host data path
	// LongCopies says that a command counts its bytes in 30 bits, and not 22.
	LongCopies bool
}

// A Copy moves bytes between two ranges that do not overlap. Signals appear as
// the addresses of their 64-bit values, since the engine knows no handles.
type Copy struct {
	Dst, Src, Size uint64
	// After lists the addresses of values that must be 0 before the copy starts. The
	// engine's whole queue waits with it.
	After []uint64
	// Done is the address of a value that goes from 1 to 0 after the copy.
	Done uint64
	// If Mailbox is not 0, the copy ends by interrupting the host. Mailbox and EventID
	// are the mailbox and the ID of a kfd.Event.
	Mailbox uint64
	EventID uint32
	// Start and End, if not 0, are addresses that receive timestamps. They must be
	// multiples of 32.
	Start, End uint64
}

// Append appends the commands for c to b. A copy of no bytes only waits and
// signals.
func (e Engine) Append(b []uint32, c Copy) []uint32 {
	b, _ = e.appendParts(b, c, 0)
	return b
}

func init() {
	inparts.Append = func(engine any, b []uint32, c any, part uint64) ([]uint32, []int) {
		return engine.(Engine).appendParts(b, c.(Copy), part)
	}
}

// appendParts is [inparts.Append], with one part if part is 0.
func (e Engine) appendParts(b []uint32, c Copy, part uint64) (commands []uint32, starts []int) {
	for _, value := range c.After {
		b = append(b, opPoll|pollMemory|pollEqual, low(value+4), high(value+4), 0, ^uint32(0), pollForever)
		b = append(b, opPoll|pollMemory|pollEqual, low(value), high(value), 0, ^uint32(0), pollForever)
	}
	b = timestamp(b, c.Start)
	if e.HDP {
		b = append(b, opPoll, 0, hdpRegister, 0, 0, 0)
	}
	b = e.cacheControl(b, gcrInvalidate)
	maxCopy := uint64(maxShortCopy)
	if e.LongCopies {
		maxCopy = maxLongCopy
	}
	if part == 0 {
		part = c.Size
	}
	for done := uint64(0); done < c.Size; {
		if done > 0 && done%part == 0 {
			starts = append(starts, len(b))
		}
		n, src, dst := min(c.Size-done, part-done%part, maxCopy), c.Src+done, c.Dst+done
		b = append(b, opCopyLinear, uint32(n-1), 0, low(src), high(src), low(dst), high(dst))
		done += n
	}
	b = e.cacheControl(b, gcrWriteBack)
	b = timestamp(b, c.End)
	if e.Atomics {
		b = append(b, opAtomic|atomicAdd64, low(c.Done), high(c.Done), ^uint32(0), ^uint32(0), 0, 0, 0)
	} else {
		b = e.fence(b, c.Done, 0)
	}
	if c.Mailbox != 0 {
		b = append(e.fence(b, c.Mailbox, c.EventID), opTrap, c.EventID)
	}
	return b, starts
}

func (e Engine) cacheControl(b []uint32, control uint32) []uint32 {
	if !gfx.NearestGeneration(e.Major).GCR {
		return b
	}
	return append(b, opGCR, 0, control, 0, 0)
}

// fence stores a dword once all earlier copies have landed.
func (e Engine) fence(b []uint32, addr uint64, value uint32) []uint32 {
	generation := gfx.NearestGeneration(e.Major)
	op := uint32(opFence)
	if generation.UncachedFence {
		op |= fenceUncached
	}
	if generation.SystemFence {
		op |= fenceSystem
	}
	return append(b, op, low(addr), high(addr), value)
}

func timestamp(b []uint32, addr uint64) []uint32 {
	if addr == 0 {
		return b
	}
	return append(b, opTimestamp, low(addr), high(addr))
}

func low(v uint64) uint32  { return uint32(v) }
func high(v uint64) uint32 { return uint32(v >> 32) }
