//go:build oracle

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

func library(t *testing.T, file string) string {
	return suite.Path(t, suite.Lib+"/rocblas/2.47.0/library/"+file)
}

func TestOracleRocBLAS(t *testing.T) {
	for _, target := range []string{"gfx90a", "gfx1030", "gfx1100"} {
		t.Run(target, func(t *testing.T) {
			path := library(t, "TensileLibrary_"+target+".co")
			// The second size has ragged tiles both ways, and more of them than a band.
			for _, size := range []string{"1x1x1", "1100x135x45"} {
				expect(t, cli.OK, "\nkernel: Cijk_.*\ntime: .*\nok ", "-sim", target, "-rocblas", path, "-size", size)
			}
		})
	}
}

func TestOracleRocBLASWrongFile(t *testing.T) {
	for file, reason := range map[string]string{
		"TensileLibrary_gfx1030.co":    "holds code for .gfx1030., not for this GPU",
		"Kernels.so-000-gfx1100.hsaco": "has no kernel of rocBLAS that suits this product",
	} {
		expect(t, cli.Failure, file+" "+reason+"; give .*TensileLibrary_gfx1100.co", "-sim", "gfx1100", "-rocblas", library(t, file))
	}
}

// The committed bundle leaves these chips out, and the manual says to compile for them.
func TestOracleCompiledForGfx117x(t *testing.T) {
	committed := kernelsBundle
	defer func() { kernelsBundle = committed }()
	for target, profile := range map[string]string{"gfx11-7-generic": "gfx1171", "gfx1170": "gfx1170", "gfx1171": "gfx1171"} {
		code := filepath.Join(t.TempDir(), "code")
		clang := exec.Command(testenv.Program(t, testenv.LLVM("clang", target)),
			"-x", "hip", "--offload-arch="+target, "--offload-device-only", "-nogpuinc", "-nogpulib", "-O3",
			"-include", "../../cmd/kfdgen/internal/compile/prelude.h", "kernels.hip", "-o", code)
		output, err := clang.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", target, err, output)
		}
		kernelsBundle, err = os.ReadFile(code)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, cli.OK, `by WMMA \(RDNA4\)\n.*\nok `, "-sim", profile, "-size", "70x67x21")
	}
}
