package modeltest

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// quickPrograms is enough to use each machine and each hazard.
const quickPrograms = 18

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first program")
	programs  = flag.Uint64("programs", quickPrograms, "how many programs to run, with consecutive seeds")
	length    = flag.Int("steps", 300, "the steps of a program, over all its goroutines")
	shown     = flag.Int("history", 40, "how many of the last calls a failure prints")
)

func TestRandomPrograms(t *testing.T) {
	var completed tally
	var own machine
	if onRealDriver {
		own = realMachine(t)
	}
	ran := 0
	for seed := *firstSeed; seed < *firstSeed+*programs; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			ran++
			s := newScenario(seed)
			if onRealDriver {
				s = s.on(own)
			}
			t.Cleanup(func() { // after the simulator has had its say
				if t.Failed() {
					t.Logf("%v\nrepeat it with: go test ./hsa/internal/modeltest -run Random -seed %d -programs 1 -steps %d -count 20", s, seed, *length)
				}
			})
			runProgram(t, s, &completed)
		})
	}
	ranQuickPrograms := *firstSeed == 0 && ran >= quickPrograms && !onRealDriver
	for _, op := range operations {
		count := completed.count(op.name)
		if testing.Verbose() {
			t.Logf("%7d %s", count, op.name)
		}
		if count == 0 && ranQuickPrograms && !t.Failed() {
			t.Errorf("no program completed the operation %q", op.name)
		}
	}
}

// The comparison is by name alone, so it misses a new method that is named like
// an old one.
func TestProgramsMakeEveryCall(t *testing.T) {
	used := map[string]bool{"Error": true, "Unwrap": true, "String": true} // by way of fmt and errors
	inspect(t, "*_test.go", func(_ string, n ast.Node) {
		if selector, ok := n.(*ast.SelectorExpr); ok {
			used[selector.Sel.Name] = true
		}
	})
	calls := 0
	inspect(t, "../../*.go", func(path string, n ast.Node) {
		f, ok := n.(*ast.FuncDecl)
		arithmetic := filepath.Base(path) == "half.go" // which has nothing to do with a runtime
		if !ok || arithmetic || strings.HasSuffix(path, "_test.go") || !isPublic(f) {
			return
		}
		calls++
		if !used[f.Name.Name] {
			t.Errorf("no program calls %s, of %s: add an entry to operations", f.Name, filepath.Base(path))
		}
	})
	if calls == 0 {
		t.Error("package hsa was not found")
	}
}

func inspect(t *testing.T, pattern string, visit func(path string, n ast.Node)) {
	paths, err := filepath.Glob(pattern)
	simtest.Must(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		simtest.Must(t, err)
		for n := range ast.Preorder(file) {
			visit(path, n)
		}
	}
}

func isPublic(f *ast.FuncDecl) bool {
	if f.Recv != nil {
		for n := range ast.Preorder(f.Recv.List[0].Type) {
			if receiver, ok := n.(*ast.Ident); ok {
				return receiver.IsExported() && f.Name.IsExported()
			}
		}
	}
	return f.Name.IsExported()
}
