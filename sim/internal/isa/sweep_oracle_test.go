//go:build oracle

package isa

import (
	"flag"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

var sweepAll = flag.Bool("sweep", false, "delete every barrier and wait of the corpus in turn, which takes minutes")

// TestOracleSweep takes the whole corpus in every optimised build. Unoptimised
// code has a wait for nearly every value, so of that it takes the committed sample.
func TestOracleSweep(t *testing.T) {
	if !*sweepAll {
		t.Skip("it runs only with -sweep")
	}
	testenv.Program(t, corpus.Clang)
	testenv.Tool(t, "rocm")
	testenv.Tool(t, "llvm23")
	tools, err := corpus.NewToolchain(t.Context(), corpusDir, testenv.ToolsDir())
	if err != nil {
		t.Fatal(err)
	}
	program, err := corpus.Load(corpusDir)
	if err != nil {
		t.Fatal(err)
	}
	var suites []*corpus.Suite
	for _, build := range corpus.Matrix() {
		if build.Level == "O0" {
			continue
		}
		s, err := tools.Suite(t.Context(), program, build)
		if err != nil {
			t.Fatal(err)
		}
		suites = append(suites, s)
	}
	sweepEach(t, append(suites, sampleAt(t, "O0")...))
}
