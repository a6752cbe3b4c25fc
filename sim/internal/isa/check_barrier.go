package isa

import (
	"math"
	"slices"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// progress says how far each agent had got when its wave came to a barrier.
type progress struct{ issued, complete clock }

// A barrierView is what a wave has learnt from the barriers that it has passed.
type barrierView struct {
	progress
	ordered  clock // complete, and the wave's own accesses
	barriers uint64
}

func (v *barrierView) begin(d *raceDetector, wave int) {
	v.progress, v.ordered, v.barriers = d.completed, d.completed.complete, 0
	v.ordered[agentOf(wave, ldsStream)] = math.MaxUint32
}

// currentView brings the wave's view up to date.
func (w *wave) currentView() *barrierView {
	v := &w.checks.view
	if v.barriers != w.passed {
		v.begin(&w.group.checks.races, w.number)
		v.barriers = w.passed
	}
	v.ordered[agentOf(w.number, vectorStream)] = w.checks.completed[vectorStream]
	return v
}

// withBarrierOrder adds to an instruction that brings its wave to the barrier.
// A wave that ends has come to every later one.
func (c *core) withBarrierOrder(in *asm.Inst, run step) step {
	ends := in.Name == "s_endpgm" || in.Name == "s_endpgm_saved"
	if !ends && !slices.Contains([]string{"s_barrier", "s_barrier_signal", "s_barrier_signal_isfirst"}, in.Name) {
		return run
	}
	return func(w *wave) {
		d := &w.group.checks.races
		w.currentView()
		if ends {
			w.checks.awaitAll()
		}
		for _, s := range [...]stream{vectorStream, ldsStream} {
			a := agentOf(w.number, s)
			d.signalled.issued[a], d.signalled.complete[a] = w.checks.issued[s], w.checks.completed[s]
		}
		run(w)
		if d.barriers != w.group.barriers {
			d.completeBarrier()
		}
	}
}

func (d *raceDetector) completeBarrier() {
	d.completed = d.signalled
	d.barriers++
	for a := range lanesOf(d.changers) {
		if d.lastChange[a] <= d.completed.complete[a] {
			d.changers &^= 1 << a
		}
	}
}
