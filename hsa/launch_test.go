package hsa_test

import (
	"math"
	"runtime"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/sim"
)

type mixed struct {
	A int32
	B float32
	C float64
}

func TestArgumentsOfEveryKind(t *testing.T) {
	r := anyRig(t)
	out, err := hsa.Alloc[float64](r.dev, 1)
	r.ok(err)
	type count int32
	got := make([]float64, 1)
	// The same kernel takes several Go types in turn.
	for _, args := range [][]any{
		{out, int16(-1), int32(20), float32(0.5), 300, mixed{4000, 0.25, 50000}},
		{out.Addr(), uint16(0xffff), count(20), float32(0.5), uint64(300), mixed{4000, 0.25, 50000}},
		{out, []byte{0xff, 0xff}, int32(20), float32(0.5), 300, rawmem.Bytes([]mixed{{4000, 0.25, 50000}})},
	} {
		r.ok(out.Fill(r.s, 0))
		r.ok(r.s.Launch(r.kernel("sum"), hsa.Cover(1, 1), args...))
		r.ok(out.Download(r.ctx, r.s, got))
		if got[0] != 54319.75 {
			t.Errorf("the sum of %v is %v", args[1:], got[0])
		}
	}
}

func TestWrongArguments(t *testing.T) {
	r := anyRig(t)
	x, k, one := r.holding([]uint32{7}), r.kernel("step"), uint32(1)
	freed := r.alloc(1)
	r.ok(freed.Free())
	for _, c := range []struct {
		args   []any
		target error
		text   string
	}{
		{[]any{x, one}, hsa.ErrInvalid, "the kernel takes 4 arguments, not 2"},
		{[]any{x, one, one, []byte{1}}, hsa.ErrInvalid, "takes 4 bytes, and the slice has 1"},
		{[]any{x, one, one, 1}, hsa.ErrInvalid, "argument 3 (counted from 0): the kernel takes 4 bytes, and Go's int has 8; convert it to int32"},
		{[]any{x, 1.5, one, one}, hsa.ErrInvalid, "convert it to float32"},
		{[]any{x, one, one, int16(1)}, hsa.ErrInvalid, "takes 4 bytes, and int16 has 2"},
		{[]any{x, x, one, one}, hsa.ErrInvalid, "argument 1 (counted from 0): the kernel takes a value of 4 bytes, not a buffer"},
		{[]any{x, nil, one, one}, hsa.ErrInvalid, "not nil"},
		{[]any{x, &one, one, one}, hsa.ErrInvalid, "*uint32 has Go pointers"},
		{[]any{uint64(x.Addr()), one, one, one}, hsa.ErrInvalid, "argument 0 (counted from 0): the kernel takes a buffer, not uint64"},
		{[]any{[]uint32{1}, one, one, one}, hsa.ErrInvalid, "not []uint32"},
		{[]any{&struct{ *hsa.Buffer[uint32] }{x}, one, one, one}, hsa.ErrInvalid, "takes a buffer"},
		{[]any{(*hsa.Buffer[uint32])(nil), one, one, one}, hsa.ErrInvalid, "the buffer is nil or was not made by an Alloc function; for a null pointer, pass an untyped nil"},
		{[]any{new(hsa.Buffer[uint32]), one, one, one}, hsa.ErrInvalid, "not made by"},
		{[]any{freed, one, one, one}, hsa.ErrClosed, "argument 0 (counted from 0)"},
	} {
		r.step(r.s, x, 1, 0)
		r.fails(r.s.Launch(k, hsa.Cover(1, 1), c.args...), c.target, "launch step", c.text)
	}
	r.fails(r.s.Launch(nil, hsa.Cover(1, 1)), hsa.ErrInvalid, "nil")
	r.holds(r.s, x, []uint32{7})
}

func TestWrongGrids(t *testing.T) {
	r := simRig(t, "gfx1201")
	k := r.kernel("bounded")
	one := [3]int{1, 1, 1}
	for _, c := range []struct {
		grid  hsa.Grid
		words []string
	}{
		{hsa.Cover(1024, 1024), []string{"the kernel's limit of 256", "the device allows 1024", "__launch_bounds__(1024) in HIP", "(1, 1024))) in OpenCL"}},
		{hsa.Cover(4096, 2048), []string{"the device's limit of 1024"}},
		{hsa.Cover3D(one, [3]int{32, 32, 2}), []string{"2048 work-items exceeds the device's limit"}},
		{hsa.Cover(10, 0), []string{"size in x is 0"}},
		{hsa.Groups(one, [3]int{64}), []string{"size in y is 0"}},
		{hsa.Groups([3]int{4}, one), []string{"0 workgroups in y"}},
		{hsa.Cover(-1, 64), []string{"negative"}},
		{hsa.Cover(math.MaxInt, 64), []string{"overflow"}},
		{hsa.Cover(math.MaxUint32, 64), []string{"overflow"}},
		{hsa.Cover3D([3]int{1, 65537, 1}, one), []string{"65537 workgroups in y", "65536"}},
		{hsa.Groups(one, one).WithLDS(65537), []string{"dynamic LDS", "65536"}},
		{hsa.Grid{}, []string{"the zero Grid"}},
		{hsa.Cover(10, 0).WithLDS(4), []string{"size in x is 0"}},
		{hsa.Groups(one, one).WithLDS(-1), []string{"dynamic LDS"}},
	} {
		r.fails(r.s.Launch(k, c.grid), hsa.ErrInvalid, append(c.words, "launch bounded")...)
	}
	r.ok(r.s.Launch(k, hsa.Cover(0, 64)))
	r.ok(r.s.Launch(k, hsa.Cover3D([3]int{5, 0, 5}, one)))
	r.ok(r.s.Sync(r.ctx))
	if n := r.sim.Control.Counters().Dispatches; n != 0 {
		t.Errorf("%d kernels ran", n)
	}
}

func TestLaunchAllocatesNothingAndCallsNoDriver(t *testing.T) {
	r := rigWith(t, simtest.New(t, sim.Config{Null: true}, "gfx1100"))
	out, k := r.alloc(2), r.kernel("sum")
	withLocals, packed := r.kernelOf("module/ndrange.bundle", "locals"), make([]byte, k.Info().ExplicitSize)
	sum := typed[sumArgs](t, k)
	floats, err := hsa.View[float64](out)
	r.ok(err)
	// Constants and small integers would be boxed without allocating.
	const batch = 2000
	launch := func() {
		for i := 1000; i < 1000+batch; i++ {
			r.ok(r.s.Launch(k, hsa.Cover(i, 64), out, int16(i), int32(i), float32(i), i, mixed{int32(i), float32(i), float64(i)}))
			if i%8 == 0 { // the long way
				r.ok(r.s.Launch(withLocals, oneItem, out, hsa.Local(i), uint32(i), hsa.Local(i), hsa.Local(i)))
				r.ok(r.s.LaunchPacked(k, oneItem, packed))
				r.ok(sum.Launch(r.s, oneItem, &sumArgs{out: floats, long: i}))
			}
		}
	}
	for range 4 { // until the queue has all the checkpoints that a batch takes
		r.sim.Control.Hold(true)
		launch()
		r.sim.Control.Hold(false)
		r.ok(r.s.Sync(r.ctx))
	}
	r.sim.Control.Hold(true)
	defer r.sim.Control.Hold(false)
	driverBefore := r.sim.Control.Counters()

	// The profile has stacks, which tell these allocations from the simulator's.
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	before := allocationsUnder("TestLaunchAllocatesNothingAndCallsNoDriver.func1")
	launch()
	if n := allocationsUnder("TestLaunchAllocatesNothingAndCallsNoDriver.func1") - before; n != 0 {
		t.Errorf("%d heap allocations in %d launches", n, batch)
	}
	if after := r.sim.Control.Counters(); after.Ioctls-after.Waits != driverBefore.Ioctls-driverBefore.Waits || after.Mmaps != driverBefore.Mmaps {
		t.Errorf("launches called the driver: before %+v, after %+v", driverBefore, after)
	}
}

// allocationsUnder counts the profiled allocations made under a function.
func allocationsUnder(function string) (n int64) {
	runtime.GC()
	runtime.GC()
	size, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, 2*size+1000)
	size, _ = runtime.MemProfile(records, true)
	for _, record := range records[:size] {
		frames := runtime.CallersFrames(record.Stack())
		for more := true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); frame.Function == "github.com/gokfd/gokfd/hsa_test."+function {
				n += record.AllocObjects
			}
		}
	}
	return n
}

func TestSignalsAndFencesAreSparing(t *testing.T) {
	r := simRig(t, "gfx1100")
	x := r.holding(ramp(1))
	r.ok(r.s.Sync(r.ctx))
	before := r.sim.Control.Counters()
	for range 100 {
		r.step(r.s, x, 3, 1)
	}
	r.ok(r.s.Sync(r.ctx))
	r.ok(r.s.Sync(r.ctx))
	c := r.sim.Control.Counters()
	got := [...]uint64{c.Packets - before.Packets, c.Signals - before.Signals, c.SystemAcquires - before.SystemAcquires, c.SystemReleases - before.SystemReleases, c.VRAMMmaps - before.VRAMMmaps}
	if want := [...]uint64{101, 1, 2, 1, 0}; got != want {
		t.Errorf("packets, signals, system acquires, system releases and CPU mappings of VRAM: got %v, want %v", got, want)
	}
}

func TestScratchGrowsBetweenLaunches(t *testing.T) {
	for _, profile := range []string{"gfx90a", "gfx942", "gfx1034", "gfx1100", "gfx1201"} {
		t.Run(profile, func(t *testing.T) {
			r := rigWith(t, simtest.New(t, sim.Config{Seed: 5}, profile))
			x, want := r.holding(ramp(64)), ramp(64)
			for _, c := range []struct {
				kernel string
				size   uint32
			}{{"small_table", 64}, {"large_table", 260}, {"small_table", 64}} {
				r.ok(r.s.Launch(r.kernel(c.kernel), hsa.Cover(64, 64), x))
				for i := range want {
					want[i] = want[i] % c.size * 3
				}
				if c.size == 64 {
					<-r.record(r.s).Done()
				}
			}
			r.holds(r.s, x, want)
			if n := r.sim.Control.Counters().ScratchRequests; n != 2 {
				t.Errorf("%d requests for scratch, want 2", n)
			}
		})
	}
}
