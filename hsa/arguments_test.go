package hsa_test

import (
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// A vramWriter counts the writes to VRAM, and can leave out their flush.
type vramWriter struct {
	ioctl.Driver
	writes   atomic.Int64
	careless atomic.Bool
}

func (w *vramWriter) WriteVRAM(dst, src []byte) {
	w.writes.Add(1)
	if w.careless.Load() {
		copy(dst, src)
		return
	}
	w.Driver.WriteVRAM(dst, src)
}

func vramRig(t *testing.T, profile string) (*rig, *vramWriter) {
	m := simtest.New(t, sim.Config{}, profile)
	w := &vramWriter{Driver: m}
	return rigWith(t, m, hsa.WithDriver(w)), w
}

func TestArgumentsLieWhereHIPPutsThem(t *testing.T) {
	for _, c := range []struct {
		profile, force   string
		launch, sequence int64 // writes to VRAM
	}{
		{"gfx942", "", 1, 1},
		{"gfx950", "", 1, 1},
		{"gfx942", "0", 0, 1},
		{"gfx90a", "", 0, 1},
		{"gfx90a", "1", 1, 1},
		{"gfx1100", "1", 0, 1},
		{"gfx1100-smallbar", "", 0, 0},
	} {
		t.Run(c.profile+"/"+c.force, func(t *testing.T) {
			t.Setenv("HIP_FORCE_DEV_KERNARG", c.force)
			r, w := vramRig(t, c.profile)
			x, q := r.holding([]uint32{0}), r.dev.NewSequence()
			r.addStep(q, x, 1, 10)
			last := r.addStep(q, x, 1, 100)
			w.writes.Store(0)
			writes := func(what string, want int64) {
				t.Helper()
				if got := w.writes.Swap(0); got != want {
					t.Errorf("%s wrote VRAM %d times, want %d", what, got, want)
				}
			}
			r.step(r.s, x, 1, 1)
			writes("a launch by the long way", c.launch)
			r.step(r.s, x, 1, 1)
			writes("a launch by the short way", c.launch)
			r.ok(r.s.Replay(q))
			writes("the first replay", c.sequence)
			r.ok(r.s.Replay(q))
			writes("the second replay", 0)
			r.ok(last.SetArg(2, uint32(1000)))
			r.ok(r.s.Replay(q))
			writes("a replay with a changed step", c.launch)
			r.holds(r.s, x, []uint32{1232})
		})
	}
}

func TestSimulatorSeesAMissingFlush(t *testing.T) {
	for name, queue := range map[string]func(*rig, *hsa.Buffer[uint32]){
		"launch": func(r *rig, x *hsa.Buffer[uint32]) { r.step(r.s, x, 1, 1) },
		"replay": func(r *rig, x *hsa.Buffer[uint32]) {
			q := r.dev.NewSequence()
			r.addStep(q, x, 1, 1)
			r.ok(r.s.Replay(q))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, w := vramRig(t, "gfx942")
			r.sim.Expected = []string{"missing-flush"}
			x := r.holding([]uint32{0})
			for _, careless := range []bool{false, true} {
				w.careless.Store(careless)
				queue(r, x)
				r.ok(r.s.Sync(r.ctx))
				seen := slices.ContainsFunc(r.sim.Violations(), func(v sim.Violation) bool { return v.Name == "missing-flush" })
				if seen != careless {
					t.Errorf("with the flush left out: %v, the violations are %v", careless, r.sim.Violations())
				}
			}
		})
	}
}

func TestArgumentsGoToTheHostWhenVRAMIsFull(t *testing.T) {
	r, w := vramRig(t, "gfx942")
	x, q := r.holding([]uint32{0}), r.dev.NewSequence()
	r.addStep(q, x, 1, 10)
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 1 })
	w.writes.Store(0)
	s := r.stream()
	r.step(s, x, 1, 1)
	r.ok(s.Replay(q))
	r.holds(s, x, []uint32{11})
	if n := w.writes.Load(); n != 0 {
		t.Errorf("%d writes to VRAM", n)
	}
}

// With a timeline no barrier comes between the laps of the argument ring, since
// each kernel has its own signal. The GPU must drop the old lap all the same.
func TestEachLapOfArgumentsAcquires(t *testing.T) {
	r := rigWith(t, simtest.New(t, sim.Config{Null: true}, "gfx1100"), hsa.WithTimeline(io.Discard))
	x := r.alloc(1)
	perLap := (1 << 20) / int(r.kernel("step").Info().KernargSize)
	before := r.sim.Control.Counters().SystemAcquires
	for range perLap + 1 {
		r.step(r.s, x, 1, 1)
	}
	r.ok(r.s.Sync(r.ctx))
	if n := r.sim.Control.Counters().SystemAcquires - before; n != 3 {
		t.Errorf("%d system acquires, want one for each of two laps and one for Sync", n)
	}
}
