//go:build oracle && linux

package hsa_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

func TestOracleOccupancyAgreesWithHIP(t *testing.T) {
	kfdsim, program := rocmtest.New(t), rocmtest.Build(t, "testdata/module/occupancy.c")
	for _, profile := range []string{"gfx906", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1102", "gfx1201"} {
		t.Run(profile, func(t *testing.T) {
			r := newModuleRig(t, gputest.Simulate(t, profile)).load("occupancy.bundle")
			args := []string{program, unbundle(r, "occupancy", profile)}
			var ours strings.Builder
			for k := range r.module.Kernels() {
				// HIP 6.3 takes their registers in blocks of 16. Later releases know that it is 24.
				largeFile := profile == "gfx1100" || profile == "gfx1201"
				if largeFile && k.Info().VGPRs > 96 {
					continue
				}
				for _, items := range []int{1, 64, 96, 129, 256} {
					for _, lds := range []int{0, 100, 9000, 50000} {
						o, err := k.Occupancy(hsa.Cover(1, items).WithLDS(lds))
						r.ok(err)
						args = append(args, k.Info().Name, fmt.Sprint(items), fmt.Sprint(lds))
						fmt.Fprintf(&ours, "%s %d %d: %d %d\n", k.Info().Name, items, lds, o.Workgroups, o.Workgroups*o.Units)
					}
				}
			}
			theirs := kfdsim.Try(t, rocmtest.Command{Flags: []string{"-gpu", profile}, Args: args})
			r.equal(string(theirs.Stdout), ours.String())
			t.Logf("%d answers; %s", strings.Count(ours.String(), "\n"), theirs.Stderr)
		})
	}
}

// HIP reckons with the device's size of wave, whatever the kernel's, and cannot
// drive every target. The compiler knows both.
func TestOracleOccupancyAgreesWithLLVM(t *testing.T) {
	remark := regexp.MustCompile(`(?s)Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)`)
	for _, c := range []struct {
		profile, flag string
		simds         int
	}{
		{"gfx950", "-mwavefrontsize64", 4}, {"gfx1151", "-mno-wavefrontsize64", 2},
		{"gfx1100", "-mno-wavefrontsize64", 2}, {"gfx1170", "-mno-wavefrontsize64", 2}, {"gfx1201", "-mno-wavefrontsize64", 2},
		{"gfx1030", "-mwavefrontsize64", 2}, {"gfx1100", "-mwavefrontsize64", 2}, {"gfx1201", "-mwavefrontsize64", 2},
	} {
		t.Run(c.profile, func(t *testing.T) {
			clang := testenv.Program(t, testenv.LLVM("clang", c.profile))
			object := filepath.Join(t.TempDir(), "code")
			remarks, err := exec.Command(clang, "-x", "hip", "--offload-arch="+c.profile, c.flag, "--offload-device-only", "-nogpuinc", "-nogpulib", "-O3",
				"-include", "../cmd/kfdgen/internal/compile/prelude.h", "-Rpass-analysis=kernel-resource-usage", "../testdata/module/occupancy.hip", "-o", object).CombinedOutput()
			kernels := remark.FindAllStringSubmatch(string(remarks), -1)
			if err != nil || len(kernels) < 8 {
				t.Fatalf("%v: %s", err, remarks)
			}
			r := newModuleRig(t, gputest.Simulate(t, c.profile))
			code, err := os.ReadFile(object)
			r.ok(err)
			r.module, err = r.dev.Load(code)
			r.ok(err)
			for _, found := range kernels {
				name, want := found[1], found[2]
				o, err := r.kernel(name).Occupancy(oneItem)
				r.ok(err)
				if got := fmt.Sprint(o.Waves / c.simds); got != want && o.Limit != hsa.LDS { // LLVM's LDS is for the largest workgroup
					t.Errorf("%s: %s waves on a SIMD, and LLVM says %s", name, got, want)
				}
			}
		})
	}
}
