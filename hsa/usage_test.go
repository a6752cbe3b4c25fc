package hsa_test

import (
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/topology"
)

func TestWhatTheDesktopHoldsIsNotFree(t *testing.T) {
	for _, profile := range []string{"gfx1100", "gfx1103"} {
		r := simRig(t, profile)
		const desktop = 3 << 30
		r.sim.Control.Tune(func(k *simhook.Knobs) { k.DesktopBytes = desktop })
		start, total, err := r.dev.Memory()
		r.ok(err)
		if taken := total - start; taken < desktop || taken > desktop+256<<20 {
			t.Errorf("%s: %d bytes are taken, want a little over the desktop's 3 GiB", profile, taken)
		}

		// What the runtime keeps for reuse still counts as free.
		b := r.alloc(1 << 24)
		held, _, _ := r.dev.Memory()
		r.ok(b.Free())
		cached, _, _ := r.dev.Memory()
		if start-held != 1<<26 || cached != start {
			t.Errorf("%s: %d bytes were free, %d with 64 MiB allocated, and %d after it", profile, start, held, cached)
		}
	}
}

func TestAGPUInUseIsAwakeAndBusy(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.Asleep = 1 })
	sys, err := topology.Discover(r.sim, nil)
	r.ok(err)
	r.block(r.s)
	for {
		u := sys.GPUs[0].Usage(r.sim)
		if u.Asleep || r.ctx.Err() != nil {
			t.Fatalf("while a kernel runs: %+v", u)
		}
		if *u.BusyPercent == 100 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
