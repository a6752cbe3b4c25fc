package isa

import (
	"math"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// No table says how each of a thousand opcodes passes a taint on. Instead the
// instruction is probed: it is run with other values in the tainted bits, and
// the bits of its results that change are tainted. So a mask, a shift, a
// selection or a product with zero discards just what it does on hardware.

// probeValues holds, for each probe, what fills the tainted bits of the first
// tainted register, and of the others. As floats they are 0, NaN, and large and small.
var probeValues = [...][2]uint32{{0, 0}, {math.MaxUint32, math.MaxUint32}, {0x4b4b4b4b, 0x3c3c3c3c}}

// A smear widens the bits that a few probes have changed to those that others could.
type smear struct {
	width  uint8 // of the numbers in a register; 0 if the instruction only moves bits
	upward bool  // they are integers, whose low bits do not depend on their high ones
}

// smearOf returns the smear of an instruction. op is nil unless it is a plain vector one.
func smearOf(in *asm.Inst, op *vectorOp) smear {
	name := in.Name
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	// Only arithmetic has a type other than "b" for bits, but for these.
	untyped := strings.HasPrefix(name[strings.LastIndexByte(name, '_'):], "_b") && !has("_bf", "bcnt")
	if untyped || has("_bfe_", "_bfi_", "_ashr", "_sext_", "_movk_", "_pack_", "v_cvt_u32_u16", "v_cvt_i32_i16") {
		return smear{}
	}
	s := smear{width: 32, upward: !has("_f16", "_f32", "_f64", "_bf16")}
	switch {
	case in.SDWA != nil && in.SDWA.Dst < 4, has("v_cvt_") && has("8_f", "4_f", "6_f", "8_bf", "4_bf", "6_bf", "_u8_") && !has("16_f"):
		s.width = 8
	case in.SDWA != nil && in.SDWA.Dst < 6, op != nil && op.dst.bits == 16, has("v_wmma_f16", "v_wmma_bf16"):
		s.width = 16
	case isPacking(name) && in.Args[asm.Dst].Width == 1:
		s.width = 16
	}
	return s
}

func (s smear) apply(changed uint32) (tainted uint32) {
	if s.width == 0 {
		return changed
	}
	for number := uint32(1<<s.width - 1); number != 0; number = uint32(uint64(number) << s.width) {
		switch part := changed & number; {
		case part == 0:
		case s.upward:
			tainted |= (part | -part) & number
		default:
			tainted |= number
		}
	}
	return tainted
}

// propagate runs an instruction that has a tainted register, and taints its results.
func (w *wave) propagate(u *usage, run step) {
	exec := w.exec()
	var reached [2]uint64
	var origins [2]origin
	simple := true
	for i := range u.parts {
		var ok bool
		reached[i], origins[i], ok = w.reach(&u.parts[i], exec)
		simple = simple && ok
	}
	if simple {
		run(w)
		for i := range u.parts {
			w.taintResults(&u.parts[i], exec, reached[i], origins[i])
		}
	} else {
		w.probe(u, run)
	}
	w.checkExec()
}

// reach returns the lanes whose results are tainted, if that is plain without probing.
func (w *wave) reach(p *computation, exec uint64) (lanes uint64, from origin, ok bool) {
	if !p.lanewise && !p.strict || w.checks.flagsOf(p.implicit)&flagTainted != 0 {
		return 0, from, false
	}
	if !p.lanewise { // a scalar comparison
		exec = 1
	}
	var wholly uint64 // where every bit of some operand is tainted
	for _, operand := range p.operands {
		all := exec * uint64(bit(len(operand) > 0))
		for _, r := range operand {
			t, some := &w.checks.taints[r], w.checks.taintedLanes(r)
			every := some &^ t.partial
			if !r.isVector() {
				some, every = -some, -every
			}
			if some&exec != 0 {
				from = t.origin
			}
			lanes |= some & exec
			all &= every
		}
		wholly |= all
	}
	from.computed = true
	return lanes, from, lanes == 0 || p.strict && lanes == wholly
}

// taintResults taints all that a computation has given some of its active lanes.
func (w *wave) taintResults(p *computation, exec, lanes uint64, from origin) {
	for _, r := range p.dst {
		w.checks.setWholly(r, exec, lanes, from)
	}
	for _, r := range p.masks {
		mask := &w.checker.known[0]
		switch {
		case r == sccRegister:
			mask[0] = uint32(lanes)
		case w.lanes == 64 && r%2 == 1:
			mask[0] = uint32(lanes >> 32)
		default:
			mask[0] = uint32(lanes)
		}
		w.checks.setTaint(r, 1, mask, from)
	}
}

// probeBuffers holds copies of an instruction's registers.
type probeBuffers struct {
	before         []vec // by usage.all
	first, changed []vec // by usage.results
}

// valuesOf returns the lanes of a register. SCC has to be copied to and from its own.
func (w *wave) valuesOf(r register) []uint32 {
	if r.isVector() {
		return w.v[r-firstVector][:w.lanes]
	}
	return w.s[r : r+1]
}

// probe runs an instruction for each of probeValues, and then as it is.
func (w *wave) probe(u *usage, run step) {
	b, exec := &w.checker.probes, w.exec()
	b.before = resized(b.before, len(u.all))
	b.first, b.changed = resized(b.first, len(u.results)), resized(b.changed, len(u.results))
	w.s[sccRegister] = bit(w.scc)
	for i, r := range u.all {
		copy(b.before[i][:], w.valuesOf(r))
	}
	runAndCompare := func(isFirst bool) {
		w.scc = w.s[sccRegister]&1 != 0
		run(w)
		w.s[sccRegister] = bit(w.scc)
		w.compareResults(u.results, isFirst)
	}
	for n, fills := range probeValues {
		w.fillTainted(u.all, fills)
		runAndCompare(n == 0)
		for i, r := range u.all {
			copy(w.valuesOf(r), b.before[i][:])
		}
	}
	runAndCompare(false)
	w.taintChanged(u, exec)
}

func (w *wave) fillTainted(regs []register, fills [2]uint32) {
	fill := fills[0]
	for _, r := range regs {
		lanes := w.checks.taintedLanes(r)
		if lanes == 0 {
			continue
		}
		values := w.valuesOf(r)
		for lane := range lanesOf(lanes) {
			values[lane] ^= (values[lane] ^ fill) & w.checks.taintedBits(r, lane)
		}
		fill = fills[1]
	}
}

// compareResults notes which bits differ from those of the first probe.
func (w *wave) compareResults(regs []register, isFirst bool) {
	b := &w.checker.probes
	for i, r := range regs {
		values, first, changed := w.valuesOf(r), &b.first[i], &b.changed[i]
		if isFirst {
			copy(first[:], values)
			clear(changed[:len(values)])
			continue
		}
		for lane, x := range values {
			changed[lane%64] |= x ^ first[lane%64]
		}
	}
}

// taintChanged taints the results of a probed instruction. The bits that it
// leaves alone were probed too, and so keep their taints.
func (w *wave) taintChanged(u *usage, exec uint64) {
	var origins [2]origin
	for i := range u.parts {
		origins[i] = w.likeliestOrigin(&u.parts[i], exec)
	}
	changed := w.checker.probes.changed
	for i := range u.parts {
		p := &u.parts[i]
		for n, r := range p.dst {
			for lane := range lanesOf(r.lanesIn(exec)) {
				changed[n][lane] = p.spread.apply(changed[n][lane])
			}
			w.checks.setTaint(r, r.lanesIn(w.allLanes), &changed[n], origins[i])
		}
		changed = changed[len(p.dst):]
		for n, r := range p.masks {
			w.checks.setTaint(r, r.lanesIn(w.allLanes), &changed[n], origins[i])
		}
		changed = changed[len(p.masks):]
	}
}

// likeliestOrigin picks one of a computation's taints, in an active lane if it can.
func (w *wave) likeliestOrigin(p *computation, exec uint64) origin {
	for _, lanes := range [...]uint64{exec, w.allLanes} {
		for _, regs := range [...][]register{p.operands[0], p.operands[1], p.operands[2], p.implicit, p.dst, p.masks} {
			if from, _, found := w.firstTainted(regs, lanes); found {
				from.computed = from.computed || p.spread.width != 0
				return from
			}
		}
	}
	return origin{}
}
