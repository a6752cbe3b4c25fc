package loader

import (
	"bytes"
	"fmt"

	"github.com/gokfd/gokfd/internal/peek"
)

// A function is the code of a kernel or of a device function.
type function struct {
	name         string
	offset, size uint64
}

// readDebug keeps what [CodeObject.Source] needs. Code runs without it, so damage
// here is no error.
func (c *CodeObject) readDebug(f *elfFile, sections []elfSection, symbols []elfSymbol) {
	c.lines.Programs = f.copyOf(sections, ".debug_line\x00")
	if c.lines.Programs != nil {
		c.lines.Strings = f.copyOf(sections, ".debug_line_str\x00")
		if all, _ := f.symbols(sections, shtSymtab); all != nil { // with the device functions
			symbols = all
		}
	}
	c.functions = make([]function, 0, len(c.Kernels))
	for i := range symbols {
		if s := &symbols[i]; s.typ == sttFunc {
			c.functions = append(c.functions, function{s.name, s.value, s.size})
		}
	}
}

// copyOf returns a copy of a section, or nil if it is absent, compressed or damaged.
func (f *elfFile) copyOf(sections []elfSection, prefix string) []byte {
	s, _ := f.findPrefixed(sections, prefix)
	if s == nil || s.flags&shfCompressed != 0 {
		return nil
	}
	data, _ := slice(f.data, s.offset, s.size, prefix)
	return bytes.Clone(data)
}

// Source says where the instruction at an offset in the image came from: its
// function's name as linked, and "FILE:LINE". Either is empty if it is not known.
// Lines, and the names of functions other than kernels, are known only if the code
// was built with -g or -gline-tables-only, and without -gz.
func (c *CodeObject) Source(offset uint64) (function, source string) {
	for _, f := range c.functions {
		if offset-f.offset < f.size {
			function = f.name
		}
	}
	if file, line := c.lines.Find(offset); line > 0 {
		source = fmt.Sprintf("%s:%d", file, line)
	}
	return function, source
}

func init() {
	peek.DebugFile = func(object any) []byte { return object.(*CodeObject).debugFile() }
}

// debugFile is [peek.DebugFile].
func (c *CodeObject) debugFile() []byte {
	if c.lines.Programs == nil {
		return nil
	}
	return c.file
}
