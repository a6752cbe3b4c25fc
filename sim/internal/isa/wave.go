package isa

import (
	"iter"
	"math/bits"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/matrix"
)

// A vec is a vector register. A wave of 32 uses the first half.
type vec = [64]uint32

// A runState says why a wave or a workgroup is not running.
type runState uint8

const (
	stateReady    runState = iota // its time slice is over
	stateSleeping                 // in s_sleep, or spinning: probably waiting for someone else
	stateWaiting                  // at a barrier
	stateEnded
)

// sink is a scalar register past the real ones, which takes writes to null.
const sink = 128

// A wave is the state of one wavefront.
type wave struct {
	*core  // that runs it now
	group  *group
	number int // within the group
	state  runState

	pc          uint64
	s           [sink + 16]uint32 // indexed by operand code
	v           []vec
	scc         bool
	hwreg       [64]uint32
	flatScratch uint64 // GFX9 keeps it in s instead

	scratchBase uint64 // of the wave's own slot
	signalled   uint64 // number of the last barrier that it signalled
	passed      uint64 // and of the last that it waited for
	trap        trapState
	gws         gwsWait
	scales      matrix.Scales // for the next scaled product
	checks      *waveChecks   // nil without a Sanitizer
}

func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

func join(lo, hi uint32) uint64 { return uint64(hi)<<32 | uint64(lo) }

func split(x uint64) (lo, hi uint32) { return uint32(x), uint32(x >> 32) }

func (w *wave) pair(reg int) uint64 { return join(w.s[reg], w.s[reg+1]) }

func (w *wave) setPair(reg int, x uint64) { w.s[reg], w.s[reg+1] = split(x) }

// mask reads a lane mask, which is as wide as the wave.
func (w *wave) mask(reg int) uint64 { return w.pair(reg) & w.allLanes }

func (w *wave) setMask(reg int, m uint64) {
	if w.s[reg] = uint32(m); w.lanes == 64 {
		w.s[reg+1] = uint32(m >> 32)
	}
}

func (w *wave) exec() uint64 { return w.mask(asm.Exec) }

func (w *wave) flatScratchBase() uint64 {
	if w.set.Family == asm.GFX9 {
		return w.pair(asm.FlatScratch)
	}
	return w.flatScratch
}

func (w *wave) setFlatScratch(addr uint64) {
	if w.flatScratch = addr; w.set.Family == asm.GFX9 {
		w.setPair(asm.FlatScratch, addr)
	}
}

// lanesOf yields the lanes of a mask in order.
func lanesOf(mask uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for m := mask; m != 0; m &= m - 1 {
			if !yield(bits.TrailingZeros64(m) & 63) {
				return
			}
		}
	}
}
