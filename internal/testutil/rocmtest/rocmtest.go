// Package rocmtest lets tests build C programs on AMD's own ROCr and HIP, and
// run them, or gokfd's commands, under kfdsim.
package rocmtest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// Knows reports whether ROCm 6.3.3 can drive the GPU of a simulator profile
// under kfdsim. It predates gfx950 and gfx1152 to gfx1171, and the larger
// context-save area that current kernels demand of gfx1151.
// Its HIP loads no code on a gfx909.
func Knows(profile string) bool {
	tooNew := profile == "gfx950" || strings.HasPrefix(profile, "gfx11") && profile >= "gfx1152"
	return !strings.Contains(profile, "-freebsd") && !tooNew && profile != "gfx1151" && profile != "gfx909"
}

// Profile returns a profile on which ROCm 6.3.3 runs code for a target.
func Profile(target string) (profile string, ok bool) {
	if target == "gfx1151" {
		return "gfx1151-early", true
	}
	return target, Knows(target)
}

// Env returns this process's environment, less what would steer a GPU runtime,
// and with what makes programs use the ROCm that scripts/install-tools installs.
// It also brings back the one default of ROCr's that kfdsim would change.
func Env(t testing.TB) []string {
	t.Helper()
	rocm := testenv.Tool(t, "rocm")
	return append(cleanEnv(), "ROCM_PATH="+rocm, "LD_LIBRARY_PATH="+filepath.Join(rocm, "lib"), "HSA_USERPTR_FOR_PAGED_MEM=1")
}

func cleanEnv() []string {
	steering := []string{"HSA_", "HIP_", "ROCR_", "ROC_", "AMD_", "GPU_", "CUDA_", "GOKFD_TRACE=", "GOKFD_FEATURES="}
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return slices.ContainsFunc(steering, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
}

// Build compiles C or C++ and returns the program's path. args has the source
// files, absolute or relative to the module's root, and any other flags. The
// program may include <hsa/hsa.h> and, as ROCm's package has no headers for
// HIP, testdata/rocm's "hip.h".
func Build(t testing.TB, args ...string) string {
	t.Helper()
	rocm := testenv.Tool(t, "rocm")
	lib := filepath.Join(rocm, "lib")
	out := filepath.Join(t.TempDir(), "program")
	compiler := []string{"clang-22"}
	if slices.ContainsFunc(args, func(a string) bool { return strings.HasSuffix(a, ".cpp") }) {
		compiler = append(compiler, "--driver-mode=g++")
	}
	tool(t, slices.Concat(compiler, []string{"-O2", "-Wall", "-o", out, "-Itestdata/rocm", "-idirafter", filepath.Join(rocm, "include")}, args,
		[]string{"-fuse-ld=lld", "-L" + lib, "-Wl,-rpath," + lib, "-Wl,--as-needed", "-lamdhip64", "-lhsa-runtime64"})...)
	return out
}

// Compile builds HIP source that needs no header for a profile's GPU, and
// returns the path of a code object that ROCm 6.3.3 loads. args is as for [Build].
func Compile(t testing.TB, profile string, args ...string) string {
	t.Helper()
	target, _, _ := strings.Cut(profile, "-")
	out := filepath.Join(t.TempDir(), target+".hsaco")
	tool(t, append([]string{"clang-22", "-x", "hip", "--offload-arch=" + target, "--offload-device-only", "--no-gpu-bundle-output",
		"-nogpuinc", "-nogpulib", "-mcode-object-version=5", "-O3", "-o", out}, args...)...)
	return out
}

// Commands builds the named commands of this module without cgo, and returns
// the directory that holds them.
func Commands(t testing.TB, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	args := []string{"go", "build", "-buildvcs=false", "-o", dir}
	for _, name := range names {
		args = append(args, "./cmd/"+name)
	}
	tool(t, args...)
	return dir
}

func tool(t testing.TB, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, args[0]), args[1:]...)
	cmd.Dir, cmd.Env = testenv.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// KFDSim is the path of the kfdsim command.
type KFDSim string

// New builds kfdsim. That takes a second, so subtests should share one.
func New(t testing.TB) KFDSim {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("kfdsim runs only on Linux")
	}
	return KFDSim(filepath.Join(Commands(t, "kfdsim"), "kfdsim"))
}

// A Command is one run of kfdsim.
type Command struct {
	Flags   []string // kfdsim's: "-gpu", "gfx90a"
	Args    []string // the program and its arguments
	Env     []string // added to [Env]
	Stdin   []byte
	Timeout time.Duration // 0 means two minutes
}

// A Result is what a command left.
type Result struct {
	Stdout, Stderr []byte
	Status         int
	Violations     []string
}

// Try runs a command, and fails the test only if it does not end in time.
func (k KFDSim) Try(t testing.TB, c Command) Result {
	t.Helper()
	if c.Timeout == 0 {
		c.Timeout = 2 * time.Minute
	}
	ctx, cancel := context.WithTimeout(t.Context(), c.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, string(k), slices.Concat(c.Flags, []string{"--"}, c.Args)...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.WaitDelay = append(Env(t), c.Env...), time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%v: %v (%v)\n%s", cmd, err, ctx.Err(), &stderr)
	}
	r := Result{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Status: cmd.ProcessState.ExitCode()}
	for line := range strings.Lines(stderr.String()) {
		if _, v, ok := strings.Cut(line, "kfdsim: violation: "); ok {
			r.Violations = append(r.Violations, strings.TrimSpace(v))
		}
	}
	return r
}

// Run runs a command and returns its standard output. It fails the test unless
// the command succeeds with no violation.
func (k KFDSim) Run(t testing.TB, c Command) []byte {
	t.Helper()
	r := k.Try(t, c)
	if r.Status != 0 || len(r.Violations) > 0 {
		t.Fatalf("kfdsim %s -- %s: exit status %d, %d violations\n%s", strings.Join(c.Flags, " "), strings.Join(c.Args, " "), r.Status, len(r.Violations), r.Stderr)
	}
	return r.Stdout
}
