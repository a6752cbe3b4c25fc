package isa

import (
	"math/bits"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A scalarOp computes on operands zero-extended to 64 bits. The destination
// takes as much of the result as it has room for.
type scalarOp struct {
	f      scalarFunc
	signed bool // a 64-bit literal is sign-extended
	setSCC bool // to whether the result is not zero
	update bool // the destination is the first operand
}

type scalarFunc func(w *wave, a, b uint64) uint64

// scalarOps holds each operation under RDNA3's name, or GFX9's if it lacks it.
var scalarOps = map[string]scalarOp{}

// scalarSpellings turns the other families' names into those.
var scalarSpellings = strings.NewReplacer(
	"andn2", "and_not1", "andn1", "and_not0", "orn2", "or_not1", "orn1", "or_not0",
	"s_ff1_", "s_ctz_", "s_flbit_i32_b", "s_clz_i32_u", "s_flbit_", "s_cls_",
	"add_co_ci", "addc", "sub_co_ci", "subb", "_co_", "_", "s_cmpk_", "s_cmp_",
)

func (c *core) compileScalar(in *asm.Inst) step {
	name := scalarSpellings.Replace(in.Name)
	if strings.HasPrefix(name, "s_movrel") {
		return c.compileScalarMove(in)
	}
	op, ok := scalarOps[name]
	if !ok {
		return c.compileScalarFloat(in)
	}
	source := func(role asm.Role) scalarSource {
		t := typeOfWidth(in.Args[role])
		t.signed = op.signed
		return c.scalarSource(in, in.Args[role], t)
	}
	a, b, dst, f := source(asm.Src0), source(asm.Src1), c.scalarDest(in.Args[asm.Dst]), op.f
	if in.Encoding == asm.SOPK {
		a = constant(uint64(uint32(in.Imm)))
		if strings.HasSuffix(name, "_u32") {
			a.value &= 0xffff
		}
		if strings.HasPrefix(name, "s_cmp_") {
			op.update, dst = true, scalarDest{reg: sink}
		}
	}
	if op.update {
		a, b = source(asm.Dst), a
	}
	if !op.setSCC {
		return func(w *wave) { dst.write(w, f(w, a.read(w), b.read(w))) }
	}
	width := uint64(1)<<(32*in.Args[asm.Dst].Width) - 1
	return func(w *wave) {
		x := f(w, a.read(w), b.read(w))
		w.scc = x&width != 0
		dst.write(w, x)
	}
}

// compileScalarMove handles the moves whose registers m0 indexes.
func (c *core) compileScalarMove(in *asm.Inst) step {
	from, to := relativeOffsets(in.Name)
	src, dst := c.scalarSource(in, in.Args[asm.Src0], typeOfWidth(in.Args[asm.Src0])), c.scalarDest(in.Args[asm.Dst])
	return func(w *wave) {
		s, d := src, dst
		if s.kind == fromRegister || s.kind == fromPair {
			if s.reg += from(w.s[asm.M0]); s.reg >= sink { // out of range: s0
				s.reg = 0
			}
		}
		d.reg = min(d.reg+to(w.s[asm.M0]), sink)
		d.write(w, s.read(w))
	}
}

// relativeOffsets returns how a movrel or swaprel instruction gets the offsets
// of its source and its destination from m0.
func relativeOffsets(name string) (from, to func(m0 uint32) int) {
	whole := func(m0 uint32) int { return int(min(m0, 1<<10)) }
	zero := func(uint32) int { return 0 }
	switch {
	case strings.Contains(name, "rels_"):
		return whole, zero
	case strings.Contains(name, "reld_"):
		return zero, whole
	case strings.Contains(name, "relsd_b"):
		return whole, whole
	}
	return func(m0 uint32) int { return int(field(m0, 0, 10)) }, func(m0 uint32) int { return int(field(m0, 16, 10)) }
}

func defineScalarOps() {
	defineScalarArithmetic()
	for _, t := range []dataType{b32, b64} {
		defineScalarLogic(t)
		defineScalarBits(t)
	}
	defineScalarCompares()
}

func defineScalarArithmetic() {
	def := func(name string, f scalarFunc) { scalarOps[name] = scalarOp{f: f} }
	carry := func(w *wave, x uint64) uint64 { w.scc = x>>32 != 0; return x }
	overflow := func(w *wave, x int64) uint64 { w.scc = x != int64(int32(x)); return uint64(x) }
	choose := func(w *wave, first bool, a, b uint64) uint64 {
		if w.scc = first; first {
			return a
		}
		return b
	}
	add := func(w *wave, a, b uint64) uint64 { return overflow(w, i32.integer(a)+i32.integer(b)) }
	mul := func(_ *wave, a, b uint64) uint64 { return a * b }
	move := func(_ *wave, a, _ uint64) uint64 { return a }
	moveIf := func(w *wave, old, a uint64) uint64 { return choose(w, w.scc, a, old) }

	def("s_add_u32", func(w *wave, a, b uint64) uint64 { return carry(w, a+b) })
	def("s_sub_u32", func(w *wave, a, b uint64) uint64 { return carry(w, a-b) })
	def("s_addc_u32", func(w *wave, a, b uint64) uint64 { return carry(w, a+b+uint64(bit(w.scc))) })
	def("s_subb_u32", func(w *wave, a, b uint64) uint64 { return carry(w, a-b-uint64(bit(w.scc))) })
	def("s_add_i32", add)
	def("s_sub_i32", func(w *wave, a, b uint64) uint64 { return overflow(w, i32.integer(a)-i32.integer(b)) })
	def("s_add_nc_u64", func(_ *wave, a, b uint64) uint64 { return a + b })
	def("s_sub_nc_u64", func(_ *wave, a, b uint64) uint64 { return a - b })
	for n := range 4 {
		def("s_lshl"+"1234"[n:n+1]+"_add_u32", func(w *wave, a, b uint64) uint64 { return carry(w, a<<(n+1)+b) })
	}
	def("s_mul_i32", mul)
	def("s_mul_u64", mul)
	def("s_mul_hi_u32", func(_ *wave, a, b uint64) uint64 { return a * b >> 32 })
	def("s_mul_hi_i32", func(_ *wave, a, b uint64) uint64 { return uint64(i32.integer(a) * i32.integer(b) >> 32) })
	def("s_min_i32", func(w *wave, a, b uint64) uint64 { return choose(w, int32(a) < int32(b), a, b) })
	def("s_max_i32", func(w *wave, a, b uint64) uint64 { return choose(w, int32(a) >= int32(b), a, b) })
	def("s_min_u32", func(w *wave, a, b uint64) uint64 { return choose(w, a < b, a, b) })
	def("s_max_u32", func(w *wave, a, b uint64) uint64 { return choose(w, a >= b, a, b) })
	def("s_sext_i32_i8", func(_ *wave, a, _ uint64) uint64 { return uint64(int8(a)) })
	def("s_sext_i32_i16", func(_ *wave, a, _ uint64) uint64 { return uint64(int16(a)) })
	for name, shifts := range map[string][2]int{"ll": {0, 0}, "lh": {0, 16}, "hl": {16, 0}, "hh": {16, 16}} {
		def("s_pack_"+name+"_b32_b16", func(_ *wave, a, b uint64) uint64 { return a>>shifts[0]&0xffff | b>>shifts[1]<<16 })
	}
	def("s_bitreplicate_b64_b32", func(_ *wave, a, _ uint64) (x uint64) {
		for i := range lanesOf(a) {
			x |= 3 << (2 * i)
		}
		return x
	})
	def("s_movk_i32", move)
	for _, width := range []string{"32", "64"} {
		def("s_mov_b"+width, move)
		def("s_cselect_b"+width, func(w *wave, a, b uint64) uint64 { return choose(w, w.scc, a, b) })
		scalarOps["s_cmov_b"+width] = scalarOp{f: moveIf, update: true}
	}
	scalarOps["s_cmovk_i32"] = scalarOp{f: moveIf, update: true}
	scalarOps["s_addk_i32"] = scalarOp{f: add, update: true}
	scalarOps["s_mulk_i32"] = scalarOp{f: mul, update: true}
	distance := func(_ *wave, a, b uint64) uint64 { return uint64(abs(int64(int32(a - b)))) }
	scalarOps["s_abs_i32"] = scalarOp{f: distance, setSCC: true}
	scalarOps["s_absdiff_i32"] = scalarOp{f: distance, setSCC: true}
}

func abs(x int64) int64 { return max(x, -x) }

// suffix returns the type's width as the end of a name.
func (t dataType) suffix() string { return map[uint8]string{16: "16", 32: "32", 64: "64"}[t.bits] }

func defineScalarLogic(t dataType) {
	n, wide := t.suffix(), t.bits == 64
	exec, ones := scalarDest{asm.Exec, wide}, uint64(1)<<t.bits-1
	for name, f := range map[string]func(a, b uint64) uint64{
		"and":      func(a, b uint64) uint64 { return a & b },
		"or":       func(a, b uint64) uint64 { return a | b },
		"xor":      func(a, b uint64) uint64 { return a ^ b },
		"nand":     func(a, b uint64) uint64 { return ^(a & b) },
		"nor":      func(a, b uint64) uint64 { return ^(a | b) },
		"xnor":     func(a, b uint64) uint64 { return ^(a ^ b) },
		"and_not0": func(a, b uint64) uint64 { return b &^ a },
		"and_not1": func(a, b uint64) uint64 { return a &^ b },
		"or_not0":  func(a, b uint64) uint64 { return ^a | b },
		"or_not1":  func(a, b uint64) uint64 { return a | ^b },
		"not":      func(a, _ uint64) uint64 { return ^a },
	} {
		writeExec := func(w *wave, a, _ uint64) uint64 {
			x := f(a, w.pair(asm.Exec))
			exec.write(w, x)
			w.scc = x&ones != 0
			return x
		}
		scalarOps["s_"+name+"_b"+n] = scalarOp{f: func(_ *wave, a, b uint64) uint64 { return f(a, b) }, setSCC: true}
		scalarOps["s_"+name+"_wrexec_b"+n] = scalarOp{f: writeExec}
		scalarOps["s_"+name+"_saveexec_b"+n] = scalarOp{f: func(w *wave, a, _ uint64) uint64 {
			old := w.pair(asm.Exec)
			writeExec(w, a, 0)
			return old
		}}
	}
}

// Counts of bits in the low n of x. They return -1 if no bit ends the run.

func trailingZeros(x uint64) int {
	if x == 0 {
		return -1
	}
	return bits.TrailingZeros64(x)
}

func leadingZeros(x uint64, n uint8) int {
	if x == 0 {
		return -1
	}
	return int(n) - bits.Len64(x)
}

func leadingSigns(x uint64, n uint8) int {
	if x>>(n-1) != 0 {
		x ^= 1<<n - 1
	}
	return leadingZeros(x, n)
}

// extract returns a bit field of x, extended like the type.
func extract(t dataType, x, pos, width uint64) uint64 {
	if width == 0 {
		return 0
	}
	shifted := x >> pos
	if t.signed {
		shifted = uint64(t.integer(x) >> pos)
	}
	t.bits = uint8(min(width, uint64(t.bits)))
	return uint64(t.integer(shifted))
}

func defineScalarBits(t dataType) {
	n, top, ones := t.suffix(), uint64(t.bits-1), uint64(1)<<t.bits-1
	signed := dataType{bits: t.bits, signed: true}
	def := func(name string, op scalarOp, f func(a, b uint64) uint64) {
		op.f = func(_ *wave, a, b uint64) uint64 { return f(a, b) }
		scalarOps[name] = op
	}
	plain, scc, signedSCC := scalarOp{}, scalarOp{setSCC: true}, scalarOp{setSCC: true, signed: true}
	quads := func(a uint64, set, stride int) (x uint64) {
		for i := range lanesOf(a) {
			x |= uint64(set) << (i / 4 * stride)
		}
		return x
	}
	def("s_lshl_b"+n, scc, func(a, b uint64) uint64 { return a << (b & top) })
	def("s_lshr_b"+n, scc, func(a, b uint64) uint64 { return a >> (b & top) })
	def("s_ashr_i"+n, signedSCC, func(a, b uint64) uint64 { return uint64(signed.integer(a) >> (b & top)) })
	def("s_bfe_u"+n, scc, func(a, b uint64) uint64 { return extract(t, a, b&top, b>>16&127) })
	def("s_bfe_i"+n, signedSCC, func(a, b uint64) uint64 { return extract(signed, a, b&top, b>>16&127) })
	def("s_bfm_b"+n, plain, func(a, b uint64) uint64 { return (1<<(a&top) - 1) << (b & top) })
	def("s_brev_b"+n, plain, func(a, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - t.bits) })
	def("s_bcnt0_i32_b"+n, scc, func(a, _ uint64) uint64 { return uint64(bits.OnesCount64(a ^ ones)) })
	def("s_bcnt1_i32_b"+n, scc, func(a, _ uint64) uint64 { return uint64(bits.OnesCount64(a)) })
	def("s_ff0_i32_b"+n, plain, func(a, _ uint64) uint64 { return uint64(trailingZeros(a ^ ones)) })
	def("s_ctz_i32_b"+n, plain, func(a, _ uint64) uint64 { return uint64(trailingZeros(a)) })
	def("s_clz_i32_u"+n, plain, func(a, _ uint64) uint64 { return uint64(leadingZeros(a, t.bits)) })
	def(strings.TrimSuffix("s_cls_i32_i"+n, "_i32"), scalarOp{signed: true}, func(a, _ uint64) uint64 { return uint64(leadingSigns(a, t.bits)) })
	def("s_bitset0_b"+n, scalarOp{update: true}, func(old, a uint64) uint64 { return old &^ (1 << (a & top)) })
	def("s_bitset1_b"+n, scalarOp{update: true}, func(old, a uint64) uint64 { return old | 1<<(a&top) })
	def("s_wqm_b"+n, scc, func(a, _ uint64) uint64 { return quads(a, 15, 4) })
	def("s_quadmask_b"+n, scc, func(a, _ uint64) uint64 { return quads(a, 1, 1) })
	for want := range uint64(2) {
		scalarOps["s_bitcmp"+"01"[want:want+1]+"_b"+n] = scalarOp{f: func(w *wave, a, b uint64) uint64 {
			w.scc = a>>(b&top)&1 == want
			return 0
		}}
	}
}

func defineScalarCompares() {
	for name, holds := range relations {
		for suffix, t := range map[string]dataType{"i32": i32, "u32": b32, "u64": b64} {
			scalarOps["s_cmp_"+name+"_"+suffix] = scalarOp{f: func(w *wave, a, b uint64) uint64 {
				x, y := t.integer(a), t.integer(b) // u64 is only tested for equality
				w.scc = holds.of(uint64(bit(x < y)), uint64(bit(x == y)), uint64(bit(x > y)))&1 != 0
				return 0
			}}
		}
	}
}
