package isa

import (
	"bytes"
	"math"
	"math/bits"
)

// Memory has a shadow, in which a bit is set once its own bit holds something
// sound. A memory instruction moves its data's shadow just as it moves the data.

// accessState is what the checks know of the memory instruction that is running.
type accessState struct {
	*memoryUsage
	results []register
	used    streamSet // where its lanes have gone

	// The taints of its data, if hasTaint: what it has loaded, or will store.
	hasTaint bool
	taints   [16]vec // by the register's place in the results or in the data
	from     origin
}

// allKnown is the shadow of sound data.
var allKnown = func() (regs [4]vec) {
	for n := range regs {
		broadcastInGo(&regs[n], math.MaxUint32, len(regs[n]))
	}
	return regs
}()

// checkAccess checks and runs a memory instruction, which calls back with its addresses.
func (w *wave) checkAccess(u *usage, run step) {
	a, exec := &w.checker.access, w.exec()
	a.memoryUsage, a.results, a.used, a.hasTaint = u.memory, u.results, 0, false
	flags := w.checks.flagsOf(u.all)
	if flags&flagLoading != 0 {
		w.checkLoaded(u, u.streams&^scalarStream.set())
	}
	if flags&flagTainted != 0 {
		w.checkOperands(exec)
	}
	w.issue(u.streams)
	run(w)
	if len(u.results) == 0 {
		return
	}
	streams := u.streams
	if streams == vectorStream.set()|ldsStream.set() { // flat
		streams = a.used
	}
	w.expect(u.results, streams)
	if a.hasTaint || flags&flagTainted != 0 {
		w.taintLoaded(exec)
	}
}

// checkOperands reports a tainted address, and takes note of tainted data to store.
func (w *wave) checkOperands(exec uint64) {
	a := &w.checker.access
	if from, lane, found := w.firstTainted(a.address, exec); found && (exec != 0 || a.scalar) {
		w.reportTaint("an address", from, lane)
	}
	from, lane, found := w.firstTainted(a.data, exec)
	switch {
	case !found:
	case a.scalar, a.opaque:
		w.reportTaint("a result", from, lane)
	case a.atomic == "":
		a.hasTaint, a.from = true, from
		for n, r := range a.data {
			w.checks.readTaint(&a.taints[n], r, w.lanes)
		}
		if a.high {
			reshape(&a.taints[0], &a.taints[0], &reshaping{right: 16}, w.lanes)
		}
	}
}

// loadsTaint readies the record of what the instruction loads.
func (a *accessState) loadsTaint(from origin) {
	if !a.hasTaint {
		a.hasTaint, a.from = true, from
		clear(a.taints[:max(len(a.results), 4)])
	}
}

// taintLoaded gives the results of a memory instruction their taints.
func (w *wave) taintLoaded(exec uint64) {
	a := &w.checker.access
	if !a.hasTaint && !a.half || a.opaque {
		w.untaint(a.results, exec)
		return
	}
	a.loadsTaint(origin{})
	if a.size < 4 {
		reshape(&a.taints[0], &a.taints[0], a.extension(), w.lanes)
	}
	if a.half {
		loaded := a.taints[0]
		if a.from.pc == 0 {
			a.from = w.checks.taints[a.results[0]].origin
		}
		w.checks.readTaint(&a.taints[0], a.results[0], w.lanes)
		w.loadedHalf(a.high).write(&a.taints[0], &loaded, exec)
	}
	for n, r := range a.results {
		w.checks.setTaint(r, r.lanesIn(exec), &a.taints[n], a.from)
	}
}

// taintsOf returns where the taints of a transfer's registers are kept, or nil if
// they are not followed.
func (w *wave) taintsOf(t transfer) []vec {
	a := &w.checker.access
	place := func(regs []vec) int { // where the transfer starts in them, or -1
		if n := len(regs) - cap(t.regs); n >= 0 && &regs[n] == &t.regs[0] {
			return n
		}
		return -1
	}
	if n := max(place(w.temps.dst[:]), place(w.temps.data[:])); n >= 0 {
		return a.taints[n:][:len(t.regs)]
	}
	regs, index := a.results, place(w.v)
	if t.store {
		regs = a.data
	}
	first, last := firstVector+register(index), len(t.regs)-1
	for n := 0; index >= 0 && n+last < len(regs); n++ {
		if regs[n] == first && regs[n+last] == first+register(last) {
			return a.taints[n:][:len(t.regs)]
		}
	}
	return nil
}

// loadShadow reads the shadow of a load. It returns the lanes that have unwritten
// bits, and leaves their shadows in coreChecks.known.
func (w *wave) loadShadow(t transfer, known []byte, offsets *vec, mask uint64) (unwritten uint64) {
	t.store, t.regs = false, w.checker.known[:len(t.regs)]
	t.move(known, offsets, mask)
	return w.lanesLacking(t, mask)
}

// lanesLacking returns the lanes in which a transfer of shadows has any bit clear.
func (w *wave) lanesLacking(t transfer, mask uint64) (lanes uint64) {
	all := uint32(1<<(8*min(t.size, 4)) - 1)
	for n := range t.regs {
		lanes |= mask &^ addUpTo(&w.checker.unused, &t.regs[n], -all, 0, lanesUpTo(mask))
	}
	return lanes
}

// firstUnwritten returns which byte of a lane loadShadow has found unwritten.
func (w *wave) firstUnwritten(lane int) uint32 {
	n := 0
	for w.checker.known[n][lane] == math.MaxUint32 {
		n++
	}
	return uint32(4*n + bits.TrailingZeros32(^w.checker.known[n][lane])/8)
}

// noteUnwritten records the taints that loadShadow has found.
func (w *wave) noteUnwritten(t transfer, lanes uint64, from origin) {
	taints := w.taintsOf(t)
	if taints == nil {
		return
	}
	w.checker.access.loadsTaint(from)
	all := uint32(1<<(8*min(t.size, 4)) - 1)
	for n := range taints {
		for lane := range lanesOf(lanes) {
			taints[n][lane] = ^w.checker.known[n][lane] & all
		}
	}
}

// shadowToStore returns the transfer that writes a store's shadow, and its tainted lanes.
func (w *wave) shadowToStore(t transfer, mask uint64) (shadow transfer, tainted uint64) {
	shadow = transfer{t.size, true, allKnown[:len(t.regs)]}
	if !w.checker.access.hasTaint {
		return shadow, 0
	}
	taints := w.taintsOf(t)
	if taints == nil {
		return shadow, 0
	}
	shadow.regs = w.checker.known[:len(taints)]
	beyond := uint32(math.MaxUint32 << (8 * uint64(min(t.size, 4))))
	for n := range taints {
		reshape(&shadow.regs[n], &taints[n], &reshaping{clear: beyond, flip: ^beyond}, w.lanes)
	}
	return shadow, w.lanesLacking(shadow, mask)
}

// remember notes the origin of the taint in some dwords.
func remember(origins *map[uint32]origin, first uint32, count int, from origin) {
	if *origins == nil {
		*origins = map[uint32]origin{}
	}
	for n := range uint32(count) {
		(*origins)[first+n] = from
	}
}

// returnTaint records that an atomic or a scalar load gives a lane bytes with a shadow.
func (w *wave) returnTaint(known []byte, lane int, from origin) {
	a := &w.checker.access
	a.loadsTaint(from)
	for n, b := range known {
		a.taints[n/4][lane] |= uint32(^b) << (n % 4 * 8)
	}
}

func isKnown(shadow []byte) bool { return bytes.Count(shadow, []byte{0xff}) == len(shadow) }

func markKnown(shadow []byte) {
	for n := range shadow {
		shadow[n] = 0xff
	}
}
