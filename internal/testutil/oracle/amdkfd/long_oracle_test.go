//go:build oracle && linux

package amdkfd

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/oracle/qemu"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

const hazardsPackage = "./internal/testutil/oracle/amdkfd/hazards"

func onlyInWholeRun(t *testing.T) {
	if !suite.Whole(t) {
		t.Skip("this takes many minutes; GOKFD_SUITES=all runs it")
	}
}

// TestOracleProgramsOnVirtualGPU runs what users run: gokfd's programs and tests,
// and AMD's own runtimes, which check the device.
func TestOracleProgramsOnVirtualGPU(t *testing.T) {
	onlyInWholeRun(t)
	examples := []string{"raw", "gemm", "mlp", "integrate", "allreduce", "share"}
	packages := []string{"./cmd/vecadd", "./cmd/kfdinfo"}
	for _, name := range examples {
		packages = append(packages, "./examples/"+name)
	}
	programs := qemu.Build(t, packages...)
	programs.AddTests(t, "./hsa")
	programs.AddTests(t, "./hsa/internal/modeltest")
	hip := rocmtest.Build(t, "testdata/rocm/vecadd_hip.c")

	onEachMachine(t, func(t *testing.T, series string, gpus []string) {
		canExport := series != "6.1" // a dma-buf
		checks := []check{
			{name: "kfdinfo", command: "kfdinfo", want: gpus[0]},
			{name: "vecadd", command: "vecadd -sim off", want: `ok \(\d+ elements\)`},
			{name: "example raw -pm4", command: "raw -pm4", want: `(?m)^ok`},
		}
		for _, name := range examples {
			if name == "share" && !canExport || name == "allreduce" && len(gpus) == 1 {
				continue
			}
			checks = append(checks, check{name: "example " + name, command: name, want: `(?m)^ok`})
		}
		checks = append(checks, rocmChecks(t, hip, gpus[0])...)
		checks = append(checks, goTests(t, "hsa", "./hsa", deviceTests(t, "hsa")), modelCheck(t, canExport))
		runChecks(t, programs, series, append(gpuFlag(gpus), "-memory", "4096", "-vram", "8192"), checks...)
	})
}

// modelCheck demands that the random programs came to the calls that need most of the driver.
func modelCheck(t *testing.T, canExport bool) check {
	c := goTests(t, "model", "./hsa/internal/modeltest", []string{"TestRandomPrograms"}, "-programs=12", "-steps=150")
	c.want = `(?s) [1-9]\d* pin pages\n.*`
	if canExport {
		c.want += ` [1-9]\d* export and import\n.*`
	}
	c.want += `\nPASS\n`
	return c
}

func rocmChecks(t *testing.T, hip, gpu string) []check {
	code := rocmtest.Compile(t, gpu, "testdata/rocm/kernels.hip")
	// The system's own ROCr may be too old for gfx11.
	env := fmt.Sprintf("ROCM_PATH=%q LD_LIBRARY_PATH=%[1]q/lib", testenv.Tool(t, "rocm"))
	return []check{
		{name: "rocminfo", command: fmt.Sprintf("%s %q", env, testenv.Program(t, "rocminfo")), want: `(?m)^  Name: +` + gpu},
		{name: "HIP", command: fmt.Sprintf("%s %q %q", env, hip, code), want: `ok \(10007 elements\)`},
	}
}

// TestOracleHazardsOnVirtualGPU gives each test of package hazards a process.
func TestOracleHazardsOnVirtualGPU(t *testing.T) {
	onlyInWholeRun(t)
	programs := qemu.Build(t)
	programs.AddTests(t, hazardsPackage, "-tags", "oracle")
	var awake, last, asleep []check
	for _, name := range deviceTests(t, hazardsPackage) {
		c := goTests(t, strings.TrimPrefix(name, "Test"), hazardsPackage, []string{name})
		switch {
		case strings.Contains(name, "Sleeping"):
			asleep = append(asleep, c)
		case strings.Contains(name, "Suspend"): // after which Linux 6.1 has lost the host's files
			c.command = withoutHostFiles(t, programs, name)
			last = append(last, c)
		default:
			awake = append(awake, c)
		}
	}
	onEachMachine(t, func(t *testing.T, series string, gpus []string) {
		runChecks(t, programs, series, append(gpuFlag(gpus), "-vram", "1024"), slices.Concat(awake, last)...)
	})
	for _, series := range qemu.Series {
		t.Run(series+"/sleeping", func(t *testing.T) {
			t.Parallel()
			runChecks(t, programs, series, []string{"-gpu", "gfx1100,gfx1100", "-sleep"}, slices.Clone(asleep)...)
		})
	}
}

// withoutHostFiles returns a command that runs a hazard from copies in the guest's memory.
func withoutHostFiles(t *testing.T, programs qemu.Programs, test string) string {
	return fmt.Sprintf("cd %q && cp --parents go.mod testdata/runtime/kernels.bundle /dev/shm && cd /dev/shm && cp %q . && "+
		"GOKFD_TEST_DEVICE=real ./hazards.test -test.v -test.run '^%s$'", testenv.Root(t), programs.Path("hazards.test"), test)
}

// goTests runs tests of a package that [qemu.Programs.AddTests] has built.
func goTests(t *testing.T, name, pkg string, tests []string, flags ...string) check {
	command := fmt.Sprintf("cd %q && GOKFD_TEST_DEVICE=real %s.test -test.v -test.run '^(%s)$' %s",
		filepath.Join(testenv.Root(t), pkg), filepath.Base(pkg), strings.Join(tests, "|"), strings.Join(flags, " "))
	return check{name: name, command: command, want: `(?s)=== RUN.*\nPASS\n`, verify: func(t *testing.T, output string) {
		t.Logf("%d tests and subtests pass, and %d skip", strings.Count(output, "--- PASS"), strings.Count(output, "--- SKIP"))
	}}
}

// deviceTests lists, in the order of the source, a package's tests that open the
// machine's own GPU. The others would run on the simulator, slowly, in the guest.
func deviceTests(t *testing.T, pkg string) (tests []string) {
	functions, order := readFunctions(t, filepath.Join(testenv.Root(t), pkg))
	opens := map[string]bool{"gputest.Open": true, "gputest.Device": true}
	for known := 0; known != len(opens); {
		known = len(opens)
		for name, callees := range functions {
			if slices.ContainsFunc(callees, func(callee string) bool { return opens[callee] }) {
				opens[name] = true
			}
		}
	}
	tests = slices.DeleteFunc(order, func(name string) bool {
		return !opens[name] || !strings.HasPrefix(name, "Test") || strings.HasPrefix(name, "TestOracle") || name == "TestMain"
	})
	if len(tests) == 0 {
		t.Fatalf("no test of %s opens a GPU; its functions are %v", pkg, slices.Collect(maps.Keys(functions)))
	}
	return tests
}

// readFunctions returns what each function of a directory's tests calls.
func readFunctions(t *testing.T, dir string) (callees map[string][]string, order []string) {
	callees = make(map[string][]string)
	files, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	simtest.Must(t, err)
	for _, name := range files {
		source, err := os.ReadFile(name)
		simtest.Must(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		simtest.Must(t, err)
		for _, declaration := range file.Decls {
			f, ok := declaration.(*ast.FuncDecl)
			if !ok {
				continue
			}
			order = append(order, f.Name.Name)
			for node := range ast.Preorder(f) {
				if call, ok := node.(*ast.CallExpr); ok {
					callees[f.Name.Name] = append(callees[f.Name.Name], string(source[call.Fun.Pos()-file.FileStart:call.Fun.End()-file.FileStart]))
				}
			}
		}
	}
	return callees, order
}
