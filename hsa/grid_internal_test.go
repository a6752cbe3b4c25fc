package hsa

import (
	"math"
	"testing"
)

func TestCoverAgreesWithCover3D(t *testing.T) {
	const most = min(math.MaxUint32, math.MaxInt-1)
	for _, n := range []int{math.MinInt, -1, 0, 1, 255, 256, 257, most - 1024, most - 255, most - 254, most, most + 1, math.MaxInt} {
		for _, size := range []int{math.MinInt, -1, 0, 1, 3, 256, 1024, 1025, 1 << 16, math.MaxInt} {
			got, want := Cover(n, size), Cover3D([3]int{n, 1, 1}, [3]int{size, 1, 1})
			if got.shape != want.shape || got.problem() != want.problem() {
				t.Errorf("Cover(%d, %d) is %v, %q; want %v, %q", n, size, got.shape, got.problem(), want.shape, want.problem())
			}
		}
	}
}

var coveredItems, coveredGrid = 1000, Grid{} // variables, so that Cover runs and its result escapes

func TestAGoodCoverAllocatesNothing(t *testing.T) {
	allocations := testing.AllocsPerRun(100, func() { coveredGrid = Cover(coveredItems, 256).WithLDS(64) })
	if allocations != 0 || coveredGrid.problem() != "" {
		t.Errorf("Cover made %v allocations, and a grid with the problem %q", allocations, coveredGrid.problem())
	}
}
