package loader

import (
	"encoding/binary"
	"strings"

	"github.com/gokfd/gokfd/internal/plural"
)

// This file reads the few ELF64 structures that the loader needs, in place.
// debug/elf copies, is not hardened against hostile input, and would link a
// DWARF reader into every program.

var le = binary.LittleEndian

// Constants of the ELF specification and of LLVM's AMDGPUUsage.
const (
	elfMagic       = "\x7fELF"
	elfHeaderSize  = 64
	elfSegmentSize = 56
	elfSectionSize = 64
	elfSymbolSize  = 24
	elfRelaSize    = 24

	elfClass64      = 2
	elfLittleEndian = 1
	elfOSABIHSA     = 64
	etRel           = 1
	etDyn           = 3
	emAMDGPU        = 224

	ptLoad  = 1
	ptNote  = 4
	pfExec  = 1
	pfWrite = 2

	shtSymtab = 2
	shtRela   = 4
	shtNobits = 8
	shtRel    = 9
	shtDynsym = 11
	shtRelr   = 19

	shfAlloc      = 2
	shfCompressed = 0x800

	shnUndef  = 0
	shnAbs    = 0xfff1
	shnXindex = 0xffff
	sttObject = 1
	sttFunc   = 2
	stbWeak   = 2

	ntAMDGPUMetadata = 32
)

type elfFile struct {
	data              []byte
	osABI, abiVersion uint8
	typ, machine      uint16
	flags             uint32
}

type elfSegment struct {
	typ, flags                             uint32
	offset, addr, fileSize, memSize, align uint64
}

type elfSection struct {
	name, typ, link           uint32
	flags, addr, offset, size uint64
}

type elfSymbol struct {
	name        string
	typ, bind   uint8
	section     uint16
	value, size uint64
}

func hasMagic(data []byte, magic string) bool {
	return len(data) >= len(magic) && string(data[:len(magic)]) == magic
}

// slice returns size bytes of data at offset, or an error that names what.
func slice(data []byte, offset, size uint64, what string) ([]byte, error) {
	if !within(offset, size, uint64(len(data))) {
		return nil, invalid("truncated or damaged: %s needs %s at offset %d, but the data ends at %d", what, plural.Of(size, "byte"), offset, len(data))
	}
	return data[offset : offset+size : offset+size], nil
}

// within reports whether offset+size <= limit, without overflow.
func within(offset, size, limit uint64) bool { return offset <= limit && size <= limit-offset }

func openELF(data []byte) (elfFile, error) {
	if !hasMagic(data, elfMagic) {
		return elfFile{}, unknownFormat(data)
	}
	h, err := slice(data, 0, elfHeaderSize, "the ELF header")
	if err != nil {
		return elfFile{}, err
	}
	if h[4] != elfClass64 || h[5] != elfLittleEndian {
		return elfFile{}, invalid("not a 64-bit little-endian ELF file")
	}
	return elfFile{
		data: data, osABI: h[7], abiVersion: h[8],
		typ: le.Uint16(h[16:]), machine: le.Uint16(h[18:]), flags: le.Uint32(h[48:]),
	}, nil
}

// unknownFormat explains data that is not an ELF file.
func unknownFormat(data []byte) error {
	switch {
	case len(data) == 0:
		return invalid("the file is empty")
	case hasMagic(data, "BC\xc0\xde"):
		return unsupported("LLVM bitcode is not machine code; compile without -fgpu-rdc and -emit-llvm, or link it first")
	case hasMagic(data, "\x03\x02\x23\x07"):
		return unsupported("SPIR-V is not machine code; compile with --offload-arch set to the GPU's name")
	case hasMagic(data, "!<arch>\n"):
		return unsupported("a static library; extract an object file with ar")
	case isBundle(data):
		return invalid("an offload bundle where one code object is expected; Select opens bundles")
	}
	for _, magic := range []string{elfMagic, bundleMagic, compressedMagic} {
		if len(data) < len(magic) && hasMagic(data, magic[:len(data)]) {
			return invalid("truncated: the data ends after %s", plural.Of(len(data), "byte"))
		}
	}
	return invalid("neither a code object (ELF) nor an offload bundle: it starts with %q", data[:min(len(data), 16)])
}

func (f *elfFile) segments() ([]elfSegment, error) {
	count := uint64(le.Uint16(f.data[56:]))
	if size := le.Uint16(f.data[54:]); count > 0 && size != elfSegmentSize {
		return nil, invalid("program headers of %s, not %d", plural.Of(int(size), "byte"), elfSegmentSize)
	}
	table, err := slice(f.data, le.Uint64(f.data[32:]), count*elfSegmentSize, "the program header table")
	if err != nil {
		return nil, err
	}
	segments := make([]elfSegment, count)
	for i := range segments {
		b := table[i*elfSegmentSize:]
		segments[i] = elfSegment{
			typ: le.Uint32(b), flags: le.Uint32(b[4:]), offset: le.Uint64(b[8:]), addr: le.Uint64(b[16:]),
			fileSize: le.Uint64(b[32:]), memSize: le.Uint64(b[40:]), align: le.Uint64(b[48:]),
		}
	}
	return segments, nil
}

func (f *elfFile) sections() ([]elfSection, error) {
	const what = "the section header table"
	offset, count := le.Uint64(f.data[40:]), uint64(le.Uint16(f.data[60:]))
	if offset == 0 {
		return nil, invalid("the ELF file has no section headers; do not strip them")
	}
	if size := le.Uint16(f.data[58:]); size != elfSectionSize {
		return nil, invalid("section headers of %s, not %d", plural.Of(int(size), "byte"), elfSectionSize)
	}
	if count == 0 { // too many for the field: section 0 has the count
		first, err := slice(f.data, offset, elfSectionSize, what)
		if err != nil {
			return nil, err
		}
		count = min(le.Uint64(first[32:]), 1<<32)
	}
	table, err := slice(f.data, offset, count*elfSectionSize, what)
	if err != nil {
		return nil, err
	}
	sections := make([]elfSection, count)
	for i := range sections {
		b := table[i*elfSectionSize:]
		sections[i] = elfSection{
			name: le.Uint32(b), typ: le.Uint32(b[4:]), flags: le.Uint64(b[8:]), addr: le.Uint64(b[16:]),
			offset: le.Uint64(b[24:]), size: le.Uint64(b[32:]), link: le.Uint32(b[40:]),
		}
	}
	return sections, nil
}

// linked returns the content of the section with the given index.
func (f *elfFile) linked(sections []elfSection, index uint32, what string) ([]byte, error) {
	if uint64(index) >= uint64(len(sections)) {
		return nil, invalid("%s is section %d of %d", what, index, len(sections))
	}
	return slice(f.data, sections[index].offset, sections[index].size, what)
}

// named returns the first section with the name, or nil.
func (f *elfFile) named(name string) (*elfSection, error) { return f.prefixed(name + "\x00") }

// prefixed returns the first section whose name starts with prefix, or nil.
func (f *elfFile) prefixed(prefix string) (*elfSection, error) {
	sections, err := f.sections()
	if err != nil {
		return nil, err
	}
	return f.findPrefixed(sections, prefix)
}

// findPrefixed is prefixed for a caller that has the file's sections.
func (f *elfFile) findPrefixed(sections []elfSection, prefix string) (*elfSection, error) {
	index := uint32(le.Uint16(f.data[62:]))
	if index == shnXindex && len(sections) > 0 {
		index = sections[0].link
	}
	names, err := f.linked(sections, index, "the section name table")
	if err != nil {
		return nil, err
	}
	for i, s := range sections {
		if uint64(s.name) < uint64(len(names)) && hasMagic(names[s.name:], prefix) {
			return &sections[i], nil
		}
	}
	return nil, nil
}

// symbols reads the first symbol table of a type, if there is one.
func (f *elfFile) symbols(sections []elfSection, typ uint32) ([]elfSymbol, error) {
	for _, s := range sections {
		if s.typ != typ {
			continue
		}
		table, err := slice(f.data, s.offset, s.size, "the symbol table")
		if err != nil {
			return nil, err
		}
		names, err := f.linked(sections, s.link, "the symbol name table")
		if err != nil {
			return nil, err
		}
		return decodeSymbols(table, string(names))
	}
	return nil, nil
}

func decodeSymbols(table []byte, names string) ([]elfSymbol, error) {
	// Names may share their ends, but sharing without bound would make
	// reading them quadratic.
	budget := 16 * (len(names) + len(table))
	symbols := make([]elfSymbol, len(table)/elfSymbolSize)
	for i := range symbols {
		b := table[i*elfSymbolSize:]
		start := min(uint64(le.Uint32(b)), uint64(len(names)))
		name, _, ok := strings.Cut(names[start:], "\x00")
		if budget -= len(name); !ok || budget < 0 {
			return nil, invalid("symbol %d has a damaged name", i)
		}
		symbols[i] = elfSymbol{
			name: name, typ: b[4] & 0xf, bind: b[4] >> 4, section: le.Uint16(b[6:]),
			value: le.Uint64(b[8:]), size: le.Uint64(b[16:]),
		}
	}
	return symbols, nil
}

// metadataNotes returns the content of each metadata note. A linker that
// joins several object files leaves one note for each.
func (f *elfFile) metadataNotes(segments []elfSegment) ([][]byte, error) {
	var found [][]byte
	var total uint64
	for _, s := range segments {
		if s.typ != ptNote {
			continue
		}
		notes, err := slice(f.data, s.offset, s.fileSize, "a note segment")
		if err != nil {
			return nil, err
		}
		if total += s.fileSize; total > uint64(len(f.data)) {
			return nil, invalid("note segments overlap")
		}
		const headerSize = 12
		for len(notes) >= headerSize {
			nameSize, size := uint64(le.Uint32(notes)), uint64(le.Uint32(notes[4:]))
			start := headerSize + alignUp(nameSize, 4)
			content, err := slice(notes, start, size, "a note")
			if err != nil {
				return nil, err
			}
			if le.Uint32(notes[8:]) == ntAMDGPUMetadata && string(notes[headerSize:headerSize+nameSize]) == "AMDGPU\x00" {
				found = append(found, content)
			}
			notes = notes[min(alignUp(start+size, 4), uint64(len(notes))):]
		}
	}
	return found, nil
}

func alignUp(n, align uint64) uint64 { return (n + align - 1) &^ (align - 1) }
