package hsa_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
)

// partly returns how much a stalled call says that it has queued.
func (r *rig) partly(err error, total int, unit string) (queued int) {
	r.Helper()
	p, ok := errors.AsType[*hsa.PartialError](err)
	if !ok || p.Total != total || p.Queued <= 0 || p.Queued >= total {
		r.Fatalf("got %v, want a part of %d %s", err, total, unit)
	}
	r.fails(err, hsa.ErrStalled, fmt.Sprintf("the first %d of %d %s", p.Queued, total, unit))
	return p.Queued
}

func TestStalledReplaySaysWhatItQueued(t *testing.T) {
	t.Parallel()
	r := simRig(t, "gfx1100", shortStall)
	count, seq := r.holding([]uint32{0}), r.dev.NewSequence()
	const steps = 5000
	for range steps {
		r.addStep(seq, count, 1, 1)
	}
	open := r.block(r.s)
	queued := r.partly(r.s.Replay(seq), steps, "steps")

	// With the ring still full, nothing is queued and the error is a plain one.
	err := r.s.Replay(seq)
	r.fails(err, hsa.ErrStalled)
	if _, ok := errors.AsType[*hsa.PartialError](err); ok {
		t.Errorf("got %v", err)
	}
	open()
	r.holds(r.s, count, []uint32{uint32(queued)})
}

// With no memory for a batch, the upload goes in chunks until those run out too.
func TestStalledUploadSaysWhatItQueued(t *testing.T) {
	t.Parallel()
	r := simRig(t, "gfx1100", shortStall)
	const n = 6 << 18
	x := r.holding(make([]uint32, n))
	r.ok(r.s.Sync(r.ctx))
	r.ok(r.dev.Trim())
	open := r.block(r.s)
	limit := r.sim.Control.Counters().GTTBytes + 3<<20
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = limit })
	elements := r.partly(x.Upload(r.s, ramp(n)), 4*n, "bytes") / 4
	open()
	r.holds(r.s, x, slices.Concat(ramp(elements), make([]uint32, n-elements)))
}

func TestRefusedLaunchTakesNothing(t *testing.T) {
	r := simRig(t, "gfx942")
	x, k := r.alloc(64), r.kernel("large_table")
	allocate := r.kernelOf("module/malloc.bundle", "allocate")
	freed := r.alloc(1)
	r.ok(freed.Free())
	before := r.sim.Control.Counters()
	r.fails(r.s.Launch(k, oneItem, 7), hsa.ErrInvalid)
	r.fails(r.s.Launch(k, oneItem, freed), hsa.ErrClosed)
	r.fails(r.s.Launch(allocate, oneItem, x, 1.5i), hsa.ErrInvalid)
	r.ok(r.s.Launch(k, hsa.Cover(0, 64), x))
	r.ok(r.mod.Free())
	r.fails(r.s.Launch(k, oneItem, x), hsa.ErrClosed, "module")
	r.ok(r.s.Close())
	r.fails(r.s.Launch(allocate, oneItem, x, uint64(24)), hsa.ErrClosed, "stream")
	if after := r.sim.Control.Counters(); after.Buffers > before.Buffers || after.Packets != before.Packets {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}
