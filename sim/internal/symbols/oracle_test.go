//go:build oracle

package symbols_test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim/internal/symbols"
)

// TestOracleSymbolizer holds the frames of every word of code to llvm-symbolizer's,
// and the runtime's own reader of lines to the innermost of them.
func TestOracleSymbolizer(t *testing.T) {
	elsewhere := filepath.Join(t.TempDir(), "nested.hip") // so that its path is absolute, as CMake's are
	simtest.Must(t, os.WriteFile(elsewhere, testenv.Testdata(t, "mistakes/nested.hip"), 0o644))
	builds := [][]string{
		{"--offload-arch=gfx1100", "-O3", "-g", "testdata/mistakes/bugs.hip"},
		{"--offload-arch=gfx90a", "-O0", "-g", "testdata/mistakes/bugs.hip"},
		{"--offload-arch=gfx942", "-O2", "-g", "-gdwarf-4", "testdata/runtime/kernels.hip"},
		{"--offload-arch=gfx1201", "-O3", "-gline-tables-only", "-ffunction-sections", "testdata/runtime/kernels.hip"},
		{"--offload-arch=gfx1030", "-O3", "-g", elsewhere},
		{"--offload-arch=gfx1030", "-O3", "-g", filepath.Join(testenv.Root(t), "testdata/mistakes/nested.hip")},
		{"--offload-arch=gfx1030", "-O3", "-g", "-gdwarf-4", elsewhere},
	}
	for _, flags := range builds {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			path := compile(t, flags)
			file, err := os.ReadFile(path)
			simtest.Must(t, err)
			ours := symbols.FromFile(file)
			code, err := loader.Parse(file)
			simtest.Must(t, err)
			addrs, inlined := words(t, file), 0
			for i, want := range symbolize(t, path, addrs) {
				if got := ours.Frames(addrs[i]); !slices.Equal(got, want) {
					t.Fatalf("%#x is at\n%v, and LLVM says\n%v", addrs[i], got, want)
				}
				if _, source := code.Source(addrs[i]); filepath.Clean(source) != filepath.Clean(want[0].Source()) {
					t.Fatalf("the loader puts %#x at %s, and LLVM at %v", addrs[i], source, want[0])
				}
				inlined += min(1, len(want)-1)
			}
			t.Logf("%d words agree, %d of them inlined", len(addrs), inlined)
			if len(addrs) < 100 || inlined == 0 && !slices.Contains(flags, "-O0") {
				t.Error("that is too few")
			}
		})
	}
}

func compile(t *testing.T, flags []string) (path string) {
	path = filepath.Join(t.TempDir(), "code")
	cmd := exec.Command(testenv.Program(t, "clang-22"), append([]string{
		"-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib",
		"-include", "cmd/kfdgen/internal/compile/prelude.h", "-o", path,
	}, flags...)...)
	cmd.Dir = testenv.Root(t)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return path
}

// words returns the address of every four bytes of every function.
func words(t *testing.T, file []byte) (addrs []uint64) {
	f, err := elf.NewFile(bytes.NewReader(file))
	simtest.Must(t, err)
	all, err := f.Symbols()
	simtest.Must(t, err)
	for _, s := range all {
		for at := uint64(0); elf.ST_TYPE(s.Info) == elf.STT_FUNC && at < s.Size; at += 4 {
			addrs = append(addrs, s.Value+at)
		}
	}
	return addrs
}

func symbolize(t *testing.T, path string, addrs []uint64) (stacks [][]symbols.Frame) {
	var input strings.Builder
	for _, addr := range addrs {
		fmt.Fprintf(&input, "%#x\n", addr)
	}
	cmd := exec.Command(testenv.Program(t, "llvm-symbolizer-22"), "--output-style=JSON", "--relativenames", "--no-demangle", "--no-debuginfod", "--obj="+path)
	cmd.Stdin = strings.NewReader(input.String())
	out, err := cmd.Output()
	simtest.Must(t, err)
	for line := range bytes.Lines(out) {
		var answer struct {
			Symbol []struct {
				FunctionName, FileName string
				Line                   int
			}
		}
		simtest.Must(t, json.Unmarshal(line, &answer))
		var stack []symbols.Frame
		for _, s := range answer.Symbol {
			stack = append(stack, symbols.Frame{Function: loader.Demangle(s.FunctionName), File: filepath.Clean(s.FileName), Line: s.Line})
		}
		stacks = append(stacks, stack)
	}
	if len(stacks) != len(addrs) {
		t.Fatalf("llvm-symbolizer gave %d answers for %d addresses", len(stacks), len(addrs))
	}
	return stacks
}
