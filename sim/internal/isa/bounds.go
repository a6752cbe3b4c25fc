package isa

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/gokfd/gokfd/internal/plural"
)

// An extent is the addresses from start up to end.
type extent struct{ start, end uint64 }

func (e extent) has(addr uint64) bool { return addr-e.start < e.end-e.start }

// checkBounds is called before the lanes of a mask each access size bytes of
// global memory or scratch, if there is a Sanitizer.
func (w *wave) checkBounds(access Access, addr addresses, size int, mask uint64) {
	for mask != 0 && w.Bounds != nil {
		lane := bits.TrailingZeros64(mask)
		first := addr.of(lane)
		e, ok := w.admit(access, first, size, size, lane)
		if !ok {
			return
		}
		mask &^= 1 << lane
		// The other lanes are mostly in the same extent, within 32 bits of this one.
		start := first - min(first-e.start, 1<<29)
		if room := e.end - start; room >= uint64(size) {
			last := uint32(min(room-uint64(size), math.MaxInt32))
			mask &^= distancesUpTo(&w.temps.offsets, addr.lo, addr.hi, start-addr.start, last, lanesUpTo(mask|1))
		}
	}
}

// checkBoundsAt is checkBounds for one lane's atomic, or for a scalar access.
func (w *wave) checkBoundsAt(access Access, addr uint64, size, lane int) {
	if w.Bounds == nil || size == 0 {
		return
	}
	// Before gfx12 no scalar load takes less than a dword, or three dwords. LLVM
	// widens such loads, so their last bytes may be ones that the source never named.
	meant := size
	switch {
	case access == Read && size == 4:
		meant = 1
	case access == Read && size == 16:
		meant = 12
	}
	w.admit(access, addr, meant, size, lane)
}

// admit reports an access of size bytes unless the first meant of them are within
// bounds, in which case it returns the extent of the first.
func (w *wave) admit(access Access, addr uint64, meant, size, lane int) (first extent, ok bool) {
	mistake := func() Mistake { return Mistake{OutOfBounds, w.location().PC} }
	for done := uint64(0); done < uint64(meant); {
		at := addr + done
		e, known := w.knownExtent(at)
		if !known && w.isNew(mistake()) {
			e = w.askBounds(at)
			if !e.has(at) {
				w.found(Finding{Mistake: mistake(), Lane: lane, Addr: at, Detail: describeAccess(access, size, int(done))})
			}
		}
		if !e.has(at) {
			return extent{}, false
		}
		if done == 0 {
			first = e
		}
		done = e.end - addr
	}
	return first, true
}

func (m *memory) knownExtent(addr uint64) (e extent, ok bool) {
	for _, e := range m.allowed {
		if e.has(addr) {
			return e, true
		}
	}
	return extent{}, false
}

func (c *core) askBounds(addr uint64) (e extent) {
	e.start, e.end = c.Bounds(addr)
	copy(c.allowed[1:], c.allowed[:])
	c.allowed[0] = e
	return e
}

// describeAccess names the part of an access that follows its first good bytes.
func describeAccess(access Access, size, good int) string {
	text := fmt.Sprintf("a %v of %s", access, plural.Of(size, "byte"))
	if access == Atomic {
		text = "an atomic on " + plural.Of(size, "byte")
	}
	if good > 0 {
		return fmt.Sprintf("the last %d of %s", size-good, text)
	}
	return text
}
