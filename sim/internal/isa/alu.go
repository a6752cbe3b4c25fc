package isa

import (
	"math"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// A kernel computes one operation for a whole wave. It may compute inactive
// lanes too. Its destination may be one of its sources, so it reads all of a
// lane before it writes any. A 16-bit source has garbage in its high half.
type kernel func(x *alu)

// An alu holds the operands of the running kernel.
type alu struct {
	set  *asm.Set
	inst *vectorInst
	mode uint32

	exec uint64
	n    int // lanes, up to the last active one
	src  [3]pair
	d    pair
	mask uint64 // carries or a comparison's result
}

// Bits of MODE, for both sizes of float or, shifted into place, for one.
const (
	anyRounding   = 15 << modeRound
	keepDenormals = 15 << modeDenorm
	keepInputs    = 1
	keepResults   = 2
)

// modeBits returns the two bits of a field of MODE that govern a format.
func (x *alu) modeBits(f fp.Format, pos int) uint32 {
	if f != fp.Single {
		pos += 2
	}
	return field(x.mode, pos, 2)
}

func (x *alu) rounding(f fp.Format) fp.Rounding { return fp.Rounding(x.modeBits(f, modeRound)) }

// flushes reports whether denormals become zero; which is keepInputs or keepResults.
func (x *alu) flushes(t dataType, which uint32) bool {
	return t.isFloat() && t != bf16 && (x.inst.op.denormals == flushAlways || x.modeBits(t.float, modeDenorm)&which == 0)
}

// round rounds a result as MODE says.
func (x *alu) round(f fp.Format, r float64) uint64 {
	if f == fp.Half && x.mode&modeHalfSaturates != 0 && !math.IsInf(r, 0) {
		const largest = 65504
		r = min(max(r, -largest), largest)
	}
	return f.Round(r, x.rounding(f))
}

func (p pair) get(t dataType, lane int) uint64 {
	switch t.bits {
	case 64:
		return join(p.lo[lane], p.hi[lane])
	case 32:
		return uint64(p.lo[lane])
	case 16:
		return uint64(uint16(p.lo[lane]))
	}
	return 0
}

func (p pair) set(t dataType, lane int, x uint64) {
	if p.lo[lane] = uint32(x); t.bits == 64 {
		p.hi[lane] = uint32(x >> 32)
	}
}

// number returns the value of an operand of any type but a 64-bit integer.
func (t dataType) number(x uint64) float64 {
	switch {
	case t == f32 && x&0x7f800000 != 0x7f800000:
		return float64(math.Float32frombits(uint32(x)))
	case t.isFloat():
		return t.float.Value(x)
	}
	return float64(t.integer(x))
}

// truncate converts to an integer type as the hardware does: toward zero,
// saturating, and with NaN as zero.
func (t dataType) truncate(r float64) uint64 {
	if r != r {
		return 0
	}
	lo, hi := t.limits()
	return uint64(int64(min(max(r, float64(lo)), float64(hi)))) & (1<<t.bits - 1)
}

// define adds an operation.
func define(name string, k kernel, dst dataType, src ...dataType) *vectorOp {
	op := &vectorOp{dst: dst, kernel: k}
	copy(op.src[:], src)
	vectorOps[name] = op
	return op
}

// The frequent operations are loops over the wave: the compiler inlines these
// three, and the function literal that they are given.

func (x *alu) each1(f func(a uint32) uint32) {
	d, a := x.d.lo, x.src[0].lo
	for i := range d[:x.n] {
		d[i] = f(a[i])
	}
}

func (x *alu) each2(f func(a, b uint32) uint32) {
	d, a, b := x.d.lo, x.src[0].lo, x.src[1].lo
	for i := range d[:x.n] {
		d[i] = f(a[i], b[i])
	}
}

func (x *alu) each3(f func(a, b, c uint32) uint32) {
	d, a, b, c := x.d.lo, x.src[0].lo, x.src[1].lo, x.src[2].lo
	for i := range d[:x.n] {
		d[i] = f(a[i], b[i], c[i])
	}
}

// The others are functions of one lane, made into kernels by these three.

// onBits passes the operands' bits, zero-extended.
func onBits(f func(x *alu, a, b, c uint64) uint64) kernel {
	return func(x *alu) {
		op := x.inst.op
		for i := range lanesOf(x.exec) {
			x.d.set(op.dst, i, f(x, x.src[0].get(op.src[0], i), x.src[1].get(op.src[1], i), x.src[2].get(op.src[2], i)))
		}
	}
}

// onIntegers passes the values of integer operands. The exact result wraps,
// or saturates if the instruction clamps.
func onIntegers(f func(a, b, c int64) int64) kernel {
	return func(x *alu) {
		op := x.inst.op
		value := func(n, lane int) int64 { return op.src[n].integer(x.src[n].get(op.src[n], lane)) }
		for i := range lanesOf(x.exec) {
			r := f(value(0, i), value(1, i), value(2, i))
			if x.inst.Clamp && op.dst.bits < 64 {
				r = op.dst.saturate(r)
			}
			x.d.set(op.dst, i, uint64(r))
		}
	}
}

// A floatFunc computes a result that is exact, or rounds correctly (see
// fp.Format.FMA), or is as close as a double gets.
type floatFunc func(x *alu, a, b, c float64) float64

// onNumbers passes the operands' values, and converts the result to the
// destination's type.
func onNumbers(f floatFunc) kernel {
	return func(x *alu) {
		op := x.inst.op
		var in [3]float64
		for i := range lanesOf(x.exec) {
			for n := range x.inst.sources {
				in[n] = op.src[n].number(x.src[n].get(op.src[n], i))
			}
			switch r := f(x, in[0], in[1], in[2]); {
			case op.dst == f32 && x.mode&anyRounding == 0:
				x.d.lo[i] = math.Float32bits(float32(r))
			case op.dst.isFloat():
				x.d.set(op.dst, i, x.round(op.dst.float, r))
			default:
				x.d.set(op.dst, i, op.dst.truncate(r))
			}
		}
	}
}
