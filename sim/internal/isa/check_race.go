package isa

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Each cell of LDS remembers its last accesses, by their numbers in their
// waves' streams. A barrier tells each wave which of the others' accesses are
// complete. Two accesses race unless the later one's wave knows that of the
// earlier one, so the order in which the waves happen to run does not matter.

// An agent is a source of LDS accesses that stay in order. Each wave has two:
// its LDS instructions, and its loads from memory into LDS.
type agent uint8

const maxAgents = 64

func agentOf(wave int, s stream) agent { return agent(2*wave) + agent(bit(s == vectorStream)) }

func (a agent) wave() int { return int(a / 2) }

func (a agent) stream() stream { return [...]stream{ldsStream, vectorStream}[a%2] }

// A clock has the number of an access for each agent.
type clock [maxAgents]uint32

// A touch is a kind of LDS access.
type touch uint8

const (
	touchRead touch = iota
	touchWrite
	touchAtomic
	touchCompareSwap // which does not race with reads: its loop begins with one
)

// A stamp packs an access's number, agent and kind, and the low bits of its pc.
// The zero stamp races with nothing.
type stamp uint64

const (
	numberBits = 30
	pcBits     = 28
)

func newStamp(number uint32, a agent, kind touch, pc uint64) stamp {
	return stamp(number)<<34 | stamp(pc%(1<<pcBits)/4)<<8 | stamp(kind)<<6 | stamp(a)
}

func (s stamp) number() uint32 { return uint32(s >> 34) }
func (s stamp) agent() agent   { return agent(s % maxAgents) }
func (s stamp) kind() touch    { return touch(s >> 6 & 3) }

// pc returns the address with the stamp's bits that is nearest to another.
func (s stamp) pc(near uint64) uint64 {
	distance := (uint64(s)>>8<<2 - near) << (64 - pcBits)
	return near + uint64(int64(distance)>>(64-pcBits))
}

// has reports whether a clock covers an access.
func (c *clock) has(s stamp) bool { return s.number() <= c[s.agent()] }

// lastTwo holds the latest access of a kind, and the latest by any other agent.
type lastTwo [2]stamp

func (l *lastTwo) add(s stamp) {
	if l[0].agent() != s.agent() {
		l[1] = l[0]
	}
	l[0] = s
}

type cell struct {
	write          stamp
	reads, atomics lastTwo
}

// An ldsAccess is what the lanes of one instruction do at their offsets.
type ldsAccess struct {
	stamp
	size    uint32
	lanes   uint64
	offsets *vec
}

// distinctLanes leaves out each lane that repeats the offset of the one before it.
func (a *ldsAccess) distinctLanes() (lanes uint64) {
	previous := uint32(math.MaxUint32)
	for lane := range lanesOf(a.lanes) {
		lanes |= uint64(bit(a.offsets[lane] != previous)) << lane
		previous = a.offsets[lane]
	}
	return lanes
}

// A loggedRead has yet to be entered in the cells. Most never are: a barrier
// comes before the next write.
type loggedRead struct {
	ldsAccess
	saved vec
}

const maxLoggedReads = 512

// A raceDetector watches one workgroup's LDS.
type raceDetector struct {
	cells []cell
	size  int
	shift uint32 // a cell has 1<<shift bytes: as many as every access so far allows
	log   []loggedRead

	signalled, completed progress // for the next barrier, and at the last
	barriers             uint64   // completed
	lastChange           clock    // each agent's last write or atomic
	changers             uint64   // the agents that have made one since the last barrier

	contested map[uint32]bool // the bytes at which races have been found
}

// begin starts a workgroup, and returns the number from which its waves count.
// That is past every stamp of the previous ones, so the cells need no clearing.
func (d *raceDetector) begin(size int, previous []waveChecks) (start uint32) {
	for i := range previous {
		start = max(start, slices.Max(previous[i].issued[:]))
	}
	if start >= 1<<numberBits/2 {
		start = 0
		clear(d.cells[:cap(d.cells)])
	}
	d.size, d.shift, d.log, d.barriers, d.changers = size, 2, d.log[:0], 0, 0
	d.cells = resized(d.cells, size>>d.shift+1)
	clear(d.contested)
	for a := range maxAgents {
		d.signalled.issued[a], d.signalled.complete[a] = start, start
	}
	d.completed = d.signalled
	return start
}

// refine splits the cells until one can start at each of some offsets, ORed together.
func (d *raceDetector) refine(offsets uint32) {
	shift := uint32(bits.TrailingZeros32(offsets))
	if shift >= d.shift {
		return
	}
	coarse := d.cells
	d.cells = resized(d.cells, d.size>>shift+1)
	for i := len(d.cells) - 1; i >= 0; i-- {
		d.cells[i] = coarse[i>>(d.shift-shift)]
	}
	d.shift = shift
}

func (d *raceDetector) fit(a *ldsAccess) {
	offsets := a.size
	for lane := range lanesOf(a.lanes) {
		offsets |= a.offsets[lane]
	}
	d.refine(offsets)
}

// cellsAt returns the cells of an access that has been fitted.
func (d *raceDetector) cellsAt(offset, size uint32) []cell {
	return d.cells[offset>>(d.shift&3) : (offset+size)>>(d.shift&3)]
}

// enterReads empties the log into the cells, but for the reads that a clock covers.
func (d *raceDetector) enterReads(past *clock) {
	for i := range d.log {
		r := &d.log[i]
		if past.has(r.stamp) {
			continue
		}
		r.offsets = &r.saved
		d.fit(&r.ldsAccess)
		for lane := range lanesOf(r.distinctLanes()) {
			cells := d.cellsAt(r.offsets[lane], r.size)
			for n := range cells {
				cells[n].reads.add(r.stamp)
			}
		}
	}
	d.log = d.log[:0]
}

// stampOf returns the stamp of the running instruction.
func (w *wave) stampOf(kind touch) stamp {
	s := ldsStream
	if w.checker.access.toLDS {
		s = vectorStream
	}
	return newStamp(w.checks.issued[s], agentOf(w.number, s), kind, w.currentPC())
}

// checkRead checks a read against earlier changes, and logs it for later ones.
func (w *wave) checkRead(a ldsAccess) {
	d, v := &w.group.checks.races, w.currentView()
	if d.changers&^(1<<a.agent()) != 0 || v.barriers != d.barriers {
		w.checkReadCells(&a, &v.ordered)
	}
	if len(w.group.waves) == 1 {
		return
	}
	if len(d.log) == maxLoggedReads {
		d.enterReads(&v.complete)
	}
	d.log = slices.Grow(d.log, 1)[:len(d.log)+1]
	r := &d.log[len(d.log)-1]
	r.ldsAccess = a
	copy(r.saved[:w.lanes], a.offsets[:])
}

func (w *wave) checkReadCells(a *ldsAccess, past *clock) {
	d := &w.group.checks.races
	d.fit(a)
	for lane := range lanesOf(a.distinctLanes()) {
		cells := d.cellsAt(a.offsets[lane], a.size)
		for n := range cells {
			c := &cells[n]
			other := c.write
			if past.has(other) && c.atomics[0] != 0 {
				other = c.atomics.racing(past, touchCompareSwap)
			}
			if !past.has(other) {
				w.reportRace(a, other, lane, a.offsets[lane]+uint32(n)<<d.shift)
				return
			}
		}
	}
}

// racing returns an access that a clock does not cover, or 0. It passes over one kind.
func (l *lastTwo) racing(past *clock, harmless touch) stamp {
	for _, s := range l {
		if !past.has(s) && s.kind() != harmless {
			return s
		}
	}
	return 0
}

// racing returns an access to the cell that races with a write or an atomic, or 0.
func (c *cell) racing(past *clock, kind touch) stamp {
	switch {
	case !past.has(c.write):
		return c.write
	case kind == touchCompareSwap:
	case !past.has(c.reads[0]):
		return c.reads[0]
	case !past.has(c.reads[1]):
		return c.reads[1]
	case kind == touchWrite && c.atomics[0] != 0:
		return c.atomics.racing(past, touchRead)
	}
	return 0
}

// checkChange checks a write or an atomic against all earlier accesses, and
// enters it. A write passes its data, since one that changes nothing does no harm.
func (w *wave) checkChange(a ldsAccess, data []vec) {
	d, v := &w.group.checks.races, w.currentView()
	v.ordered[a.agent()] = math.MaxUint32
	d.enterReads(&v.complete)
	d.fit(&a)
	d.lastChange[a.agent()] = a.number()
	d.changers |= 1 << a.agent()
	kind, reported := a.kind(), false
	for lane := range lanesOf(a.lanes) {
		cells := d.cellsAt(a.offsets[lane], a.size)
		for n := range cells {
			c, at := &cells[n], uint32(n)<<d.shift
			other := c.racing(&v.ordered, kind)
			if other != 0 && !reported && !w.holdsAlready(a.offsets[lane], at, data, lane) {
				w.reportRace(&a, other, lane, a.offsets[lane]+at)
				reported = true
			}
			if kind == touchWrite {
				c.write = a.stamp
			} else {
				c.atomics.add(a.stamp)
			}
		}
	}
}

// holdsAlready reports whether a cell has been written with the bytes that a lane
// is about to store there. They lie at bytes past the lane's offset.
func (w *wave) holdsAlready(offset, at uint32, data []vec, lane int) bool {
	g := w.group
	for n := at; n < at+1<<g.checks.races.shift; n++ {
		if data == nil || g.checks.lds.known[offset+n] == 0 || g.lds[offset+n] != byte(data[n/4][lane]>>(n%4*8)) {
			return false
		}
	}
	return true
}

// reportRace reports an access that is not ordered after another. If a barrier
// does lie between them, the other's wave came to it without waiting.
func (w *wave) reportRace(a *ldsAccess, other stamp, lane int, offset uint32) {
	by, pc := other.agent(), other.pc(w.currentPC())
	unawaited := by.wave() == w.number || w.checks.view.issued.has(other)
	m := Mistake{LDSRace, pc} // the write stands for a race, whichever came first
	switch {
	case unawaited:
		m.Name = MissingWait
	case other.kind() == a.kind():
		m.Cause = min(pc, w.currentPC())
	case other.kind() == touchRead, a.kind() == touchWrite:
		m.Cause = w.currentPC()
	}
	d := &w.group.checks.races
	if d.contested[offset] { // one missing barrier makes many races, as when a loop is unrolled
		w.reported.Store(m, true)
	}
	if d.contested == nil {
		d.contested = map[uint32]bool{}
	}
	d.contested[offset] = true
	if !w.isNew(m) {
		return
	}
	does := [...]string{"reads", "writes", "updates", "updates"}
	done := [...]string{"read", "written", "updated", "updated"}[other.kind()]
	detail := fmt.Sprintf("wave %d %s byte %d of LDS, which wave %d has %s", w.number, does[a.kind()], offset, by.wave(), done)
	switch counter := w.counterName(by.stream()); {
	case by.wave() == w.number:
		detail += " with no wait on " + counter + " since"
	case unawaited:
		detail += " with no wait on " + counter + " before the barrier"
	default:
		detail += " with no barrier between"
	}
	w.found(Finding{Mistake: m, Lane: lane, Detail: detail, Other: w.placeOf(pc, by.wave()), OtherRole: done + " by"})
}
