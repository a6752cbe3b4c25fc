package hsa_test

import (
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/sim"
)

func TestPeers(t *testing.T) {
	for name, c := range map[string]struct {
		profiles        string
		refused, noSDMA bool
		linked          bool
	}{
		"xGMI":              {profiles: "gfx90a,gfx90a", linked: true},
		"PCIe":              {profiles: "gfx1100,gfx1201", linked: true},
		"kernels":           {profiles: "gfx1100,gfx1100", linked: true, noSDMA: true},
		"small BAR":         {profiles: "gfx1100-smallbar,gfx1100-smallbar"},
		"small BAR kernels": {profiles: "gfx1100-smallbar,gfx1100-smallbar", noSDMA: true},
		"kernel refuses":    {profiles: "gfx1100,gfx1100", linked: true, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := simtest.New(t, sim.Config{Seed: 4}, c.profiles)
			m.Control.Tune(func(k *simhook.Knobs) { k.NoPeers, k.NoSDMASlots = c.refused, c.noSDMA })
			a := rigWith(t, m)
			b := rigOn(t, a.rt, 1)
			if got := b.dev.CanAccess(a.dev); got != c.linked {
				t.Errorf("CanAccess = %v", got)
			}

			// One copy is pushed and one pulled, each between two kernels.
			const n = 1<<18 + 5
			x, y, z := a.holding(ramp(n)), b.alloc(n), a.alloc(n)
			tail := func(whole *hsa.Buffer[uint32]) *hsa.Buffer[uint32] {
				part, err := whole.Slice(n-1, n)
				a.ok(err)
				return part
			}
			a.step(a.s, tail(x), 3, 1)
			a.ok(y.CopyFrom(a.s, x))
			b.ok(b.s.Wait(a.record(a.s)))
			b.step(b.s, tail(y), 5, 2)
			a.ok(a.s.Wait(b.record(b.s)))
			a.ok(z.CopyFrom(a.s, y))
			a.ok(y.Free())
			a.step(a.s, tail(z), 7, 3)
			want := ramp(n)
			want[n-1] = ((want[n-1]*3+1)*5+2)*7 + 3
			a.holds(a.s, z, want)

			launch := func() error {
				return b.s.Launch(b.kernel("step"), hsa.Cover(1, 1), z, uint32(0), uint32(9), int32(1))
			}
			// Share is advised only where the topology allows it.
			advice := "cannot reach: use a stream of the buffer's GPU"
			if c.linked {
				advice = "call its Share method first, use a stream of the buffer's GPU"
			}
			for _, err := range []error{launch(), z.Upload(b.s, want), z.Download(a.ctx, b.s, want), z.Fill(b.s, 1)} {
				a.fails(err, hsa.ErrInvalid, "the buffer is on GPU 0", advice)
			}
			if !c.linked || c.refused {
				a.fails(z.Share(b.dev), hsa.ErrNoPeerAccess, "GPU 0", "GPU 1")
				return
			}
			a.ok(z.Share(b.dev))
			a.ok(launch())
			a.ok(b.s.Sync(a.ctx))
			want[0] = 9
			a.holds(a.s, z, want)
		})
	}
}

func TestThingsOfAnotherDevice(t *testing.T) {
	a := simRig(t, "gfx1100,gfx1100")
	b := rigOn(t, a.rt, 1)
	a.fails(b.s.Launch(a.kernel("bounded"), hsa.Cover(1, 1)), hsa.ErrInvalid, "loaded on GPU 0")
	a.fails(a.alloc(1).Upload(b.s, ramp(1)), hsa.ErrInvalid, "GPU 0", "GPU 1")
	a.fails(b.s.Replay(a.dev.NewSequence()), hsa.ErrInvalid, "GPU 0")
	first, second := a.record(a.s), b.record(b.s)
	<-first.Done()
	<-second.Done()
	_, err := hsa.Elapsed(first, second)
	a.fails(err, hsa.ErrInvalid, "clocks")

	// Host memory belongs to all.
	host, err := hsa.AllocHost[uint32](a.dev, 1)
	a.ok(err)
	host.Data()[0] = 2
	b.step(b.s, host, 3, 1)
	b.holds(b.s, host, []uint32{7})
}
