package isa

import (
	"math/bits"
	"sync/atomic"
)

// pageSize is all that a window with no bytes vouches for.
const pageSize = 4096

// memory is a core's way to the address space.
type memory struct {
	space      Memory
	generation uint64
	windows    [SystemRead + 1][8]Window // for each kind of access, most recent first
	allowed    [8]extent                 // what Bounds has said, likewise
	shadows    [8]Shadow                 // likewise
	buffer     []byte
	fences     atomic.Uint32
	unfenced   bool   // there has been an access since the last fence
	reads      Access // what a Read counts as
}

// refresh forgets windows that may have been unmapped.
func (m *memory) refresh() {
	if g := m.space.Generation(); g != m.generation {
		m.generation = g
		clear(m.windows[:])
		clear(m.shadows[:])
	}
}

func fault(addr uint64, access Access, err error) abort {
	e := &MemoryFault{Addr: addr, Access: access, Err: err}
	return abort{e, &e.Location}
}

// window returns the window that holds an address. It may have no host bytes.
func (m *memory) window(addr uint64, access Access) Window {
	m.unfenced = true
	kind := access
	if access == Read {
		kind = m.reads
	}
	cache := &m.windows[kind]
	for i := range cache {
		if w := &cache[i]; addr-w.Base < uint64(len(w.Data)) {
			return *w
		}
	}
	if top := int64(addr) >> 47; top != 0 && top != -1 && access != Fetch {
		panic(apertureViolation)
	}
	w, err := m.space.Window(addr, kind)
	if err != nil {
		panic(fault(addr, access, err))
	}
	if w.Data != nil {
		copy(cache[1:], cache[:])
		cache[0] = w
	}
	return w
}

// atSystemScope makes a load's reads count as [SystemRead].
func atSystemScope(load step) step {
	return func(w *wave) {
		w.reads = SystemRead
		defer func() { w.reads = Read }()
		load(w)
	}
}

// from returns the host bytes from addr to the end of its window, or nil if
// the memory has none.
func (m *memory) from(addr uint64, access Access) []byte {
	w := m.window(addr, access)
	if w.Data == nil {
		return nil
	}
	return w.Data[addr-w.Base:]
}

// around returns a part of the window that holds addr, and that 32-bit offsets can reach.
func (w Window) around(addr uint64) Window {
	const reach = 1 << 29
	if len(w.Data) <= 2*reach {
		return w
	}
	at := addr - w.Base
	start := at - min(at, reach)
	return Window{w.Base + start, w.Data[start:min(at+reach, uint64(len(w.Data)))]}
}

// bounce returns a buffer that is valid until the next call.
func (m *memory) bounce(n int) []byte {
	if len(m.buffer) < n {
		m.buffer = make([]byte, n)
	}
	return m.buffer[:n]
}

func (m *memory) read(addr uint64, p []byte, access Access) {
	m.transfer(addr, p, access, func(host, p []byte) int { return copy(p, host) }, m.space.Read)
}

func (m *memory) write(addr uint64, p []byte) {
	m.transfer(addr, p, Write, func(host, p []byte) int { return copy(host, p) }, m.space.Write)
}

func (m *memory) transfer(addr uint64, p []byte, access Access, direct func(host, p []byte) int, slow func(uint64, []byte) error) {
	for len(p) > 0 {
		n := min(len(p), int(pageSize-addr%pageSize))
		if host := m.from(addr, access); host != nil {
			n = direct(host, p)
		} else if err := slow(addr, p[:n]); err != nil {
			panic(fault(addr, access, err))
		}
		addr, p = addr+uint64(n), p[n:]
	}
}

// fence orders the wave's accesses on the host's processor too.
func (w *wave) fence() {
	if w.unfenced {
		w.unfenced = false
		w.fences.Add(1)
	}
}

// addresses holds a 64-bit address for each lane: start plus its lane of the pair.
type addresses struct {
	pair
	start uint64
}

func (a addresses) of(lane int) uint64 { return a.start + join(a.lo[lane], a.hi[lane]) }

// moveGlobal carries out a transfer, the lanes of one window at a time. A load
// may overwrite its addresses.
func (w *wave) moveGlobal(t transfer, addr addresses, mask uint64) {
	access, offsets := Read, &w.temps.offsets
	if t.store {
		access = Write
	}
	if w.Sanitizer != nil {
		w.checkBounds(access, addr, t.size, mask)
		w.checkGlobal(t, addr, mask)
	}
	for mask != 0 {
		first := addr.of(bits.TrailingZeros64(mask))
		window := w.window(first, access).around(first)
		if window.Data == nil || first-window.Base+uint64(t.size) > uint64(len(window.Data)) {
			mask &^= w.moveByCopying(t, addr, mask)
			continue
		}
		last := uint32(len(window.Data) - t.size)
		inside := mask & distancesUpTo(offsets, addr.lo, addr.hi, window.Base-addr.start, last, lanesUpTo(mask))
		t.move(window.Data, offsets, inside)
		mask &^= inside
	}
}

// moveByCopying moves the first lane, and those that follow on from it in
// memory, through a buffer. It returns which those were.
func (w *wave) moveByCopying(t transfer, addr addresses, mask uint64) (moved uint64) {
	start, size, offsets := addr.of(bits.TrailingZeros64(mask)), 0, &w.temps.offsets
	for i := range lanesOf(mask) {
		if addr.of(i) != start+uint64(size) {
			break
		}
		offsets[i] = uint32(size)
		size += t.size
		moved |= 1 << i
	}
	b := w.bounce(size)
	if t.store {
		t.move(b, offsets, moved)
		w.write(start, b)
	} else {
		w.read(start, b, Read)
		t.move(b, offsets, moved)
	}
	return moved
}
