package isa

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// Bits that come from memory that nothing wrote are tainted, and so is what is
// computed from them. That is no mistake until they reach an address, a branch
// or global memory.

// An origin is the load that brought a taint in.
type origin struct {
	pc       uint64
	addr     uint64 // that its first tainted lane read
	lds      bool
	computed bool // the bits have since been through arithmetic
}

// A taint says which bits of a register are tainted. A scalar one has only lane 0.
type taint struct {
	lanes   uint64 // that have any
	partial uint64 // those of them that have only some,
	bits    *vec   // which are these
	origin
}

// taintedLanes returns the lanes of a register that have tainted bits.
func (s *waveChecks) taintedLanes(r register) uint64 {
	if s.flags[r]&flagTainted == 0 {
		return 0
	}
	return s.taints[r].lanes
}

// taintedBits returns the tainted bits of one lane.
func (s *waveChecks) taintedBits(r register, lane int) uint32 {
	switch t := &s.taints[r]; {
	case s.taintedLanes(r)>>lane&1 == 0:
		return 0
	case t.partial>>lane&1 != 0:
		return t.bits[lane]
	}
	return math.MaxUint32
}

// readTaint gives the tainted bits of the first n lanes.
func (s *waveChecks) readTaint(into *vec, r register, n int) {
	clear(into[:n])
	for lane := range lanesOf(s.taintedLanes(r)) {
		into[lane] = s.taintedBits(r, lane)
	}
}

// setWholly taints every bit of some of the written lanes, and none of the others.
func (s *waveChecks) setWholly(r register, written, tainted uint64, from origin) {
	t := &s.taints[r]
	t.lanes = s.taintedLanes(r)&^written | tainted
	t.partial &= t.lanes &^ written
	if tainted != 0 {
		t.origin = from
	}
	s.flags[r] &^= flagTainted
	if t.lanes != 0 {
		s.flags[r] |= flagTainted
	}
}

// setTaint gives the written lanes their tainted bits.
func (s *waveChecks) setTaint(r register, written uint64, tainted *vec, from origin) {
	var lanes, partial uint64
	for lane := range lanesOf(written) {
		x := tainted[lane]
		lanes |= uint64(bit(x != 0)) << lane
		partial |= uint64(bit(x != 0 && x != math.MaxUint32)) << lane
	}
	s.setWholly(r, written, lanes, from)
	if partial == 0 {
		return
	}
	t := &s.taints[r]
	if t.bits == nil {
		t.bits = new(vec)
	}
	t.partial |= partial
	merge(t.bits, tainted, partial)
}

// lanesIn returns the lanes of a register that an instruction with some active lanes uses.
func (r register) lanesIn(active uint64) uint64 {
	if r.isVector() {
		return active
	}
	return 1
}

// untaint notes that the active lanes of some registers have new, sound values.
func (w *wave) untaint(regs []register, active uint64) {
	for _, r := range regs {
		if w.checks.flags[r]&flagTainted != 0 {
			w.checks.setWholly(r, r.lanesIn(active), 0, origin{})
		}
	}
}

// firstTainted finds a register that is tainted in an active lane.
func (w *wave) firstTainted(regs []register, active uint64) (from origin, lane int, found bool) {
	for _, r := range regs {
		lanes := w.checks.taintedLanes(r) & r.lanesIn(active)
		switch {
		case lanes == 0:
		case r.isVector():
			return w.checks.taints[r].origin, bits.TrailingZeros64(lanes), true
		default:
			return w.checks.taints[r].origin, NoLane, true
		}
	}
	return origin{}, NoLane, false
}

// reportTaint reports that something, such as "a branch", depends on a taint.
func (w *wave) reportTaint(what string, from origin, lane int) {
	f := Finding{Mistake: Mistake{Uninitialized, from.pc}, Lane: lane}
	held := func(h heldFinding) bool { return h.Mistake == f.Mistake }
	if slices.ContainsFunc(w.group.checks.lds.held, held) || !w.isNew(f.Mistake) {
		return
	}
	if from.lds {
		f.Detail = fmt.Sprintf("%s depends on byte %d of LDS, which nothing wrote", what, from.addr)
	} else {
		f.Detail, f.Addr = what+" depends on device memory that nothing wrote", from.addr
	}
	if from.pc != 0 && from.pc != w.currentPC() {
		f.Other, f.OtherRole = w.placeOf(from.pc, w.number), "loaded by"
	}
	if !from.lds {
		w.found(f)
		return
	}
	f.Location = w.location()
	s := &w.group.checks.lds
	s.held = append(s.held, heldFinding{f, from.addr})
}

// checkBranch reports an instruction that a taint would steer.
func (w *wave) checkBranch(u *usage) {
	from, _, found := w.firstTainted(u.sources, w.allLanes)
	if !found {
		return
	}
	if u.testsVCC && w.mask(asm.VCC)&^w.taintedMask(asm.VCC) != 0 {
		return // one sound lane decides it
	}
	w.reportTaint("a branch", from, NoLane)
}

// taintedMask returns the tainted bits of a lane mask.
func (w *wave) taintedMask(r register) uint64 {
	return join(w.checks.taintedBits(r, 0), w.checks.taintedBits(r+1, 0)) & w.allLanes
}

// checkExec reports a taint that has just reached EXEC, which is how lanes branch.
func (w *wave) checkExec() {
	exec := []register{asm.Exec, asm.Exec + 1}
	if lanes := w.taintedMask(asm.Exec); lanes != 0 {
		from, _, _ := w.firstTainted(exec, 1)
		w.reportTaint("a branch", from, bits.TrailingZeros64(lanes))
	}
	w.untaint(exec, 1)
}

// checkIndex comes before m0 selects a register.
func (w *wave) checkIndex() {
	u := usage{sources: []register{asm.M0}, all: []register{asm.M0}}
	w.checkLoaded(&u, 0)
	from, _, found := w.firstTainted(u.sources, 1)
	if found {
		w.reportTaint("the index of a register", from, NoLane)
	}
}
