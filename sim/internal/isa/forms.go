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
	case c.isTooNew():
		c.checkShared(in)
	case gfx908 && addsFloats && in.Returns:
		violate(UnsafeForm, "on %s a float atomic cannot return the old value", c.Target)
	case gfx908 && strings.HasPrefix(in.Name, "v_mfma_") && in.Args[asm.Src2].File == asm.Scalar:
		violate(UnsafeForm, "on %s a matrix product cannot add a constant: C must be in accumulation registers", c.Target)
	case in.DPP != nil && wide && c.set.Accum != asm.UnifiedAccum:
		violate(UnsafeForm, "on %s DPP cannot move 64 bits", c.Target)
	}
}

// isTooNew reports whether the target is a gfx117x, which LLVM 22 does not know.
// It runs with gfx115x's opcodes, less those that later releases of LLVM say it changed.
func (d *Dispatch) isTooNew() bool { return strings.HasPrefix(d.Target, "gfx117") }

const tooNew = "it has only those that gfx117x shares with gfx115x, since LLVM 22 does not know gfx117x"

// checkShared refuses what gfx117x has changed: its matrices are laid out as on
// RDNA4, and its vector minima and maxima treat NaN as there.
func (c *core) checkShared(in *asm.Inst) {
	for half := in; half != nil; half = half.Second {
		name := half.Name
		orders := strings.Contains(name, "min") || strings.Contains(name, "max") || strings.Contains(name, "med3")
		switch {
		case strings.Contains(name, "dot2acc"):
			panic(illegalInstruction)
		case strings.HasPrefix(name, "v_wmma_"), orders && strings.HasPrefix(name, "v_") && strings.Contains(name, "_f"):
			panic(c.unimplemented(tooNew))
		}
	}
}

// checkFlatOffset is called when a flat instruction reaches global memory.
func (w *wave) checkFlatOffset(offset int32) {
	if offset != 0 && w.set.RDNA1 {
		violate(UnsafeForm, "%s ignores a flat instruction's offset, here %d, when the address is global", w.Target, offset)
	}
}
