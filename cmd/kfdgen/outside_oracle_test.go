//go:build oracle && linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// inModule makes the current directory a user's module, with the files of
// testdata/NAME and testdata/rig_test.go. It returns gokfd's directory.
func inModule(t *testing.T, name string) (root string) {
	root, dir := testenv.Root(t), suite.TempDir(t)
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	for file, data := range map[string][]byte{
		"rig_test.go": content(t, "testdata/rig_test.go"),
		"go.sum":      content(t, filepath.Join(root, "go.sum")),
		"go.mod": fmt.Appendf(nil, "%s\nrequire github.com/gokfd/gokfd v0.0.0\nreplace github.com/gokfd/gokfd => %q\n",
			strings.Replace(string(content(t, filepath.Join(root, "go.mod"))), "github.com/gokfd/gokfd", "example.com/user", 1), root),
	} {
		must(t, os.WriteFile(filepath.Join(dir, file), data, 0o666))
	}
	t.Chdir(dir)
	t.Setenv("GOPACKAGE", "user")
	t.Setenv("GOWORK", "off")
	return root
}

func command(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

func passes(t *testing.T, tests ...string) {
	t.Helper()
	out := command(t, "go", "test", "-v", "-count=1", "-vet=all")
	for _, test := range tests {
		if !strings.Contains(out, "--- PASS: "+test+" ") {
			t.Errorf("%s did not pass:\n%s", test, out)
		}
	}
}

func TestOraclePyFAI(t *testing.T) {
	deviceLibraries(t)
	sources := strings.Join(suite.PyFAIIntegration(t), " ")
	bitonic := suite.Path(t, suite.PyFAIKernels+"/bitonic.cl")
	inModule(t, "pyfai")
	must(t, os.WriteFile("for_eclipse.h", nil, 0o666)) // pyFAI removes the line that includes it

	expect(t, cli.OK, onGfx1100+"-join CSR "+sources+" -- -I. -DNBINS=4 -DNIMAGE=400")
	expect(t, cli.OK, onGfx1100+"Bitonic "+bitonic+" -- -I.")
	if n := strings.Count(string(content(t, "csr_gen.go")), ".Launch(stream, "); n != 31 {
		t.Errorf("the integration program has %d methods, and 31 kernels", n)
	}
	passes(t, "TestIntegrate", "TestSort")
}

// Debian 13's ROCm is used as a user there would: through hipcc, with nothing set.
// Then its headers serve a much newer clang.
func TestOracleHIPHeaders(t *testing.T) {
	suite.Path(t, "/usr/bin/hipcc")
	headers := suite.Path(t, "/usr/include/hip")
	root := inModule(t, "hip")
	t.Setenv("CGO_ENABLED", "0")
	command(t, "go", "build", "-o", "kfdgen", "github.com/gokfd/gokfd/cmd/kfdgen")
	command(t, filepath.Join(root, "scripts/in-debian13"), "./kfdgen", "-targets", "gfx1100", "Kernels", "k.hip")
	passes(t, "TestKernel")
	first := string(content(t, "kernels_gen.go"))

	deviceLibraries(t)
	rocm := t.TempDir()
	must(t, os.Mkdir(rocm+"/include", 0o777))
	must(t, os.Symlink(headers, rocm+"/include/hip"))
	t.Setenv("ROCM_PATH", rocm)
	expect(t, cli.OK, onGfx1100+"Kernels k.hip")
	passes(t, "TestKernel")
	if second := string(content(t, "kernels_gen.go")); first != second {
		t.Errorf("hipcc's bindings:\n%s\nclang 22's:\n%s", first, second)
	}
}

func TestOracleOpenCLPrintf(t *testing.T) {
	deviceLibraries(t)
	inDirWith(t, "k.cl", `kernel void k(int n) { printf("%d %d\n", n, __OPENCL_VERSION__); }`)
	expect(t, cli.OK, onGfx1100+"K k.cl")
}
