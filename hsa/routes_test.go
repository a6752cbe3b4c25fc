package hsa_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/sim"
)

// A traffic is who has moved what: kernels, and the engines of GPU 0.
type traffic struct {
	Kernels uint64
	Engines map[int]uint64
}

func (r *rig) trafficOf(work func()) traffic {
	c := r.sim.Control
	before, kernels := c.EngineBytes(), c.Counters().Dispatches
	work()
	got := traffic{Kernels: c.Counters().Dispatches - kernels}
	for engine, bytes := range c.EngineBytes() {
		if moved := bytes - before[engine]; moved > 0 && engine.GPU == 0 {
			if got.Engines == nil {
				got.Engines = make(map[int]uint64)
			}
			got.Engines[engine.Number] = moved
		}
	}
	return got
}

func (r *rig) allocOn(device, n int) *hsa.Buffer[uint32] {
	r.Helper()
	d, err := r.rt.Device(device)
	r.ok(err)
	b, err := hsa.Alloc[uint32](d, n)
	r.ok(err)
	return b
}

func (r *rig) pinned(n int) *hsa.Buffer[uint32] {
	r.Helper()
	b, err := hsa.AllocHost[uint32](r.dev, n)
	r.ok(err)
	return b
}

// loadOwnKernels returns once they are in VRAM.
func (r *rig) loadOwnKernels() {
	r.ok(r.alloc(1).Fill(r.s, 0))
	r.ok(r.dev.Sync(r.ctx))
}

func TestCopiesTakeHIPsRoutes(t *testing.T) {
	const small, large = 1 << 20, 1<<20 + 4
	const share = 349696 // a third of large, in units of 256 bytes
	board := strings.Repeat("gfx942,", 7) + "gfx942"
	for name, c := range map[string]struct {
		profiles string
		minor    uint32
		to       []int // GPU 0 copies to each, and the last back to it
		bytes    int
		want     traffic
	}{
		"within a GPU":       {"gfx942", 17, []int{0}, large, traffic{Kernels: 2}},
		"small, to a peer":   {"gfx942,gfx942", 17, []int{1}, small, traffic{Kernels: 2}},
		"over PCIe":          {"gfx1100,gfx1100", 17, []int{1}, large, traffic{Engines: map[int]uint64{1: 2 * large}}},
		"outside the hive":   {"gfx90a,gfx90a,gfx1030", 17, []int{2}, large, traffic{Engines: map[int]uint64{1: 2 * large}}},
		"an engine per peer": {"gfx90a,gfx90a,gfx90a", 11, []int{2, 1}, large, traffic{Engines: map[int]uint64{2: large, 3: 2 * large}}},
		"a gang":             {"gfx90a,gfx90a", 17, []int{1}, large, traffic{Engines: map[int]uint64{2: 2 * share, 3: 2 * share, 4: 2 * (large - 2*share)}}},
		"recommended":        {board, 17, []int{1, 3, 7}, large, traffic{Engines: map[int]uint64{14: large, 2: large, 6: 2 * large}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := rigWith(t, simtest.New(t, sim.Config{KFDMinor: c.minor}, c.profiles))
			r.loadOwnKernels()
			data := ramp(c.bytes / 4)
			source, back := r.holding(data), r.alloc(len(data))
			r.ok(r.s.Sync(r.ctx))
			got := r.trafficOf(func() {
				var remote *hsa.Buffer[uint32]
				for _, device := range c.to {
					remote = r.allocOn(device, len(data))
					r.ok(remote.CopyFrom(r.s, source))
				}
				r.ok(back.CopyFrom(r.s, remote))
				r.ok(r.s.Sync(r.ctx))
			})
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("traffic (-want +got):\n%s", diff)
			}
			r.holds(r.s, back, data)
		})
	}
}

func TestWorkAfterAGangWaitsForEveryEngine(t *testing.T) {
	r := simRig(t, "gfx90a,gfx90a")
	data := ramp(1<<18 + 1)
	source, remote := r.holding(data), r.allocOn(1, len(data))
	r.ok(remote.CopyFrom(r.s, source))
	r.ok(r.s.Sync(r.ctx))
	for engine := 2; engine <= 4; engine++ {
		resume := r.pauseEngines(simhook.Engine{Number: engine})
		r.ok(remote.CopyFrom(r.s, source))
		r.fails(r.s.Sync(r.soon()), context.DeadlineExceeded)
		resume()
		r.ok(r.s.Sync(r.ctx))
	}
}

// To make each of the gang's queues, the runtime gives back the one before.
func TestGangWithMemoryForOneQueue(t *testing.T) {
	r := simRig(t, "gfx90a,gfx90a")
	r.loadOwnKernels()
	data := ramp(1<<18 + 1)
	source, remote := r.holding(data), r.allocOn(1, len(data))
	r.ok(remote.Share(r.dev))
	r.holds(r.s, source, data)
	r.ok(r.dev.Trim())
	full := r.sim.Control.Counters().GTTBytes
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = full + 3<<19 })

	copied := make(chan error, 1)
	go func() { copied <- remote.CopyFrom(r.s, source) }()
	select {
	case err := <-copied:
		r.ok(err)
	case <-r.ctx.Done():
		t.Fatal("the copy is still making queues")
	}
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = 0 })
	r.holds(r.s, remote, data)
}

func TestCopyThatWaitsHoldsUpNoOtherStream(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.loadOwnKernels()
	data := ramp(64)
	source := r.holding(data)
	r.holds(r.s, source, data)
	free := r.stream(hsa.WithPriority(hsa.HighPriority))
	blocked := []*hsa.Stream{r.s, r.stream(), r.stream(), r.stream()}
	queues := r.sim.Control.Counters().Queues

	var opens []func()
	var results []*hsa.Buffer[uint32]
	for i, s := range blocked {
		opens = append(opens, r.block(s))
		for range 2 { // which share a queue
			results = append(results, r.pinned(len(data)))
			r.ok(results[len(results)-1].CopyFrom(s, source))
		}
		// Of the 12 queues, a channel takes up to three. After that, kernels copy.
		moved := r.trafficOf(func() { r.holds(free, source, data) })
		if byEngine := len(moved.Engines) > 0; byEngine != (i < 2) {
			t.Errorf("beside %d streams that wait, a download caused %+v", i+1, moved)
		}
	}
	for _, open := range opens {
		open()
	}
	r.ok(r.dev.Sync(r.ctx))
	for i, b := range results {
		if !slices.Equal(b.Data(), data) {
			t.Errorf("copy %d is wrong", i)
		}
	}
	if more := r.sim.Control.Counters().Queues - queues; more != 2 {
		t.Errorf("the copies took %d more queues, want 2", more)
	}
	r.ok(r.dev.Trim())
	if now := r.sim.Control.Counters().Queues; now > queues {
		t.Errorf("Trim left %d queues of %d", now, queues)
	}
	r.holds(free, source, data)
}

func TestStagedCopyThatWaitsHoldsUpNoOtherStream(t *testing.T) {
	r := simRig(t, "gfx1100-smallbar,gfx1100-smallbar")
	peer, data := rigOn(t, r.rt, 1), ramp(64)
	source, remote := r.holding(data), peer.alloc(len(data))
	open := r.block(r.s)
	queues := func() uint64 { return r.sim.Control.Counters().Queues }
	r.ok(remote.CopyFrom(r.s, source))
	before := queues()
	r.ok(remote.CopyFrom(r.s, source))
	if queues() != before {
		t.Errorf("a stream's second copy took %d more queues", queues()-before)
	}
	r.holds(r.stream(), source, data)
	peer.holds(peer.s, peer.holding(data), data)
	open()
	r.ok(r.s.Sync(r.ctx))
	peer.holds(peer.s, remote, data)
}

// More copies wait than there are SDMA queues, or shared queues on either GPU.
func TestManyStagedCopiesThatWaitHoldUpNoOtherStream(t *testing.T) {
	for name, c := range map[string]struct {
		from, to int
		sdma     bool
	}{
		"push":                 {0, 1, true},
		"pull":                 {1, 0, true},
		"between two others":   {1, 2, true},
		"push by kernels only": {0, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100-smallbar,gfx1100-smallbar,gfx1100-smallbar", hsa.WithSDMA(c.sdma))
			rigs, data := []*rig{r, rigOn(t, r.rt, 1), rigOn(t, r.rt, 2)}, ramp(64)
			from, to := rigs[c.from], rigs[c.to]
			source := from.holding(data)
			from.holds(from.s, source, data)
			free := r.stream(hsa.WithPriority(hsa.HighPriority))

			open := r.block(r.s)
			opened := r.record(r.s)
			var results []*hsa.Buffer[uint32]
			for range 9 {
				s, result := r.stream(), to.alloc(len(data))
				r.ok(s.Wait(opened))
				r.ok(result.CopyFrom(s, source))
				results = append(results, result)
			}
			prompt := to.alloc(len(data))
			r.ok(prompt.CopyFrom(free, source))
			r.ok(free.Sync(r.ctx))
			for _, helper := range rigs[1:] {
				for range 4 {
					s, x := helper.stream(), helper.alloc(1)
					r.ok(x.Fill(s, 7))
					helper.holds(s, x, []uint32{7})
				}
			}
			open()
			r.ok(r.dev.Sync(r.ctx))
			for _, b := range append(results, prompt) {
				to.holds(to.s, b, data)
			}
		})
	}
}

func TestStagedCopiesReuseAHelpersQueueAndGiveItBack(t *testing.T) {
	r := simRig(t, "gfx1100-smallbar,gfx1100-smallbar", hsa.WithSDMA(false))
	peer, data := rigOn(t, r.rt, 1), ramp(64)
	source, remote := r.holding(data), peer.holding(data)
	streams := []*hsa.Stream{r.s, r.stream(), r.stream()}
	queuesAfterTrim := func() uint64 {
		r.ok(errors.Join(r.dev.Sync(r.ctx), peer.dev.Sync(r.ctx), peer.dev.Trim()))
		return r.sim.Control.Counters().Queues
	}
	before := queuesAfterTrim()
	for _, s := range streams {
		r.ok(remote.CopyFrom(s, source))
		r.ok(s.Sync(r.ctx))
	}
	if more := r.sim.Control.Counters().Queues - before; more != 1 {
		t.Errorf("three copies in turn took %d queues, want 1", more)
	}
	if after := queuesAfterTrim(); after != before {
		t.Errorf("Trim left %d queues of %d", after, before)
	}

	// With no memory for one, the helper's own streams have to share theirs.
	limit := r.sim.Control.Counters().GTTBytes + 2<<20
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = limit })
	r.ok(source.Fill(r.s, 7))
	r.ok(remote.CopyFrom(r.s, source))
	r.ok(r.s.Sync(r.ctx))
	peer.holds(peer.s, remote, slices.Repeat([]uint32{7}, len(data)))
}

func TestTrimKeepsAnEngineThatHasWork(t *testing.T) {
	r := simRig(t, "gfx942,gfx942")
	data := ramp(1<<18 + 1)
	source, remote := r.holding(data), r.allocOn(1, len(data))
	open := r.block(r.s)
	r.ok(remote.CopyFrom(r.s, source))
	r.ok(r.dev.Trim())
	open()
	r.ok(remote.Share(r.dev))
	r.holds(r.s, remote, data)
}

func TestCopiesWithinAGPUStayOffTheBus(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.loadOwnKernels()
	x, y := r.alloc(4), r.alloc(4)
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.CountFetches = true })
	before := r.sim.Control.Counters()
	const copies = 5
	for range copies {
		r.ok(x.Fill(r.s, 7))
		r.ok(y.CopyFrom(r.s, x))
	}
	r.ok(r.s.Sync(r.ctx))
	after := r.sim.Control.Counters()
	// The first kernel acquires, and so does the barrier of Sync.
	if n := after.SystemAcquires - before.SystemAcquires; n > 2 {
		t.Errorf("%d acquires at system scope, want 2", n)
	}
	// The barrier has a signal. A descriptor in host memory would be a line more.
	if n, want := after.ProcessorFetches-before.ProcessorFetches, uint64(2*copies+2)*64; n != want {
		t.Errorf("the command processor fetched %d bytes, want %d", n, want)
	}
	r.holds(r.s, y, []uint32{7, 7, 7, 7})
}

func TestOwnKernelsNeedNoVRAM(t *testing.T) {
	r := simRig(t, "gfx1100")
	x := r.alloc(4)
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 1 })
	r.ok(x.Fill(r.s, 7))
	r.holds(r.s, x, []uint32{7, 7, 7, 7})
}

// pauseEngines stops some SDMA engines. Their queues must have been made.
func (r *rig) pauseEngines(engines ...simhook.Engine) (resume func()) {
	r.sim.Control.Tune(func(k *simhook.Knobs) {
		k.DeadEngine = func(e simhook.Engine) bool { return slices.Contains(engines, e) }
	})
	resume = func() { r.sim.Control.Tune(func(k *simhook.Knobs) { k.DeadEngine = nil }) }
	r.Cleanup(resume)
	return resume
}
