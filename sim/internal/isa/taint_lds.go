package isa

import "math/bits"

// ldsShadow is the shadow of a workgroup's LDS.
type ldsShadow struct {
	known   []byte
	origins map[uint32]origin // of the taints that have been stored, by dword
	held    []heldFinding
}

func (s *ldsShadow) begin(size int) {
	s.known = resized(s.known, size)
	clear(s.known)
	clear(s.origins)
}

// checkLDS comes before the lanes of a mask make a transfer at their offsets in LDS.
func (w *wave) checkLDS(t transfer, offsets *vec, mask uint64) {
	a, s := &w.checker.access, &w.group.checks.lds
	a.used |= ldsStream.set()
	if mask == 0 {
		return
	}
	if t.store {
		w.checkChange(ldsAccess{w.stampOf(touchWrite), uint32(t.size), mask, offsets}, t.regs)
		shadow, tainted := w.shadowToStore(t, mask)
		shadow.move(s.known, offsets, mask)
		for lane := range lanesOf(tainted) {
			remember(&s.origins, offsets[lane]/4, len(t.regs), a.from)
		}
		return
	}
	w.checkRead(ldsAccess{w.stampOf(touchRead), uint32(t.size), mask, offsets})
	if lanes := w.loadShadow(t, s.known, offsets, mask); lanes != 0 {
		lane := bits.TrailingZeros64(lanes)
		w.noteUnwritten(t, lanes, w.ldsOrigin(offsets[lane]+w.firstUnwritten(lane)))
	}
}

// ldsOrigin returns the origin of a taint that the running instruction finds in LDS.
func (w *wave) ldsOrigin(offset uint32) origin {
	if from, stored := w.group.checks.lds.origins[offset/4]; stored {
		return from
	}
	return origin{pc: w.currentPC(), addr: uint64(offset), lds: true}
}

// checkLDSAtomic comes before one lane's atomic. Unless it replaces the value, a
// taint in either that or the data spoils the value.
func (w *wave) checkLDSAtomic(offset uint32, u update) {
	a, s := &w.checker.access, &w.group.checks.lds
	a.used |= ldsStream.set()
	if uint64(offset)+uint64(u.size()) > uint64(len(s.known)) {
		return
	}
	kind := touchAtomic
	if a.atomic == "cmpswap" || a.atomic == "cmpst" {
		kind = touchCompareSwap
	}
	w.checker.offsets[u.lane] = offset
	w.checkChange(ldsAccess{w.stampOf(kind), uint32(u.size()), 1 << u.lane, &w.checker.offsets}, nil)

	known := s.known[offset:][:u.size()]
	from, _, spoilt := w.firstTainted(a.data, 1<<u.lane)
	if a.src2 && a.hasTaint && a.taints[0][u.lane]|a.taints[1][u.lane] != 0 {
		from, spoilt = a.from, true
	}
	if !isKnown(known) {
		old := w.ldsOrigin(offset)
		w.returnTaint(known, u.lane, old)
		if a.atomic != "swap" {
			from, spoilt = old, true
		}
	}
	if spoilt {
		from.computed = true
		remember(&s.origins, offset/4, u.size()/4, from)
		clear(known)
	} else {
		markKnown(known)
	}
}

// A heldFinding is the use of a byte of LDS that nothing had written. It waits
// until the other waves have had their turn: if one of them then writes the byte,
// the mistake is a race.
type heldFinding struct {
	Finding
	offset uint64
}

// releaseFindings ends a workgroup's time slice.
func (c *core) releaseFindings(g *groupChecks) {
	for _, f := range g.lds.held {
		if len(g.races.contested) == 0 || g.lds.known[f.offset] == 0 {
			c.deliver(f.Finding)
		}
	}
	g.lds.held = g.lds.held[:0]
}
