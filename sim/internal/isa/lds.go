package isa

import (
	"math/bits"
	"strings"

	"github.com/gokfd/gokfd/internal/plural"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// optionalReg returns an operand's index in wave.v, or -1 if it is absent.
func (c *core) optionalReg(a asm.Operand) int {
	if a.File == asm.None {
		return -1
	}
	return c.vreg(a)
}

func (c *core) compileLDS(in *asm.Inst) step {
	if strings.Contains(in.Name, "permute") || in.Name == "ds_swizzle_b32" {
		return c.compileLDSPermute(in)
	}
	addr, offset := c.vreg(in.Args[asm.Addr]), uint32(in.Imm)
	regs := atomicOperands{c.optionalReg(in.Args[asm.Data]), c.optionalReg(in.Args[asm.Data1]), c.optionalReg(in.Args[asm.Dst])}
	if (in.Name == "ds_append" || in.Name == "ds_consume") && !in.GDS {
		op := atomicOps[map[string]string{"ds_append": "add", "ds_consume": "sub"}[in.Name]]
		return func(w *wave) {
			exec := w.exec()
			old := w.updateLDS(field(w.s[asm.M0], 0, 16)+offset, update{op: op, typ: b32, a: uint64(bits.OnesCount64(exec))})
			broadcast(&w.temps.dst[0], uint32(old), w.lanes)
			merge(&w.v[regs.result], &w.temps.dst[0], exec)
		}
	}
	f := c.accessForm(in)
	reg := max(regs.a, regs.result)
	switch {
	case f.src2:
		return compileWithinLDS(f, addr, offset)
	case f.twice:
		return compileTwoAddresses(f, addr, offset, regs)
	case f.atomic != "":
		return func(w *wave) {
			regs.run(w, &f, func(lane int, u update) uint64 { return w.updateLDS(w.v[addr][lane]+offset, u) })
		}
	case f.byLane:
		return c.compileTransfer(f, reg, func(w *wave, t transfer) {
			w.moveLDS(t, &laneOffsets, field(w.s[asm.M0], 0, 16)+offset, w.exec())
		})
	}
	return c.compileTransfer(f, reg, func(w *wave, t transfer) { w.moveLDS(t, &w.v[addr], offset, w.exec()) })
}

// moveLDS carries out a transfer at each lane's address plus an offset.
func (w *wave) moveLDS(t transfer, addr *vec, offset uint32, mask uint64) {
	if size := uint32(t.size); size <= w.GroupSize {
		offsets := &w.temps.offsets
		inside := mask & addUpTo(offsets, addr, offset, w.GroupSize-size, lanesUpTo(mask))
		if w.Sanitizer != nil {
			w.checkLDS(t, offsets, inside)
		}
		t.move(w.group.lds, offsets, inside)
		mask &^= inside
	}
	for i := range lanesOf(mask) {
		t.move(w.ldsBytes(addr[i]+offset, t.size, t.store), &zeros, 1<<i)
	}
}

// ldsBytes returns the bytes of an access to the group segment.
func (w *wave) ldsBytes(addr uint32, size int, store bool) []byte {
	end := uint64(addr) + uint64(size)
	padded := uint64(w.GroupSize+ldsSlack-1) &^ (ldsSlack - 1)
	if end <= uint64(w.GroupSize) || !store && addr < w.GroupSize && end <= padded {
		return w.group.lds[addr:]
	}
	if !w.LenientLDS || store && !isMaskedLDS(addr) {
		violate(LDSOutOfRange, "a lane uses %s at offset %d of shared memory (LDS), of which the launch has %s: check the index, and the dynamic size",
			plural.Of(size, "byte"), int32(addr), plural.Of(int(w.GroupSize), "byte"))
	}
	b := w.bounce(size)
	clear(b)
	copy(b, w.group.lds[min(addr, w.GroupSize):w.GroupSize])
	return b
}

// isMaskedLDS reports whether an address is so far past any LDS that it is
// there to make the hardware drop a store. A negative one is more likely a mistake.
func isMaskedLDS(addr uint32) bool { return int32(addr) >= 1<<20 }

// laneOffsets holds the offset of a dword for each lane.
var laneOffsets = func() (v vec) {
	for i := range v {
		v[i] = 4 * uint32(i)
	}
	return v
}()

// compileTwoAddresses compiles the forms with two offsets, which count elements.
func compileTwoAddresses(f accessForm, addr int, offset uint32, regs atomicOperands) step {
	unit, dwords := uint32(f.size), f.size/4
	if f.stride64 {
		unit *= 64
	}
	offsets, data := [2]uint32{offset & 0xff * unit, offset >> 8 * unit}, [2]int{regs.a, regs.b}
	return func(w *wave) {
		base, exec := &w.v[addr], w.exec()
		if regs.result >= 0 && addr >= regs.result && addr < regs.result+2*dwords {
			w.temps.spare, base = *base, &w.temps.spare // the first result overwrites it
		}
		if f.load {
			w.moveLDS(transfer{f.size, false, w.v[regs.result:][:dwords]}, base, offsets[0], exec)
			w.moveLDS(transfer{f.size, false, w.v[regs.result+dwords:][:dwords]}, base, offsets[1], exec)
			return
		}
		var saved [2][]vec
		for n, reg := range data {
			if reg >= 0 {
				saved[n] = w.v[reg : reg+dwords]
			}
			if f.atomic != "" { // and may overwrite the data too
				saved[n] = w.temps.src[n][:copy(w.temps.src[n][:], saved[n])]
			}
		}
		for n, at := range offsets {
			if reg := regs.result + n*dwords; regs.result >= 0 {
				w.moveLDS(transfer{f.size, false, w.v[reg : reg+dwords]}, base, at, exec)
			}
			w.moveLDS(transfer{f.size, true, saved[n]}, base, at, exec)
		}
	}
}

// compileWithinLDS compiles the src2 forms, which gfx90a and RDNA2 dropped. Their
// datum lies some dwords from the address: as many as the offset's low 15 bits
// say or, if its top bit is set, the address register's high 15.
func compileWithinLDS(f accessForm, addr int, offset uint32) step {
	const addressBits = 17
	return func(w *wave) {
		to, from, data, exec := &w.temps.addr[0], &w.temps.addr[1], w.temps.dst[:f.size/4], w.exec()
		for i, a := range w.v[addr][:w.lanes] {
			dwords := int32(offset<<addressBits) >> addressBits
			if field(offset, 15, 1) != 0 {
				dwords, a = int32(a)>>addressBits, field(a, 0, addressBits)
			}
			to[i], from[i] = a, a+4*uint32(dwords)
		}
		w.moveLDS(transfer{f.size, false, data}, from, 0, exec)
		if f.store {
			w.moveLDS(transfer{f.size, true, data}, to, 0, exec)
			return
		}
		datum := pair{&w.temps.dst[0], &w.temps.dst[1]}
		for i := range lanesOf(exec) {
			w.updateLDS(to[i], update{op: atomicOps[f.atomic], typ: f.typ, a: datum.get(f.typ, i), lane: i})
		}
	}
}
