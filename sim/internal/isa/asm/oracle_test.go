//go:build oracle

package asm

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/internal/isa/asm/llvmmc"
)

const nop = 0xbf800000

// compareWithLLVM returns how many of the instructions it compared. If lenient,
// it leaves out those that are notCompute or that LLVM's assembler would not write.
func compareWithLLVM(t *testing.T, set *Set, wave64 bool, groups [][]uint32, lenient bool) (compared int) {
	program := testenv.Program(t, testenv.LLVM("llvm-mc", set.Name))
	lines, err := llvmmc.Disassemble(program, set.Name, wave64, groups)
	if err != nil {
		t.Fatal(err)
	}
	var again []llvmmc.Line
	if lenient {
		texts := make([]string, len(lines))
		for i, line := range lines {
			if !notCompute.MatchString(line.Text) {
				texts[i] = line.Text
			}
		}
		if again, err = llvmmc.Assemble(program, set.Name, wave64, texts); err != nil {
			t.Fatal(err)
		}
	}
	failures := 0
	for i, line := range lines {
		code, _ := binary.Append(nil, binary.LittleEndian, groups[i])
		if lenient && (again[i].Code == nil || !bytes.HasPrefix(code, again[i].Code)) {
			continue
		}
		compared++
		if line.Text == "" {
			t.Errorf("LLVM rejects %08x", groups[i])
		} else if d := disagreement(set, wave64, groups[i], line); d != "" {
			t.Error(d)
			failures++
		}
		if failures == 20 {
			t.FailNow()
		}
	}
	return compared
}

// instructions returns the distinct instructions of a code object's functions,
// each followed by padding, so that LLVM judges its length too.
func instructions(t *testing.T, set *Set, wave64 bool, object []byte) (groups [][]uint32) {
	f, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		t.Fatal(err)
	}
	text, err := f.Section(".text").Data()
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for len(text) > 0 {
		if binary.LittleEndian.Uint32(text) == 0 && bytes.HasPrefix(text, make([]byte, 8)) { // padding
			text = bytes.TrimLeft(text, "\x00")
			text = text[len(text)%4:]
			continue
		}
		in, err := set.Decode(text, wave64)
		if err != nil {
			t.Fatalf("% x: %v", text[:4], err)
		}
		if key := string(text[:in.Size]); !seen[key] {
			seen[key] = true
			words := make([]uint32, in.Size/4)
			if _, err := binary.Decode(text, binary.LittleEndian, words); err != nil {
				t.Fatal(err)
			}
			groups = append(groups, append(words, nop, nop))
		}
		text = text[in.Size:]
	}
	return groups
}

func TestOracleCorpusDecodesAsInLLVM(t *testing.T) {
	testenv.Tool(t, "rocm")
	testenv.Tool(t, "llvm23")
	dir := filepath.Join(testenv.Root(t), "testdata", "corpus")
	program, err := corpus.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	tools, err := corpus.NewToolchain(t.Context(), dir, testenv.ToolsDir())
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	for _, b := range corpus.Matrix() {
		t.Run(b.String(), func(t *testing.T) {
			t.Parallel()
			object, err := tools.Compile(t.Context(), program, b)
			if err != nil {
				t.Fatal(err)
			}
			set, _ := ForTarget(b.Target)
			groups := instructions(t, set, b.Wave() == 64, object)
			t.Logf("%d distinct instructions agree", compareWithLLVM(t, set, b.Wave() == 64, groups, false))
		})
	}
}

// ownSamples leaves out of a set's samples those that an earlier set decodes in the same way.
func ownSamples(set *Set) []Words {
	alike := slices.DeleteFunc(slices.Clone(Sets[:slices.Index(Sets, set)]), func(s *Set) bool {
		unified := s.Accum == UnifiedAccum
		return s.Family != set.Family || unified != (set.Accum == UnifiedAccum) || s.RDNA1 != set.RDNA1 || s.ArchitectedScratch != set.ArchitectedScratch
	})
	return slices.DeleteFunc(set.Samples(), func(w Words) bool {
		l := Find(set.layouts, w[0])
		key := opcodeKey{l.Encoding, l.opcode(&w)}
		return slices.ContainsFunc(alike, func(s *Set) bool {
			s.once.Do(s.load)
			return s.opcodes[key].name == set.opcodes[key].name && slices.Equal(s.opcodes[key].slots, set.opcodes[key].slots)
		})
	})
}

// Only one processor of each set is swept for the table. LLVM must give each of
// the others the same opcodes out of all that their family has, and must give a
// generic processor none that a chip which it covers lacks.
func TestOracleProcessorsHaveTheOpcodesOfTheirSets(t *testing.T) {
	samples := map[Family][][]uint32{}
	for _, set := range Sets {
		for _, w := range ownSamples(set) {
			if l := Find(set.layouts, w[0]); !l.Opaque() && l.Encoding != VOPD {
				samples[set.Family] = append(samples[set.Family], append(w[:l.Dwords:l.Dwords], nop))
			}
		}
	}
	known := map[string][]string{}
	mnemonics := func(processor string, family Family) []string {
		if known[processor] == nil {
			lines, err := llvmmc.Disassemble(testenv.Program(t, testenv.LLVM("llvm-mc", processor)), processor, true, samples[family])
			if err != nil {
				t.Fatal(err)
			}
			for _, line := range lines {
				name, _, _ := strings.Cut(line.Text, " ")
				known[processor] = append(known[processor], name)
			}
		}
		return known[processor]
	}
	for _, name := range processorsOfLLVM(t) {
		chip := gfx.ByName(name)
		if !chip.Supported() {
			continue
		}
		set, err := ForTarget(name)
		if err != nil {
			t.Fatal(err)
		}
		own := mnemonics(name, set.Family)
		if diff := cmp.Diff(mnemonics(set.Name, set.Family), own); diff != "" {
			t.Errorf("opcodes (-%s +%s):\n%s", set.Name, name, diff)
		}
		if chip.Generic == "" {
			continue
		}
		for i, generic := range mnemonics(chip.Generic, set.Family) {
			if generic != "" && generic != own[i] {
				t.Errorf("%s has %s where %s has %q", chip.Generic, generic, name, own[i])
			}
		}
	}
	if len(known) < 35 {
		t.Errorf("only %d processors were compared", len(known))
	}
}

func processorsOfLLVM(t *testing.T) []string {
	help, err := exec.CommandContext(t.Context(), testenv.Program(t, "llvm-mc-22"), "-triple=amdgcn", "-mcpu=help").CombinedOutput()
	if err != nil {
		t.Fatal(err)
	}
	ofLLVM23 := []string{"gfx1154", "gfx1170", "gfx1171"}
	return append(slices.Compact(regexp.MustCompile(`gfx\w{3,4}\b`).FindAllString(string(help), -1)), ofLLVM23...)
}

// crashesLLVM matches opcodes on which llvm-mc 22 dies if an operand is of the wrong kind.
var crashesLLVM = regexp.MustCompile(`accvgpr|s_barrier|s_get_barrier|mfma|wmma`)

// Every opcode is tried, in the first set that has it, with a quarter of its bits flipped
// in turn, which moves every register, sets every modifier, and reaches constants and extensions.
func TestOracleEveryOpcodeDecodesAsInLLVM(t *testing.T) {
	for _, set := range Sets {
		t.Run(set.Name, func(t *testing.T) {
			t.Parallel()
			var groups [][]uint32
			for n, w := range ownSamples(set) {
				l := Find(set.layouts, w[0])
				w[l.Dwords] = 0x06061234 // a literal, or the fields of SDWA
				groups = append(groups, slices.Clone(w[:MaxSize/4]))
				if crashesLLVM.MatchString(set.opcodes[opcodeKey{l.Encoding, int(l.Op.get(&w))}].name) {
					continue
				}
				for bit := n % 4; bit < 32*l.Dwords; bit += 4 {
					flipped := w
					flipped[bit/32] ^= 1 << (bit % 32)
					if Find(set.layouts, flipped[0]) == l && l.Op.get(&flipped) == l.Op.get(&w) {
						groups = append(groups, flipped[:MaxSize/4])
					}
				}
				for _, code := range []uint32{VCC, M0, IntLast, FloatFirst + 2, Literal, codeSDWA, codeDPP16, codeDPP8} {
					special := w
					if l.Args[Src0].Set(&special, code); code == codeDPP16 {
						special[l.Dwords] = 0xa5090134 + uint32(n%15)<<8
					}
					if special != w && (set.Family != GFX9 || l.Dwords == 1 || code != Literal) { // which also crashes LLVM
						groups = append(groups, special[:MaxSize/4])
					}
				}
			}
			t.Logf("%d encodings agree", compareWithLLVM(t, set, set.Family == GFX9, groups, true))
		})
	}
}

var matrixName = regexp.MustCompile(`mfma|wmma|_tr_`)

// Every matrix instruction is tried in each size of wave, with each bit of its
// modifiers flipped, which also moves each operand to the other register file.
func TestOracleMatrixInstructionsDecodeAsInLLVM(t *testing.T) {
	for _, set := range Sets {
		t.Run(set.Name, func(t *testing.T) {
			var groups [][]uint32
			opcodes := 0
			for _, w := range set.Samples() {
				l := Find(set.layouts, w[0])
				if name := set.opcodes[opcodeKey{l.Encoding, int(l.Op.get(&w))}].name; matrixName.MatchString(name) {
					groups = append(groups, matrixVariants(l, name, w)...)
					opcodes++
				}
			}
			if opcodes == 0 && (set.Accum != NoAccum || set.Family >= GFX11) {
				t.Fatal("there are no matrix instructions")
			}
			for _, wave64 := range []bool{true, set.Family == GFX9} {
				compared := compareWithLLVM(t, set, wave64, groups, true)
				t.Logf("%d encodings of %d opcodes agree", compared, opcodes)
				if compared < 4*opcodes {
					t.Error("LLVM accepted too few")
				}
			}
		})
	}
}

func matrixVariants(l *Layout, name string, w Words) (groups [][]uint32) {
	flips := func(words []uint32, bits ...int) {
		groups = append(groups, append(slices.Clone(words), nop))
		for _, bit := range bits {
			flipped := append(slices.Clone(words), nop)
			flipped[bit/32] ^= 1 << (bit % 32)
			groups = append(groups, flipped)
		}
	}
	if l.Encoding != VOP3P {
		flips(w[:l.Dwords], 2, 3, 25, 33)
		return groups
	}
	flips(w[:2], 8, 9, 10, 11, 12, 13, 14, 15, 59, 60, 61, 62, 63)
	if strings.HasSuffix(name, "f8f6f4") {
		const loadScale, scales = 0xd3ac0000, 0x00023f1e // v30 and v31
		fieldABID.Set(&w, 1)
		flips([]uint32{loadScale, scales, w[0], w[1]}, 11, 12, 59, 60, 64+9, 64+15, 64+59, 64+63)
	} else if !strings.Contains(name, "mac_") && !strings.Contains(name, "_ld_") {
		l.Args[Src2].Set(&w, IntZero+1)
		flips(w[:2], 15)
	}
	return groups
}
