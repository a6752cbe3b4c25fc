//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
)

const largeModuleKernels = 1000

// rocmDir returns the ROCm to compare with.
func rocmDir() string {
	if dir := os.Getenv("ROCM_PATH"); dir != "" {
		return dir
	}
	return filepath.Join(testenv.ToolsDir(), "rocm")
}

// build puts every program and both code objects into dir.
func build(dir, target string) error {
	source := vecadd.Source
	for i := 1; i < largeModuleKernels; i++ {
		source += fmt.Sprintf("extern \"C\" __global__ void scale%d(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= %[1]d; }\n", i)
	}
	if err := os.WriteFile(filepath.Join(dir, "large.hip"), []byte(source), 0o644); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "small.hsaco"), vecadd.Code(target), 0o644); err != nil {
		return err
	}
	return runAll([][]string{
		{"go", "build", "-ldflags=-s -w", "-o", dir, "./bench/client", "./bench/first", "./cmd/kfdsim"},
		{"clang-22", "-x", "hip", "--offload-arch=" + target, "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib",
			"-mcode-object-version=5", "-O1", "-include", "cmd/kfdgen/internal/compile/prelude.h", "-o", filepath.Join(dir, "large.hsaco"), filepath.Join(dir, "large.hip")},
		peerBuild(dir, "hip", "amdhip64"),
		peerBuild(dir, "rocr", "hsa-runtime64"),
	}...)
}

// peerBuild returns the command that builds a program of bench/peers into dir.
func peerBuild(dir, name, library string) []string {
	lib := filepath.Join(rocmDir(), "lib")
	return []string{"clang-22", "-O2", "-Wall", "-o", filepath.Join(dir, name), "bench/peers/" + name + ".c", "-Itestdata/rocm",
		"-idirafter", filepath.Join(rocmDir(), "include"), "-fuse-ld=lld", "-L" + lib, "-Wl,-rpath," + lib, "-l" + library}
}

func runAll(commands ...[]string) error {
	for _, args := range commands {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s(run this in the module's directory, after scripts/install-tools)", strings.Join(args, " "), err, out)
		}
	}
	return nil
}
