package loader

import (
	"errors"
	"fmt"
	"math"
	"sort"
)

const pageSize = 4096

// A segment is the part of the image that one PT_LOAD takes from the file.
type segment struct {
	offset     uint64
	data       []byte
	executable bool
	writable   bool
}

// The relocations that a linked code object may hold (R_AMDGPU_*).
const (
	relNone       = 0
	relAbs32Lo    = 1
	relAbs32Hi    = 2
	relAbs64      = 3
	relAbs32      = 6
	relRelative64 = 13
)

type relocation struct {
	typ      uint32
	absolute bool   // value does not move with the image
	offset   uint64 // of the place
	value    uint64 // the symbol plus the addend
}

func (c *CodeObject) readSegments(f *elfFile, segments []elfSegment) error {
	c.ImageAlign = pageSize
	for _, s := range segments {
		if s.typ != ptLoad {
			continue
		}
		data, err := slice(f.data, s.offset, s.fileSize, "a loadable segment")
		switch {
		case err != nil:
			return err
		case s.fileSize > s.memSize, s.addr < c.ImageSize, s.addr+s.memSize < s.addr:
			return invalid("the segment at %#x overlaps another, or has a wrong size", s.addr)
		case s.align&(s.align-1) != 0, s.align > MaxImageSize:
			return invalid("the segment at %#x has alignment %d", s.addr, s.align)
		case s.addr+s.memSize > MaxImageSize:
			return tooLarge("the loaded image", s.addr+s.memSize, MaxImageSize)
		}
		c.ImageSize, c.ImageAlign = s.addr+s.memSize, max(c.ImageAlign, s.align)
		if len(data) > 0 {
			c.DataSize = s.addr + s.fileSize
			c.segments = append(c.segments, segment{s.addr, data, s.flags&pfExec != 0, s.flags&pfWrite != 0})
		}
	}
	if len(c.segments) == 0 {
		return invalid("the code object has no loadable segment")
	}
	// A runtime stages DataSize bytes, so a small file must not make it large.
	const maxGaps = 64 << 20
	if c.DataSize > uint64(len(f.data))+maxGaps {
		return invalid("a file of %d bytes has data at address %#x", len(f.data), c.DataSize)
	}
	return nil
}

// segmentAt returns the segment that holds size bytes at an offset in the
// image, or nil.
func (c *CodeObject) segmentAt(offset, size uint64) *segment {
	i := sort.Search(len(c.segments), func(i int) bool { return c.segments[i].offset > offset }) - 1
	if i < 0 || !within(offset-c.segments[i].offset, size, uint64(len(c.segments[i].data))) {
		return nil
	}
	return &c.segments[i]
}

func (c *CodeObject) readRelocations(f *elfFile, sections []elfSection, symbols []elfSymbol) error {
	var total uint64
	for _, s := range sections {
		switch {
		case s.flags&shfAlloc == 0: // what the linker has applied already
			continue
		case s.typ == shtRel, s.typ == shtRelr:
			return unsupported("relocations without addends; link without -z rel and --pack-dyn-relocs")
		case s.typ != shtRela:
			continue
		}
		table, err := slice(f.data, s.offset, s.size, "the relocation table")
		if err != nil {
			return err
		}
		if total += s.size; total > uint64(len(f.data)) || s.size%elfRelaSize != 0 {
			return invalid("a relocation table has a wrong size")
		}
		for ; len(table) > 0; table = table[elfRelaSize:] {
			r := relocation{offset: le.Uint64(table), typ: le.Uint32(table[8:]), value: le.Uint64(table[16:])}
			if r.typ == relNone {
				continue
			}
			if c.segmentAt(r.offset, 1) == nil {
				return invalid("the relocation at %#x lies outside the file's data", r.offset)
			}
			if err := r.resolve(symbols, le.Uint32(table[12:])); err != nil {
				return err
			}
			if err := c.addRelocation(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// resolve adds the value of the symbol with the given index.
func (r *relocation) resolve(symbols []elfSymbol, index uint32) error {
	if r.typ == relRelative64 {
		return nil
	}
	if uint64(index) >= uint64(len(symbols)) {
		return invalid("the relocation at %#x refers to symbol %d of %d", r.offset, index, len(symbols))
	}
	switch s := &symbols[index]; {
	case s.section != shnUndef:
		r.value += s.value
		r.absolute = s.section == shnAbs
	case index == 0, s.bind == stbWeak:
		r.absolute = true
	default:
		return fmt.Errorf("%w %.200q: define it, or link the code that does into this code object", ErrUndefined, Demangle(s.name))
	}
	return nil
}

func (c *CodeObject) addRelocation(r relocation) error {
	var size uint64
	switch r.typ {
	case relAbs64, relRelative64:
		size = 8
	case relAbs32, relAbs32Lo, relAbs32Hi:
		size = 4
	default:
		return unsupported("relocation type %d at %#x, which a linker should have resolved", r.typ, r.offset)
	}
	if !within(r.offset, size, c.ImageSize) {
		return invalid("the relocation at %#x lies outside the image", r.offset)
	}
	c.DataSize = max(c.DataSize, r.offset+size)
	c.relocations = append(c.relocations, r)
	return nil
}

// Release drops the references to the bytes that the code object was parsed from,
// which may then be unmapped or collected. Every method except
// [CodeObject.WriteImage] still works. Release must not run at the same time as
// another method.
func (c *CodeObject) Release() { c.file, c.segments, c.relocations = nil, nil, nil }

// WriteImage fills dst with the image as it must be at the GPU address base.
// It writes every byte of dst and reads none. dst holds at least DataSize
// bytes; if it is shorter than ImageSize, the caller zeroes the rest of the
// GPU's copy.
func (c *CodeObject) WriteImage(dst []byte, base uint64) error {
	if c.segments == nil {
		return errors.New("the code object has been released, or was not parsed")
	}
	if uint64(len(dst)) < c.DataSize {
		return fmt.Errorf("the image needs %d bytes, and the buffer has %d", c.DataSize, len(dst))
	}
	if base&(c.ImageAlign-1) != 0 {
		return fmt.Errorf("the image's address %#x is not a multiple of %d", base, c.ImageAlign)
	}
	var end uint64
	for _, s := range c.segments {
		clear(dst[end:s.offset])
		end = s.offset + uint64(copy(dst[s.offset:], s.data))
	}
	clear(dst[end:])
	for _, r := range c.relocations {
		value, place := r.value, dst[r.offset:]
		if !r.absolute {
			value += base
		}
		switch r.typ {
		case relAbs64, relRelative64:
			le.PutUint64(place, value)
		case relAbs32Hi:
			le.PutUint32(place, uint32(value>>32))
		case relAbs32Lo:
			le.PutUint32(place, uint32(value))
		case relAbs32:
			if value > math.MaxUint32 {
				return unsupported("the 32-bit relocation at %#x cannot hold the address %#x", r.offset, value)
			}
			le.PutUint32(place, uint32(value))
		}
	}
	return nil
}
