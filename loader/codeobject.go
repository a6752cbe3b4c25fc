package loader

import (
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/loader/internal/lines"
)

// A CodeObject is one parsed code object (hsaco file). It comes from [Select] or
// [Parse], and needs no closing. It refers to the bytes that it was parsed from,
// which must not change while [CodeObject.WriteImage] may be called. Treat its
// fields as read-only. It is then safe for concurrent use, except for
// [CodeObject.Release].
type CodeObject struct {
	Version   int // 4, 5 or 6
	Target    Target
	Kernels   []Kernel // in the file's order, with init and fini kernels
	Variables []Variable

	// Unit is the [Entry.Unit] of the entry that [Select] chose.
	Unit int

	// PrintfFormats holds the amdhsa.printf entries, to which the records of
	// buffered printf refer.
	PrintfFormats []string

	// ImageSize is how many bytes of GPU memory the loaded code takes. Only the first
	// DataSize bytes can be other than zero. The image's address must be a multiple of
	// ImageAlign, which is at least 4096.
	ImageSize, DataSize, ImageAlign uint64

	segments    []segment
	relocations []relocation
	file        []byte
	kernels     nameIndex
	variables   nameIndex
	functions   []function
	lines       lines.Table
}

// A Variable is a __device__, __constant__ or __managed__ variable.
type Variable struct {
	Name   string // as linked: mangled, for C++
	Offset uint64 // of its value in the image
	Size   uint64

	// A kernel reaches a managed variable through a pointer, which is at PointerOffset
	// in the image. [CodeObject.WriteImage] sets it to point to the value at Offset.
	Managed       bool
	PointerOffset uint64
}

// Parse parses one code object, whatever its target. [Select] also takes
// bundles, and checks the target.
func Parse(data []byte) (*CodeObject, error) {
	f, err := openELF(data)
	if err != nil {
		return nil, err
	}
	c := &CodeObject{Version: int(f.abiVersion) + 2, Target: targetFromFlags(f.flags), file: data}
	if err := c.checkHeader(&f); err != nil {
		return nil, err
	}
	segments, err := f.segments()
	if err != nil {
		return nil, err
	}
	if err := c.readSegments(&f, segments); err != nil {
		return nil, err
	}
	sections, err := f.sections()
	if err != nil {
		return nil, err
	}
	symbols, err := f.symbols(sections, shtDynsym)
	if err != nil {
		return nil, err
	}
	if err := c.readRelocations(&f, sections, symbols); err != nil {
		return nil, err
	}
	notes, err := f.metadataNotes(segments)
	if err != nil {
		return nil, err
	}
	if len(notes) == 0 {
		return nil, invalid("the code object has no AMDGPU metadata note")
	}
	m := metadataReader{object: c}
	for _, note := range notes {
		if err := m.read(note); err != nil {
			return nil, err
		}
	}
	if err := c.bindKernels(&f, sections, symbols); err != nil {
		return nil, err
	}
	if err := c.readVariables(symbols); err != nil {
		return nil, err
	}
	c.readDebug(&f, sections, symbols)
	return c, nil
}

func (c *CodeObject) checkHeader(f *elfFile) error {
	switch {
	case f.machine != emAMDGPU:
		return invalid("an ELF file for machine %d, not for an AMD GPU", f.machine)
	case f.osABI != elfOSABIHSA:
		return unsupported("code for OS ABI %d; compile for amdgcn-amd-amdhsa", f.osABI)
	case c.Version < 4 || c.Version > 6:
		return unsupported("code object version %d; compile with -mcode-object-version=4, 5 or 6", c.Version)
	case f.typ == etRel:
		return unsupported("an object file that is not linked; link it with ld.lld -shared")
	case f.typ != etDyn:
		return invalid("ELF type %d is not a shared object", f.typ)
	case strings.HasSuffix(c.Target.Processor, "-generic") && (c.Version < 6 || f.flags>>flagsGenericShift == 0):
		return invalid("code for %s needs code object version 6 and a generic version", c.Target.Processor)
	}
	return nil
}

// descriptorSuffix turns a kernel's name into its descriptor's.
const descriptorSuffix = ".kd"

// bindKernels finds and decodes each kernel's descriptor.
func (c *CodeObject) bindKernels(f *elfFile, sections []elfSection, symbols []elfSymbol) error {
	c.kernels.exact = make(map[string]int, len(c.Kernels))
	descriptors := make(map[string]uint64, len(c.Kernels))
	add := func(symbols []elfSymbol) {
		for i := range symbols {
			if s := &symbols[i]; s.section != shnUndef && strings.HasSuffix(s.name, descriptorSuffix) {
				descriptors[s.name] = s.value
			}
		}
	}
	add(symbols)
	if len(descriptors) < len(c.Kernels) { // hidden kernels are not exported
		local, err := f.symbols(sections, shtSymtab)
		if err != nil {
			return err
		}
		add(local)
	}
	for i := range c.Kernels {
		k := &c.Kernels[i]
		offset, ok := descriptors[k.symbol]
		if !ok {
			return invalid("kernel %.200q has no descriptor symbol %.200q", k.Name, k.symbol)
		}
		if c.kernels.exact[k.Name] = i; len(c.kernels.exact) != i+1 {
			return invalid("two kernels are named %.200q", k.Name)
		}
		if err := c.readDescriptor(k, offset); err != nil {
			return fmt.Errorf("kernel %.200q: %w", k.Name, err)
		}
	}
	return nil
}

func (c *CodeObject) readVariables(symbols []elfSymbol) error {
	// A managed variable is two symbols: x is the pointer, and x.managed has
	// the size and the first value.
	const managedSuffix = ".managed"
	c.variables.exact = map[string]int{}
	var managed []*elfSymbol
	for i := range symbols {
		s := &symbols[i]
		if s.typ != sttObject || s.section == shnUndef || s.section == shnAbs ||
			strings.HasSuffix(s.name, descriptorSuffix) || strings.HasPrefix(s.name, "__hip_cuid_") {
			continue
		}
		if !within(s.value, s.size, c.ImageSize) {
			return invalid("variable %.200q lies outside the image", s.name)
		}
		if strings.HasSuffix(s.name, managedSuffix) {
			managed = append(managed, s)
			continue
		}
		c.variables.exact[s.name] = len(c.Variables)
		c.Variables = append(c.Variables, Variable{Name: s.name, Offset: s.value, Size: s.size})
	}
	for _, s := range managed {
		i, ok := c.variables.exact[strings.TrimSuffix(s.name, managedSuffix)]
		if !ok || c.Variables[i].Size != 8 || c.Variables[i].Managed {
			return invalid("managed variable %.200q has no pointer", s.name)
		}
		v := &c.Variables[i]
		*v = Variable{Name: v.Name, Offset: s.value, Size: s.size, Managed: true, PointerOffset: v.Offset}
		if err := c.addRelocation(relocation{typ: relRelative64, offset: v.PointerOffset, value: v.Offset}); err != nil {
			return err
		}
	}
	return nil
}
