package loader_test

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/loader"
)

//go:generate go run ../internal/cmd/gencode -targets gfx1100 -compiler clang -compress -o ../testdata/mistakes/bugs-dwarf4.bundle ../testdata/mistakes/bugs.hip -g -gdwarf-4 -gline-tables-only

func withLines(t testing.TB, bundle string) *loader.CodeObject {
	t.Helper()
	objects, err := loader.Select(testenv.Testdata(t, "mistakes/"+bundle), loader.Target{Processor: "gfx1100"})
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

// lineRows returns the rows of a file's one line table, as debug/dwarf reads them.
func lineRows(t *testing.T, file []byte) (rows []dwarf.LineEntry) {
	t.Helper()
	f, err := elf.NewFile(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	data, err := f.DWARF()
	if err != nil {
		t.Fatal(err)
	}
	unit, err := data.Reader().Next()
	if err != nil {
		t.Fatal(err)
	}
	table, err := data.LineReader(unit)
	if err != nil {
		t.Fatal(err)
	}
	for row := (dwarf.LineEntry{}); table.Next(&row) == nil; {
		rows = append(rows, row)
	}
	return rows
}

func TestSourceAgreesWithDebugDWARF(t *testing.T) {
	for bundle, wantFile := range map[string]string{"bugs.bundle": "bugs.hip:", "bugs-dwarf4.bundle": "../testdata/mistakes/bugs.hip:"} {
		c := withLines(t, bundle)
		rows := lineRows(t, peek.DebugFile(c))
		c.Release()
		compared := 0
		for i, row := range rows {
			for pc := row.Address; !row.EndSequence && pc < rows[i+1].Address; pc += 4 {
				function, got := c.Source(pc)
				agrees := strings.HasSuffix(got, fmt.Sprintf("%s:%d", path.Base(row.File.Name), row.Line))
				if agrees == (row.Line == 0) || row.Line == 0 && got != "" {
					t.Fatalf("%s: %#x is in %q at %q, and debug/dwarf says %s:%d", bundle, pc, function, got, row.File.Name, row.Line)
				}
				if function != "" && strings.HasPrefix(got, wantFile) { // rows also cover the padding between functions
					compared++
				}
			}
		}
		if compared < 200 {
			t.Errorf("%s: only %d words are from %s", bundle, compared, wantFile)
		}
		if function, source := c.Source(0); function != "" || source != "" {
			t.Errorf("%s: the ELF header is in %q at %q", bundle, function, source)
		}
	}
}

func TestSourceWithoutLines(t *testing.T) {
	c, err := loader.Parse(vecadd.Code("gfx1100"))
	if err != nil {
		t.Fatal(err)
	}
	k := c.Kernels[0]
	function, source := c.Source(k.DescriptorOffset + uint64(k.Descriptor.EntryOffset))
	if function != k.Name || source != "" || peek.DebugFile(c) != nil {
		t.Errorf("the entry of %s is in %q at %q, with a debug file of %d bytes", k.Name, function, source, len(peek.DebugFile(c)))
	}
}

func TestDamagedLinesHarmNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, bundle := range []string{"bugs.bundle", "bugs-dwarf4.bundle"} {
		whole := withLines(t, bundle)
		f, err := elf.NewFile(bytes.NewReader(peek.DebugFile(whole)))
		if err != nil {
			t.Fatal(err)
		}
		table := f.Section(".debug_line")
		k := whole.Kernels[len(whole.Kernels)-1]
		for range 1000 {
			file := slices.Clone(peek.DebugFile(whole))
			for range 3 { // mostly in the header
				file[table.Offset+random.Uint64N(1+random.Uint64N(table.Size))/2] = byte(random.Uint32() >> (8 * random.IntN(5)))
			}
			c, err := loader.Parse(file)
			if err != nil {
				t.Fatal(err)
			}
			if function, _ := c.Source(k.DescriptorOffset + uint64(k.Descriptor.EntryOffset)); function != k.Name {
				t.Fatalf("the entry of %s is in %q", k.Name, function)
			}
		}
	}
}
