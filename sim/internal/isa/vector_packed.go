package isa

import (
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// compilePacked handles the instructions that apply a plain operation to both
// halves of their operands, and the mixed-precision ones. It returns nil for others.
func (c *core) compilePacked(in *asm.Inst, name string) step {
	if op := vectorOps[name]; op != nil && op.mixed {
		return c.compileMix(in)
	}
	plain, ok := strings.CutPrefix(name, "v_pk_")
	if !ok {
		return nil
	}
	opSel := [2]uint8{in.OpSel, in.OpSelHi}
	if in.Encoding != asm.VOP3P {
		opSel = [2]uint8{0, 7}
	}
	var halves [2]*vectorInst
	for h := range halves {
		half := *in
		half.Neg = [2]uint8{in.Neg, in.NegHi}[h]
		if half.OpSel = opSel[h] | uint8(h)<<3; strings.HasSuffix(plain, "32") {
			half.OpSel = 0
			if plain == "mov_b32" { // each half has one source, which op_sel picks from
				half.Args[asm.Src0], opSel[h] = in.Args[asm.Src0+asm.Role(h)], in.OpSel>>h
			}
			for i := range 3 {
				half.Args[asm.Src0+asm.Role(i)] = dwordOf(half.Args[asm.Src0+asm.Role(i)], opSel[h]>>i&1 != 0)
			}
		} else if src := in.Args[asm.Src0]; in.Encoding != asm.VOP3P && c.set.Family >= asm.GFX11 &&
			src.File == asm.Scalar && src.Reg >= asm.IntZero && src.Reg != asm.Literal {
			half.OpSel &^= 1 // the short form repeats an inline constant
		}
		halves[h] = c.newVectorInst(&half, "v_"+plain)
	}
	dst, wide := c.vreg(in.Args[asm.Dst]), in.Args[asm.Dst].Width == 2
	return func(w *wave) {
		x, out := &w.alu, &w.temps.dst
		var exec uint64
		for h, v := range halves {
			exec = v.prepare(w, w.exec())
			x.d.lo = &out[h]
			v.compute(x)
		}
		if wide {
			merge(&w.v[dst+1], &out[1], exec)
		} else {
			deposit(&out[0], &out[1], exec, 16, 0xffff0000, 0xffff)
		}
		merge(&w.v[dst], &out[0], exec)
	}
}

// dwordOf returns one half of a 64-bit operand. The high half of an inline
// constant is its sign if it is an integer, and otherwise zero.
func dwordOf(a asm.Operand, high bool) asm.Operand {
	n, _ := a.Int()
	switch {
	case !high || a.File == asm.None:
	case a.File != asm.Scalar || a.Reg < asm.IntZero:
		a.Reg++
	case n < 0:
		a.Reg = asm.IntZero + 65 // -1
	default:
		a.Reg = asm.IntZero
	}
	return a
}

// compileMix compiles a single-precision multiply-add in which
// op_sel_hi marks the sources that are halves, and neg_hi means abs.
func (c *core) compileMix(in *asm.Inst) step {
	mix := *in
	mix.Abs, mix.NegHi = in.NegHi, 0
	op := *vectorOps[in.Name]
	v := c.newVectorInst(&mix, in.Name)
	for i := range v.sources {
		if in.OpSelHi>>i&1 != 0 {
			s := c.vectorSource(in, in.Args[asm.Src0+asm.Role(i)], f16)
			s.selectPart(in.OpSel>>i&1*16, 16, false)
			s.setSigns(&mix, i)
			v.sources[i], op.src[i] = s, f16
		}
	}
	if v.op = &op; strings.Contains(in.Name, "_mixhi_") {
		v.part.shift = 16
	}
	return v.run
}
