package fp

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/x448/float16"
)

func TestHalfAgreesWithFloat16(t *testing.T) {
	for bits := range uint64(1 << 16) {
		want := float16.Frombits(uint16(bits))
		x := Half.Value(bits)
		if want.IsNaN() {
			if x == x || Signalling(x) == want.IsQuietNaN() || Half.Round(x, NearestEven) != bits|0x200 {
				t.Fatalf("the NaN %#x does not keep its payload and kind", bits)
			}
			continue
		}
		if math.Float64bits(x) != math.Float64bits(float64(want.Float32())) {
			t.Fatalf("Value(%#x) = %v, want %v", bits, x, want)
		}
		// The value itself, and the singles at and around the tie above it.
		tie := math.Float32bits(float32((x + Half.Value(bits+1)) / 2))
		for _, b := range []uint32{math.Float32bits(float32(x)), tie - 1, tie, tie + 1} {
			y := math.Float32frombits(b)
			if got, want := Half.Round(float64(y), NearestEven), float16.Fromfloat32(y).Bits(); y == y && got != uint64(want) {
				t.Fatalf("Round(%x) = %#x, want %#x", y, got, want)
			}
		}
	}
}

var bigModes = [...]big.RoundingMode{NearestEven: big.ToNearestEven, Up: big.ToPositiveInf, Down: big.ToNegativeInf, TowardZero: big.ToZero}

// reference rounds an exact value with math/big alone.
func reference(f Format, exact *big.Float, r Rounding) float64 {
	if exact.Sign() == 0 {
		x, _ := exact.Float64()
		return x
	}
	sign := float64(exact.Sign())
	// Adding the smallest normal value gives a denormal one its spacing.
	offset := new(big.Float)
	if tiny := big.NewFloat(f.MinNormal()); new(big.Float).Abs(exact).Cmp(tiny) < 0 {
		offset = big.NewFloat(sign * f.MinNormal())
	}
	rounded := new(big.Float).SetPrec(f.Frac+1).SetMode(bigModes[r]).Add(exact, offset)
	if rounded.MantExp(nil) > f.Bias()+1 {
		if r == NearestEven || r == Up && sign > 0 || r == Down && sign < 0 {
			return math.Inf(int(sign))
		}
		return sign * f.Value(f.Inf()-1)
	}
	x, _ := rounded.Sub(rounded, offset).Float64()
	return math.Copysign(x, sign)
}

func TestFMARoundsOnce(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, f := range []Format{Half, BFloat16, Single, Double} {
		random := func() float64 { // often with few bits set, which makes ties
			bits := rng.Uint64N(f.Inf()) &^ (1<<rng.UintN(f.Frac+1) - 1) * min(rng.Uint64N(16), 1)
			if rng.IntN(2) == 0 {
				bits = bits&(8<<f.Frac-1) + uint64(f.Bias()-4)<<f.Frac
			}
			return f.Value(bits | rng.Uint64N(2)*f.Sign())
		}
		for i := range 12000 {
			a, b, c, r, scale := random(), random(), random(), Rounding(i%4), 0
			if p := f.Value(f.Round(-a*b, NearestEven)); i%3 == 0 && !math.IsInf(p, 0) {
				c = p // cancellation
			}
			if i%5 == 0 {
				scale = rng.IntN(129) - 64
			}
			exact := new(big.Float).SetPrec(5000).SetMode(bigModes[r]).Mul(big.NewFloat(a), big.NewFloat(b))
			if exact.Add(exact, big.NewFloat(c)); exact.Sign() == 0 && r == Down && (math.Signbit(a*b) || math.Signbit(c)) {
				exact = big.NewFloat(math.Copysign(0, -1)) // math/big does this only for terms that are not zero
			}
			want := reference(f, exact.SetMantExp(exact, scale), r)
			if got := f.Value(f.Round(f.FMA(a, b, c, scale, r), r)); math.Float64bits(got) != math.Float64bits(want) {
				t.Fatalf("%v, mode %d: (%x×%x + %x) × 2**%d = %x, want %x", f, r, a, b, c, scale, got, want)
			}
			if f == Single && r == NearestEven && scale == 0 {
				checkFMA32(t, float32(a), float32(b), float32(c), float32(want))
			}
		}
	}
	// Sums that are just past a tie, by less than a double can hold.
	checkFMA32(t, 1+0x1p-12, 1+0x1p-12, 0x1p-80, 1+0x1p-11+0x1p-23)
	checkFMA32(t, (1+0x1p-23)*0x1p-75, (1-0x1p-23)*0x1p-75, 0x1p-127+0x1p-149, 0x1p-127+0x1p-149)
}

func checkFMA32(t *testing.T, a, b, c, want float32) {
	t.Helper()
	d := []uint32{math.Float32bits(c)}
	if FMA32(d, []uint32{math.Float32bits(a)}, []uint32{math.Float32bits(b)}, d); d[0] != math.Float32bits(want) {
		t.Fatalf("FMA32(%x, %x, %x) = %x, want %x", a, b, c, math.Float32frombits(d[0]), want)
	}
}

// The extremes are those in the Open Compute Project's specifications and, for
// FNUZ, in AMD's documentation.
func TestSmallFormats(t *testing.T) {
	for f, want := range map[Byte][2]float64{
		{E4M3, false}: {0x1p-9, 448}, {E5M2, false}: {0x1p-16, 57344}, {E4M3, true}: {0x1p-10, 240}, {E5M2, true}: {0x1p-17, 57344},
	} {
		if got := [2]float64{f.Value(1), f.Value(f.Round(1e9, NearestEven, true))}; got != want {
			t.Errorf("%v spans %v, want %v", f, got, want)
		}
		if x := f.Value(f.Round(1e9, NearestEven, false)); x-x == 0 {
			t.Errorf("%v overflows to %v", f, x)
		}
		for b := range 256 {
			if x := f.Value(uint8(b)); x == x && f.Round(x, NearestEven, false) != uint8(b) {
				t.Errorf("%v: %#x does not come back", f, b)
			}
		}
	}
	for f, want := range map[Finite][2]float64{E2M1: {0.5, 6}, E2M3: {0.125, 7.5}, E3M2: {0.0625, 28}} {
		if got := [2]float64{f.Value(1), f.Value(f.Round(1e9, NearestEven))}; got != want {
			t.Errorf("%v spans %v, want %v", f, got, want)
		}
		for b := range 2 * f.Sign() {
			if f.Round(f.Value(b), NearestEven) != b {
				t.Errorf("%v: %#x does not come back", f, b)
			}
		}
	}
}

func TestStochasticRoundingIsUnbiased(t *testing.T) {
	for _, x := range []float64{1.25 + 0x1p-5, -0x1p-18} {
		sum := 0.0
		for random := range uint32(256) {
			sum += E5M2.Value(E5M2.Round(E5M2.Perturb(x, random<<24), TowardZero))
		}
		if sum/256 != x {
			t.Errorf("%v rounds to %v on average", x, sum/256)
		}
	}
}

func TestTwoOverPi(t *testing.T) {
	// Go's constant is good for some 200 bits.
	const leading = 0x145f306dc9c882
	rest := float64((2/math.Pi*(1<<53) - leading) * (1 << 53))
	if a, b := TwoOverPi(0), TwoOverPi(53); a != leading || rest < 0 || math.Abs(float64(b)-rest) > 1 {
		t.Errorf("2/π starts %#x %#x, want %#x %x", a, b, leading, rest)
	}
	if got := TwoOverPi(1201); got != 0 {
		t.Errorf("the bits after the table are %#x", got)
	}
}
