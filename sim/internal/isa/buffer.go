package isa

import (
	"math"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A resource is a buffer descriptor. Its methods read the fields that all
// families share.
type resource [4]uint32

func (w *wave) resource(reg int) *resource { return (*resource)(w.s[reg:]) }

func (d *resource) base() uint64       { return uint64(int64(join(d[0], d[1])<<16) >> 16) }
func (d *resource) stride() uint64     { return uint64(field(d[1], 16, 14)) }
func (d *resource) count() uint64      { return uint64(d[2]) } // of records, or of bytes
func (d *resource) interleave() uint64 { return 8 << field(d[3], 21, 2) }
func (d *resource) addsLane() bool     { return field(d[3], 23, 1) != 0 }

// format returns the number that a typed instruction of the family would give
// the descriptor's format. A data format of 0 means that it is unbound.
func (d *resource) format(family asm.Family) (number uint32, bound bool) {
	switch family {
	case asm.GFX9:
		data := field(d[3], 15, 4)
		return field(d[3], 12, 3)<<4 | data, data != 0
	case asm.GFX10:
		number = field(d[3], 12, 7)
	default:
		number = field(d[3], 12, 6)
	}
	return number, number != 0
}

// A bufferAccess is one instruction's view of a buffer.
type bufferAccess struct {
	records
	// Bytes are in range if their record's index is below indexLimit, and
	// they end within extent of its start.
	indexLimit, extent uint64
}

const unlimited = math.MaxUint64

// A bufferOperands is what a buffer instruction says about its addresses.
type bufferOperands struct {
	resource            int // scalar register
	indexReg, offsetReg int // -1 if absent
	offset              uint32
	scalarOffset        scalarSource
	formatted           bool
}

func (c *core) bufferOperands(in *asm.Inst) *bufferOperands {
	o := &bufferOperands{
		resource: int(in.Args[asm.Base].Reg), indexReg: -1, offsetReg: -1, offset: uint32(in.Imm),
		scalarOffset: c.scalarSource(in, in.Args[asm.Offset], b32),
	}
	if in.Idxen {
		o.indexReg = c.vreg(in.Args[asm.Addr])
	}
	if in.Offen {
		o.offsetReg = c.vreg(in.Args[asm.Addr]) + int(bit(in.Idxen))
	}
	return o
}

// access works out addresses and limits. Loads do not disturb them.
func (o *bufferOperands) access(w *wave) bufferAccess {
	d, scalarOffset := w.resource(o.resource), o.scalarOffset.read(w)
	a := bufferAccess{records{base: d.base() + scalarOffset, stride: d.stride(), element: 1, interleave: 1}, unlimited, unlimited}
	a.setOffsets(w, o.offsetReg, o.offset)
	bytesLeft := d.count() - min(d.count(), scalarOffset)
	var addLane bool
	if w.set.Family == asm.GFX9 {
		addLane = a.applyGFX9(w.set, o, d, bytesLeft)
	} else {
		addLane = a.applyRDNA(w.set.Family, o, d, bytesLeft)
	}
	switch {
	case o.indexReg >= 0:
		a.indexes = &w.temps.src[1][0]
		for i, index := range w.v[o.indexReg][:w.lanes] {
			a.indexes[i] = index + uint32(i)*bit(addLane)
		}
	case addLane:
		a.indexes = &laneNumbers
	}
	a.private = addLane && d.base()-w.Scratch.Base <= uint64(w.pool.slots)*w.pool.waveBytes // the queue's scratch descriptor
	return a
}

// applyGFX9 applies the rules of a family in which the instruction chooses the
// range check. It reports whether the lane's number is added to the index.
func (a *bufferAccess) applyGFX9(set *asm.Set, o *bufferOperands, d *resource, bytesLeft uint64) (addLane bool) {
	indexed, swizzled := o.indexReg >= 0, field(d[1], 31, 1) != 0
	addLane = d.addsLane()
	if set.ArchitectedScratch { // as AMD's own simulator has it from a gfx950, against the manuals
		swizzled = swizzled && addLane
		addLane = addLane && (swizzled || !indexed)
	}
	if swizzled {
		a.element, a.interleave = 4, d.interleave()
	}
	format, bound := d.format(asm.GFX9)
	if d.addsLane() && !o.formatted { // the data format's bits extend the stride
		bound = true
		a.stride |= uint64(format&15*bit(addLane)) << 14
	}
	switch {
	case !bound:
		a.indexLimit = 0
	case d.addsLane() && !indexed: // scratch, which is not checked
	case indexed && d.stride() != 0:
		a.indexLimit = d.count()
	default:
		a.extent = bytesLeft
	}
	return addLane
}

// The values of RDNA's oob_select.
const (
	checkIndexAndOffset = iota
	checkIndex
	checkEmpty
	checkBytes
)

// applyRDNA is applyGFX9 for the families in which the descriptor chooses.
func (a *bufferAccess) applyRDNA(family asm.Family, o *bufferOperands, d *resource, bytesLeft uint64) (addLane bool) {
	indexed, element := o.indexReg >= 0, [...]uint64{1, 4, 4, 16}[field(d[1], 30, 2)]
	addLane = d.addsLane()
	switch {
	case family == asm.GFX10:
		element = [...]uint64{1, 4}[field(d[1], 31, 1)]
	case indexed: // as AMD's own simulator has these two from hardware
		addLane = false
	case !addLane:
		element = 1
	}
	if element > 1 {
		a.element, a.interleave = element, d.interleave()
	}
	if family == asm.GFX12 {
		a.stride *= [...]uint64{1, 4, 8, 32}[field(d[3], 18, 2)]
	}
	switch field(d[3], 28, 2) {
	case checkIndexAndOffset:
		a.indexLimit, a.extent = d.count(), a.stride
	case checkIndex:
		a.indexLimit = d.count()
	case checkEmpty:
		if d.count() == 0 {
			a.indexLimit = 0
		}
	case checkBytes:
		a.extent = bytesLeft
		if a.swizzled() && a.stride != 0 {
			a.indexLimit, a.extent = bytesLeft, a.stride
		}
	}
	needsFormat := o.formatted || !d.addsLane()
	if _, bound := d.format(family); needsFormat && !bound {
		a.indexLimit = 0
	}
	return addLane
}

// inRange returns the lanes of a mask for which size bytes from the offset are in range.
func (a *bufferAccess) inRange(w *wave, size int, mask uint64) uint64 {
	if a.indexLimit == 0 || a.extent < uint64(size) {
		return 0
	}
	if a.indexes != nil && a.indexLimit != unlimited {
		mask &= addUpTo(&w.temps.offsets, a.indexes, 0, uint32(a.indexLimit-1), w.lanes)
	}
	if a.extent != unlimited {
		mask &= addUpTo(&w.temps.offsets, a.offsets, 0, uint32(a.extent)-uint32(size), w.lanes)
	}
	return mask
}

// moveChecked carries out a transfer, each of whose dwords is in range or not
// as a whole. Out of range, a load gives zero and a store is dropped.
func (a *bufferAccess) moveChecked(w *wave, t transfer, mask uint64) {
	whole := a.inRange(w, t.size, mask)
	a.move(w, t, 0, whole)
	rest := mask &^ whole
	if rest == 0 {
		return
	}
	for n := range t.regs {
		part := t.dword(n)
		valid := a.inRange(w, 4*n+part.size, rest)
		a.move(w, part, 4*n, valid)
		if !t.store {
			merge(&part.regs[0], &zeros, rest&^valid)
		}
	}
}

func (c *core) bufferAddressing(in *asm.Inst) addressing {
	operands := c.bufferOperands(in)
	return addressing{
		move: func(w *wave, t transfer) {
			a := operands.access(w)
			a.moveChecked(w, t, w.exec())
		},
		atomics: func(w *wave) func(int, update) uint64 {
			a := operands.access(w)
			return func(lane int, u update) uint64 {
				if a.inRange(w, u.size(), 1<<lane) == 0 {
					return 0
				}
				return w.updateGlobal(a.address(w, lane, 0), u)
			}
		},
	}
}

// ifBuffer makes a buffer instruction do nothing with an image's descriptor,
// as it does from RDNA3 on.
func (c *core) ifBuffer(in *asm.Inst, run step) step {
	if c.set.Family < asm.GFX11 {
		return run
	}
	reg := int(in.Args[asm.Base].Reg)
	return func(w *wave) {
		if field(w.resource(reg)[3], 30, 2) == 0 {
			run(w)
		}
	}
}
