// Package corpus checks the runtime and the simulator with real kernels. It
// holds the launches of the kernels in testdata/corpus, a generator of random
// kernels, and the means to compile both for a GPU and for the host, whose
// results are the expected ones. docs/contributing/corpus.md describes it.
package corpus

//go:generate go run ../../cmd/corpus sample

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Program is HIP source and the launches that exercise it.
type Program struct {
	Source string
	Cases  []Case
}

// A Case is one launch of one kernel.
type Case struct {
	Kernel      string
	Grid, Block Dim // the grid counts workgroups
	LDS         int // dynamic bytes
	Args        []Arg
}

// A Dim is a size in three dimensions.
type Dim [3]int

// A Role says what a kernel does with an argument.
type Role int

// The roles.
const (
	Value     Role = iota // passed by value
	Input                 // a buffer that must come back unchanged
	Output                // a buffer that is compared with the host's
	Workspace             // a buffer whose final content depends on timing
)

// An Arg is a value, or a buffer and what it holds before the launch.
type Arg struct {
	Role      Role
	Type      Type
	Data      []byte
	Tolerance Tolerance
}

// A Result holds the final bytes of a case's buffers, by argument; a value's entry is nil.
type Result [][]byte

// units names the files of testdata/corpus, and gives each one's launches.
var units = []struct {
	name  string
	cases func(source) []Case
}{
	{"integer", integerCases},
	{"cooperative", cooperativeCases},
	{"atomics", atomicCases},
	{"numeric", numericCases},
	{"inference", inferenceCases},
	{"control", controlCases},
	{"lanes", laneCases},
	{"idioms", idiomCases},
	{"libm", libmCases},
}

// Load returns the named files of the corpus in dir as one program; with no
// names, all of them.
func Load(dir string, names ...string) (*Program, error) {
	p := new(Program)
	files := []string{"prelude.h"}
	for _, u := range units {
		if len(names) == 0 || slices.Contains(names, u.name) {
			files = append(files, u.name+".hip")
			p.Cases = append(p.Cases, u.cases(newSource(0))...)
		}
	}
	if len(files) <= len(names) {
		return nil, fmt.Errorf("the corpus does not have all of %q", names)
	}
	var err error
	p.Source, err = concatenate(dir, files...)
	return p, err
}

// concatenate joins source files, keeping their names for the compiler's messages.
func concatenate(dir string, files ...string) (string, error) {
	var all strings.Builder
	for _, name := range files {
		text, err := os.ReadFile(filepath.Join(dir, filepath.FromSlash(name)))
		if err != nil {
			return "", err
		}
		// A checkout on Windows may have changed the line endings.
		fmt.Fprintf(&all, "#line 1 %q\n%s", name, strings.ReplaceAll(string(text), "\r\n", "\n"))
	}
	return all.String(), nil
}

// Jobs encodes launches as testdata/corpus/harness/job.h reads them.
func Jobs(cases []Case, wave int) []byte {
	var b []byte
	numbers := func(ns ...int) {
		for _, n := range ns {
			b = binary.LittleEndian.AppendUint32(b, uint32(n))
		}
	}
	for _, c := range cases {
		numbers(len(c.Kernel))
		b = append(b, c.Kernel...)
		numbers(wave)
		numbers(c.Grid[:]...)
		numbers(c.Block[:]...)
		numbers(c.LDS, len(c.Args))
		for _, a := range c.Args {
			buffer := 1
			if a.Role == Value {
				buffer = 0
			}
			numbers(buffer, len(a.Data))
			b = append(b, a.Data...)
		}
	}
	return b
}

// Results splits what a program wrote in answer to [Jobs].
func Results(cases []Case, output []byte) ([]Result, error) {
	results := make([]Result, len(cases))
	for i, c := range cases {
		results[i] = make(Result, len(c.Args))
		for j, a := range c.Args {
			if a.Role == Value {
				continue
			}
			if len(output) < len(a.Data) {
				return nil, fmt.Errorf("the output ends within the result of %s", c.Kernel)
			}
			results[i][j], output = output[:len(a.Data)], output[len(a.Data):]
		}
	}
	if len(output) != 0 {
		return nil, fmt.Errorf("%d bytes follow the last result", len(output))
	}
	return results, nil
}
