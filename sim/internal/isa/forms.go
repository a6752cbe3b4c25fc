package isa

import (
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// An opcode that a target lacks is an illegal instruction. The forms here have
// opcodes that it knows, so hardware takes them and computes something else.
// LLVM names each as a feature or a bug of the target, and never emits it.

// checkForm refuses the forms that an instruction's bits give away.
func (c *core) checkForm(in *asm.Inst) {
	gfx908 := c.set.Accum == asm.SeparateAccum
	addsFloats := strings.HasSuffix(in.Name, "_atomic_add_f32") || strings.HasSuffix(in.Name, "_atomic_pk_add_f16")
	wide := in.Args[asm.Src0].Width == 2 && in.Args[asm.Src0].File == asm.Vector
	switch {
	case gfx908 && addsFloats && in.Returns:
		violate(UnsafeForm, "on %s a float atomic cannot return the old value", c.Target)
	case gfx908 && strings.HasPrefix(in.Name, "v_mfma_") && in.Args[asm.Src2].File == asm.Scalar:
		violate(UnsafeForm, "on %s a matrix product cannot add a constant: C must be in accumulation registers", c.Target)
	case in.DPP != nil && wide && c.set.Accum != asm.UnifiedAccum:
		violate(UnsafeForm, "on %s DPP cannot move 64 bits", c.Target)
	}
}

// checkFlatOffset is called when a flat instruction reaches global memory.
func (w *wave) checkFlatOffset(offset int32) {
	if offset != 0 && w.set.RDNA1 {
		violate(UnsafeForm, "%s ignores a flat instruction's offset, here %d, when the address is global", w.Target, offset)
	}
}
