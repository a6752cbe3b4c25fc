package asm

import (
	"cmp"
	_ "embed"
	"slices"
	"strconv"
	"strings"
)

//go:embed opcodes.txt
var opcodeTable string

type opcodeKey struct {
	encoding Encoding
	op       int
}

type opcode struct {
	name  string
	slots []slot
}

// A slot is one operand of an opcode, as opcodes.txt gives it.
type slot struct {
	role   Role
	kind   byte // 'v', 'a' or 's' for a file; 'e' for either 'v' or 'a'; 'm' for a lane mask; 'c' for VCC implied
	width  uint8
	narrow uint8 // the width in a wave of 32
	half   bool
}

func parseSlot(text string) slot {
	dwords := func(digits string) uint8 {
		n, _ := strconv.Atoi(digits) // 0 for a half
		return uint8(max(n, 1))
	}
	wide, narrow, _ := strings.Cut(text[2:], "/")
	return slot{
		role: Role(strings.IndexByte(RoleLetters, text[0])), kind: text[1],
		width: dwords(wide), narrow: dwords(cmp.Or(narrow, wide)), half: wide == "h",
	}
}

func (s *Set) load() {
	s.layouts = Layouts(s.Family)
	s.opcodes = map[opcodeKey]opcode{}
	letter := rune('a' + slices.Index(Sets, s))
	for line := range strings.Lines(opcodeTable) {
		sets, rest, _ := strings.Cut(line, " ")
		if !strings.ContainsRune(sets, letter) || line[0] == '#' {
			continue
		}
		f := strings.Fields(rest)
		op, _ := strconv.Atoi(f[1]) // the file is generated
		o := opcode{name: f[2]}
		for _, text := range f[3:] {
			o.slots = append(o.slots, parseSlot(text))
		}
		s.opcodes[opcodeKey{Encoding(f[0]), op}] = o
	}
}

// Samples returns one encoding of every opcode. Its operands are distinct
// registers below 96, and its modifiers are neutral.
func (s *Set) Samples() []Words {
	s.once.Do(s.load)
	var all []Words
	for _, l := range s.layouts {
		for op := range l.Opcodes() {
			o, ok := s.opcodes[opcodeKey{l.Encoding, op}]
			if !ok {
				continue
			}
			w := Blank(s.Family, &l, op)
			for _, sl := range o.slots {
				reg := Marker(sl.role)
				if l.Args[sl.role].Bits == 9 && strings.IndexByte("vae", sl.kind) >= 0 {
					reg += firstVGPR
				}
				if sl.kind != 'c' {
					l.Args[sl.role].Set(&w, reg)
				}
			}
			if l.Encoding == VOP3 && s.Family > GFX9 && strings.HasPrefix(o.name, "v_cmpx_") {
				l.Args[Dst].Set(&w, Exec) // which nothing reads, and LLVM 23 demands
			}
			if isMFMA(o.slots) {
				fieldABID.Set(&w, 0)
				fieldAccum[Src0].Set(&w, 0)
				fieldAccum[Src1].Set(&w, 0)
			}
			all = append(all, w)
		}
	}
	return all
}

// Marker returns the register that stands for a role in sample instructions.
func Marker(r Role) uint32 { return 8 + 8*uint32(r) }

// Blank returns an instruction with neutral modifiers and no operands yet.
func Blank(f Family, l *Layout, op int) Words {
	w := Words{l.Match}
	l.Op.Set(&w, uint32(op))
	l.OpTop.Set(&w, uint32(op)>>l.Op.Bits)
	switch l.Encoding {
	case VOP3P:
		fieldOpSelHi.Set(&w, 3)
		fieldOpSelHi2.Set(&w, 1)
	case VOPD: // the first half is v_dual_mov_b32 v1, v1
		dualFirst.Op.Set(&w, 8)
		dualFirst.Args[Dst].Set(&w, 1)
		dualFirst.Args[Src0].Set(&w, firstVGPR+1)
	case Flat:
		l.Args[Base].Set(&w, [...]uint32{GFX9: 0, GFX10: 125, GFX11: 124, GFX12: 124}[f])
	}
	return w
}
