//go:build oracle

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
)

const prelude = "cmd/kfdgen/internal/compile/prelude.h"

// TestOracleSanitizeHIP shows what the driver's view tells of a program on AMD's
// runtimes, and where that ends.
func TestOracleSanitizeHIP(t *testing.T) {
	kfdsim := rocmtest.New(t)
	program := rocmtest.Build(t, "testdata/rocm/mistakes_hip.c")
	code := rocmtest.Compile(t, "gfx942", "-g", "-include", prelude, "testdata/mistakes/bugs.hip")
	const offByOne, before = "_Z10off_by_onePfi", "_Z6beforePfi"
	cases := []struct {
		kfd  string
		args []string
		want string // nothing for no report
	}{
		{"1.17", []string{offByOne, "1023"}, ""},
		{"1.17", []string{offByOne, "1024"}, "out-of-bounds: off_by_one(float*, int) at testdata/mistakes/bugs.hip:6: a write of 4 bytes, 0 bytes past the end of a 4096-byte VRAM allocation"},
		{"1.17", []string{before, "1"}, "out-of-bounds: before(float*, int) at testdata/mistakes/bugs.hip:8: a write of 4 bytes, 4 bytes before the start of a 4096-byte VRAM allocation"},
		// ROCr gives such a kernel no list of code objects, so only the image is known.
		{"1.11", []string{offByOne, "1024"}, "out-of-bounds: off_by_one(float*, int): a write of 4 bytes, 0 bytes past the end of a 4096-byte VRAM allocation"},
		{"1.17", []string{offByOne, "0", "freed"}, "out-of-bounds: off_by_one(float*, int) at testdata/mistakes/bugs.hip:6: a write of 4 bytes, 0 bytes into a freed 4096-byte VRAM allocation"},
	}
	for _, c := range cases {
		r := kfdsim.Try(t, rocmtest.Command{Flags: []string{"-gpu", "gfx942", "-kfd", c.kfd, "-sanitize"}, Args: append([]string{program, code}, c.args...)})
		if got := strings.Join(r.Violations, "\n"); got != c.want || r.Status != min(1, len(c.want)) {
			t.Errorf("%v: status %d, want %q:\n%s", c.args, r.Status, c.want, r.Stderr)
		}
	}
}

// TestOracleSanitizeFatBinary finds the lines of code that is a part of the program's file.
func TestOracleSanitizeFatBinary(t *testing.T) {
	program := rocmtest.Build(t, "--offload-arch=gfx1100", "-nogpuinc", "-nogpulib", "-no-hip-rt", "-mcode-object-version=5", "-g", "testdata/rocm/overrun.hip")
	r := rocmtest.New(t).Try(t, rocmtest.Command{Flags: []string{"-sanitize"}, Args: []string{program}})
	const want = "out-of-bounds: void poke<int>(int*, long) at testdata/rocm/overrun.hip:16: a write of 4 bytes, 8 bytes past the end of a 4096-byte VRAM allocation"
	if got := strings.Join(r.Violations, "\n"); got != want || r.Status != 1 {
		t.Errorf("status %d, want 1 and %q:\n%s", r.Status, want, r.Stderr)
	}
}

// TestOracleSanitizeFindsNothingInROCm covers AMD's own copy kernels too.
func TestOracleSanitizeFindsNothingInROCm(t *testing.T) {
	kfdsim := rocmtest.New(t)
	program := rocmtest.Build(t, "testdata/rocm/vecadd_hip.c")
	for _, profile := range []string{"gfx90a", "gfx1100", "gfx1201"} {
		code := rocmtest.Compile(t, profile, "testdata/rocm/kernels.hip")
		for _, sdma := range []string{"HSA_ENABLE_SDMA=0", "HSA_ENABLE_SDMA=1"} {
			kfdsim.Run(t, rocmtest.Command{Flags: []string{"-gpu", profile, "-sanitize"}, Args: []string{program, code}, Env: []string{sdma}})
		}
	}
}

// TestOracleSanitizeGokfd has a Go program's notes cross to another process.
func TestOracleSanitizeGokfd(t *testing.T) {
	kfdsim := rocmtest.New(t)
	kfdrun := filepath.Join(rocmtest.Commands(t, "kfdrun"), "kfdrun")
	code := rocmtest.Compile(t, "gfx1100", "-g", "-include", prelude, "testdata/mistakes/bugs.hip")
	r := kfdsim.Try(t, rocmtest.Command{
		Flags: []string{"-sanitize"},
		Args:  []string{kfdrun, "-grid", "1", "-block", "64", code, "off_by_one", "out:" + os.DevNull + ":40", "i32:10"},
	})
	for _, want := range []string{"bugs.hip:6: a write of 4 bytes, 0 bytes past the end of a 40-byte buffer", "given as the argument out:"} {
		if r.Status != 1 || !strings.Contains(string(r.Stderr), want) {
			t.Errorf("status %d, want 1 and %q:\n%s", r.Status, want, r.Stderr)
		}
	}
}
