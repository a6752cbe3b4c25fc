package testenv

import (
	"path/filepath"
	"strings"

	"github.com/gokfd/gokfd/internal/gfx"
)

// LLVM 22 builds and judges the code of every processor that it knows. For the others,
// scripts/install-tools installs LLVM 23's clang and llvm-mc.

// LLVM returns the program, such as "clang", that knows a target such as "gfx90a:xnack-".
func LLVM(program, target string) string {
	if needsLLVM23(target) {
		return filepath.Join(ToolsDir(), "llvm23", "bin", program+"-23")
	}
	return program + "-22"
}

// DeviceLibraries returns the directory of ROCm's bitcode for a target.
func DeviceLibraries(target string) string {
	if needsLLVM23(target) {
		return filepath.Join(ToolsDir(), "llvm23", "bitcode")
	}
	return filepath.Join(ToolsDir(), "rocm-device-libs", "lib", "amdgcn", "bitcode")
}

func needsLLVM23(target string) bool {
	processor, _, _ := strings.Cut(target, ":")
	chip := gfx.ByName(processor)
	return chip != nil && chip.NeedsLLVM23
}
