package fp

import "math"

// A Byte is an 8-bit floating-point format.
type Byte struct {
	Format
	// FNUZ marks the formats of gfx942: their bias is one larger, they have
	// no infinity, and the pattern of -0 is their only NaN. The others follow
	// the Open Compute Project, whose E4M3 has NaN as its top pattern and no
	// infinity.
	FNUZ bool
}

// E4M3 is the shape of "fp8"; that of "bf8" is E5M2.
var E4M3 = Format{4, 3}

// Value returns the number that b stands for.
func (f Byte) Value(b uint8) float64 {
	magnitude, bias := b&0x7f, f.Bias()
	switch {
	case f.FNUZ && b == 0x80, !f.FNUZ && f.Format == E4M3 && magnitude == 0x7f:
		return math.NaN()
	case f.FNUZ:
		bias++
	case f.Format == E5M2:
		return E5M2.Value(uint64(b))
	}
	return math.Copysign(magnitudeValue(uint64(magnitude), f.Frac, bias), float64(int8(b)))
}

// Round returns the pattern for x. What overflows becomes an infinity, or NaN
// where there is none, unless saturate is set and x is finite.
func (f Byte) Round(x float64, r Rounding, saturate bool) uint8 {
	sign, bias := uint8(math.Float64bits(x)>>63<<7), f.Bias()
	largest, overflow, nan := uint64(0x7e), sign|0x7f, sign|0x7f
	if f.FNUZ {
		largest, overflow, nan, bias = 0x7f, 0x80, 0x80, bias+1
	} else if f.Format == E5M2 {
		largest, overflow, nan = 0x7b, sign|0x7c, sign|0x7e
	}
	if x != x {
		return nan
	}
	magnitude := roundMagnitude(x, f.Frac, bias, r)
	switch {
	case magnitude > largest && saturate && !math.IsInf(x, 0):
		magnitude = largest
	case magnitude > largest:
		return overflow
	case magnitude == 0 && f.FNUZ:
		return 0
	}
	return sign | uint8(magnitude)
}

// A Finite is a format of under 8 bits, in which every pattern is a number.
type Finite struct{ Format }

// The Open Compute Project's microscaling formats: "fp4", "fp6" and "bf6".
var (
	E2M1 = Finite{Format{2, 1}}
	E2M3 = Finite{Format{2, 3}}
	E3M2 = Finite{Format{3, 2}}
)

// Value returns the number that bits stands for.
func (f Finite) Value(bits uint64) float64 {
	return math.Copysign(magnitudeValue(bits&(f.Sign()-1), f.Frac, f.Bias()), 0.5-float64(bits&f.Sign()))
}

// Round returns the pattern for x. What overflows, and NaN, saturates.
func (f Finite) Round(x float64, r Rounding) uint64 {
	return math.Float64bits(x)>>63*f.Sign() | min(roundMagnitude(x, f.Frac, f.Bias(), r), f.Sign()-1)
}

// magnitudeValue is the inverse of roundMagnitude.
func magnitudeValue(magnitude uint64, frac uint, bias int) float64 {
	exp, significand := int(magnitude>>frac), magnitude&(1<<frac-1)
	if exp > 0 {
		significand |= 1 << frac
	}
	return math.Ldexp(float64(significand), max(exp, 1)-bias-int(frac))
}
