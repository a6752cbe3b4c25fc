package isa

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/x448/float16"
)

//go:generate go run ../../../internal/cmd/gencode -compress -targets gfx908,gfx90a,gfx942,gfx1100,gfx1170,gfx1201 -o ../../../testdata/isa/matrix.bundle ../../../testdata/isa/matrix.hip

func TestMatrixInstructions(t *testing.T) { runPrograms(t, "isa/matrix.txt") }

func TestUndefinedMatrixModifierIsNamed(t *testing.T) {
	for _, c := range []struct{ target, line, want string }{
		{"gfx942", "v_mfma_f32_16x16x4_f32 v[4:7], v1, v2, 0 cbsz:1", "cbsz:1"},
		{"gfx942", "v_mfma_f32_4x4x1_16b_f32 v[4:7], v1, v2, 0 cbsz:1 abid:2", "abid:2"},
		{"gfx90a", "v_mfma_f64_4x4x4f64 v[4:5], v[2:3], v[2:3], 0 blgp:1", "blgp:1"},
	} {
		err := snippet(t, c.target, c.line).finish()
		if _, ok := errors.AsType[*UnimplementedError](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error that names %s", c.line, err, c.want)
		}
	}
}

func TestTransposingLoadNeedsEveryLane(t *testing.T) {
	wantViolation(t, snippet(t, "gfx950", "s_mov_b32 exec_hi, 0; ds_read_b64_tr_b16 v[2:3], v0").finish(), PartialTranspose)
}

var matrixTargets = []string{"gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1170", "gfx1201"}

// halfProduct prepares c = a × b by matrix instructions, on halves with the same values.
func halfProduct(t testing.TB, target string, c, a, b []float32, n uint32) *rig {
	const tile, waves = 64, 4
	r := load(t, "matrix.bundle", target, "matmul")
	shareHalves := func(singles []float32) uint64 {
		halves := make([]float16.Float16, len(singles))
		for i, x := range singles {
			halves[i] = float16.Fromfloat32(x)
		}
		return share(r.mem, halves)
	}
	items := waves * r.kernel.WavefrontSize
	grid := [3]uint32{n / tile * items, n / tile, 1}
	return r.shape(grid, [3]uint16{uint16(items), 1, 1}, share(r.mem, c), shareHalves(a), shareHalves(b), uint64(n))
}

func TestHalfProduct(t *testing.T) {
	const n = 128
	want, a, b := matrices(n)
	multiply(want, a, b, n)
	for _, target := range matrixTargets {
		got := make([]float32, n*n)
		halfProduct(t, target, got, a, b, n).mustRun(t)
		if !slices.Equal(got, want) {
			t.Errorf("%s: the product differs from Go's", target)
		}
	}
}

// BenchmarkHalfProduct runs both sides in turn on one core. Go is given
// singles, and so converts nothing.
func BenchmarkHalfProduct(b *testing.B) {
	const n = 1024
	want, x, y := matrices(n)
	for _, target := range matrixTargets {
		b.Run(target, func(b *testing.B) {
			got := make([]float32, n*n)
			r := halfProduct(b, target, got, x, y, n)
			r.Workers = 1
			var native, interpreted []time.Duration
			for b.Loop() {
				start := time.Now()
				multiply(want, x, y, n)
				middle := time.Now()
				r.mustRun(b)
				native, interpreted = append(native, middle.Sub(start)), append(interpreted, time.Since(middle))
			}
			if !slices.Equal(got, want) {
				b.Fatal("the product differs from Go's")
			}
			inGo, here := slices.Min(native).Seconds(), slices.Min(interpreted).Seconds()
			b.ReportMetric(here*1e9, "ns/op")
			b.ReportMetric(inGo*1e9, "go-ns/op")
			b.ReportMetric(here/inGo, "x-go")
		})
	}
}
