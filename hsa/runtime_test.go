package hsa_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

// roundTrip uploads, computes with and without scratch, and downloads.
func (r *rig) roundTrip() {
	r.Helper()
	x := r.holding(ramp(128))
	r.step(r.s, x, 3, 1)
	r.ok(r.s.Launch(r.kernel("small_table"), hsa.Cover(128, 64), x))
	want := stepped(ramp(128), 3, 1)
	for i := range want {
		want[i] = want[i] % 64 * 3
	}
	r.holds(r.s, x, want)
	r.ok(x.Free())
}

func TestEveryProfile(t *testing.T) {
	for i, profile := range simtest.Profiles() {
		t.Run(profile, func(t *testing.T) {
			rigWith(t, simtest.New(t, sim.Config{Seed: uint64(i + 1)}, profile), hsa.WithOutput(nil, nil)).roundTrip()
		})
	}
}

func TestEveryKernelVersion(t *testing.T) {
	for _, minor := range []uint32{11, 13, 14, 17, 99} {
		for _, early := range []bool{false, true} {
			t.Run(fmt.Sprintf("1.%d,early=%v", minor, early), func(t *testing.T) {
				rigWith(t, simtest.New(t, sim.Config{KFDMinor: minor, EarlyKernel: early, Seed: uint64(minor)}, "gfx1100")).roundTrip()
			})
		}
	}
}

func TestEarlyKernelOnGfx1151Warns(t *testing.T) {
	simtest.NeedsKFD(t, 17, "checks of a queue's buffers")
	for early, want := range map[bool]int{true: 1, false: 0} {
		var stderr strings.Builder
		r := rigWith(t, simtest.New(t, sim.Config{EarlyKernel: early}, "gfx1151"), hsa.WithOutput(nil, &stderr))
		r.stream()
		r.roundTrip()
		if got := strings.Count(stderr.String(), "too small for gfx1151"); got != want {
			t.Errorf("early=%v: %d warnings, want %d: %s", early, got, want, &stderr)
		}
	}
}

func TestOpenTwiceAndAgain(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1100")
	first, second := rigWith(t, m), rigWith(t, m)
	first.roundTrip()
	first.fails(first.alloc(1).Upload(second.s, []uint32{1}), hsa.ErrInvalid, "another runtime")
	first.ok(first.rt.Close())
	second.roundTrip()
	second.ok(second.rt.Close())
	if leaks := m.Control.Leaks(); len(leaks) > 0 {
		t.Errorf("after Close: %v", leaks)
	}
	rigWith(t, m).roundTrip()
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.roundTrip()
	<-r.record(r.s).Done()
	r.ok(r.rt.Close())
	stacks := make([]byte, 1<<20)
	for ; r.ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if text := string(stacks[:runtime.Stack(stacks, true)]); !strings.Contains(text, "gokfd/hsa.") && !strings.Contains(text, "gokfd/hsa/signal.") {
			return
		}
	}
	t.Errorf("goroutines are left:\n%s", stacks)
}

func TestCloseFinishesQueuedWork(t *testing.T) {
	r := simRig(t, "gfx1100")
	x := r.holding(ramp(64))
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.Latency = 10 * time.Millisecond })
	r.step(r.s, x, 3, 1)
	r.ok(r.rt.Close())
	if n := r.sim.Control.Counters().Dispatches; n != 1 {
		t.Errorf("%d kernels ran, want 1", n)
	}
}

func TestNewCodeAtAnOldAddress(t *testing.T) {
	r := anyRig(t)
	for range 3 {
		other, err := r.dev.Load(vecadd.Bundle)
		r.ok(err)
		add, err := other.Kernel(vecadd.Kernel)
		r.ok(err)
		x := r.holding([]uint32{0x3f800000})
		r.ok(r.s.Launch(add, hsa.Cover(1, 1), x, x, x, int32(1)))
		r.ok(other.Free()) // while its kernel is queued
		r.holds(r.s, x, []uint32{0x40000000})
		r.ok(r.mod.Free())
		r = rigOn(t, r.rt, 0)
		r.roundTrip()
	}
}

func TestLoadErrors(t *testing.T) {
	r := simRig(t, "gfx1100")
	_, err := r.dev.Load(vecadd.Code("gfx90a"))
	r.fails(err, loader.ErrWrongTarget, "gfx90a", "--offload-arch=gfx1100")
	whole := vecadd.Code("gfx1100")
	_, err = r.dev.Load(whole[:len(whole)/2])
	r.fails(err, loader.ErrFormat, "truncated")
	_, err = r.mod.Kernel("stpe")
	r.fails(err, loader.ErrNotFound, "stpe", "step")
	_, err = r.rt.Device(1)
	r.fails(err, hsa.ErrInvalid, "no device 1")
}

func TestOverrideShowsInErrors(t *testing.T) {
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
	r := simRig(t, "gfx1034")
	_, err := r.dev.Load(vecadd.Code("gfx1030"))
	r.ok(err)
	_, err = r.dev.Load(vecadd.Code("gfx1034"))
	r.fails(err, loader.ErrWrongTarget, "HSA_OVERRIDE_GFX_VERSION")
	r.ok(r.s.Launch(r.kernel("store"), hsa.Cover(1, 1), nil, 0))
	r.fails(r.s.Sync(r.ctx), nil, "gfx1034", "gfx1030")
}

func TestVisibleDevices(t *testing.T) {
	t.Setenv("ROCR_VISIBLE_DEVICES", "2,0")
	t.Setenv("HIP_VISIBLE_DEVICES", "0")
	r := simRig(t, "gfx1100,gfx90a,gfx1201")
	if got := fmt.Sprint(r.rt.GPUs()); got != "[gfx1201]" {
		t.Errorf("the GPUs are %s", got)
	}
	r.roundTrip()
	t.Setenv("HIP_VISIBLE_DEVICES", "")
	_, err := hsa.Open(hsa.WithDriver(r.sim))
	r.fails(err, hsa.ErrNoGPU, "HIP_VISIBLE_DEVICES")
}

func TestFirstGPUHiddenByCgroup(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx90a,gfx1100")
	m.Control.Tune(func(k *simhook.Knobs) { k.Hidden = 1 })
	r := rigWith(t, m)
	if got := r.dev.Target().Processor; got != "gfx1100" {
		t.Errorf("device 0 is %s", got)
	}
	r.roundTrip()
}

func TestDeadQueuesAreStalls(t *testing.T) {
	for name, c := range map[string]struct {
		tune  func(*simhook.Knobs)
		words []string
	}{
		"doorbell": {func(k *simhook.Knobs) { k.DeadDoorbell = true }, []string{"first barrier packet", "write index 1, read index 0, signal 1", "has not fetched", "dmesg"}},
		"signals":  {func(k *simhook.Knobs) { k.NoSignals = true }, []string{"first barrier packet", "signal 1", "dmesg"}},
		"sdma":     {func(k *simhook.Knobs) { k.DeadSDMA = true }, []string{"SDMA queue", "read index 0", "HSA_ENABLE_SDMA=0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := simtest.New(t, sim.Config{}, "gfx1100-smallbar") // where a load needs both queues
			m.Control.Tune(c.tune)
			rt, err := hsa.Open(hsa.WithDriver(m), hsa.WithStallTimeout(time.Second))
			simtest.Must(t, err)
			dev, err := rt.Device(0)
			simtest.Must(t, err)
			_, err = dev.Load(vecadd.Bundle)
			simtest.WantError(t, err, hsa.ErrStalled, c.words...)
			if _, ok := errors.AsType[*queue.StallError](err); !ok {
				t.Errorf("no StallError in %v", err)
			}
			simtest.Must(t, rt.Close())
		})
	}
}

func TestFullRingStallsAndRecovers(t *testing.T) {
	t.Parallel()
	r := rigWith(t, simtest.New(t, sim.Config{}, "gfx1100"), hsa.WithStallTimeout(time.Second))
	x, k := r.holding([]uint32{0}), r.kernel("step")
	r.ok(r.s.Sync(r.ctx))
	r.sim.Control.Hold(true)
	var err error
	launches := uint32(0)
	for ; launches < 1e5; launches++ {
		if err = r.s.Launch(k, hsa.Cover(1, 1), x, uint32(1), uint32(1), int32(1)); err != nil {
			break
		}
	}
	r.fails(err, hsa.ErrStalled, "room in the ring", "dmesg")
	r.fails(r.s.Sync(r.soon()), context.DeadlineExceeded)
	r.sim.Control.Hold(false)
	r.holds(r.s, x, []uint32{launches})
}

func TestCloseEndsWaitsAndSurvivesAHungKernel(t *testing.T) {
	t.Parallel()
	r := simRig(t, "gfx1100", hsa.WithStallTimeout(time.Second))
	x, k := r.alloc(1), r.kernel("step")
	r.block(r.s)
	e := r.record(r.s)
	results := make(chan error)
	go func() { results <- r.s.Sync(r.ctx) }()
	go func() { results <- x.Download(r.ctx, r.s, make([]uint32, 1)) }()
	go func() {
		<-e.Done()
		_, err := e.Query()
		results <- err
	}()
	go func() {
		var err error
		for err == nil {
			err = r.s.Launch(k, hsa.Cover(1, 1), x, uint32(1), uint32(1), int32(1))
		}
		results <- err
	}()
	time.Sleep(20 * time.Millisecond)
	r.fails(r.rt.Close(), hsa.ErrStalled)
	for range 4 {
		r.fails(<-results, hsa.ErrClosed)
	}
}

func TestUseAfterClose(t *testing.T) {
	r := anyRig(t)
	x, k, e, seq := r.alloc(1), r.kernel("bounded"), r.record(r.s), r.dev.NewSequence()
	host, err := hsa.AllocHost[uint32](r.dev, 1)
	r.ok(err)
	step, err := seq.Add(k, hsa.Cover(1, 1))
	r.ok(err)
	r.ok(r.rt.Close())
	second := func(_ any, err error) error { return err }
	_, _, memoryErr := r.dev.Memory()
	for i, err := range []error{
		second(r.rt.Device(0)), second(r.dev.NewStream()), second(r.dev.Load(vecadd.Bundle)), second(hsa.Alloc[byte](r.dev, 1)),
		r.dev.Sync(r.ctx), r.dev.Trim(), memoryErr, second(r.mod.Kernel("step")), r.mod.Free(),
		r.s.Launch(k, hsa.Cover(1, 1)), r.s.Sync(r.ctx), second(r.s.Record()), r.s.Wait(e), r.s.Replay(seq), r.s.Close(),
		x.Upload(r.s, []uint32{1}), x.Download(r.ctx, r.s, []uint32{1}), x.Fill(r.s, 1), x.CopyFrom(r.s, host), x.Share(r.dev), x.Free(),
		e.Sync(r.ctx), second(e.Query()), second(hsa.Elapsed(e, e)), step.SetGrid(hsa.Cover(1, 1)), seq.Free(),
	} {
		if !errors.Is(err, hsa.ErrClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	if host.Data() != nil {
		t.Error("Data returned unmapped memory")
	}
}

func TestNilIsAnError(t *testing.T) {
	r := anyRig(t, nil)
	r.stream(nil)
	var (
		dev  *hsa.Device
		s    *hsa.Stream
		e    *hsa.Event
		mod  *hsa.Module
		step *hsa.Step
	)
	<-e.Done()
	second := func(_ any, err error) error { return err }
	for i, err := range []error{
		second(dev.NewStream()), second(dev.Load(nil)), dev.Sync(r.ctx), second(dev.NewSequence().Add(nil, hsa.Grid{})), r.alloc(1).Share(dev),
		s.Launch(nil, hsa.Grid{}), s.Sync(r.ctx), s.Close(), r.s.Wait(e), r.s.Wait(new(hsa.Event)), r.s.Replay(nil),
		e.Sync(r.ctx), second(hsa.Elapsed(e, e)), second(mod.Kernel("")), mod.Free(), step.SetArg(0, nil),
	} {
		if !errors.Is(err, hsa.ErrInvalid) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	r.ok((*hsa.Runtime)(nil).Close())
}

func TestChildProcessChangesNothing(t *testing.T) {
	r := anyRig(t)
	x := r.holding(ramp(64))
	open := r.block(r.s)
	r.step(r.s, x, 3, 1)
	r.ok(exec.Command(os.Args[0], "-test.run=^$").Run())
	open()
	r.holds(r.s, x, stepped(ramp(64), 3, 1))
}
