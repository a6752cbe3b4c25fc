package isa

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// An adversary runs a dispatch with the worst timing that hardware is allowed,
// and no checks. A register holds garbage from its load until the wait for it,
// and each wave runs as far ahead of the others as the barriers let it. So a
// wrong result shows that a missing wait or barrier matters.
type adversary struct {
	backward bool                        // the last wave goes first
	code     map[uint64]*lateInstruction // all that it has run, in this dispatch or an earlier one

	core *core
	left int // instructions, before the dispatch counts as hung
}

type lateInstruction struct {
	run     step
	next    uint64
	results []register
	streams streamSet
	waits   bool
	counts  [numStreams]uint32
}

// A delivery is a memory instruction in flight.
type delivery struct {
	streams streamSet // that have yet to be waited for
	lanes   uint64
	regs    []register
	values  []vec
}

var errHung = errors.New("it does not end")

func (a *adversary) run(d *Dispatch) (err error) {
	l, err := newLaunch(d)
	if err != nil {
		return err
	}
	a.core, a.left = newCore(l), 50_000_000
	defer a.core.retire()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case abort:
			err = r.err
		case exception:
			err = fmt.Errorf("%v", r)
		default:
			panic(r)
		}
	}()
	g := new(group)
	for g.index = range l.groupCount {
		a.core.begin(g)
		if err := a.runGroup(g); err != nil {
			return err
		}
	}
	return nil
}

func (a *adversary) runGroup(g *group) error {
	inFlight := make([][]*delivery, len(g.waves))
	for g.live > 0 {
		before := a.left
		for i := range g.waves {
			if a.backward {
				i = len(g.waves) - 1 - i
			}
			w := &g.waves[i]
			if w.state == stateSleeping || w.state == stateWaiting && g.barriers > w.passed {
				w.state, w.passed = stateReady, g.barriers
			}
			for n := 0; n < 1<<16 && w.state == stateReady; n++ {
				inFlight[i] = a.step(w, inFlight[i])
				a.left--
			}
		}
		if a.left == before || a.left < 0 {
			return errHung
		}
	}
	return nil
}

func (a *adversary) instructionAt(pc uint64) *lateInstruction {
	if known := a.code[pc]; known != nil {
		return known
	}
	c := a.core
	in, _ := c.fetch(pc)
	late := &lateInstruction{next: pc + uint64(in.Size), streams: c.streamsOf(in)}
	late.run, _ = c.compile(in, late.next)
	late.counts, late.waits = c.waitCounts(in)
	if late.streams != 0 && late.run != nil && in.Encoding != asm.SOP1 {
		late.results = c.usageOf(in).results
	}
	a.code[pc] = late
	return late
}

func (a *adversary) step(w *wave, inFlight []*delivery) []*delivery {
	in := a.instructionAt(w.pc)
	a.core.wave, w.pc = w, in.next
	if in.waits {
		return deliver(w, inFlight, in.counts)
	}
	for _, earlier := range inFlight { // loads of one stream write a register in order
		ordered := earlier.streams&in.streams&^scalarStream.set() != 0
		if ordered && slices.ContainsFunc(in.results, func(r register) bool { return slices.Contains(earlier.regs, r) }) {
			earlier.arriveIn(w, in.results)
		}
	}
	if in.run != nil {
		in.run(w)
	}
	if in.streams == 0 {
		return inFlight
	}
	d := &delivery{streams: in.streams, lanes: w.exec(), regs: slices.Clone(in.results), values: make([]vec, len(in.results))}
	for n, r := range d.regs {
		values := w.valuesOf(r)
		copy(d.values[n][:], values)
		for lane := range lanesOf(r.lanesIn(d.lanes)) {
			values[lane] ^= 0x5a5a5a5a
		}
	}
	most := [numStreams]uint32{63, 63, noWait} // that a counter holds
	if w.set.Family == asm.GFX9 {
		most[ldsStream] = 15
	}
	return deliver(w, append(inFlight, d), most)
}

// arriveIn writes those of the delivery's registers that are among regs.
func (d *delivery) arriveIn(w *wave, regs []register) {
	const spent = sink
	for n, r := range d.regs {
		if r == spent || !slices.Contains(regs, r) {
			continue
		}
		for lane := range lanesOf(r.lanesIn(d.lanes)) {
			w.valuesOf(r)[lane] = d.values[n][lane]
		}
		d.regs[n] = spent
	}
}

// deliver completes as little as meets a wait. A flat instruction, which is in
// two streams, arrives with the first.
func deliver(w *wave, inFlight []*delivery, counts [numStreams]uint32) []*delivery {
	var later [numStreams]uint32
	for _, d := range slices.Backward(inFlight) {
		for s := range numStreams {
			if !d.streams.has(s) {
				continue
			}
			later[s]++
			if counts[s] == 0 || s != scalarStream && later[s] > counts[s] {
				d.arriveIn(w, d.regs)
				d.streams &^= s.set()
			}
		}
	}
	return slices.DeleteFunc(inFlight, func(d *delivery) bool { return d.streams == 0 })
}
