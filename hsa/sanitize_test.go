package hsa_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim"
)

//go:generate go run ../internal/cmd/gencode -targets gfx1100 -compiler clang -compress -o ../testdata/mistakes/types.bundle ../testdata/mistakes/types.cl

// sanitizedRig has the kernels of bugs.hip, on a simulator that sanitizes.
func sanitizedRig(t testing.TB, profile string, options ...hsa.Option) *rig {
	t.Helper()
	return rigWith(t, simtest.New(t, sim.Config{Sanitize: true}, profile), options...).withBugs()
}

func zeros[T comparable](r *rig, n int) *hsa.Buffer[T] {
	r.Helper()
	b, err := hsa.Alloc[T](r.dev, n)
	r.ok(err)
	r.ok(b.Upload(r.s, make([]T, n)))
	return b
}

func (r *rig) runs(kernel string, g hsa.Grid, args ...any) {
	r.Helper()
	r.ok(r.s.Launch(r.kernel(kernel), g, args...))
	r.ok(r.s.Sync(r.ctx))
}

// reported checks that there has been one violation, which has some words.
func (r *rig) reported(name string, words ...string) {
	r.Helper()
	r.sim.Expected = append(r.sim.Expected, name)
	all := r.sim.Violations()
	if len(all) != 1 || all[0].Name != name {
		r.Fatalf("got the violations %v, want one %s", all, name)
	}
	for _, w := range words {
		if !strings.Contains(all[0].Detail, w) {
			r.Errorf("the report lacks %q: %v", w, all[0])
		}
	}
}

// nextLine returns the place of the line after the call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func TestOneElementTooMany(t *testing.T) {
	for profile, store := range map[string]string{"gfx90a": "global_store_dword", "gfx1030": "global_store_dword", "gfx1201": "global_store_b32"} {
		r := sanitizedRig(t, profile)
		allocated := nextLine()
		x, neighbour := zeros[float32](r, 256), zeros[uint32](r, 256)
		r.runs("off_by_one", hsa.Cover(257, 128), x, int32(255))
		for range 3 { // it is reported once
			r.runs("off_by_one", hsa.Cover(257, 128), x, int32(256))
		}
		r.reported("out-of-bounds",
			"off_by_one(float*, int) at "+bugAt(t, "one too many")+": a write of 4 bytes, 0 bytes past the end of a 1024-byte buffer\n",
			store+" at pc", "workgroup [2 0 0], wave 0, lane 0", fmt.Sprintf("the buffer is at %#x", x.Addr()), "called from "+allocated)
		r.holds(r.s, neighbour, make([]uint32, 256))
	}
}

func TestAccessesBesideABuffer(t *testing.T) {
	cases := []struct {
		kernel string
		size   int // of the buffer
		grid   hsa.Grid
		arg    any
		want   string // nothing for no report
	}{
		{"before", 1024, hsa.Cover(256, 256), int32(256), "a write of 4 bytes, 4 bytes before the start of a 1024-byte buffer"},
		{"inlined", 5, hsa.Cover(1, 1), int64(0), ""},
		{"inlined", 5, hsa.Cover(1, 1), int64(4), ""},
		{"inlined", 5, hsa.Cover(1, 1), int64(5), "a write of 1 byte, 0 bytes past the end of a 5-byte buffer"},
		{"inlined", 5, hsa.Cover(1, 1), int64(-1), "a write of 1 byte, 1 byte before the start of a 5-byte buffer"},
		{"inlined", 4096, hsa.Cover(1, 1), int64(54096), "50000 bytes past the end of a 4096-byte buffer"},
		{"count", 400, hsa.Cover(100, 100), int64(0), ""},
		{"count", 400, hsa.Cover(100, 100), int64(1), "an atomic on 4 bytes, 0 bytes past the end"},
		{"count", 400, hsa.Cover(100, 100), int64(1), "wave 3, lane 3 (work-item [99 0 0])"},
		{"wide", 8 * 50, hsa.Cover(50, 50), nil, ""},
		{"wide", 8*50 - 1, hsa.Cover(50, 50), nil, "the last 1 of a write of 8 bytes, 0 bytes past the end of a 399-byte buffer"},
		{"wide", 8 * 5, hsa.Groups([3]int{1, 1, 1}, [3]int{6, 1, 1}), nil, "lane 5 (work-item [5 0 0])"},
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c.kernel, c.size, c.arg), func(t *testing.T) {
			r := sanitizedRig(t, "gfx1100")
			args := []any{zeros[byte](r, c.size)}
			if c.arg != nil {
				args = append(args, c.arg)
			}
			r.runs(c.kernel, c.grid, args...)
			if c.want != "" {
				r.reported("out-of-bounds", c.want)
			}
		})
	}
}

func TestAScalarLoadBesideAHostBuffer(t *testing.T) {
	r := sanitizedRig(t, "gfx942")
	in, err := hsa.AllocHost[int32](r.dev, 3)
	r.ok(err)
	clear(in.Data())
	out := zeros[int32](r, 1)
	r.runs("peek", hsa.Cover(1, 1), in, int64(2), out)
	r.runs("in_table", hsa.Cover(1, 1), int64(63))
	r.runs("peek", hsa.Cover(1, 1), in, int64(3), out)
	r.reported("out-of-bounds", "a read of 4 bytes, 0 bytes past the end of a 12-byte buffer", "s_load_dword at pc", "wave 0\n")
}

func TestAReportListsInlinedCallers(t *testing.T) {
	r := sanitizedRig(t, "gfx1100")
	r.runs("inlined", hsa.Cover(1, 1), zeros[byte](r, 8), int64(8))
	r.reported("out-of-bounds", "inlined(char*, long) at "+bugAt(t, "void put(")+": ", strings.Join([]string{
		bugAt(t, "void put(") + " in put(char*, long)",
		bugAt(t, "void put_next") + " in put_next(char*, long)",
		bugAt(t, "void inlined") + " in inlined(char*, long)\n",
	}, "\n        "))
}

func TestAReportWithoutLinesNamesItsKernel(t *testing.T) {
	r := rigWith(t, simtest.New(t, sim.Config{Sanitize: true}, "gfx1100"))
	x := r.holding(ramp(10))
	r.runs("step", hsa.Cover(11, 64), x, uint32(0), uint32(0), int32(10))
	r.sim.Expected = []string{"out-of-bounds"}
	r.runs("step", hsa.Cover(11, 64), x, uint32(0), uint32(0), int32(11))
	if got := r.sim.Violations(); len(got) != 2 || !strings.HasPrefix(got[0].Detail, "step: a read of 4 bytes") || !strings.HasPrefix(got[1].Detail, "step: a write") {
		t.Errorf("got %v, want a read and a write by step", got)
	} else if !strings.HasSuffix(got[0].Detail, "compile with -g to get them") {
		t.Errorf("the report does not say how to get lines: %v", got[0])
	}
}

// The stream is busy throughout, so the memory itself outlasts both launches.
func TestOnlyWorkQueuedBeforeFreeMayUseABuffer(t *testing.T) {
	r := sanitizedRig(t, "gfx1100")
	x := zeros[float32](r, 64)
	r.ok(r.s.Sync(r.ctx))
	r.sim.Control.Hold(true)
	r.ok(r.s.Launch(r.kernel("scale"), hsa.Cover(64, 64), x, float32(2), int32(64)))
	freed := nextLine()
	r.ok(x.Free())
	r.ok(r.s.Launch(r.kernel("wide"), hsa.Cover(1, 1), x.Addr()+8))
	r.sim.Control.Hold(false)
	r.ok(r.s.Sync(r.ctx))
	r.reported("out-of-bounds", "wide(long*) at", "8 bytes into a freed 256-byte buffer", "allocated at", "freed at "+freed)
}

func TestFreedAddressesAreNotReusedAtOnce(t *testing.T) {
	r := sanitizedRig(t, "gfx1100")
	x := r.alloc(64)
	r.ok(x.Free())
	for range 20 {
		r.alloc(64)
	}
	r.runs("wide", hsa.Cover(1, 1), x.Addr())
	r.reported("out-of-bounds", "0 bytes into a freed 256-byte buffer")
}

func TestFreedBuffersGiveWayWhenMemoryIsShort(t *testing.T) {
	r := sanitizedRig(t, "gfx1100")
	limit := r.sim.Control.Counters().VRAMBytes + 16<<20
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = limit })
	for range 20 {
		r.ok(r.alloc(1 << 20).Free())
	}
}

func TestAStrayAccessToUnmappedPagesIsReportedAndFaults(t *testing.T) {
	r := sanitizedRig(t, "gfx942", hsa.WithGuard(true))
	r.ok(r.s.Launch(r.kernel("inlined"), hsa.Cover(1, 1), zeros[byte](r, 100), int64(103)))
	r.fault(r.s.Sync(r.ctx), hsa.MemoryFault, "in inlined(char*, long) at "+bugAt(t, "void put("))
	r.reported("out-of-bounds", "3 bytes past the end of a 100-byte buffer")

	r = sanitizedRig(t, "gfx942")
	x := r.alloc(25)
	r.ok(x.Free())
	r.ok(r.dev.Trim())
	r.ok(r.s.Launch(r.kernel("wide"), hsa.Cover(1, 1), x.Addr()))
	r.fault(r.s.Sync(r.ctx), hsa.MemoryFault)
	r.reported("out-of-bounds", "0 bytes into a freed 100-byte buffer", "freed at")
}

func TestAViolationThatStopsAKernelHasItsLine(t *testing.T) {
	r := sanitizedRig(t, "gfx1100")
	r.ok(r.s.Launch(r.kernel("dyn"), hsa.Cover(64, 64), zeros[float32](r, 64)))
	r.fault(r.s.Sync(r.ctx), hsa.Trap)
	r.reported("lds-out-of-range", "of shared memory (LDS), of which the launch has 0 bytes", "in the kernel dyn(float*)\n", bugAt(t, "void dyn")+" in dyn(float*)")
}

func TestArgumentsThatContradictASignature(t *testing.T) {
	r := sanitizedRig(t, "gfx1100")
	openCL, err := r.dev.Load(testenv.Testdata(t, "mistakes/types.bundle"))
	r.ok(err)
	typed, err := openCL.Kernel("typed")
	r.ok(err)
	scale, local := r.kernel("scale"), hsa.Local(4)
	f32, f64, i32, bytes := zeros[float32](r, 4), zeros[float64](r, 4), zeros[int32](r, 4), zeros[byte](r, 16)
	cases := []struct {
		kernel *hsa.Kernel
		args   []any
		want   string // nothing if they suit
	}{
		{scale, []any{f32, float32(2), int32(1)}, ""},
		{scale, []any{bytes, []byte{0, 0, 0, 0}, uint32(1)}, ""},
		{scale, []any{f32.Addr(), struct{ f float32 }{2}, int32(1)}, ""},
		{scale, []any{zeros[complex64](r, 1), float32(2), int32(1)}, ""},
		{scale, []any{f32, int32(2), int32(1)}, "argument 1 (counted from 0): the kernel takes float, not int32"},
		{scale, []any{f32, float32(2), float32(1)}, "argument 2 (counted from 0): the kernel takes int, not float32"},
		{scale, []any{f64, float32(2), int32(1)}, "the kernel takes float*, not a buffer of float64"},
		{scale, []any{i32, float32(2), int32(1)}, "the kernel takes float*, not a buffer of int32"},
		{r.kernel("inlined"), []any{f64, int64(0)}, ""},
		{typed, []any{zeros[[4]float32](r, 1), float32(1), uint32(1), f32, local}, ""},
		{typed, []any{f32, float32(1), int32(1), i32, local}, ""}, // a typedef hides its type
		{typed, []any{i32, float32(1), uint32(1), f32, local}, "takes float4*, not a buffer of int32"},
		{typed, []any{f32, float32(1), float32(1), f32, local}, "takes uint, not float32"},
	}
	for _, c := range cases {
		for range 2 { // the second may go the short way
			if err := r.s.Launch(c.kernel, hsa.Cover(1, 1), c.args...); c.want == "" {
				r.ok(err)
			} else {
				r.fails(err, hsa.ErrInvalid, c.want)
			}
		}
	}
	type swapped struct {
		X *hsa.Buffer[float32]
		N int32
		F float32
	}
	r.fails(typeError[swapped](scale), hsa.ErrInvalid, "argument 1", "takes float, not int32")

	plain := simRig(t, "gfx1100").withBugs()
	plain.runs("scale", hsa.Cover(1, 1), zeros[float64](plain, 1), int32(2), float32(0))
}
