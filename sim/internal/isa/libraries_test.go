//go:build oracle

package isa

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// libraryFiles has patterns for the files of the Debian 13 system that hold GPU code.
// A sample reads only the first.
var libraryFiles = []string{
	suite.Lib + "/librocrand.so.1",
	suite.Lib + "/librocblas.so.0",
	suite.Lib + "/rocblas/*/library/*co",
	suite.Lib + "/ggml/backends0/libggml-hip.so",
	"/usr/libexec/rocm/librocprim-tests/test_*",
	"/usr/libexec/rocm/librocrand1-tests/test_rocrand_kernel_*",
	"/usr/libexec/rocm/librocfft0-tests/rocfft-test",
}

// TestOracleLibrariesUseNoMissingOpcode reads all the code that libraries ship
// for our targets, of which their tests run only a part.
func TestOracleLibrariesUseNoMissingOpcode(t *testing.T) {
	patterns := libraryFiles
	if !suite.Whole(t) {
		patterns = patterns[:1]
	}
	root := filepath.Dir(suite.Path(t, "/.stamp"))
	found := map[*asm.Set]*census{}
	for _, pattern := range patterns {
		files, _ := filepath.Glob(root + pattern) // the patterns are well formed
		if len(files) == 0 {
			t.Errorf("no file matches %s", pattern)
		}
		for _, file := range files {
			if err := takeCensus(file, found); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
	if len(found) < 7 {
		t.Errorf("the files have code for %d instruction sets, want 7", len(found))
	}
	for set, c := range found {
		t.Logf("%s: %d instructions, with %d opcodes", set.Name, c.instructions, len(c.users))
		implemented := Opcodes(set)
		for _, name := range slices.Sorted(maps.Keys(c.users)) {
			if !implemented[name] {
				t.Errorf("%s lacks %s, which %s uses", set.Name, name, c.users[name])
			}
		}
	}
}

// A census is what was found of one instruction set.
type census struct {
	instructions int
	users        map[string]string // for each opcode, a function that has it
}

func takeCensus(file string, found map[*asm.Set]*census) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if !bytes.Contains(data, []byte("amdgcn-amd-amdhsa")) {
		return nil // a test of host code
	}
	for entries, err := range loader.Bundles(data) {
		if err != nil {
			return err
		}
		for _, entry := range entries {
			set, err := asm.ForTarget(entry.Target.Processor)
			if err != nil {
				continue // not a target of ours
			}
			if found[set] == nil {
				found[set] = &census{users: map[string]string{}}
			}
			if err := found[set].addObject(set, entry.Data); err != nil {
				return fmt.Errorf("%v: %w", entry.Target, err)
			}
		}
	}
	return nil
}

// addObject decodes each function of a code object, up to the next one: those
// in assembly have no size.
func (c *census) addObject(set *asm.Set, object []byte) error {
	f, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return err
	}
	symbols, err := f.Symbols()
	if errors.Is(err, elf.ErrNoSymbols) {
		symbols, err = f.DynamicSymbols()
	}
	if err != nil {
		return err
	}
	symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC })
	slices.SortFunc(symbols, func(a, b elf.Symbol) int { return int(a.Value) - int(b.Value) })
	for i, s := range symbols {
		text := f.Sections[s.Section]
		end := text.Addr + text.Size
		if i+1 < len(symbols) {
			end = min(end, symbols[i+1].Value)
		}
		code := object[text.Offset+s.Value-text.Addr:][:end-s.Value]
		if err := c.addFunction(set, s.Name, code); err != nil {
			return err
		}
	}
	return nil
}

func (c *census) addFunction(set *asm.Set, name string, code []byte) error {
	for at := 0; at < len(code); {
		if binary.LittleEndian.Uint32(code[at:]) == 0 { // the linker's padding
			at += 4
			continue
		}
		in, err := set.Decode(code[at:], set.Family == asm.GFX9)
		if err != nil {
			return fmt.Errorf("%s+%#x: %w", name, at, err)
		}
		c.instructions++
		for part := in; part != nil; part = part.Second {
			if _, seen := c.users[part.Name]; !seen {
				c.users[part.Name] = name
			}
		}
		at += in.Size
	}
	return nil
}
