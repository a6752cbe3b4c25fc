package isa

import (
	"strings"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// scalarQueries holds the scalar memory instructions that read no memory.
var scalarQueries = map[string]func(w *wave) uint64{
	"s_memtime":                 (*wave).clock,
	"s_memrealtime":             (*wave).clock,
	"s_get_waveid_in_workgroup": func(w *wave) uint64 { return uint64(w.number) },
}

func (c *core) compileScalarMemory(in *asm.Inst) step {
	data := c.scalarDest(in.Args[asm.Data])
	if query := scalarQueries[in.Name]; query != nil {
		return func(w *wave) { data.write(w, query(w)) }
	}
	f := c.accessForm(in)
	base, soffset := int(in.Args[asm.Base].Reg), c.scalarSource(in, in.Args[asm.Offset], b32)
	isBuffer, align := strings.HasPrefix(in.Name, "s_buffer_"), uint64(min(f.size, 4))
	// locate returns the address, whose low bits the hardware ignores, and
	// how many of the bytes are in range.
	locate := func(w *wave) (uint64, int) {
		offset := soffset.read(w) + uint64(in.Imm)
		if !isBuffer {
			return (w.pair(base) + offset) &^ (align - 1), f.size
		}
		r := w.resource(base)
		size := r.count() * max(r.stride(), 1)
		offset &^= align - 1
		left := size - min(size, offset)
		left = (left + align - 1) &^ (align - 1) // only a dword's first byte is checked
		return r.base()&^3 + offset, int(min(left, uint64(f.size)))
	}
	switch {
	case f.atomic != "":
		result, op := scalarDest{reg: sink}, atomicOps[f.atomic]
		if in.Returns {
			result = scalarDest{data.reg, f.size == 8}
		}
		return func(w *wave) {
			var old uint64
			mask := uint64(1)<<f.typ.bits - 1
			if addr, n := locate(w); n == f.size {
				old = w.updateGlobal(addr, update{op, f.typ, w.pair(data.reg) & mask, w.pair(data.reg+f.size/4) & mask, NoLane})
			}
			result.write(w, old)
		}
	case f.store:
		return func(w *wave) {
			addr, n := locate(w)
			if w.Sanitizer != nil {
				w.checkBoundsAt(Write, addr, n, NoLane)
				markKnown(w.knownAt(addr, n))
			}
			w.write(addr, rawmem.Bytes(w.s[data.reg:])[:n])
		}
	}
	return func(w *wave) {
		addr, n := locate(w)
		if w.Sanitizer != nil {
			w.checkBoundsAt(Read, addr, n, NoLane)
			w.checkScalarLoad(addr, n)
		}
		regs := w.s[data.reg:][:max(f.size/4, 1)]
		var loaded [16]uint32
		b := w.bounce(n)
		w.read(addr, b, Read)
		copy(rawmem.Bytes(loaded[:]), b)
		if f.size < 4 {
			loaded[0] = uint32(f.typ.integer(uint64(loaded[0])))
		}
		copy(regs, loaded[:])
	}
}
