// Package symbols finds the function and the source line of an instruction, for
// the simulator's reports. Nothing that runs a kernel depends on it.
package symbols

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/cxxname"
)

// An Object is what is known of one code object. Its addresses count from the
// start of the image. The zero value knows nothing.
type Object struct {
	functions []function
	dwarf     *dwarf.Data // nil without -g
}

type function struct {
	name       string
	addr, size uint64
}

// A Frame is a place in a function.
type Frame struct {
	Function string // empty if unknown
	File     string
	Line     int // 0 if unknown
}

// Source returns "FILE:LINE", or nothing if the line is not known.
func (f Frame) Source() string {
	if f.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// OwnSource returns the innermost "FILE:LINE" outside the headers of HIP and of the
// compiler, or else the innermost of all, or nothing.
func OwnSource(frames []Frame) (source string) {
	for _, f := range frames {
		if f.Line != 0 && !isSystemHeader(f.File) {
			return f.Source()
		}
		source = cmp.Or(source, f.Source())
	}
	return source
}

func isSystemHeader(file string) bool {
	directories := []string{"/include/hip/", "/include/c++/", "/lib/clang/"}
	return slices.ContainsFunc(directories, func(d string) bool { return strings.Contains(file, d) })
}

// HasLines reports whether the code object has debug information.
func (o *Object) HasLines() bool { return o.dwarf != nil }

// FromFile reads a code object's file. It returns nil if that is damaged.
func FromFile(file []byte) (o *Object) {
	defer func() {
		if recover() != nil { // debug/elf may panic on a damaged file
			o = nil
		}
	}()
	f, err := elf.NewFile(bytes.NewReader(file))
	if err != nil {
		return nil
	}
	symbols, err := f.Symbols()
	if err != nil {
		symbols, _ = f.DynamicSymbols() // lines are worth having even with no names
	}
	o = new(Object)
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC {
			o.functions = append(o.functions, function{s.Name, s.Value, s.Size})
		}
	}
	o.dwarf, _ = f.DWARF()
	return o
}

// Function returns the C++ name of the function that holds an address, or nothing.
// One written in assembly may have no size, and then reaches to the next.
func (o *Object) Function(addr uint64) string {
	var last function
	for _, f := range o.functions {
		if f.addr <= addr && (last.name == "" || f.addr > last.addr) {
			last = f
		}
	}
	if last.size > 0 && addr-last.addr >= last.size {
		return ""
	}
	return cxxname.Demangle(last.name)
}

// Frames returns the place of the instruction at an address, and then that of each
// call through which it was inlined. There is always one.
func (o *Object) Frames(addr uint64) []Frame {
	frames := o.debugFrames(addr)
	if len(frames) == 0 {
		frames = []Frame{{}}
	}
	if name := o.Function(addr); name != "" { // with -gline-tables-only, DWARF lacks its types
		frames[len(frames)-1].Function = name
	}
	return frames
}
