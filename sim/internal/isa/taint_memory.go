package isa

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// Memory has a shadow, in which a bit is set once its own bit holds something
// sound. A memory instruction moves its data's shadow just as it moves the data.

// A Shadow covers a range of global memory.
type Shadow struct {
	Base, Size uint64
	// Known has a byte for each of the range's. It is nil if all count as written.
	Known []byte
	// Data is the memory itself, if the CPU may write it unseen. A dword there
	// counts as written unless it still holds Fresh, which repeats from Base on.
	Data, Fresh []byte
}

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

// scratchShadow lets a taint survive being spilled. Fresh scratch has none.
type scratchShadow struct {
	known   []byte            // empty until a taint is stored
	origins map[uint32]origin // by the private dword
}

func (s *scratchShadow) begin() {
	s.known = s.known[:0]
	clear(s.origins)
}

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

// remember notes the origin of the taint in some dwords.
func remember(origins *map[uint32]origin, first uint32, count int, from origin) {
	if *origins == nil {
		*origins = map[uint32]origin{}
	}
	for n := range uint32(count) {
		(*origins)[first+n] = from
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
