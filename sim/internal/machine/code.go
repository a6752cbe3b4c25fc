package machine

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"

	"github.com/gokfd/gokfd/sim/internal/symbols"
)

// An image is a loaded code object, which only reports look into.
type image struct {
	*symbols.Object
	base   uint64
	header [symbols.HeaderSize]byte
}

// imageAt returns the code object that holds an instruction, or one that knows
// nothing. Any runtime's starts with its ELF header, on a page boundary.
// A guest's is never read, since its tables could take any time and memory.
func (v *vm) imageAt(pc uint64) *image {
	b, page := v.bufferAt(pc), pc-pc%gpuPage
	_, inGuest := v.driver.(*Space)
	for at := page; !inGuest && b != nil && b.has(at) && b.isFilled(b.chunkAt(at)); at -= gpuPage {
		found := b.images[at]
		if found == nil || found.header != v.headerAt(found.base) { // other code may have replaced it
			found = v.readImage(b, at)
		}
		if found == nil {
			continue
		}
		if b.images == nil {
			b.images = make(map[uint64]*image)
		}
		b.images[at], b.images[page] = found, found
		return found
	}
	return &image{Object: new(symbols.Object)}
}

func (v *vm) headerAt(addr uint64) (header [symbols.HeaderSize]byte) {
	_ = v.read(addr, header[:]) // zeros are no header
	return header
}

// readImage returns the image that starts at an address, or nil.
func (v *vm) readImage(b *buffer, base uint64) *image {
	header := v.headerAt(base)
	if !symbols.IsHeader(header[:]) {
		return nil
	}
	return &image{v.readSymbols(b, base, header[:]), base, header}
}

// readSymbols prefers an image's file, since only that has source lines.
func (v *vm) readSymbols(b *buffer, base uint64, header []byte) *symbols.Object {
	file := b.codeFiles[base]
	if file == nil {
		file = v.p.readURI(v.p.listedURI(base))
	}
	if bytes.HasPrefix(file, header) { // it may have been replaced, or freed
		if o := symbols.FromFile(file); o != nil {
			return o
		}
	}
	return symbols.FromImage(imageReader{v, base})
}

type imageReader struct {
	v    *vm
	base uint64
}

func (r imageReader) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.v.read(r.base+uint64(offset), p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// listedURI returns where an image came from, by the list that ROCr keeps for
// debuggers: an r_debug and its link_maps, as in <link.h>.
func (p *Process) listedURI(base uint64) string {
	const maxObjects = 1 << 16 // the list may change while it is read
	var list struct{ version, first uint64 }
	if p.codeList == 0 || p.copyIn(p.codeList, bytesOf(&list)) != nil {
		return ""
	}
	next := list.first
	for range maxObjects {
		var object struct{ base, name, dynamic, next uint64 }
		if next == 0 || p.copyIn(next, bytesOf(&object)) != nil {
			break
		}
		if object.base == base {
			return p.readString(object.name)
		}
		next = object.next
	}
	return ""
}

// readString returns the client's C string at addr, or nothing.
func (p *Process) readString(addr uint64) string {
	const maxLength = 16 << 10
	var text []byte
	for len(text) < maxLength {
		rest := make([]byte, cpuPage-addr%cpuPage)
		if p.copyIn(addr, rest) != nil {
			break
		}
		part, _, ends := bytes.Cut(rest, []byte{0})
		text = append(text, part...)
		if ends {
			return string(text)
		}
		addr += uint64(len(rest))
	}
	return ""
}

// readURI returns the bytes that a code object's URI names, or nil. AMDGPUUsage
// defines it: "file://PATH" or "memory://PID", and then "#offset=N&size=N".
func (p *Process) readURI(uri string) []byte {
	u, err := url.Parse(uri)
	if err != nil {
		return nil
	}
	part, _ := url.ParseQuery(u.Fragment) // what is missing counts as 0
	offset, _ := strconv.ParseUint(part.Get("offset"), 0, 63)
	size, _ := strconv.ParseUint(part.Get("size"), 0, 63)
	switch {
	case u.Scheme == "file":
		pid, _ := p.client.Identity() // it may be in a container
		return readFilePart(fmt.Sprintf("/proc/%d/root%s", pid, u.Path), int64(offset), int64(size))
	case u.Scheme != "memory" || size > maxFile:
		return nil
	}
	file := make([]byte, size)
	if p.copyIn(offset, file) != nil {
		return nil
	}
	return file
}

// readFilePart returns size bytes of a regular file, or with 0 all from the offset on.
func readFilePart(path string, offset, size int64) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if size == 0 {
		size = info.Size() - offset
	}
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	part, _ := io.ReadAll(io.NewSectionReader(f, offset, min(size, maxFile))) // a short one is a damaged one
	return part
}
