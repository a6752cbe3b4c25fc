//go:build oracle

package corpus

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// miscompiled returns the kernels that show the compilers' known faults.
func miscompiled(t *testing.T) *Program {
	t.Helper()
	text, err := concatenate(dir, "prelude.h", "faults/miscompiled.hip")
	if err != nil {
		t.Fatal(err)
	}
	r := newSource(0)
	return &Program{Source: text, Cases: []Case{
		launch("narrow_product", 1, 2, out[f16](2), in([]f32{-1, 3}), in([]f32{0, 5})),
		launch("masked_product", 1, 8, out[u64](8), in(random[u64](r, 9)), in(random[u16](r, 8))),
		launch("uniform_borrow", 1, 8, out[u32](8), val[u32](100), val[f64](0), val[u32](0)), // a partial wave
		launch("byte_comparison", 1, 8, out[u64](192), in(slices.Repeat([]i8{-128}, 72)), in(between[f32](r, 16, 3, 9)), val[u32](1)),
		launch("lost_magnitude", 1, 8, out[f16](8), in(between[f16](r, 8, -9, 9)), val[u32](8)),
		launch("lost_half", 1, 8, out[u16](16), out[u16](8), in(random[u16](r, 16)), val[u32](8)),
		launch("half_swap", 1, 8, out[u64](8), in(random[u64](r, 8))),
	}}
}

// Each kernel must be wrong in exactly the builds whose machine code is known
// to be wrong. If one comes right, its workaround in the generator can go,
// unless it is the interpreter that has changed.
func TestOracleCompilerFaults(t *testing.T) {
	wrong := map[string][]string{
		"gfx90a-O0":        {"narrow_product"},
		"gfx1030-O3":       {"narrow_product", "masked_product", "uniform_borrow", "byte_comparison"},
		"gfx950-O3-clang":  {"narrow_product", "masked_product", "uniform_borrow", "byte_comparison"},
		"gfx1151-O3":       {"narrow_product", "masked_product", "uniform_borrow"},
		"gfx1151-O3-clang": {"narrow_product", "masked_product", "uniform_borrow", "lost_magnitude", "lost_half"},
		"gfx1170-O0-clang": {"narrow_product", "half_swap"},
	}
	var builds []Build
	for name := range wrong {
		b, err := ParseBuild(name)
		if err != nil {
			t.Fatal(err)
		}
		builds = append(builds, b)
	}
	eachBuild(t, miscompiled(t), builds, func(t *testing.T, s *Suite) {
		dev := device(t, s.Build)
		var got []string
		for _, c := range s.Cases {
			if err := s.Only(func(kernel string) bool { return kernel == c.Kernel }).Run(t.Context(), dev); err != nil {
				t.Log(err)
				got = append(got, c.Kernel)
			}
		}
		if diff := cmp.Diff(wrong[s.Build.String()], got); diff != "" {
			t.Errorf("kernels that disagree with the host (-want +got):\n%s", diff)
		}
	})
}
