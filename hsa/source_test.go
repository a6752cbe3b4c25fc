package hsa_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/trap"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

//go:generate go run ../internal/cmd/gencode -targets generic -compiler clang -compress -o ../testdata/mistakes/bugs.bundle ../testdata/mistakes/bugs.hip -g -fdebug-prefix-map=../testdata/mistakes/=

// withBugs makes the rig's kernels those of bugs.hip.
func (r *rig) withBugs() *rig {
	r.Helper()
	var err error
	r.mod, err = r.dev.Load(testenv.Testdata(r, "mistakes/bugs.bundle"))
	r.ok(err)
	return r
}

// bugAt returns the place of the line of bugs.hip that holds some text.
func bugAt(t testing.TB, text string) string {
	t.Helper()
	before, _, ok := strings.Cut(string(testenv.Testdata(t, "mistakes/bugs.hip")), text)
	if !ok {
		t.Fatalf("bugs.hip lacks %q", text)
	}
	return fmt.Sprintf("bugs.hip:%d", strings.Count(before, "\n")+1)
}

// The fields come from the trap handler's record, as on hardware, and not from the
// simulator's account.
func TestATrapNamesItsFunctionAndLine(t *testing.T) {
	simtest.NeedsKFD(t, 13, "reports of traps")
	places := []struct{ function, text string }{{"stops(int)", "__builtin_trap"}, {"stops(int)", ".long"}, {"helper()", "s_trap 7"}}
	for _, profile := range []string{"gfx906", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1151", "gfx1201"} {
		m := simRig(t, profile).sim
		for how, want := range places {
			t.Run(profile+"/"+want.text, func(t *testing.T) {
				r := rigWith(t, m).withBugs()
				r.ok(r.s.Launch(r.kernel("stops"), hsa.Cover(256, 128), int32(how)))
				err := r.s.Sync(r.ctx)
				line := bugAt(t, want.text)
				r.fault(err, hsa.Trap, "in "+want.function+" at "+line)
				if f, _ := errors.AsType[*hsa.Fault](err); uint64(f.PC) != trap.PC(r.dev.KFD()) || f.Function != want.function || f.Source != line {
					t.Errorf("the trap is at %#x in %q at %q, want %s at %s", f.PC, f.Function, f.Source, want.function, line)
				}
			})
		}
	}
}

func TestATrapWithoutLinesNamesItsKernel(t *testing.T) {
	simtest.NeedsKFD(t, 13, "reports of traps")
	r := simRig(t, "gfx942")
	r.ok(r.s.Launch(r.kernel("trap"), hsa.Cover(1, 1)))
	if f, _ := errors.AsType[*hsa.Fault](r.s.Sync(r.ctx)); f == nil || f.Function != "trap" || f.Source != "" {
		t.Errorf("got %#v, want a trap in the kernel trap, with no line", f)
	}
}

func TestABadAccessIsNotPlacedAtAnEarlierTrap(t *testing.T) {
	simtest.NeedsKFD(t, 13, "reports of traps")
	keeper := simRig(t, "gfx942") // of the handler, and so of its record
	first := rigWith(t, keeper.sim).withBugs()
	first.ok(first.s.Launch(first.kernel("stops"), hsa.Cover(1, 1), int32(0)))
	first.fault(first.s.Sync(first.ctx), hsa.Trap, "in stops(int)")

	r := rigWith(t, keeper.sim).withBugs()
	r.ok(r.s.Launch(r.kernel("wide"), hsa.Cover(1, 1), hsa.Address(5<<56)))
	if f, _ := errors.AsType[*hsa.Fault](r.s.Sync(r.ctx)); f == nil || f.Kind != hsa.Trap || f.Function != "wide(long*)" {
		t.Errorf("got %#v, want a trap in wide", f)
	}
}

func TestTheSimulatorPlacesWhatHardwareCannot(t *testing.T) {
	simtest.NeedsKFD(t, 13, "reports of traps")
	r := simRig(t, "gfx942").withBugs()
	r.ok(r.s.Launch(r.kernel("wide"), hsa.Cover(1, 1), nil))
	r.fault(r.s.Sync(r.ctx), hsa.MemoryFault, "global_store_dwordx2 at pc", "in wide(long*) at "+bugAt(t, "void wide"))

	r = simRig(t, "gfx1100").withBugs() // which never enters the handler
	r.ok(r.s.Launch(r.kernel("stops"), hsa.Cover(1, 1), int32(0)))
	r.fault(r.s.Sync(r.ctx), hsa.Trap, "in stops(int) at "+bugAt(t, "__builtin_trap"))

	r = simRig(t, "gfx1100").withBugs()
	r.sim.Expected = []string{"lds-out-of-range"}
	r.ok(r.s.Launch(r.kernel("dyn"), hsa.Cover(64, 64), nil))
	r.fault(r.s.Sync(r.ctx), hsa.Trap, "lds-out-of-range", "in dyn(float*) at "+bugAt(t, "void dyn"))
}

func TestAStallNamesTheKernelsInFlight(t *testing.T) {
	r := simRig(t, "gfx1100", hsa.WithStallTimeout(400*time.Millisecond)).withBugs()
	flag, err := hsa.AllocHost[int32](r.dev, 1)
	r.ok(err)
	flag.Data()[0] = 0
	defer atomic.StoreInt32(&flag.Data()[0], 1)
	// A kernel that has long finished is left out, although nothing has waited for it.
	r.ok(r.s.Launch(r.kernel("stops"), hsa.Cover(1, 1), int32(3)))
	for range 8 {
		r.ok(r.s.Launch(r.kernel("scale"), hsa.Cover(1, 1), nil, float32(1), int32(0)))
	}
	r.ok(r.s.Launch(r.kernel("spin"), hsa.Cover(1, 1), flag))

	const want = "kernels in flight: scale(float*, float, int), spin(int volatile*)"
	for err == nil && r.ctx.Err() == nil { // until the ring is full
		err = r.s.Launch(r.kernel("scale"), hsa.Cover(1, 1), nil, float32(1), int32(0))
	}
	r.fails(err, hsa.ErrStalled, want)
	if stall, ok := errors.AsType[*queue.StallError](err); !ok || !strings.HasSuffix(want, ": "+stall.Kernels) {
		t.Errorf("got %#v", stall)
	}
	r.fails(r.s.Sync(r.soon()), context.DeadlineExceeded, want)
	r.fails(err, hsa.ErrStalled, "the simulator is still executing spin(int volatile*)")
}

func TestTheSanitizerGivesTheLineOfAnEndlessLoop(t *testing.T) {
	r := sanitizedRig(t, "gfx942")
	flag, err := hsa.AllocHost[int32](r.dev, 1)
	r.ok(err)
	flag.Data()[0] = 0
	defer atomic.StoreInt32(&flag.Data()[0], 1)
	r.ok(r.s.Launch(r.kernel("spin"), hsa.Cover(1, 1), flag))
	for r.ctx.Err() == nil && !strings.Contains(fmt.Sprint(err), "still executing") {
		err = r.s.Sync(r.soon())
	}
	r.fails(err, context.DeadlineExceeded, "still executing spin(int volatile*) at "+bugAt(t, "void spin"))
}

func TestNilErrorsHaveSafeMethods(t *testing.T) {
	for _, err := range []error{(*hsa.Fault)(nil), (*hsa.PartialError)(nil)} {
		if err.Error() == "" || errors.Unwrap(err) != nil {
			t.Errorf("a nil %T says %q, and wraps %v", err, err.Error(), errors.Unwrap(err))
		}
	}
}
