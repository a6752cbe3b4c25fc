package symbols_test

import (
	"testing"

	"github.com/gokfd/gokfd/sim/internal/symbols"
)

func TestOwnSourcePassesOverSystemHeaders(t *testing.T) {
	atomicAdd := symbols.Frame{File: "/opt/rocm/include/hip/amd_detail/amd_hip_atomic.h", Line: 215}
	fabs := symbols.Frame{File: "/usr/lib/llvm-17/lib/clang/17/include/__clang_hip_math.h", Line: 9}
	helper, kernel := symbols.Frame{File: "/src/include/util.h", Line: 3}, symbols.Frame{File: "k.hip", Line: 7}
	for want, frames := range map[string][]symbols.Frame{
		"k.hip:7":          {fabs, atomicAdd, {File: "k.hip"}, kernel},
		helper.Source():    {atomicAdd, helper, kernel},
		atomicAdd.Source(): {{}, atomicAdd, fabs},
		"":                 {{}},
	} {
		if got := symbols.OwnSource(frames); got != want {
			t.Errorf("%v: got %q, want %q", frames, got, want)
		}
	}
}
