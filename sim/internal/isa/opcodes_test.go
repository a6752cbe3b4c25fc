package isa

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// leftOut matches what docs/contributing/interpreter.md says is not implemented.
var leftOut = regexp.MustCompile(`^(image|exp|lds_(direct|param)|ds_(direct|param|ordered|bvh)|s_(scratch|subvector))` +
	`|interp|store_lds|_block$|_gs_reg|ordered|_fork|_join|rfe_restore|setkill|setvskip|screen_partition` +
	`|s_alloc_vgpr|s_barrier_(init|leave)|s_get_barrier_state`)

func TestEveryComputeOpcodeIsImplemented(t *testing.T) {
	for _, set := range asm.Sets {
		opcodes := Opcodes(set)
		if len(opcodes) < 1000 {
			t.Errorf("%s has only %d opcodes", set.Name, len(opcodes))
		}
		for name, implemented := range opcodes {
			if implemented == leftOut.MatchString(name) {
				t.Errorf("%s: %s: implemented is %v", set.Name, name, implemented)
			}
		}
	}
}

func bytesOf(w asm.Words) []byte {
	code, _ := binary.Append(nil, binary.LittleEndian, w)
	return code
}

// The types in vectorOps are ours, and the operands in the table are LLVM's.
func TestOperandTypesAgreeWithLLVM(t *testing.T) {
	for _, set := range asm.Sets {
		c := newBench(t, set.Name, nil, 1).core
		for _, w := range set.Samples() {
			in, _ := set.Decode(bytesOf(w), true)
			name := vectorSpellings.Replace(in.Name)
			if vectorOps[literalForms.Replace(accumulatingForms.Replace(name))] == nil || in.Second != nil {
				continue
			}
			op, args, _ := c.lookUp(in, name)
			types, operands := append(op.src[:], op.dst), append(args[:], in.Args[asm.Dst])
			for i, typ := range types {
				a := operands[i]
				if isMask := typ == none && a.File == asm.Scalar; isMask && (op.readsMask || op.writesMask) {
					continue
				}
				if int(a.Width) != (int(typ.bits)+31)/32 || a.Half && typ.bits != 16 {
					t.Errorf("%s: %s: operand %d is %+v to LLVM, and has %d bits here", set.Name, in.Name, i, a, typ.bits)
				}
			}
		}
	}
}

// clearsHighHalfOnGFX9 is what LLVM's zeroesHigh16BitsOfDest lists for gfx9,
// with the legacy forms and the conversions that it leaves out.
var clearsHighHalfOnGFX9 = regexp.MustCompile(`_legacy_|^v_(cvt_(f16_(f32|[ui]16)|(norm_)?[ui]16_f16)|sat_pk_u8_i16` +
	`|(rcp|rsq|sqrt|log|exp|sin|cos|floor|ceil|trunc|rndne|fract|frexp_mant|frexp_exp_i16|ldexp|mul)_f16` +
	`|(add|sub|subrev)_[uf]16|mul_lo_u16|(min|max)_[uif]16|(lshl|lshr|ashr)rev_[bi]16)$`)

func TestEvery16BitResultKeepsOrClearsTheHighHalf(t *testing.T) {
	const old = 0x1234
	for _, set := range asm.Sets {
		b, end, checked := newBench(t, set.Name+"/64", nil, 1), assemble(t, set.Name, "s_endpgm"), 0
		for _, words := range set.Samples() {
			in, _ := set.Decode(bytesOf(words), true)
			op := vectorOps[literalForms.Replace(accumulatingForms.Replace(vectorSpellings.Replace(in.Name)))]
			if op == nil || op.dst.bits != 16 || in.Args[asm.Dst].File != asm.Vector || strings.Contains(in.Name, "_mixhi_") {
				continue
			}
			b.mem.buffers[0].Data = append(bytesOf(words)[:in.Size], end...)
			b.restart()
			dst := &b.wave().v[in.Args[asm.Dst].Reg][5]
			*dst = old << 16
			want := uint32(old)
			if set.Family == asm.GFX9 && clearsHighHalfOnGFX9.MatchString(in.Name) || set.Family == asm.GFX10 && in.Name == "v_sat_pk_u8_i16" {
				want = 0
			}
			if err := b.finish(); err != nil || *dst>>16 != want {
				t.Errorf("%s: %s (%s) left %#x in the high half, and %v; want %#x", set.Name, in.Name, in.Encoding, *dst>>16, err, want)
			}
			checked++
		}
		if checked < 80 {
			t.Errorf("%s has only %d such opcodes", set.Name, checked)
		}
	}
}

// runInstruction runs any bytes as a program. Whatever they are, the
// interpreter must end or go on, with one of its own errors and no panic.
func runInstruction(t *testing.T, b *bench, code []byte) {
	b.mem.buffers[0].Data = code
	b.restart()
	w := b.wave()
	for _, base := range []int{0, int(asm.Marker(asm.Base))} {
		w.setPair(base, b.KernargAddr)
	}
	w.v[asm.Marker(asm.Addr)], w.s[asm.Marker(asm.Offset)], w.s[asm.M0] = laneOffsets, 0, 0
	if err := b.finish(); err != nil && !errors.Is(err, errEndless) && !strings.Contains(err.Error(), "wave 0 of") {
		t.Errorf("% x: the error %q does not say where", code, err)
	}
}

func TestEveryOpcodeRuns(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, set := range asm.Sets {
		b := newBench(t, set.Name, nil, 1)
		for _, w := range set.Samples() {
			runInstruction(t, b, bytesOf(w))
			w[rng.IntN(2)] ^= rng.Uint32() & rng.Uint32()
			runInstruction(t, b, bytesOf(w))
		}
	}
}

func FuzzRun(f *testing.F) {
	var benches []*bench
	for n, set := range asm.Sets {
		benches = append(benches, newBench(f, set.Name, nil, 1))
		for w := range slices.Chunk(set.Samples(), 150) {
			f.Add(uint8(n), bytesOf(w[0]))
		}
	}
	f.Fuzz(func(t *testing.T, set uint8, code []byte) { runInstruction(t, benches[int(set)%len(benches)], code) })
}

// edgy returns bits that are often special, as an integer or a float.
func edgy(rng *rand.Rand) uint32 {
	special := [...]uint32{0, 1, 1 << 31, math.MaxUint32, 0x7f800000, 0x7ff00000, 0x7c00, 0x7e00, 0x8000, 0x00800000, 0x3f800000}
	if n := rng.IntN(2 * len(special)); n < len(special) {
		return special[n]
	}
	return rng.Uint32()
}

func fillEdgy(rng *rand.Rand, regs []vec) {
	for r := range regs {
		for i := range regs[r] {
			regs[r][i] = edgy(rng)
		}
	}
}

// Compilers use only some of the comparisons, so math/big judges them all.
func TestEveryComparison(t *testing.T) {
	holds := func(condition string, a, b *big.Float) bool {
		negated, ok := strings.CutPrefix(condition, "n")
		if a == nil || b == nil {
			return condition == "u" || condition[0] == 't' || ok
		}
		c := a.Cmp(b)
		return ok != map[string]bool{
			"lt": c < 0, "le": c <= 0, "eq": c == 0, "e": c == 0, "ge": c >= 0, "gt": c > 0, "lg": c != 0, "o": true, "t": true, "tru": true,
		}[negated]
	}
	value := func(typ string, p pair, lane int) *big.Float {
		width := map[string]uint8{"16": 16, "32": 32, "64": 64}[typ[1:]]
		bits := p.get(dataType{bits: width}, lane)
		if typ[0] == 'f' {
			if x := map[uint8]fp.Format{16: fp.Half, 32: fp.Single, 64: fp.Double}[width].Value(bits); x == x {
				return big.NewFloat(x)
			}
			return nil
		}
		n := new(big.Int).SetUint64(bits)
		if typ[0] == 'i' && n.Bit(int(width)-1) == 1 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(width)))
		}
		return new(big.Float).SetInt(n)
	}
	rng := rand.New(rand.NewPCG(11, 12))
	for _, set := range asm.Sets {
		b, end := newBench(t, set.Name+"/64", nil, 1), assemble(t, set.Name, "s_endpgm")
		for _, words := range set.Samples() {
			in, _ := set.Decode(bytesOf(words), true)
			name := strings.Split(in.Name, "_")
			if in.Encoding != asm.VOPC || name[2] == "class" {
				continue
			}
			b.mem.buffers[0].Data = append(bytesOf(words)[:4], end...)
			b.restart()
			w := b.wave()
			x, y := w.v[in.Args[asm.Src0].Reg:][:2], w.v[in.Args[asm.Src1].Reg:][:2]
			fillEdgy(rng, x)
			fillEdgy(rng, y)
			x[0][0], x[1][0] = y[0][0], y[1][0]
			var want uint64
			for i := range 64 {
				want |= uint64(bit(holds(name[2], value(name[3], pair{&x[0], &x[1]}, i), value(name[3], pair{&y[0], &y[1]}, i)))) << i
			}
			err := b.finish()
			if got := w.mask(map[string]int{"cmp": asm.VCC, "cmpx": asm.Exec}[name[1]]); err != nil || got != want {
				t.Errorf("%s: %s gave %016x, %v; want %016x", set.Name, in.Name, got, err, want)
			}
		}
	}
}
