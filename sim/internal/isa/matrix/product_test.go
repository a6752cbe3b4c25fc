package matrix

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A sample is a matrix instruction with neutral modifiers.
type sample struct {
	set   *asm.Set
	in    *asm.Inst
	lanes int
}

func (s sample) String() string { return fmt.Sprintf("%s/%d/%s", s.set.Name, s.lanes, s.in.Name) }

func samples(t testing.TB) (all []sample) {
	for _, set := range asm.Sets {
		for _, words := range set.Samples() {
			code, _ := binary.Append(nil, binary.LittleEndian, words)
			for _, lanes := range []int{32, 64} {
				in, err := set.Decode(code, lanes == 64)
				if err == nil && IsProduct(in.Name) && (lanes == 64 || set.Family != asm.GFX9) {
					all = append(all, sample{set, in, lanes})
				}
			}
		}
	}
	if len(all) < 200 {
		t.Fatalf("there are only %d products", len(all))
	}
	return all
}

func (s sample) compiler(t testing.TB) *compiler {
	c, err := newCompiler(formOf(s.set, s.in, s.lanes))
	if err != nil {
		t.Fatalf("%v: %v", s, err)
	}
	return c
}

// randomOperands returns registers of the sizes that LLVM gives the operands.
func (s sample) randomOperands(rng *rand.Rand) *Operands {
	registers := func(role asm.Role) []Register {
		regs := make([]Register, s.in.Args[role].Width)
		for r := range regs {
			for lane := range s.lanes {
				regs[r][lane] = rng.Uint32() &^ 0x40404040 // no float is huge, or no number
			}
		}
		return regs
	}
	return &Operands{A: registers(asm.Src0), B: registers(asm.Src1), C: registers(asm.Dst), D: registers(asm.Dst), Indices: &registers(asm.Src2)[0]}
}

// The layouts are ours, and the operands' sizes are LLVM's.
func TestLayoutsFillTheirRegisters(t *testing.T) {
	for _, s := range samples(t) {
		c := s.compiler(t)
		a, b, d := c.placements()
		for _, o := range []struct {
			role asm.Role
			*placement
			*element
		}{{asm.Src0, a, c.a}, {asm.Src1, b, c.b}, {asm.Dst, d, c.d}} {
			if width := int(s.in.Args[o.role].Width); o.slots*o.bits != 32*width {
				t.Errorf("%v: operand %d has %d slots of %d bits in %d registers", s, o.role, o.slots, o.bits, width)
			}
			taken := 0
			for _, weight := range slices.Concat(o.weights[row][:], o.weights[column][:], o.weights[depth][:], o.weights[block][:]) {
				if taken&weight != 0 || weight >= o.slots*s.lanes {
					t.Errorf("%v: operand %d puts elements on each other, or outside: %v", s, o.role, o.weights)
				}
				taken |= weight
			}
		}
	}
}

// There is a place for each rule of the layout tables. They are model-labelled,
// from AMD's manuals and its matrix instruction calculator.
func TestPlacesOfElements(t *testing.T) {
	const places = `
gfx90a/64/v_mfma_f32_16x16x4f16        A 2 5 3    3 37
gfx90a/64/v_mfma_f32_16x16x4f16        D 2 6 3    10 19
gfx90a/64/v_mfma_f32_32x32x8f16        B 0 9 6    2 41
gfx90a/64/v_mfma_f32_32x32x1f32        D 1 13 7   21 39
gfx90a/64/v_mfma_f32_4x4x1f32          D 9 2 1    2 37
gfx90a/64/v_mfma_f64_4x4x4f64          A 1 3 2    0 39
gfx90a/64/v_mfma_f64_4x4x4f64          D 1 2 3    0 39
gfx90a/64/v_mfma_f64_16x16x4f64        D 0 9 3    2 19
gfx942/64/v_smfmac_i32_16x16x64_i8     A 0 3 38   3 35
gfx942/64/v_smfmac_i32_16x16x64_i8     B 0 3 38   6 35
gfx950/64/v_smfmac_f32_16x16x64_f16    A 0 3 42   5 35
gfx950/64/v_smfmac_f32_16x16x64_f16    B 0 3 42   10 19
gfx950/64/v_smfmac_f32_32x32x32_f16    B 0 3 18   10 3
gfx950/64/v_smfmac_i32_16x16x128_i8    A 0 3 82   9 35
gfx950/64/v_smfmac_i32_16x16x128_i8    B 0 3 82   18 19
gfx950/64/v_mfma_f32_32x32x64_f8f6f4   A 0 3 34   18 3
gfx1100/32/v_wmma_f32_16x16x16_f16     A 0 3 13   13 3
gfx1100/32/v_wmma_f16_16x16x16_f16     D 0 5 2    4 18
gfx1100/64/v_wmma_f32_16x16x16_f16     D 0 6 2    1 34
gfx1200/32/v_wmma_f32_16x16x16_f16     A 0 5 14   6 21
gfx1200/32/v_wmma_f32_16x16x16_f16     D 0 9 2    1 18
gfx1200/32/v_wmma_i32_16x16x32_iu4     B 0 5 19   3 21
gfx1200/32/v_swmmac_f32_16x16x32_f16   A 0 5 18   5 5
gfx1200/32/v_swmmac_f32_16x16x32_f16   B 0 5 18   10 5
gfx1200/64/v_wmma_f16_16x16x16_f16     A 0 5 9    1 37
gfx1200/64/v_wmma_f16_16x16x16_f16     D 0 5 2    1 34
gfx1200/64/v_wmma_i32_16x16x16_iu8     A 0 5 9    1 21
gfx1200/64/v_wmma_i32_16x16x16_iu4     A 0 5 13   5 21
gfx1200/64/v_wmma_i32_16x16x32_iu4     A 0 5 13   5 37
gfx1200/64/v_swmmac_i32_16x16x32_iu4   A 0 5 26   5 21
gfx1200/64/v_swmmac_i32_16x16x32_iu4   B 0 5 10   2 37
gfx1200/64/v_swmmac_i32_16x16x64_iu4   B 0 5 19   3 37
`
	all := samples(t)
	for line := range strings.Lines(strings.TrimSpace(places)) {
		// x is the row of A or D, or the column of B. y is k, or the column of D.
		var name, operand string
		var number, x, y, slot, lane int
		if _, err := fmt.Sscan(line, &name, &operand, &number, &x, &y, &slot, &lane); err != nil {
			t.Fatal(err)
		}
		s := all[slices.IndexFunc(all, func(s sample) bool { return s.String() == name })]
		a, b, d := s.compiler(t).placements()
		got := map[string]int{
			"A": a.position(point{block: number, row: x, depth: y}),
			"B": b.position(point{block: number, column: x, depth: y}),
			"D": d.position(point{block: number, row: x, column: y}),
		}[operand]
		if got != slot*s.lanes+lane {
			t.Errorf("%s: got slot %d of lane %d", strings.TrimSpace(line), got/s.lanes, got%s.lanes)
		}
	}
}

// textbook computes D by three plain loops over coordinates.
func textbook(c *compiler, o *Operands) []Register {
	widen := func(e *element, regs []Register) []float64 {
		values := make([]float64, 32*len(regs)/e.bits*c.lanes)
		e.unpack(values, regs, c.lanes)
		return values
	}
	a, b, d := widen(c.a, o.A), widen(c.b, o.B), widen(c.d, o.C)
	inA, inB, inD := c.placements()
	var at point
	for at[block] = range c.blocks {
		for at[row] = range c.m {
			at[replica] = at[row] % (c.lanes / 16)
			for at[column] = range c.m {
				sum := &d[inD.position(at)]
				for at[depth] = range c.k {
					from := inA.position(at)
					if c.Sparse {
						index := int(o.Indices[from%c.lanes] >> (2 * (from / c.lanes)) & 3)
						if at[depth]%2 != 0 {
							continue
						}
						at[depth] = at[depth]&^3 + index
					}
					*sum = math.FMA(a[from], b[inB.position(at)], *sum)
				}
			}
		}
	}
	result := slices.Clone(o.D)
	c.store(result, d)
	return result
}

func TestEveryProductAgreesWithTheTextbook(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	w := new(Workspace)
	for _, s := range samples(t) {
		c, o := s.compiler(t), s.randomOperands(rng)
		c.flushes = false
		want := textbook(c, o)
		c.listTerms()
		c.Run(w, o)
		if !slices.Equal(o.D, want) {
			t.Errorf("%v differs", s)
		}
	}
}

func TestClampOnFloatsIsRefused(t *testing.T) {
	for _, s := range samples(t) {
		if s.set.Family == asm.GFX9 {
			continue
		}
		s.in.Clamp = true
		if _, err := Compile(s.set, s.in, s.lanes); (err == nil) != strings.Contains(s.in.Name, "_i32_") {
			t.Errorf("%v with clamp: the error is %v", s, err)
		}
	}
}

func BenchmarkProduct(b *testing.B) {
	for _, s := range samples(b) {
		b.Run(s.String(), func(b *testing.B) {
			p, err := Compile(s.set, s.in, s.lanes)
			if err != nil {
				b.Fatal(err)
			}
			w, o := new(Workspace), s.randomOperands(rand.New(rand.NewPCG(1, 2)))
			for b.Loop() {
				p.Run(w, o)
			}
		})
	}
}
