//go:build oracle && linux

package ports

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// onOpenCLTargets runs a subtest for each GPU that OpenCL source is compiled for.
func onOpenCLTargets(t *testing.T, test func(t *testing.T, target string)) {
	for _, target := range []string{"gfx1100", "gfx1201", "gfx942"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			test(t, target)
		})
	}
}

// compile joins files into one program, as OpenCL's host code does. It builds
// that with the manual's command and any further options, and loads it.
func compile(t *testing.T, target string, files []string, options ...string) program {
	t.Helper()
	dir := t.TempDir()
	var source string
	for _, file := range files {
		source += `#include "` + file + "\"\n"
	}
	simtest.Must(t, os.WriteFile(filepath.Join(dir, "k.cl"), []byte(source), 0o600))
	simtest.Must(t, os.WriteFile(filepath.Join(dir, "for_eclipse.h"), nil, 0o600)) // pyFAI drops the line that includes it

	args := append(manualsCommand(t, target), "-I.")
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, args[0]+"-22"), append(args[1:], options...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return load(t, target, filepath.Join(dir, "k.hsaco"))
}

// manualsCommand returns the command with which the manual makes k.hsaco from k.cl.
func manualsCommand(t *testing.T, target string) []string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs/reference/kernels.md"))
	simtest.Must(t, err)
	line := regexp.MustCompile(`clang -x cl .* k\.cl -o k\.hsaco`).Find(page)
	if line == nil {
		t.Fatal("docs/reference/kernels.md has no command that compiles k.cl to k.hsaco")
	}
	blanks := strings.NewReplacer("gfx1100", target, "BITCODE", testenv.Tool(t, "rocm-device-libs/lib/amdgcn/bitcode"))
	args := strings.Fields(string(line))
	for i := range args {
		args[i] = blanks.Replace(args[i])
	}
	return args
}

// findsAll checks that the program has so many kernels, and that each one's name finds it.
func findsAll(t *testing.T, p program, want int) {
	t.Helper()
	var names []string
	for k := range p.module.Kernels() {
		names = append(names, k.String())
		if found := p.kernel(t, k.String()); found.Info() != k.Info() {
			t.Errorf("%v finds %v", k, found)
		}
	}
	if len(names) != want {
		t.Errorf("there are %d kernels, want %d: %v", len(names), want, names)
	}
}
