// Package asm decodes AMD GPU machine code. Its opcode table comes from
// LLVM's disassembler; the bit layouts are in layout.go.
package asm

//go:generate go run ./gen -o opcodes.txt

// A Role is the part that an operand plays in an instruction.
type Role uint8

// The roles of operands.
const (
	Dst  Role = iota
	Mask      // a lane mask that is written: a carry, or a comparison's result
	Src0
	Src1
	Src2
	Addr  // vector address or offset
	Data  // what a memory instruction stores; a buffer or scalar load's destination too
	Data1 // second datum of an LDS instruction
	Base  // scalar address or buffer descriptor
	Offset
	Constant // a literal that the opcode implies, as in v_fmaak_f32
	NumRoles
)

// RoleLetters names each role in opcodes.txt.
const RoleLetters = "dm012axyboK"

// A File is a register file.
type File uint8

// The register files.
const (
	None   File = iota
	Scalar      // also constants and special values: Reg is an operand code
	Vector
	Accum
)

// Scalar operand codes. The decoder gives M0 and Null these numbers on every
// family, though RDNA3 swapped them.
const (
	FlatScratch  = 102 // GFX9 only
	VCC          = 106
	TTMP0        = 108
	M0           = 124
	Null         = 125
	Exec         = 126
	IntZero      = 128 // to 192: 0 to 64; to 208: -1 to -16
	IntLast      = 208
	SharedBase   = 235
	SharedLimit  = 236
	PrivateBase  = 237
	PrivateLimit = 238
	FloatFirst   = 240 // see InlineFloats
	FloatLast    = 248
	VCCZ         = 251
	ExecZ        = 252
	SCC          = 253
	Literal      = 255

	codeDPP8      = 233
	codeDPP8Fetch = 234
	codeSDWA      = 249
	codeDPP16     = 250
	firstVGPR     = 256
)

// InlineFloats holds the values of the codes from FloatFirst. The last is the
// hardware's 1/2π, one unit below the nearest double.
var InlineFloats = [...]float64{0.5, -0.5, 1, -1, 2, -2, 4, -4, 0x1.45f306dc9c882p-3}

// An Operand is a run of registers, or a constant.
type Operand struct {
	File  File
	Width uint8 // in dwords
	Half  bool  // a 16-bit register, which Inst.OpSel chooses
	Reg   uint16
}

// Int returns the value of an inline integer constant.
func (o Operand) Int() (v int64, ok bool) {
	if o.File != Scalar || o.Reg < IntZero || o.Reg > IntLast {
		return 0, false
	}
	if v = int64(o.Reg - IntZero); v > 64 {
		v = 64 - v
	}
	return v, true
}

// An Inst is a decoded instruction.
type Inst struct {
	Name     string // as llvm-mc spells it, without _e32, _e64, _sdwa or _dpp
	Encoding Encoding
	Opcode   int
	Size     int // in bytes
	Args     [NumRoles]Operand
	Literal  uint32
	Imm      int32 // a 16-bit immediate, sign-extended, or a byte offset

	// Vector modifiers have one bit for each source. Bit 3 of OpSel is the
	// destination's.
	Neg, Abs, NegHi, OpSel, OpSelHi uint8
	Omod                            uint8 // result times 1, 2, 4 or 0.5
	Clamp                           bool
	SDWA                            *SDWA
	DPP                             *DPP
	Second                          *Inst // the other half of a dual-issue pair

	// The modifiers of CDNA's matrix instructions, which have none of the above.
	CBSZ, ABID, BLGP uint8

	Returns      bool // an atomic returns the old value
	SystemScope  bool // scope:SCOPE_SYS, or gfx942's sc0 and sc1 together
	Offen, Idxen bool // a buffer access has a vector offset; a vector index
	ToLDS        bool // a load writes LDS, not a register
	GDS          bool
	Format       uint8 // of a typed buffer access, as the family numbers them

	order []slot
}

// SDWA selects bytes or words of the operands. A selector is 0 to 3 for a
// byte, 4 or 5 for a word, or 6 for the dword.
type SDWA struct {
	Src    [2]uint8
	Sext   uint8 // one bit for each source
	Dst    uint8
	Unused uint8 // the destination's other bits: 0 zero, 1 sign-extend, 2 preserve
}

// DPP takes the first source from other lanes.
type DPP struct {
	Eight             bool   // Control holds eight 3-bit lane numbers
	Control           uint32 // otherwise it names a pattern
	RowMask, BankMask uint8
	BoundCtrl         bool // a missing lane reads as 0, instead of disabling the write
	FetchInactive     bool
}
