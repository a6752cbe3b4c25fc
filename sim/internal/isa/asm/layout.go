package asm

// A Family is a generation of the instruction set, which has encodings of its own.
type Family uint8

// The families, oldest first.
const (
	GFX9  Family = iota // Vega and CDNA
	GFX10               // RDNA1 and RDNA2
	GFX11               // RDNA3
	GFX12               // RDNA4
)

func (f Family) String() string { return [...]string{"GFX9", "GFX10", "GFX11", "GFX12"}[f] }

// An Encoding is an instruction format, named as in AMD's manuals.
type Encoding string

// The encodings. Those from Image on are decoded only as far as their names.
const (
	SOP1    Encoding = "sop1"
	SOP2    Encoding = "sop2"
	SOPC    Encoding = "sopc"
	SOPK    Encoding = "sopk"
	SOPP    Encoding = "sopp"
	SMEM    Encoding = "smem"
	VOP1    Encoding = "vop1"
	VOP2    Encoding = "vop2"
	VOPC    Encoding = "vopc"
	VOP3    Encoding = "vop3"
	VOP3P   Encoding = "vop3p"
	VOPD    Encoding = "vopd"
	DS      Encoding = "ds"
	Flat    Encoding = "flat"
	Scratch Encoding = "scratch"
	Global  Encoding = "global"
	Buffer  Encoding = "buffer"
	Typed   Encoding = "tbuffer"
	Image   Encoding = "image"
	Sample  Encoding = "sample"
	Interp  Encoding = "interp"
	Direct  Encoding = "ldsdir"
	Export  Encoding = "export"
)

func (e Encoding) isBuffer() bool { return e == Buffer || e == Typed }

// Words holds an instruction, with room for the longest.
type Words [4]uint32

// A Field is a run of bits, which never crosses a dword. The zero Field is
// absent, and reads as 0.
type Field struct {
	Pos, Bits uint8
	Shift     uint8 // the register number is the field shifted left by this
}

func at(pos, bits uint8) Field { return Field{Pos: pos, Bits: bits} }

func (f Field) get(w *Words) uint32 {
	return w[f.Pos/32] >> (f.Pos % 32) & (1<<f.Bits - 1) << f.Shift
}

func (f Field) isSet(w *Words) bool { return f.get(w) != 0 }

func (f Field) signed(w *Words) int32 { return int32(f.get(w)<<(32-f.Bits)) >> (32 - f.Bits) }

// Set stores v in the field.
func (f Field) Set(w *Words, v uint32) {
	mask := uint32(1<<f.Bits-1) << (f.Pos % 32)
	w[f.Pos/32] = w[f.Pos/32]&^mask | v>>f.Shift<<(f.Pos%32)&mask
}

// A Layout places the fields of one encoding in one family.
type Layout struct {
	Encoding    Encoding
	Mask, Match uint32 // recognise the first dword
	Dwords      int    // without a literal or other extension
	Op          Field
	Args        Fields

	OpTop Field // a further bit of the opcode, apart from the rest

	Imm, Returns, Offen, Idxen Field
	Format                     Field // of a typed buffer access
	VectorOn                   Field // a scratch access has a vector offset
	Accum, ToLDS, GDS          Field
}

// Fields places each operand.
type Fields [NumRoles]Field

// Layouts returns a family's encodings. The first that matches applies.
func Layouts(f Family) []Layout {
	all := []Layout{
		{Encoding: SOP1, Mask: 0xff800000, Match: 0xbe800000, Dwords: 1, Op: at(8, 8), Args: Fields{Dst: at(16, 7), Src0: at(0, 8)}},
		{Encoding: SOPC, Mask: 0xff800000, Match: 0xbf000000, Dwords: 1, Op: at(16, 7), Args: Fields{Src0: at(0, 8), Src1: at(8, 8)}},
		{Encoding: SOPP, Mask: 0xff800000, Match: 0xbf800000, Dwords: 1, Op: at(16, 7), Imm: at(0, 16)},
		{Encoding: SOPK, Mask: 0xf0000000, Match: 0xb0000000, Dwords: 1, Op: at(23, 5), Args: Fields{Dst: at(16, 7)}, Imm: at(0, 16)},
		{Encoding: SOP2, Mask: 0xc0000000, Match: 0x80000000, Dwords: 1, Op: at(23, 7), Args: Fields{Dst: at(16, 7), Src0: at(0, 8), Src1: at(8, 8)}},
		{Encoding: VOP1, Mask: 0xfe000000, Match: 0x7e000000, Dwords: 1, Op: at(9, 8), Args: Fields{Dst: at(17, 8), Src0: at(0, 9)}},
		{Encoding: VOPC, Mask: 0xfe000000, Match: 0x7c000000, Dwords: 1, Op: at(17, 8), Args: Fields{Src0: at(0, 9), Src1: at(9, 8)}},
		{Encoding: VOP2, Mask: 0x80000000, Match: 0, Dwords: 1, Op: at(25, 6), Args: Fields{Dst: at(17, 8), Src0: at(0, 9), Src1: at(9, 8)}},
	}
	all = append(all, longVectorLayouts(f)...)
	all = append(all, scalarMemoryLayout(f), ldsLayout(f), bufferLayout(f))
	if f != GFX12 { // there, typed accesses are further opcodes of Buffer
		all = append(all, typedLayout(f))
	}
	all = append(all, flatLayouts(f)...)
	return append(all, graphicsLayouts(f)...)
}

// top6 is the mask of most 64-bit encodings.
const top6 = 0xfc000000

// dualFirst and dualSecond are the halves of a VOPD pair.
var (
	dualFirst  = Layout{Encoding: VOPD, Op: at(22, 4), Args: Fields{Dst: at(56, 8), Src0: at(0, 9), Src1: at(9, 8)}}
	dualSecond = Layout{Encoding: VOPD, Mask: top6, Match: 0xc8000000, Dwords: 2, Op: at(17, 5), Args: Fields{Dst: {49, 7, 1}, Src0: at(32, 9), Src1: at(41, 8)}}
)

func longVectorLayouts(f Family) []Layout {
	args := Fields{Dst: at(0, 8), Src0: at(32, 9), Src1: at(41, 9), Src2: at(50, 9)}
	packed := Layout{Encoding: VOP3P, Mask: 0xff800000, Match: 0xcc000000, Dwords: 2, Op: at(16, 7), Args: args}
	args[Mask] = at(8, 7)
	three := Layout{Encoding: VOP3, Mask: top6, Match: 0xd4000000, Dwords: 2, Op: at(16, 10), Args: args}
	switch f {
	case GFX9:
		packed.Match, three.Match = 0xd3800000, 0xd0000000
	case GFX11, GFX12:
		return []Layout{packed, three, dualSecond}
	}
	return []Layout{packed, three}
}

func scalarMemoryLayout(f Family) Layout {
	l := Layout{
		Encoding: SMEM, Mask: top6, Match: 0xf4000000, Dwords: 2, Op: at(18, 8), Imm: at(32, 21),
		Args: Fields{Data: at(6, 7), Base: {0, 6, 1}, Offset: at(57, 7)},
	}
	switch f {
	case GFX9:
		l.Match, l.Returns = 0xc0000000, at(16, 1)
	case GFX10:
		l.Returns = at(16, 1)
	case GFX12:
		l.Op, l.Imm = at(13, 6), at(32, 24)
	}
	return l
}

func ldsLayout(f Family) Layout {
	l := Layout{
		Encoding: DS, Mask: top6, Match: 0xd8000000, Dwords: 2, Op: at(18, 8), Imm: at(0, 16), GDS: at(17, 1),
		Args: Fields{Addr: at(32, 8), Data: at(40, 8), Data1: at(48, 8), Dst: at(56, 8)},
	}
	if f == GFX9 {
		l.Op, l.GDS, l.Accum = at(17, 8), at(16, 1), at(25, 1)
	}
	return l
}

func bufferLayout(f Family) Layout {
	l := Layout{
		Encoding: Buffer, Mask: top6, Match: 0xe0000000, Dwords: 2, Op: at(18, 8), Imm: at(0, 12),
		Returns: at(14, 1), Offen: at(12, 1), Idxen: at(13, 1), ToLDS: at(16, 1),
		Args: Fields{Addr: at(32, 8), Data: at(40, 8), Base: {48, 5, 2}, Offset: at(56, 8)},
	}
	switch f {
	case GFX9:
		l.Op, l.Accum = at(18, 7), at(55, 1)
	case GFX11:
		l.Offen, l.Idxen, l.ToLDS = at(54, 1), at(55, 1), Field{}
	case GFX12:
		return Layout{
			Encoding: Buffer, Mask: top6, Match: 0xc4000000, Dwords: 3, Op: at(14, 8), Imm: at(72, 24),
			Returns: at(52, 1), Offen: at(62, 1), Idxen: at(63, 1), Format: at(55, 7),
			Args: Fields{Addr: at(64, 8), Data: at(32, 8), Base: at(41, 7), Offset: at(0, 7)},
		}
	}
	return l
}

func typedLayout(f Family) Layout {
	l := bufferLayout(f)
	l.Encoding, l.Match, l.Op, l.Format = Typed, 0xe8000000, at(15, 4), at(19, 7)
	l.Returns, l.ToLDS = Field{}, Field{}
	if f == GFX10 {
		l.Op, l.OpTop = at(16, 3), at(53, 1)
	}
	return l
}

func flatLayouts(f Family) []Layout {
	l := Layout{
		Mask: top6, Match: 0xdc000000, Dwords: 2, Op: at(18, 7), Imm: at(0, 13), Returns: at(16, 1),
		Args: Fields{Addr: at(32, 8), Data: at(40, 8), Base: at(48, 7), Dst: at(56, 8)},
	}
	segment := 14 // position of the two bits that tell the three encodings apart
	switch f {
	case GFX9:
		l.Accum, l.ToLDS, l.VectorOn = at(55, 1), at(13, 1), at(13, 1)
	case GFX10:
		l.Imm, l.ToLDS = at(0, 12), at(13, 1)
	case GFX11:
		segment, l.Returns, l.VectorOn = 16, at(14, 1), at(55, 1)
	case GFX12:
		segment = 24
		l = Layout{
			Mask: top6, Match: 0xec000000, Dwords: 3, Op: at(14, 8), Imm: at(72, 24), Returns: at(52, 1), VectorOn: at(49, 1),
			Args: Fields{Addr: at(64, 8), Data: at(55, 8), Base: at(0, 7), Dst: at(32, 8)},
		}
	}
	var three []Layout
	for i, e := range []Encoding{Flat, Scratch, Global} {
		s := l
		s.Encoding, s.Mask, s.Match = e, l.Mask|3<<segment, l.Match|uint32(i)<<segment
		three = append(three, s)
	}
	return three
}

func graphicsLayouts(f Family) []Layout {
	opaque := func(e Encoding, mask, match uint32, dwords int, op Field) Layout {
		return Layout{Encoding: e, Mask: mask, Match: match, Dwords: dwords, Op: op}
	}
	export := opaque(Export, top6, 0xf8000000, 2, Field{})
	image := opaque(Image, top6, 0xf0000000, 2, at(18, 7))
	interp := opaque(Interp, 0xff000000, 0xcd000000, 2, at(16, 7))
	direct := opaque(Direct, 0xff000000, 0xce000000, 1, at(20, 2))
	switch f {
	case GFX9:
		return []Layout{image}
	case GFX10:
		image.OpTop = at(0, 1)
		return []Layout{export, image, opaque(Interp, top6, 0xc8000000, 1, at(16, 2))}
	case GFX11:
		image.Op = at(18, 8)
		return []Layout{export, image, interp, direct}
	}
	return []Layout{export, interp, direct, opaque(Image, top6, 0xd0000000, 3, at(14, 8)), opaque(Sample, top6, 0xe4000000, 3, at(14, 8))}
}

// Opcodes returns how many opcodes the encoding has room for.
func (l *Layout) Opcodes() int { return 1 << (l.Op.Bits + l.OpTop.Bits) }

func (l *Layout) opcode(w *Words) int { return int(l.OpTop.get(w)<<l.Op.Bits | l.Op.get(w)) }

// Opaque reports whether the decoder leaves the encoding's operands alone.
func (l *Layout) Opaque() bool { return l.Args == Fields{} && l.Imm == Field{} }

// Find returns the layout of the instruction that starts with word, or nil.
func Find(layouts []Layout, word uint32) *Layout {
	for i := range layouts {
		if l := &layouts[i]; word&l.Mask == l.Match {
			return l
		}
	}
	return nil
}
