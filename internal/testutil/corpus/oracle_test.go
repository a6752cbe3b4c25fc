//go:build oracle

package corpus

import (
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

func toolchain(t *testing.T) *Toolchain {
	t.Helper()
	testenv.Program(t, Clang)
	testenv.Tool(t, "rocm")
	testenv.Tool(t, "rocm-device-libs")
	testenv.Tool(t, "llvm23")
	tools, err := NewToolchain(t.Context(), dir, testenv.ToolsDir())
	if err != nil {
		t.Fatal(err)
	}
	return tools
}

// eachBuild compiles a program in several builds, and checks each in a subtest.
func eachBuild(t *testing.T, p *Program, builds []Build, check func(*testing.T, *Suite)) {
	tools := toolchain(t)
	for _, b := range builds {
		t.Run(b.String(), func(t *testing.T) {
			t.Parallel()
			s, err := tools.Suite(t.Context(), p, b)
			if err != nil {
				t.Fatal(err)
			}
			check(t, s)
		})
	}
}

func runThroughHSA(t *testing.T, s *Suite) {
	if err := s.Run(t.Context(), device(t, s.Build)); err != nil {
		t.Error(err)
	}
}

func TestOracleCorpus(t *testing.T) {
	eachBuild(t, load(t), Matrix(), func(t *testing.T, s *Suite) {
		runThroughHSA(t, s)
		runSanitized(t, s)
	})
}

func TestOracleRandomKernels(t *testing.T) {
	p, err := Random(dir, 1, 8)
	if err != nil {
		t.Fatal(err)
	}
	eachBuild(t, p, Matrix(), runThroughHSA)
}
