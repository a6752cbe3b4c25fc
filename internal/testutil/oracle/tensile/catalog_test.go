//go:build oracle

package tensile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
)

const libraryDir = suite.Lib + "/rocblas/2.47.0/library/"

// A solution is what rocBLAS's catalog says about one kernel.
type solution struct {
	Name        string
	ProblemType struct {
		OperationIdentifier     string // "Contraction_l_Alik_BjlkC_Cijk_Dijk"
		AType, DType            string
		HighPrecisionAccumulate bool
		UseInitialStridesAB     bool
		UseInitialStridesCD     bool
		StridedBatched          bool // if not, the kernel takes arrays of pointers
	}
	ProblemPredicate struct {
		Value []predicate
	}
	SizeMapping struct {
		WorkGroup             [3]int // the last is how many of its parts share a sum
		MacroTile             [3]int // what a workgroup computes of D
		DepthU                int    // the terms that one turn of the main loop sums
		GlobalSplitU          int    // the workgroups that share a sum
		GlobalAccumulation    accumulation
		WorkspaceSizePerElemC int // in bytes
		StaggerU              int
		StaggerStrideShift    int
		WorkGroupMapping      int
		PersistentKernel      int // if not 0, a workgroup loops over tiles
	}
}

// An accumulation says where the workgroups that share a sum leave their parts.
type accumulation int

const (
	inResult      accumulation = iota // added to D, which already holds beta·C
	inOneBuffer                       // added to a workspace of the compute type
	inManyBuffers                     // each in its own part of such a workspace
)

// A predicate is a condition on the problems that a kernel takes.
type predicate struct {
	Type  string
	Index int
	Value any
}

// demand returns the number in a kernel's predicate, or otherwise if it has none such.
func (s *solution) demand(kind string, index, otherwise int) int {
	for _, p := range s.ProblemPredicate.Value {
		if value, ok := p.Value.(float64); ok && p.Type == kind && p.Index == index {
			return int(value)
		}
	}
	return otherwise
}

// A catalog maps kernels' names to their solutions, still in MessagePack:
// decoding all 57,000 would take longer than a sample's products.
type catalog map[string][]byte

func readCatalog(t *testing.T) catalog {
	data, err := os.ReadFile(suite.Path(t, libraryDir+"TensileLibrary.dat"))
	simtest.Must(t, err)
	count, rest, err := msgp.ReadArrayHeaderBytes(msgp.Locate("solutions", data))
	simtest.Must(t, err)
	c := make(catalog)
	for range count {
		entry := rest
		rest, err = msgp.Skip(entry)
		simtest.Must(t, err)
		name, _, err := msgp.ReadStringBytes(msgp.Locate("name", entry))
		simtest.Must(t, err)
		c[name] = entry[:len(entry)-len(rest)]
	}
	return c
}

func (c catalog) solution(name string) (*solution, error) {
	var text bytes.Buffer
	if _, err := msgp.UnmarshalAsJSON(&text, c[name]); err != nil {
		return nil, err
	}
	s := new(solution)
	if err := json.Unmarshal(text.Bytes(), s); err != nil {
		return nil, fmt.Errorf("read the kernel's entry in the catalog: %w", err)
	}
	// Some entries for gfx90a say that the parts go to D, and yet ask for a
	// workspace. Their kernels add to the workspace.
	if m := &s.SizeMapping; m.GlobalAccumulation == inResult && m.WorkspaceSizePerElemC > 0 {
		m.GlobalAccumulation = inOneBuffer
	}
	return s, nil
}
