package isa

import (
	"math"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

func defineFloatOps() {
	for suffix, t := range map[string]dataType{"f16": f16, "f32": f32, "f64": f64} {
		defineFloatArithmetic(suffix, t)
		defineFloatFunctions(suffix, t)
		defineMinMax(suffix, t)
		defineDivision(suffix, t)
	}
	defineOddMultiplies()
	defineCubeMaps()
}

func (x *alu) fma(f fp.Format, a, b, c float64) float64 { return f.FMA(a, b, c, 0, x.rounding(f)) }

// zeroLike returns the zero that can be added to a without changing its sign.
func zeroLike(a float64) float64 { return math.Copysign(0, a) }

// rounded returns an intermediate result as an instruction of its own would leave it.
func (x *alu) rounded(t dataType, r float64) float64 {
	bits := x.round(t.float, r)
	if x.flushes(t, keepResults) {
		bits = t.float.Flush(bits)
	}
	return t.float.Value(bits)
}

func defineFloatArithmetic(suffix string, t dataType) {
	f := t.float
	for name, op := range map[string]floatFunc{
		"add":    func(x *alu, a, b, _ float64) float64 { return x.fma(f, a, 1, b) },
		"sub":    func(x *alu, a, b, _ float64) float64 { return x.fma(f, a, 1, -b) },
		"subrev": func(x *alu, a, b, _ float64) float64 { return x.fma(f, b, 1, -a) },
		"mul":    func(x *alu, a, b, _ float64) float64 { return x.fma(f, a, b, zeroLike(a*b)) },
	} {
		define("v_"+name+"_"+suffix, onNumbers(op), t, t, t)
	}
	define("v_fma_"+suffix, onNumbers(func(x *alu, a, b, c float64) float64 { return x.fma(f, a, b, c) }), t, t, t, t)
	define("v_mad_"+suffix, onNumbers(func(x *alu, a, b, c float64) float64 {
		return x.fma(f, x.rounded(t, a*b), 1, c)
	}), t, t, t, t).denormals = flushAlways

	exponent := dataType{bits: min(t.bits, 32), signed: true}
	define("v_ldexp_"+suffix, onNumbers(func(x *alu, a, n, _ float64) float64 {
		limit := float64(4 * f.Bias()) // far enough to overflow or vanish, and safe for a double
		scale := int(min(max(n, -limit), limit))
		if r := x.rounding(f); r != fp.NearestEven {
			return f.FMA(a, 1, zeroLike(a), scale, r)
		}
		return math.Ldexp(a, scale)
	}), t, t, exponent)
	define("v_frexp_mant_"+suffix, onNumbers(func(_ *alu, a, _, _ float64) float64 {
		fraction, _ := math.Frexp(a)
		return fraction
	}), t, t)
	define("v_frexp_exp_i"+exponent.suffix()+"_"+suffix, onNumbers(func(_ *alu, a, _, _ float64) float64 {
		_, n := math.Frexp(a)
		return float64(n)
	}), exponent, t)
}

func defineFloatFunctions(suffix string, t dataType) {
	unary := func(name string, f func(float64) float64) *vectorOp {
		return define("v_"+name+"_"+suffix, onNumbers(func(_ *alu, a, _, _ float64) float64 { return f(a) }), t, t)
	}
	unary("floor", math.Floor)
	unary("ceil", math.Ceil)
	unary("trunc", math.Trunc)
	unary("rndne", math.RoundToEven)
	belowOne := 1 - math.Ldexp(1, -int(t.float.Frac)-1)
	unary("fract", func(a float64) float64 { return min(a-math.Floor(a), belowOne) })
	unary("sin", func(turns float64) float64 { return sinTurns(turns, 0) })
	unary("cos", func(turns float64) float64 { return sinTurns(turns, 1) })
	for name, f := range map[string]func(float64) float64{
		"rcp":  func(a float64) float64 { return 1 / a },
		"rsq":  func(a float64) float64 { return 1 / math.Sqrt(a) },
		"sqrt": math.Sqrt,
		"exp":  exp2,
		"log":  func(a float64) float64 { return math.Log(a) / math.Ln2 },
	} {
		if op := unary(name, f); t == f32 {
			op.denormals = flushAlways
		}
	}
}

// exp2 is several times faster than math.Exp2, and as good for a single.
func exp2(a float64) float64 {
	if a == math.Trunc(a) { // the result must be exact
		return math.Exp2(a)
	}
	return math.Exp(a * math.Ln2)
}

// sinTurns returns the sine of an angle in turns plus some quarter turns. The
// reduction is exact, so the results at quarter turns are too.
func sinTurns(turns float64, quarters int) float64 {
	if turns == 0 && quarters == 0 || turns-turns != 0 {
		return turns * 0 // keeps the sign of zero, and makes an infinity NaN
	}
	turns -= math.Trunc(turns)
	nearest := math.Round(4 * turns)
	sin, cos := math.Sincos(2 * math.Pi * (turns - nearest/4))
	return [...]float64{sin, cos, 0 - sin, -cos}[(int(nearest)+quarters)&3]
}

// defineMinMax defines three sets that differ in what they make of NaN. Go's
// min and max, like all three, put -0 below +0.
func defineMinMax(suffix string, t dataType) {
	type chooser func(x *alu, a, b float64) float64
	number := func(f func(a, b float64) float64, quietsInIEEEMode bool) chooser {
		return func(x *alu, a, b float64) float64 {
			switch {
			case a == a && b == b:
				return f(a, b)
			case quietsInIEEEMode && x.mode&modeIEEE != 0 && (fp.Signalling(a) || fp.Signalling(b)):
				return a + b
			case b != b:
				return a
			}
			return b
		}
	}
	propagating := func(f func(a, b float64) float64) chooser {
		return func(_ *alu, a, b float64) float64 {
			if a != a || b != b {
				return a + b
			}
			return f(a, b)
		}
	}
	lower, higher := func(a, b float64) float64 { return min(a, b) }, func(a, b float64) float64 { return max(a, b) }
	for _, set := range []struct {
		min, max, tail string
		lo, hi         chooser
	}{
		{"min", "max", "_", number(lower, true), number(higher, true)},
		{"min", "max", "_num_", number(lower, false), number(higher, false)},
		{"minimum", "maximum", "_", propagating(lower), propagating(higher)},
	} {
		lo, hi := set.lo, set.hi
		name := func(s string) string { return "v_" + s + set.tail + suffix }
		nested := func(inner, outer chooser) kernel {
			return onNumbers(func(x *alu, a, b, c float64) float64 { return outer(x, inner(x, a, b), c) })
		}
		define(name(set.min), onNumbers(func(x *alu, a, b, _ float64) float64 { return lo(x, a, b) }), t, t, t)
		define(name(set.max), onNumbers(func(x *alu, a, b, _ float64) float64 { return hi(x, a, b) }), t, t, t)
		define(name(set.min+"3"), nested(lo, lo), t, t, t, t)
		define(name(set.max+"3"), nested(hi, hi), t, t, t, t)
		define(name(set.min+set.max), nested(lo, hi), t, t, t, t)
		define(name(set.max+set.min), nested(hi, lo), t, t, t, t)
		if set.min == "min" {
			define(name("med3"), onNumbers(func(x *alu, a, b, c float64) float64 {
				if a != a || b != b || c != c {
					return lo(x, lo(x, a, b), c)
				}
				return max(min(a, b), min(max(a, b), c))
			}), t, t, t, t)
		}
	}
}

// defineDivision defines the three helpers of the compiler's Newton-Raphson
// division: one scales the operands away from the ends of the range, one
// undoes that in the last step, and one deals with the special cases.
func defineDivision(suffix string, t dataType) {
	f := t.float
	scale, farApart := 64, 96
	if t == f64 {
		scale, farApart = 128, 768
	}
	// scaling returns the power of two for an operand, and whether the
	// quotient changes because only one of the two is scaled.
	scaling := func(a, den, num float64) (n int, changes bool) {
		tiny := f.MinNormal()
		hugeDen, tinyQuotient := math.Abs(den) > 1/tiny, math.Abs(num)/tiny < math.Abs(den)
		switch {
		case f.Exponent(num)-f.Exponent(den) >= farApart:
			return scale * int(bit(a == den)), true
		case math.Abs(den) < tiny:
			return scale, false
		case hugeDen && tinyQuotient:
			return -scale * int(bit(a == den)), true
		case hugeDen:
			return -scale, false
		case tinyQuotient:
			return scale * int(bit(a == num)), true
		}
		return scale * int(bit(f.Exponent(num) <= int(f.Frac)+int(bit(t == f64)))), false
	}
	define("v_div_scale_"+suffix, func(x *alu) {
		x.mask = 0
		for i := range lanesOf(x.exec) {
			a, den, num := t.number(x.src[0].get(t, i)), t.number(x.src[1].get(t, i)), t.number(x.src[2].get(t, i))
			if den == 0 || num == 0 {
				a = math.NaN()
			} else if n, changes := scaling(a, den, num); n != 0 || changes {
				a = math.Ldexp(a, n)
				x.mask |= uint64(bit(changes)) << i
			}
			x.d.set(t, i, x.round(f, a))
		}
	}, t, t, t, t).writesMask = true

	fmas := define("v_div_fmas_"+suffix, func(x *alu) {
		for i := range lanesOf(x.exec) {
			a, b, c := t.number(x.src[0].get(t, i)), t.number(x.src[1].get(t, i)), t.number(x.src[2].get(t, i))
			n := scale * int(x.mask>>i&1)
			if math.Abs(c) < 1 { // a small quotient was scaled up; a large one, down
				n = -n
			}
			x.d.set(t, i, x.round(f, f.FMA(a, b, c, n, x.rounding(f))))
		}
	}, t, t, t, t)
	fmas.readsMask, fmas.denormals = true, flushNoInput

	define("v_div_fixup_"+suffix, onNumbers(func(_ *alu, quotient, den, num float64) float64 {
		switch {
		case num != num:
			return num
		case den == 0 || num == 0 || den-den != 0 || num-num != 0:
			return num / den
		case f.Exponent(num)-f.Exponent(den) < -f.Bias()-int(f.Frac):
			quotient = 0
		case quotient != quotient: // an intermediate result overflowed
			quotient = math.Inf(1)
		}
		return math.Copysign(quotient, num/den)
	}), t, t, t, t)
}

func defineOddMultiplies() {
	// For Direct3D 9, zero times anything is +0.
	for _, name := range []string{"v_mul_f32", "v_mad_f32", "v_fma_f32"} {
		op, unfused := *vectorOps[name], name == "v_mad_f32"
		op.kernel = onNumbers(func(x *alu, a, b, c float64) float64 {
			switch {
			case a == 0 || b == 0:
				return c
			case unfused:
				a, b = x.rounded(f32, a*b), 1
			case op.src[2] == none:
				return a * b
			}
			return x.fma(fp.Single, a, b, c)
		})
		vectorOps[strings.Replace(name, "f32", "dx9_zero_f32", 1)] = &op
	}
	define("v_mullit_f32", onNumbers(func(_ *alu, a, b, c float64) float64 {
		switch {
		case !(b > -math.MaxFloat32 && c > 0):
			return -math.MaxFloat32
		case a == 0 || b == 0:
			return 0
		}
		return a * b
	}), f32, f32, f32, f32)

	// gfx900's mixed forms round the product, and flush denormals of either size.
	fused := onNumbers(func(x *alu, a, b, c float64) float64 { return x.rounded(f32, x.fma(fp.Single, a, b, c)) })
	unfused := onNumbers(func(x *alu, a, b, c float64) float64 {
		return x.rounded(f32, x.fma(fp.Single, x.rounded(f32, a*b), 1, c))
	})
	for name, t := range map[string]dataType{"mix_f32": f32, "mixlo_f16": f16, "mixhi_f16": f16} {
		define("v_fma_"+name, fused, t, f32, f32, f32).mixed = true
		op := define("v_mad_"+name, unfused, t, f32, f32, f32)
		op.mixed, op.denormals = true, flushAlways
	}

	for name, t := range map[string][2]dataType{
		"v_dot2_f32_f16": {f32, f16x2}, "v_dot2_f32_bf16": {f32, bf16x2},
		"v_dot2_f16_f16": {f16, f16x2}, "v_dot2_bf16_bf16": {bf16, bf16x2},
	} {
		sum, f := t[0], t[1].float
		define(name, onBits(func(_ *alu, a, b, c uint64) uint64 {
			lo, hi := float64(f.Value(a)*f.Value(b)), float64(f.Value(a>>16)*f.Value(b>>16))
			return sum.float.Round(lo+hi+sum.number(c), fp.NearestEven)
		}), sum, t[1], t[1], sum)
	}

	// A segment of 2/π, for reducing a large angle: the larger the angle, the
	// more leading bits give whole turns and can be skipped.
	define("v_trig_preop_f64", onBits(func(_ *alu, angle, segment, _ uint64) uint64 {
		const firstSkipping, firstScaled = 1077, 1968 // biased exponents
		exponent := int(angle >> 52 & 0x7ff)
		skip := 53*int(segment&31) + max(exponent-firstSkipping, 0)
		scale := 128*int(bit(exponent >= firstScaled)) - 53 - skip
		return math.Float64bits(fp.Double.FMA(float64(fp.TwoOverPi(skip)), 1, 0, scale, fp.TowardZero))
	}), f64, f64, b32)
}

// defineCubeMaps defines the face number, the two coordinates on the face,
// and twice the major axis, of a direction.
func defineCubeMaps() {
	for n, name := range []string{"id", "sc", "tc", "ma"} {
		define("v_cube"+name+"_f32", onNumbers(func(_ *alu, x, y, z float64) float64 {
			ax, ay, az := math.Abs(x), math.Abs(y), math.Abs(z)
			var r [4]float64
			switch onZ := az >= ax && az >= ay; {
			case onZ && z < 0:
				r = [...]float64{5, -x, -y, 2 * z}
			case onZ:
				r = [...]float64{4, x, -y, 2 * z}
			case ay >= ax && y < 0:
				r = [...]float64{3, x, -z, 2 * y}
			case ay >= ax:
				r = [...]float64{2, x, z, 2 * y}
			case x < 0:
				r = [...]float64{1, z, -y, 2 * x}
			default:
				r = [...]float64{0, -z, -y, 2 * x}
			}
			return r[n]
		}), f32, f32, f32, f32)
	}
}
