//go:build oracle

package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/rocmtest"
	"github.com/gokfd/gokfd/internal/testenv"
)

func rocmProfiles() []string {
	return slices.DeleteFunc(profiles(), func(p string) bool { return !rocmtest.Knows(p) })
}

// TestOracleRocminfo has Debian's rocminfo, on ROCr 1.14, list the GPUs. It
// exits 0 even when it finds none.
func TestOracleRocminfo(t *testing.T) {
	rocminfo := testenv.Program(t, "rocminfo")
	lsmod := "PATH=/usr/bin:/bin:/usr/sbin:/sbin"
	kfdsim := rocmtest.New(t)
	for _, gpus := range append(rocmProfiles(), "gfx1103,gfx1201,gfx90a,gfx90a") {
		t.Run(gpus, func(t *testing.T) {
			out := kfdsim.Run(t, rocmtest.Command{Flags: []string{"-gpu", gpus}, Args: []string{rocminfo}, Env: []string{lsmod}})
			var got []string
			for _, m := range regexp.MustCompile(`(?m)^  Name: +(gfx\w+)`).FindAllSubmatch(out, -1) {
				got = append(got, string(m[1]))
			}
			target, _, _ := strings.Cut(gpus, "-")
			if diff := cmp.Diff(strings.Split(target, ","), got); diff != "" {
				t.Errorf("GPUs (-want +got):\n%s\n%s", diff, out)
			}
		})
	}
}

// TestOracleVectorAdd runs C programs on AMD's runtimes, which check their sums
// on the host. ROCm works on hardware, so any violation is the simulator's fault.
func TestOracleVectorAdd(t *testing.T) {
	kfdsim := rocmtest.New(t)
	programs := map[string]string{
		"rocr": rocmtest.Build(t, "testdata/rocm/vecadd_rocr.c"),
		"hip":  rocmtest.Build(t, "testdata/rocm/vecadd_hip.c"),
	}
	for _, profile := range rocmProfiles() {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			code := rocmtest.Compile(t, profile, "testdata/rocm/kernels.hip")
			for name, program := range programs {
				for setting, env := range map[string][]string{"default": nil, "nosdma": {"HSA_ENABLE_SDMA=0"}} {
					t.Run(name+"/"+setting, func(t *testing.T) {
						out := kfdsim.Run(t, rocmtest.Command{Flags: []string{"-gpu", profile}, Args: []string{program, code}, Env: env})
						if string(out) != "ok (10007 elements)\n" {
							t.Errorf("the output is %q", out)
						}
					})
				}
			}
		})
	}
}

// TestOracleVectorAddCanFail shows that those programs do check: a null device
// completes every packet and computes nothing.
func TestOracleVectorAddCanFail(t *testing.T) {
	kfdsim := rocmtest.New(t)
	code := rocmtest.Compile(t, "gfx1100", "testdata/rocm/kernels.hip")
	for _, source := range []string{"vecadd_rocr.c", "vecadd_hip.c"} {
		program := rocmtest.Build(t, filepath.Join("testdata/rocm", source))
		r := kfdsim.Try(t, rocmtest.Command{Flags: []string{"-null"}, Args: []string{program, code}})
		if r.Status != 1 || !strings.HasPrefix(string(r.Stderr), "element 0 is ") {
			t.Errorf("%s: status %d\n%s", source, r.Status, r.Stderr)
		}
	}
}
