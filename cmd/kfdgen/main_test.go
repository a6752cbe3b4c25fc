package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/clitest"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

// inDirWith makes a new current directory that holds files, given as name and content.
func inDirWith(t *testing.T, files ...string) {
	t.Chdir(t.TempDir())
	t.Setenv("GOPACKAGE", "")
	for pair := range slices.Chunk(files, 2) {
		must(t, os.MkdirAll(filepath.Dir(pair[0]), 0o777))
		must(t, os.WriteFile(pair[0], []byte(pair[1]), 0o666))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect runs a command line, and checks its status and what it says.
func expect(t *testing.T, status int, line string, says ...string) (stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	got := run(strings.Fields(line), &out, &errOut)
	lacks := func(s string) bool { return !strings.Contains(errOut.String(), s) }
	if got != status || out.Len() > 0 || slices.ContainsFunc(says, lacks) {
		t.Fatalf("kfdgen %s: status %d, want %d and %q\n%s%s", line, got, status, says, &out, &errOut)
	}
	return errOut.String()
}

func TestFullOutput(t *testing.T) { clitest.CheckFullOutput(t, run) }

func TestMisuse(t *testing.T) {
	for line, says := range map[string]string{
		"":                                  "at least one source",
		"K -- k.hip":                        "at least one source",
		"a.hip b.hip":                       "no Go identifier",
		"hsa k.hip":                         "needs the name hsa",
		"error k.hip":                       "needs the name error",
		"-targets sm_80 K k.hip":            "want a processor",
		"-targets gfx1100, K k.hip":         "want a processor",
		"-targets gfx1 K k.hip":             "gokfd knows no gfx1",
		"-skip ( K k.hip":                   "missing closing )",
		"-o k.txt K k.hip":                  "must end in .go",
		"-o k[1].go K k.hip":                "must end in .go",
		"K k.hip -o k.go":                   "-o is out of place",
		"K k.hip k.hip":                     "given twice",
		"K k.hsaco":                         "-x hip",
		"K k.hip -- --offload-arch=gfx1100": "give kfdgen -targets",
		"K k.hip -- -c":                     "not for the compiler",
	} {
		expect(t, cli.Usage, line, says)
	}
}

func TestFailuresBeforeCompiling(t *testing.T) {
	const own = "package own\n"
	inDirWith(t, "k.hip", "", "own.go", own, "dir.hip/a.go", "package a", "dir.hip/b.go", "package b")
	expect(t, cli.Failure, "K missing.hip", "missing.hip")
	expect(t, cli.Failure, "K dir.hip", "not a regular file")
	expect(t, cli.Failure, "-o missing/k.go K k.hip", "write missing/k.go")
	expect(t, cli.Failure, "-o dir.hip/k.go K k.hip", "set GOPACKAGE")
	expect(t, cli.Failure, "-cc ./missing K k.hip", "missing")
	expect(t, cli.Failure, "-o own.go K k.hip", "own.go was not written by kfdgen")
	if entries, err := os.ReadDir("."); err != nil || len(entries) != 3 {
		t.Errorf("the directory now holds %v, %v", entries, err)
	}
}

func TestPackage(t *testing.T) {
	inDirWith(t, "lib/a.go", "package blas", "lib/a_test.go", "package blas_test")
	check := func(output, want string) {
		t.Helper()
		if got, err := packageOf(output); got != want || err != nil {
			t.Errorf("%s is in package %q, %v; want %s", output, got, err, want)
		}
	}
	check("k.go", "main")
	check("lib/k.go", "blas")
	t.Setenv("GOPACKAGE", "other")
	check("lib/k.go", "other")
}

func TestDefaultTargetsCoverEveryProfile(t *testing.T) {
	for _, profile := range sim.Profiles() {
		name, _, _ := strings.Cut(profile, "-")
		for _, ecc := range []loader.Feature{loader.Off, loader.On} {
			device := loader.Target{Processor: name, SRAMECC: ecc}
			runs := slices.ContainsFunc(everyGPU(), func(code loader.Target) bool { return code.RunsOn(device) })
			if !runs && !strings.HasPrefix(name, "gfx117") {
				t.Errorf("none of %v runs on %v", everyGPU(), device)
			}
		}
	}
}
