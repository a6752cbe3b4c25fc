package isa

import (
	"math"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// An element is a float format that gfx950's scaled conversions pack side by side.
type element struct {
	fp.Format
	value func(bits uint64) float64
	round func(x *alu, a float64, r fp.Rounding) uint64
}

func (e element) bits() int { return int(1 + e.Exp + e.Frac) }

func elementNamed(name string) element {
	if f, ok := byteFormats[name]; ok {
		return element{
			f, func(b uint64) float64 { return fp.Byte{Format: f}.Value(uint8(b)) },
			func(x *alu, a float64, r fp.Rounding) uint64 { return x.roundToByte(f, a, r) },
		}
	}
	if f, ok := map[string]fp.Finite{"fp4": fp.E2M1, "fp6": fp.E2M3, "bf6": fp.E3M2}[name]; ok {
		return element{f.Format, f.Value, func(_ *alu, a float64, r fp.Rounding) uint64 { return f.Round(a, r) }}
	}
	f := map[string]fp.Format{"f16": fp.Half, "bf16": fp.BFloat16, "f32": fp.Single}[name]
	return element{f, f.Value, func(_ *alu, a float64, r fp.Rounding) uint64 { return f.Round(a, r) }}
}

// A bitString is one lane of up to 32 registers, with a spare dword at its end.
type bitString [33]uint32

func (b *bitString) get(pos, n int) uint64 {
	return join(b[pos/32], b[pos/32+1]) >> (pos % 32) & (1<<n - 1)
}

func (b *bitString) set(pos, n int, x uint64) {
	b[pos/32], b[pos/32+1] = split(join(b[pos/32], b[pos/32+1]) ^ (b.get(pos, n)^x)<<(pos%32))
}

// compileScaledConversion compiles v_cvt_scalef32_[sr_][pk_|pk32_|2xpk16_]TO_FROM.
// The sources are one or two that hold the elements, then a seed for
// stochastic rounding, then a single whose exponent is the scale: narrowing
// divides by it, and widening multiplies.
func (c *core) compileScaledConversion(in *asm.Inst) step {
	parts := strings.Split(in.Name, "_")
	to, from := elementNamed(parts[len(parts)-2]), elementNamed(parts[len(parts)-1])
	count := max(map[string]int{"pk": 2, "pk32": 32, "2xpk16": 32}[parts[len(parts)-3]], 1)
	stochastic, narrows := slices.Contains(parts, "sr"), to.bits() < from.bits()

	var sources [][]vectorSource // each operand's dwords
	for i, a := range in.Args[asm.Src0 : asm.Src2+1] {
		if a.File == asm.None {
			break
		}
		sources = append(sources, nil)
		for range a.Width {
			s := c.vectorSource(in, a, b32)
			sources[i], a = append(sources[i], s), dwordOf(a, true)
		}
	}
	inputs := len(sources) - 1 - int(bit(stochastic))
	// Where the elements take less than a register, op_sel says which part.
	var fromPos, toPos int
	if n := count * from.bits(); n < 32 {
		fromPos = n * int(in.OpSel&uint8(32/n-1))
	}
	if n := count * to.bits(); n < 32 {
		toPos = n * int(in.OpSel>>(1+n/8))
	}
	dst, dwords := c.vreg(in.Args[asm.Dst]), int(in.Args[asm.Dst].Width)

	return func(w *wave) {
		w.alu.mode = w.hwreg[regMode]
		for lane := range lanesOf(w.exec()) {
			var src [3]bitString
			for i, operand := range sources {
				for n := range operand {
					src[i][n] = w.lanesIn(&operand[n], 0)[lane]
				}
			}
			scale, random := int(field(src[len(sources)-1][0], 23, 8))-fp.Single.Bias(), src[1][0]
			factor := math.Ldexp(1, scale)
			if scale > fp.Single.Bias() {
				factor = math.NaN()
			} else if narrows {
				factor = 1 / factor
			}
			out := bitString{w.v[dst][lane]}
			for n := range count {
				i := n % inputs
				a, rounding := from.value(src[i].get(fromPos+n/inputs*from.bits(), from.bits())), fp.NearestEven
				if in.Abs>>i&1 != 0 {
					a = math.Abs(a)
				}
				if a *= factor; in.Neg>>i&1 != 0 {
					a = -a
				}
				if stochastic {
					a, rounding, random = to.Perturb(a, random), fp.TowardZero, nextRandom(random)
				}
				out.set(toPos+n*to.bits(), to.bits(), to.round(&w.alu, a, rounding))
			}
			for n := range dwords {
				w.v[dst+n][lane] = out[n]
			}
		}
	}
}
