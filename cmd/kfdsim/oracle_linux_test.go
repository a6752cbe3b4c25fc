//go:build oracle

package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hiprtc"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/topology"
)

func rocmProfiles() []string {
	return slices.DeleteFunc(simtest.Profiles(), func(p string) bool { return !rocmtest.Knows(p) })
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

// TestOracleKernelVersions runs ROCm on the kernels that are not the default.
func TestOracleKernelVersions(t *testing.T) {
	kfdsim := rocmtest.New(t)
	program := rocmtest.Build(t, "testdata/rocm/vecadd_hip.c")
	for _, profile := range []string{"gfx90a", "gfx1100"} {
		code := rocmtest.Compile(t, profile, "testdata/rocm/kernels.hip")
		for _, version := range []string{"1.11", "1.23"} {
			kfdsim.Run(t, rocmtest.Command{Flags: []string{"-gpu", profile, "-kfd", version}, Args: []string{program, code}})
		}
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

// TestOracleHostileTiming checks that what seeds do is legal: ROCm bears it.
func TestOracleHostileTiming(t *testing.T) {
	kfdsim := rocmtest.New(t)
	program := rocmtest.Build(t, "testdata/rocm/vecadd_rocr.c")
	for _, profile := range []string{"gfx942", "gfx1100"} {
		code := rocmtest.Compile(t, profile, "testdata/rocm/kernels.hip")
		for seed := 1; seed <= 5; seed++ {
			kfdsim.Run(t, rocmtest.Command{Flags: []string{"-gpu", profile, "-seed", strconv.Itoa(seed)}, Args: []string{program, code}})
		}
	}
}

// TestOracleFaults checks that ROCm understands the simulator's reports. A trap
// gets there only through the machine code of ROCr's own trap handler.
func TestOracleFaults(t *testing.T) {
	kfdsim := rocmtest.New(t)
	program := rocmtest.Build(t, "testdata/rocm/interpreter.c")
	for _, profile := range []string{"gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			code := rocmtest.Compile(t, profile, "testdata/rocm/kernels.hip")
			for kernel, want := range map[string]string{
				"wild_store": "Memory access fault by GPU node-1 .* on address 0x100000",
				"trap":       "aborting with error : HSA_STATUS_ERROR_EXCEPTION",
			} {
				r := kfdsim.Try(t, rocmtest.Command{
					Flags: []string{"-gpu", profile},
					Args:  []string{"sh", "-c", `ulimit -c 0; exec "$0"`, program},
					Stdin: fmt.Appendf(nil, "open 0 %s\nlaunch 0 %s 1 1 1 1 1 1 0\nsync 0\n", code, kernel),
				})
				if r.Status != 128+int(syscall.SIGABRT) || len(r.Violations) > 0 || !regexp.MustCompile(want).Match(r.Stderr) {
					t.Errorf("%s: status %d, want an abort with %q and no violation\n%s", kernel, r.Status, want, r.Stderr)
				}
			}
		})
	}
}

// TestOracleViolationEndsROCm checks that HIP does not wait for a kernel that
// the simulator has stopped.
func TestOracleViolationEndsROCm(t *testing.T) {
	const source = `extern "C" __global__ void overrun() { extern __shared__ volatile int none[]; none[4096] = 1; }`
	r := rocmtest.New(t).Try(t, rocmtest.Command{
		Args:  []string{"sh", "-c", `ulimit -c 0; exec "$0"`, rocmtest.Build(t, "testdata/rocm/interpreter.c")},
		Stdin: fmt.Appendf(nil, "open 0 %s\nlaunch 0 overrun 1 1 1 1 1 1 0\nsync 0\n", compileSource(t, source)),
	})
	if r.Status != 128+int(syscall.SIGABRT) || !strings.Contains(string(r.Stderr), "lds-out-of-range") {
		t.Errorf("status %d, want an abort with the violation\n%s", r.Status, r.Stderr)
	}
}

// compileSource returns the name of a code object for gfx1100.
func compileSource(t *testing.T, source string) string {
	compiler := must(hiprtc.OpenLibrary(testenv.Tool(t, "rocm/lib/libhiprtc.so")))
	compiler.CacheDir = t.TempDir()
	code := filepath.Join(t.TempDir(), "kernel.hsaco")
	check(os.WriteFile(code, must(compiler.Compile(hiprtc.Program{Source: source, Target: "gfx1100"})).Code, 0o600))
	return code
}

// TestOraclePrintf has HIP's host thread and twenty waves share a lock-free
// list, in the kind of memory that kfdsim asks ROCr for.
func TestOraclePrintf(t *testing.T) {
	const source = `extern "C" __global__ void count() { printf("%04d\n", int(blockIdx.x * blockDim.x + threadIdx.x)); }`
	code := compileSource(t, source)
	out := rocmtest.New(t).Run(t, rocmtest.Command{
		Args:  []string{rocmtest.Build(t, "testdata/rocm/interpreter.c")},
		Env:   []string{"HSA_USERPTR_FOR_PAGED_MEM=0"},
		Stdin: fmt.Appendf(nil, "open 0 %s\nlaunch 0 count 20 1 1 64 1 1 0\nsync 0\n", code),
	})
	var want []string
	for i := range 20 * 64 {
		want = append(want, fmt.Sprintf("%04d", i))
	}
	if diff := cmp.Diff(want, slices.Sorted(strings.FieldsSeq(string(out)))); diff != "" {
		t.Errorf("lines (-want +got):\n%s", diff)
	}
}

// TestOracleOwnCommands runs gokfd's commands on the real Linux backend.
func TestOracleOwnCommands(t *testing.T) {
	bin := rocmtest.Commands(t, "kfdsim", "vecadd", "kfdinfo", "kfdrun")
	kfdsim := rocmtest.KFDSim(filepath.Join(bin, "kfdsim"))
	run := func(t *testing.T, flags string, want string, args ...string) {
		t.Helper()
		args[0] = filepath.Join(bin, args[0])
		command := rocmtest.Command{Flags: strings.SplitN(flags, " ", 2), Args: args}
		out := kfdsim.Run(t, command)
		if !regexp.MustCompile(want).Match(out) {
			t.Errorf("kfdsim %s %v: the output does not match %q:\n%s", flags, args, want, out)
		}
	}
	const added = `(?is)simulated.*\nok \(5000 elements\)\n$`

	for _, profile := range profiles() {
		run(t, "-gpu "+profile, added, "vecadd", "-sim", "off", "-n", "5000")
	}

	t.Run("kfdrun", func(t *testing.T) {
		in, out := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
		check(os.WriteFile(in, must(binary.Append(nil, binary.LittleEndian, []float32{1, 2.5})), 0o600))
		code := rocmtest.Compile(t, "gfx1201", "testdata/rocm/kernels.hip")
		run(t, "-gpu gfx1201", "", "kfdrun", "-grid", "1", "-block", "64", code, "vec_add", "out:"+out+":8", "in:"+in, "in:"+in, "i32:2")
		if diff := cmp.Diff(must(binary.Append(nil, binary.LittleEndian, []float32{2, 5})), must(os.ReadFile(out))); diff != "" {
			t.Errorf("the sums (-want +got):\n%s", diff)
		}
	})

	t.Run("replay", func(t *testing.T) {
		snapshot := filepath.Join(t.TempDir(), "machine.txtar")
		run(t, "-gpu gfx1103,gfx942", "", "kfdinfo", "-save", snapshot)
		run(t, "-topology "+snapshot, "^gfx1103\ngfx942\n$", "kfdinfo", "-targets")
		run(t, "-topology "+snapshot, added, "vecadd", "-sim", "off", "-n", "5000", "-device", "1")
	})

	t.Run("real topologies", func(t *testing.T) {
		for _, snapshot := range must(filepath.Glob(filepath.Join(testenv.RealTopologies(t), "*.txtar"))) {
			system, _ := topology.Discover(must(topology.ReadSnapshot(snapshot)), nil) // it may have no GPU to use
			if slices.ContainsFunc(system.GPUs, (*topology.GPU).Supported) {
				run(t, "-topology "+snapshot, added, "vecadd", "-sim", "off", "-n", "5000")
			}
		}
	})
}
