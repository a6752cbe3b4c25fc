package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"strings"
)

// HeaderSize is the length of the ELF header, with which a loaded image starts.
const HeaderSize = 64

// IsHeader reports whether some bytes start as a code object does.
func IsHeader(b []byte) bool {
	const machineOffset = 18
	return len(b) >= HeaderSize && bytes.HasPrefix(b, []byte(elf.ELFMAG)) &&
		elf.Machine(binary.LittleEndian.Uint16(b[machineOffset:])) == elf.EM_AMDGPU
}

// maxName cuts a name short. In a damaged image, each of millions could
// otherwise be searched to the end of a huge table.
const maxName = 4096

// FromImage reads a code object as it is loaded, which names only its kernels.
func FromImage(image io.ReaderAt) *Object {
	o := new(Object)
	tags := dynamicTags(image)
	start, end := tags[elf.DT_SYMTAB], tags[elf.DT_STRTAB]
	// Nothing gives the table's length, but linkers put one of these next.
	for _, next := range []uint64{tags[elf.DT_HASH], tags[elf.DT_GNU_HASH]} {
		if next > start && (next < end || end < start) {
			end = next
		}
	}
	names := string(readTable[byte](image, tags[elf.DT_STRTAB], tags[elf.DT_STRSZ]))
	for _, s := range readTable[elf.Sym64](image, start, end-start) {
		if elf.ST_TYPE(s.Info) != elf.STT_FUNC || int(s.Name) >= len(names) {
			continue
		}
		name := names[s.Name:]
		name, _, _ = strings.Cut(name[:min(len(name), maxName)], "\x00")
		o.functions = append(o.functions, function{name, s.Value, s.Size})
	}
	return o
}

func dynamicTags(image io.ReaderAt) map[elf.DynTag]uint64 {
	tags := make(map[elf.DynTag]uint64)
	for _, h := range readTable[elf.Header64](image, 0, HeaderSize) {
		for _, p := range readTable[elf.Prog64](image, h.Phoff, uint64(h.Phnum)*uint64(h.Phentsize)) {
			if elf.ProgType(p.Type) != elf.PT_DYNAMIC {
				continue
			}
			for _, d := range readTable[elf.Dyn64](image, p.Vaddr, p.Filesz) {
				tags[elf.DynTag(d.Tag)] = d.Val
			}
			return tags
		}
	}
	return tags
}

// readTable returns the entries in size bytes, or nil if those cannot be read.
func readTable[T any](image io.ReaderAt, addr, size uint64) []T {
	const maxSize = 256 << 20
	if size > maxSize {
		return nil
	}
	table := make([]T, int(size)/binary.Size(*new(T)))
	if err := binary.Read(io.NewSectionReader(image, int64(addr), int64(size)), binary.LittleEndian, table); err != nil {
		return nil
	}
	return table
}
