package asm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// MaxSize is the most bytes that Decode reads.
const MaxSize = 12

// The errors of Decode.
var (
	ErrIllegal = errors.New("illegal instruction")
	// ErrUnknownOpcode is an ErrIllegal in a valid encoding.
	ErrUnknownOpcode = fmt.Errorf("%w: unknown opcode", ErrIllegal)
	ErrTruncated     = errors.New("truncated instruction")
)

// Fields that are the same in every family that has them.
var (
	fieldAbs      = at(8, 3) // NegHi in VOP3P
	fieldOpSel    = at(11, 4)
	fieldOpSelHi2 = at(14, 1)
	fieldClamp    = at(15, 1)
	fieldOmod     = at(59, 2)
	fieldOpSelHi  = at(59, 2)
	fieldNeg      = at(61, 3)

	// GFX9's scalar memory instructions say which offsets they have.
	fieldSOffsetOn = at(14, 1)
	fieldImmOn     = at(17, 1)
)

// A decoder holds one instruction while it is taken apart.
type decoder struct {
	*Set
	words  Words
	wave64 bool
}

// Decode decodes the instruction at the start of code. The wave size sets the
// width of lane masks.
func (s *Set) Decode(code []byte, wave64 bool) (*Inst, error) {
	s.once.Do(s.load)
	if len(code) < 4 {
		return nil, ErrTruncated
	}
	d := decoder{Set: s, wave64: wave64}
	for i := range min(len(code), MaxSize) / 4 {
		d.words[i] = binary.LittleEndian.Uint32(code[4*i:])
	}
	l := Find(s.layouts, d.words[0])
	if l == nil {
		return nil, ErrIllegal
	}
	if len(code) < 4*l.Dwords {
		return nil, ErrTruncated
	}
	in := d.operands(l)
	if in == nil {
		return nil, ErrUnknownOpcode
	}
	in.Size = 4 * l.Dwords
	switch l.Encoding {
	case SOPP, SOPK:
		in.Imm = l.Imm.signed(&d.words)
	case SOP1, SOPC: // s_sendmsg_rtn and s_set_gpr_idx_on have an immediate for a last source
		for _, role := range [...]Role{Src0, Src1} {
			if in.Args[role].File == None {
				in.Imm |= int32(l.Args[role].get(&d.words))
			}
		}
	case SMEM:
		d.scalarMemory(in, l)
	case VOP1, VOP2, VOPC:
		d.shortVector(in)
	case VOP3, VOP3P:
		if !isMFMA(in.order) {
			d.longVector(in)
		} else if !d.mfma(in) {
			return nil, ErrIllegal
		}
	case VOPD:
		second := in
		if in = d.operands(&dualFirst); in == nil {
			return nil, ErrUnknownOpcode
		}
		// The two destinations differ in their lowest bit.
		second.Args[Dst].Reg |= ^in.Args[Dst].Reg & 1
		in.Size, in.Second = second.Size, second
	case DS, Flat, Scratch, Global, Buffer, Typed:
		d.vectorMemory(in, l)
	}
	if in.hasLiteral() || in.Second != nil && in.Second.hasLiteral() {
		if in.Size == MaxSize || in.Size == 8 && (s.Family == GFX9 || in.SDWA != nil || in.DPP != nil || l.Encoding.isBuffer()) {
			return nil, ErrIllegal
		}
		in.Literal = d.words[in.Size/4]
		in.Size += 4
		if in.Second != nil {
			in.Second.Literal = in.Literal
		}
	}
	if len(code) < in.Size {
		return nil, ErrTruncated
	}
	return in, nil
}

func (in *Inst) hasLiteral() bool {
	for _, a := range in.Args {
		if a.File == Scalar && a.Reg == Literal {
			return true
		}
	}
	return false
}

// operands looks up the opcode and reads the operands that it has. It returns
// nil for an unknown opcode.
func (d *decoder) operands(l *Layout) *Inst {
	op := l.opcode(&d.words)
	o, ok := d.opcodes[opcodeKey{l.Encoding, op}]
	if !ok {
		return nil
	}
	in := &Inst{Name: o.name, Encoding: l.Encoding, Opcode: op, order: o.slots}
	for _, s := range o.slots {
		field := l.Args[s.role]
		code := field.get(&d.words)
		a := Operand{File: Vector, Width: s.width, Half: s.half, Reg: uint16(code % firstVGPR)}
		if !d.wave64 {
			a.Width = s.narrow
		}
		switch {
		case s.role == Constant:
			a = d.scalar(Literal, 1)
		case s.kind == 'c':
			a = d.laneMask(VCC)
		case s.kind == 'm':
			a = d.laneMask(code)
		case field.Bits == 9 && code < firstVGPR, field.Bits < 9 && s.kind == 's':
			a = d.scalar(code, s.width)
		case s.kind == 'a', s.kind == 'e' && fieldAccum[s.role].isSet(&d.words):
			a.File = Accum
		}
		in.Args[s.role] = a
	}
	return in
}

func (d *decoder) scalar(code uint32, width uint8) Operand {
	if d.Family >= GFX11 && (code == M0 || code == Null) {
		code ^= M0 ^ Null
	}
	return Operand{File: Scalar, Width: width, Reg: uint16(code)}
}

func (d *decoder) laneMask(code uint32) Operand {
	if d.wave64 {
		return d.scalar(code, 2)
	}
	return d.scalar(code, 1)
}

// shortVector finishes a 32-bit vector instruction and its extension, if any.
func (d *decoder) shortVector(in *Inst) {
	if src := in.Args[Src0]; src.File == Scalar && src.Reg == codeSDWA && d.Family <= GFX10 {
		d.sdwa(in)
	} else if d.dpp(in) && !in.DPP.Eight {
		x := d.words[1]
		in.Neg = uint8(x>>20&1 | x>>21&2)
		in.Abs = uint8(x>>21&1 | x>>22&2)
	}
	// The top bit of a 16-bit register's number picks the high half.
	for bit, role := range [...]Role{Src0, Src1, Src2, Dst} {
		if a := &in.Args[role]; a.Half && a.Reg >= 128 {
			a.Reg -= 128
			in.OpSel |= 1 << bit
		}
	}
}

func (d *decoder) longVector(in *Inst) {
	w := &d.words
	in.Neg, in.Clamp = uint8(fieldNeg.get(w)), fieldClamp.isSet(w)
	if in.Encoding == VOP3P {
		in.NegHi, in.OpSel = uint8(fieldAbs.get(w)), uint8(fieldOpSel.get(w)&7)
		in.OpSelHi = uint8(fieldOpSelHi.get(w) | fieldOpSelHi2.get(w)<<2)
	} else {
		in.Omod = uint8(fieldOmod.get(w))
		if in.Args[Mask].File == None { // the carry's register takes these bits
			in.Abs, in.OpSel = uint8(fieldAbs.get(w)), uint8(fieldOpSel.get(w))
		}
	}
	if d.Family >= GFX11 {
		d.dpp(in)
	}
}

// extension consumes the dword that follows the instruction, whose low byte
// is the real first source.
func (d *decoder) extension(in *Inst) uint32 {
	x := d.words[in.Size/4]
	in.Size += 4
	for _, s := range in.order {
		if s.role == Src0 {
			in.Args[Src0] = Operand{File: Vector, Width: s.width, Half: s.half, Reg: uint16(x & 0xff)}
		}
	}
	return x
}

func (d *decoder) sdwa(in *Inst) {
	x := d.extension(in)
	in.SDWA = &SDWA{Dst: 6}
	for i, role := range [...]Role{Src0, Src1} {
		// Each source has a byte: selector, sext, neg, abs, unused, scalar.
		b := uint8(x >> (16 + 8*i))
		in.SDWA.Src[i] = b & 7
		in.SDWA.Sext |= b >> 3 & 1 << i
		in.Neg |= b >> 4 & 1 << i
		in.Abs |= b >> 5 & 1 << i
		if a := &in.Args[role]; b>>7 != 0 && a.File != None {
			*a = d.scalar(uint32(a.Reg), a.Width)
		}
	}
	if in.Encoding != VOPC {
		in.SDWA.Dst, in.SDWA.Unused = uint8(x>>8&7), uint8(x>>11&3)
		in.Clamp, in.Omod = x>>13&1 != 0, uint8(x>>14&3)
	} else if x>>15&1 != 0 && in.Args[Mask].File != None {
		in.Args[Mask] = d.laneMask(x >> 8 & 0x7f)
	}
}

// dpp decodes a DPP extension, and reports whether there is one.
func (d *decoder) dpp(in *Inst) bool {
	switch src := in.Args[Src0]; {
	case src.File != Scalar:
	case src.Reg == codeDPP16:
		x := d.extension(in)
		in.DPP = &DPP{
			Control: x >> 8 & 0x1ff, FetchInactive: x>>18&1 != 0 && d.Family != GFX9, BoundCtrl: x>>19&1 != 0,
			BankMask: uint8(x >> 24 & 15), RowMask: uint8(x >> 28),
		}
	case (src.Reg == codeDPP8 || src.Reg == codeDPP8Fetch) && d.Family != GFX9:
		in.DPP = &DPP{
			Eight: true, Control: d.extension(in) >> 8, FetchInactive: src.Reg == codeDPP8Fetch,
			BoundCtrl: true, BankMask: 15, RowMask: 15,
		}
	}
	return in.DPP != nil
}

func (d *decoder) scalarMemory(in *Inst, l *Layout) {
	w := &d.words
	in.Imm, in.Returns = l.Imm.signed(w), l.Returns.isSet(w)
	if d.Family != GFX9 || in.Args[Base].File == None {
		return
	}
	switch {
	case fieldSOffsetOn.isSet(w):
		in.Args[Offset] = d.scalar(l.Args[Offset].get(w), 1)
	case fieldImmOn.isSet(w):
		in.Args[Offset] = d.scalar(Null, 1)
	default: // the immediate's field names a register
		in.Args[Offset] = d.scalar(uint32(in.Imm&0x7f), 1)
	}
	if !fieldImmOn.isSet(w) {
		in.Imm = 0
	}
}

func (d *decoder) hasSystemScope(l *Layout) bool {
	const system = 3
	w := &d.words
	switch {
	case l.Encoding == DS:
		return false
	case d.Family == GFX12:
		return at(50, 2).get(w) == system
	case d.Accum != UnifiedAccum: // which the first GPUs with a second bit have
		return false
	case l.Encoding.isBuffer():
		return at(14, 2).get(w) == system
	}
	return at(16, 1).isSet(w) && at(25, 1).isSet(w)
}

func (d *decoder) vectorMemory(in *Inst, l *Layout) {
	w := &d.words
	in.Imm, in.GDS = int32(l.Imm.get(w)), l.GDS.isSet(w)
	in.Offen, in.Idxen, in.ToLDS = l.Offen.isSet(w), l.Idxen.isSet(w), l.ToLDS.isSet(w)
	in.SystemScope = d.hasSystemScope(l)
	if strings.HasPrefix(in.Name, "tbuffer_") {
		in.Format = uint8(l.Format.get(w))
	}
	if strings.Contains(in.Name, "_atomic_") {
		if in.Returns = l.Returns.isSet(w); !in.Returns {
			in.Args[Dst] = Operand{}
		}
	}
	if d.Accum == UnifiedAccum && l.Accum.isSet(w) {
		for _, role := range [...]Role{Dst, Data, Data1} {
			if in.Args[role].File == Vector {
				in.Args[role].File = Accum
			}
		}
	}
	if l.Encoding == DS || in.Args[Base].File == None && in.Args[Addr].File == None {
		return
	}
	if l.Encoding != Flat && !l.Encoding.isBuffer() || d.Family == GFX12 {
		in.Imm = l.Imm.signed(w)
	}
	d.address(in, l)
}

// address works out which address registers a memory instruction uses.
func (d *decoder) address(in *Inst, l *Layout) {
	const off = 0x7f // in the field of the scalar base
	base := &in.Args[Base]
	noBase := base.Reg == off || base.Reg == Null && d.Family != GFX9
	var width uint8 // of the vector address
	switch l.Encoding {
	case Flat:
		width = 2
	case Buffer, Typed:
		width, noBase = uint8(l.Offen.get(&d.words)+l.Idxen.get(&d.words)), false
	case Global:
		if width = 1; noBase {
			width = 2
		}
		if strings.Contains(in.Name, "addtid") {
			width = 0
		}
	case Scratch:
		if d.ArchitectedScratch {
			width, in.ToLDS = uint8(l.VectorOn.get(&d.words)), false
		} else if noBase && (d.Family == GFX9 || d.RDNA1 || base.Reg == Null) {
			width = 1
		}
	}
	if noBase {
		*base = Operand{}
	}
	in.Args[Addr] = Operand{}
	if width > 0 {
		in.Args[Addr] = Operand{File: Vector, Width: width, Reg: uint16(l.Args[Addr].get(&d.words))}
	}
}
