package asm

import "strings"

// CDNA's matrix instructions have these fields in place of VOP3P's modifiers.
var (
	fieldCBSZ = at(8, 3)
	fieldABID = at(11, 4)
	fieldBLGP = at(61, 3)

	// fieldAccum says which operands are in accumulation registers.
	fieldAccum = Fields{Dst: at(15, 1), Src0: at(59, 1), Src1: at(60, 1), Src2: at(15, 1)}
)

// formatWidths holds the dwords of an f8f6f4 operand in each of its formats.
var formatWidths = [...]uint8{8, 8, 6, 6, 4}

// isMFMA reports whether the operands are those of an MFMA or SMFMAC instruction.
func isMFMA(slots []slot) bool { return len(slots) > 0 && slots[0].kind == 'e' }

// mfma finishes a matrix instruction of CDNA, and reports whether it is legal.
//
// LLVM shows v_mfma_ld_scale_b32 and the product that follows it as one
// instruction. Here they are two, and the second has the name of the pair.
func (d *decoder) mfma(in *Inst) bool {
	w := &d.words
	in.CBSZ, in.ABID, in.BLGP = uint8(fieldCBSZ.get(w)), uint8(fieldABID.get(w)), uint8(fieldBLGP.get(w))
	if d.Accum == SeparateAccum { // C and D have no choice
		in.Args[Dst].File = Accum
		if in.Args[Src2].File == Vector {
			in.Args[Src2].File = Accum
		}
	}
	if !strings.HasSuffix(in.Name, "f8f6f4") {
		return true
	}
	if int(max(in.CBSZ, in.BLGP)) >= len(formatWidths) {
		return false
	}
	in.Args[Src0].Width, in.Args[Src1].Width = formatWidths[in.CBSZ], formatWidths[in.BLGP]
	if in.ABID&1 != 0 {
		in.Name = strings.Replace(in.Name, "v_mfma_", "v_mfma_scale_", 1)
	}
	return true
}
