package queue

import (
	"context"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/hsa/signal"
)

// The engines of Vega and gfx908 have two errata, which ROCr's BlitSdma::SubmitCommand
// works round: some need long submissions, and on all a poll can end too early.

// minPaddedDwords is the shortest submission for a chip with [gfx.Target.PaddedSDMA].
const minPaddedDwords = 64

// padded makes the submission in the last size dwords of commands long enough. It
// appends one NOP, whose header counts the dwords after it. Keep to ROCr's bytes: an
// earlier form of its padding hung a gfx90c.
func (q *SDMA) padded(commands []uint32, size int) []uint32 {
	const countShift = 16
	missing := q.minSize - size
	if missing <= 0 {
		return commands
	}
	commands = append(commands, uint32(missing-1)<<countShift)
	return append(commands, make([]uint32, missing-1)...)
}

// A holdBack stands in for polls. Commands go into the ring at once, and the write
// pointer passes them when the host has seen their signals at 0.
type holdBack struct {
	releaser sync.WaitGroup
	stop     context.CancelFunc // the producer's alone

	held []heldCopy // oldest first; the queue's mu guards it
}

type heldCopy struct {
	after []*signal.Signal
	end   uint64 // the write index
}

func isPending(s *signal.Signal) bool { return s.Load() != 0 }

// publish lets the engine run up to a write index, once the signals allow.
func (q *SDMA) publish(after []*signal.Signal, end uint64) {
	h := q.holdBack
	if h == nil {
		q.hw.Ring(end, end)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	first := len(h.held) == 0
	if first && !slices.ContainsFunc(after, isPending) {
		q.hw.Ring(end, end)
		return
	}
	h.held = append(h.held, heldCopy{slices.Clone(after), end})
	if first {
		ctx, stop := context.WithCancel(context.Background())
		h.stop = stop
		h.releaser.Go(func() {
			defer stop()
			_ = q.signals.Wait(ctx, q.release) // an error ends every wait for the copies too
		})
	}
}

// release publishes the copies that need wait no longer, and reports whether that
// was all of them.
func (q *SDMA) release() (all bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.stateErr(); err != nil {
		return false, err
	}
	h := q.holdBack
	for len(h.held) > 0 && !slices.ContainsFunc(h.held[0].after, isPending) {
		q.hw.Ring(h.held[0].end, h.held[0].end)
		h.held[0] = heldCopy{}
		h.held = h.held[1:]
	}
	return len(h.held) == 0, nil
}

// stopHoldingBack drops the copies that still wait.
func (q *SDMA) stopHoldingBack() {
	if h := q.holdBack; h != nil && h.stop != nil {
		h.stop()
		h.releaser.Wait()
	}
}
