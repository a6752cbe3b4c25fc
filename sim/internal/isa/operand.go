package isa

import (
	"math"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// The apertures through which flat addresses reach LDS and scratch.
const (
	sharedBase  = 1 << 48
	privateBase = 2 << 48
)

// A dataType is how an instruction sees an operand.
type dataType struct {
	bits   uint8 // 0 if there is no operand
	signed bool
	float  fp.Format // zero for an integer
	packed bool      // two 16-bit values
}

var (
	none = dataType{}
	b16  = dataType{bits: 16}
	b32  = dataType{bits: 32}
	b64  = dataType{bits: 64}
	i16  = dataType{bits: 16, signed: true}
	i32  = dataType{bits: 32, signed: true}
	i64  = dataType{bits: 64, signed: true}
	f16  = dataType{bits: 16, float: fp.Half}
	bf16 = dataType{bits: 16, float: fp.BFloat16}
	f32  = dataType{bits: 32, float: fp.Single}
	f64  = dataType{bits: 64, float: fp.Double}

	b16x2  = dataType{bits: 32, packed: true}
	f16x2  = dataType{bits: 32, float: fp.Half, packed: true}
	bf16x2 = dataType{bits: 32, float: fp.BFloat16, packed: true}
)

func (t dataType) isFloat() bool { return t.float.Exp != 0 && !t.packed }

// integer returns the value of an integer operand of the type.
func (t dataType) integer(x uint64) int64 {
	unused := 64 - t.bits
	if t.signed {
		return int64(x<<unused) >> unused
	}
	return int64(x << unused >> unused)
}

// limits returns the range of an integer type of up to 32 bits.
func (t dataType) limits() (lo, hi int64) {
	if t.signed {
		return -1 << (t.bits - 1), 1<<(t.bits-1) - 1
	}
	return 0, 1<<t.bits - 1
}

func (t dataType) saturate(x int64) int64 {
	lo, hi := t.limits()
	return min(max(x, lo), hi)
}

func typeOfWidth(a asm.Operand) dataType {
	if a.Width == 2 {
		return b64
	}
	return b32
}

// A scalarSource is an operand that has one value for the whole wave.
type scalarSource struct {
	kind  sourceKind
	reg   int
	value uint64
}

type sourceKind uint8

const (
	fromConstant sourceKind = iota
	fromRegister
	fromPair
	fromCondition // reg is asm.VCCZ, asm.ExecZ or asm.SCC
)

func constant(x uint64) scalarSource { return scalarSource{value: x} }

func (s *scalarSource) read(w *wave) uint64 {
	switch s.kind {
	case fromConstant:
		return s.value
	case fromRegister:
		return uint64(w.s[s.reg])
	case fromPair:
		return w.pair(s.reg)
	}
	switch s.reg {
	case asm.VCCZ:
		return uint64(bit(w.mask(asm.VCC) == 0))
	case asm.ExecZ:
		return uint64(bit(w.exec() == 0))
	}
	return uint64(bit(w.scc))
}

// scalarSource resolves a scalar operand. The type says how constants widen.
func (c *core) scalarSource(in *asm.Inst, a asm.Operand, t dataType) scalarSource {
	var x uint64
	switch reg := int(a.Reg); {
	case a.File == asm.None, reg == asm.Null:
	case reg < asm.IntZero && t.bits == 64:
		return scalarSource{kind: fromPair, reg: reg}
	case reg < asm.IntZero:
		return scalarSource{kind: fromRegister, reg: reg}
	case reg >= asm.VCCZ && reg <= asm.SCC:
		return scalarSource{kind: fromCondition, reg: reg}
	case reg <= asm.IntLast:
		n, _ := a.Int()
		x = uint64(n)
	case reg >= asm.FloatFirst && reg <= asm.FloatLast:
		x = inlineFloat(asm.InlineFloats[reg-asm.FloatFirst], t)
	case reg == asm.Literal && t == f64:
		x = uint64(in.Literal) << 32
	case reg == asm.Literal && t == i64:
		x = uint64(int32(in.Literal))
	case reg == asm.Literal:
		x = uint64(in.Literal)
	case reg >= asm.SharedBase && reg <= asm.PrivateLimit:
		x = [...]uint64{sharedBase, sharedBase + math.MaxUint32, privateBase, privateBase + math.MaxUint32}[reg-asm.SharedBase]
	default:
		panic(c.unimplemented("operand code %d", reg))
	}
	if t.bits < 64 {
		x = uint64(uint32(x))
	}
	return constant(x)
}

// inlineFloat returns the bits that an inline constant has for an operand.
// Integer operands see a single or a double.
func inlineFloat(x float64, t dataType) uint64 {
	switch {
	case t.float == fp.BFloat16:
		return fp.BFloat16.Round(x, fp.TowardZero)
	case t.float.Exp != 0:
		return t.float.Round(x, fp.NearestEven)
	case t.bits == 64:
		return math.Float64bits(x)
	}
	return fp.Single.Round(x, fp.NearestEven)
}

// A scalarDest is one scalar register, or a pair.
type scalarDest struct {
	reg  int
	wide bool
}

func (c *core) scalarDest(a asm.Operand) scalarDest {
	if a.File == asm.None || a.Reg == asm.Null || a.Reg >= sink {
		return scalarDest{reg: sink}
	}
	return scalarDest{int(a.Reg), a.Width == 2}
}

func (d scalarDest) write(w *wave, x uint64) {
	if w.s[d.reg] = uint32(x); d.wide {
		w.s[d.reg+1] = uint32(x >> 32)
	}
}
