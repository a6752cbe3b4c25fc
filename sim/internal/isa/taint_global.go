package isa

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A Shadow covers a range of global memory.
type Shadow struct {
	Base, Size uint64
	// Known has a byte for each of the range's. It is nil if all count as written.
	Known []byte
	// Data is the memory itself, if the CPU may write it unseen. A dword there
	// counts as written unless it still holds Fresh, which repeats from Base on.
	Data, Fresh []byte
}

// scratchShadow lets a taint survive being spilled. Fresh scratch has none.
type scratchShadow struct {
	known   []byte            // empty until a taint is stored
	origins map[uint32]origin // by the private dword
}

func (s *scratchShadow) begin() {
	s.known = s.known[:0]
	clear(s.origins)
}

// shadowAt returns the shadow that covers a global address.
func (w *wave) shadowAt(addr uint64) *Shadow {
	cache := &w.shadows
	for i := range cache {
		if addr-cache[i].Base < cache[i].Size {
			return &cache[i]
		}
	}
	copy(cache[1:], cache[:])
	cache[0] = Shadow{Size: math.MaxUint64}
	if w.Shadow != nil {
		cache[0] = w.Shadow(addr)
	}
	return &cache[0]
}

// NoticeCPU marks the dwords around some bytes as known if the CPU has written them.
func (s *Shadow) NoticeCPU(offset uint64, size int) {
	le := binary.LittleEndian
	for at := offset &^ 3; at < offset+uint64(size); at += 4 {
		known := le.Uint32(s.Known[at:])
		if (le.Uint32(s.Data[at:])^le.Uint32(s.Fresh[at%uint64(len(s.Fresh)):]))&^known != 0 {
			le.PutUint32(s.Known[at:], math.MaxUint32)
		}
	}
}

// checkGlobal comes before the lanes of a mask make a transfer in global memory or scratch.
func (w *wave) checkGlobal(t transfer, addr addresses, mask uint64) {
	const reach = 1 << 29 // of 32-bit offsets, on each side
	offsets := &w.checker.offsets
	for mask != 0 {
		w.checker.access.used |= vectorStream.set()
		lane := bits.TrailingZeros64(mask)
		first := addr.of(lane)
		s := &Shadow{Base: w.scratchBase, Size: w.privateSize() * uint64(w.lanes)}
		private := first-s.Base < s.Size
		if !private {
			s = w.shadowAt(first)
		}
		at := first - s.Base
		if at >= s.Size || s.Size-at < uint64(t.size) { // it faults, or spans two buffers
			w.checkSpanning(first, t)
			mask &^= 1 << lane
			continue
		}
		start := at - min(at, reach)
		last := uint32(min(s.Size-start-uint64(t.size), 2*reach))
		inside := mask & distancesUpTo(offsets, addr.lo, addr.hi, s.Base+start-addr.start, last, lanesUpTo(mask))
		mask &^= inside
		switch {
		case private:
			w.checkScratch(t, offsets, inside)
		case t.store:
			w.checkGlobalStore(t, s, start, inside)
		case s.Known != nil:
			w.checkGlobalLoad(t, s, start, inside)
		}
	}
}

// checkSpanning takes a lane's store as sound, wherever each of its bytes falls.
func (w *wave) checkSpanning(addr uint64, t transfer) {
	for n := uint64(0); t.store && n < uint64(t.size); n++ {
		markKnown(w.knownAt(addr+n, 1))
	}
}

func (w *wave) checkScratch(t transfer, offsets *vec, mask uint64) {
	s, dwordSize := &w.checks.scratch, 4*uint32(w.lanes)
	if t.store {
		shadow, tainted := w.shadowToStore(t, mask)
		if tainted != 0 && len(s.known) == 0 {
			s.known = resized(s.known, int(w.privateSize())*w.lanes)
			markKnown(s.known)
		}
		if len(s.known) > 0 {
			shadow.move(s.known, offsets, mask)
		}
		for lane := range lanesOf(tainted) {
			remember(&s.origins, offsets[lane]/dwordSize, 1, w.checker.access.from)
		}
		return
	}
	if len(s.known) == 0 {
		return
	}
	if lanes := w.loadShadow(t, s.known, offsets, mask); lanes != 0 {
		w.noteUnwritten(t, lanes, s.origins[offsets[bits.TrailingZeros64(lanes)]/dwordSize])
	}
}

// checkGlobalLoad and checkGlobalStore have the lanes' offsets from a start in
// the shadow in coreChecks.offsets.
func (w *wave) checkGlobalLoad(t transfer, s *Shadow, start, mask uint64) {
	offsets := &w.checker.offsets
	lanes := w.loadShadow(t, s.Known[start:], offsets, mask)
	if lanes != 0 && s.Data != nil {
		for lane := range lanesOf(lanes) {
			s.NoticeCPU(start+uint64(offsets[lane]), t.size)
		}
		lanes = w.loadShadow(t, s.Known[start:], offsets, lanes)
	}
	if lanes != 0 {
		lane := bits.TrailingZeros64(lanes)
		addr := s.Base + start + uint64(offsets[lane]+w.firstUnwritten(lane))
		w.noteUnwritten(t, lanes, origin{pc: w.currentPC(), addr: addr})
	}
}

func (w *wave) checkGlobalStore(t transfer, s *Shadow, start, mask uint64) {
	shadow, tainted := w.shadowToStore(t, mask)
	if lanes := w.spoiltResults(shadow, tainted); lanes != 0 {
		w.reportTaint("a result", w.checker.access.from, bits.TrailingZeros64(lanes))
		shadow.regs = allKnown[:len(t.regs)] // one report is enough
	}
	if s.Known != nil {
		shadow.move(s.Known[start:], &w.checker.offsets, mask)
	}
}

// spoiltResults returns the tainted lanes of a store that are mistakes. Bytes that
// are merely copied beside sound ones may be a struct's padding, and a runtime's
// copy kernel may copy anything. Those stay unwritten in their new place.
func (w *wave) spoiltResults(shadow transfer, tainted uint64) uint64 {
	if tainted == 0 || w.CopiesMemory != nil && w.CopiesMemory() {
		return 0
	}
	if w.checker.access.from.computed {
		return tainted
	}
	for n := range shadow.regs {
		tainted &= addUpTo(&w.checker.unused, &shadow.regs[n], 0, 0, w.lanes)
	}
	return tainted
}

// knownAt returns the shadow of some bytes, or nil if they all count as written.
func (w *wave) knownAt(addr uint64, size int) []byte {
	s := w.shadowAt(addr)
	at := addr - s.Base
	if s.Known == nil || at >= s.Size {
		return nil
	}
	size = int(min(uint64(size), s.Size-at))
	if s.Data != nil {
		s.NoticeCPU(at, size)
	}
	return s.Known[at:][:size]
}

// checkGlobalAtomic comes before one lane's atomic, whose outcome is a result.
func (w *wave) checkGlobalAtomic(addr uint64, u update) {
	a, lane := &w.checker.access, max(u.lane, 0)
	a.used |= vectorStream.set()
	if from, _, found := w.firstTainted(a.data, 1<<lane); found {
		w.reportTaint("a result", from, u.lane)
	}
	known := w.knownAt(addr, u.size())
	if isKnown(known) {
		return
	}
	from := origin{pc: w.currentPC(), addr: addr}
	if a.atomic == "swap" {
		w.returnTaint(known, lane, from)
	} else {
		w.reportTaint("the result of an atomic", from, u.lane)
	}
	markKnown(known)
}

// checkScalarLoad comes before a scalar load of some bytes.
func (w *wave) checkScalarLoad(addr uint64, size int) {
	known := w.knownAt(addr, size)
	for n, b := range known {
		if b != 0xff {
			w.returnTaint(known, 0, origin{pc: w.currentPC(), addr: addr + uint64(n)})
			return
		}
	}
}
