package hsa_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// moduleText collects what kernels print. It has no lock: once a wait has
// returned, a program may use its writers.
type moduleText struct{ strings.Builder }

// take returns the text so far, and forgets it.
func (m *moduleText) take() string {
	defer m.Reset()
	return m.String()
}

// onEachPrintf runs f with both kinds of printf.
func onEachPrintf(t *testing.T, f func(r *moduleRig, stdout, stderr *moduleText)) {
	for file, profiles := range map[string][]string{"print": allFamilies, "print-buffered": moduleFamilies} {
		t.Run(file, func(t *testing.T) {
			onEachFamily(t, profiles, func(_ *testing.T, open func(...hsa.Option) *moduleRig) {
				var stdout, stderr moduleText
				f(open(hsa.WithOutput(&stdout, &stderr)).load(file+".bundle"), &stdout, &stderr)
			})
		})
	}
}

func TestModulePrintfAndAssert(t *testing.T) {
	onEachPrintf(t, func(r *moduleRig, stdout, stderr *moduleText) {
		const line = "-7|    8|0xfedcba9876543210|x|2.50  |1.000000e+100|   5|" +
			"a string that needs more than one packet to get from the GPU to the host|    text|te|100%\n"
		result := rigRun[int32](r, "hello", oneItem, 1, rigBuffer(r, []byte("text\x00")...))
		r.equal(line, stdout.take())
		if !strings.Contains(r.Name(), "buffered") { // which returns 0
			r.equal([]int32{int32(len(line))}, result)
		}

		r.launch("each", hsa.Cover(210, 70))
		r.launch("check", oneItem, int32(1))
		r.ok(r.stream.Sync(r.ctx))
		var want []string
		for i := range 210 {
			want = append(want, fmt.Sprintf("item %d\n", i))
		}
		r.equal(slices.Sorted(slices.Values(want)), slices.Sorted(strings.Lines(stdout.take())))
		r.equal("", stderr.take())

		r.needsTrapReports()
		r.launch("check", oneItem, int32(2))
		r.trapped("check", ioctl.EC_QUEUE_WAVE_ABORT)
		if text := stderr.take(); !strings.HasPrefix(text, "print.hip:") || !strings.Contains(text, "`value == 1' failed") {
			r.Errorf("standard error has %q", text)
		}
	})
}

func (r *moduleRig) needsTrapReports() {
	r.Helper()
	if peek.TrapHandler(r.dev.KFD()) == nil {
		r.Skip("on this kernel, this GPU reports no traps")
	}
}

func (r *moduleRig) trapped(kernel string, code int) {
	r.Helper()
	err := r.stream.Sync(r.ctx)
	fault, _ := errors.AsType[*hsa.Fault](err)
	trap, _ := errors.AsType[*queue.Trap](err)
	if fault == nil || trap == nil || fault.Kind != hsa.Trap || trap.Code != code || !slices.Contains(fault.Kernels, kernel) {
		r.Errorf("got %v; want exception %d in %s", err, code, kernel)
	}
}

func TestModuleWithoutAtomics(t *testing.T) {
	r := newModuleRig(t, gputest.Simulate(t, "gfx1030-noatomics"))
	for _, file := range []string{"print.bundle", "print-buffered.bundle"} {
		r.fails(r.stream.Launch(r.load(file).kernel("each"), oneItem), errors.ErrUnsupported, "PCIe atomics")
	}
}

func TestModuleMalloc(t *testing.T) {
	onEachFamily(t, moduleFamilies, func(_ *testing.T, open func(...hsa.Option) *moduleRig) {
		r := open().load("malloc.bundle")
		for _, size := range []uint64{24, 24, 100000} { // from a new slab, from the same, and from the host
			r.equal([]uint32{1, 2, 3, 4, 5}, rigRun[uint32](r, "allocate", hsa.Cover(5, 5), 5, size))
		}
		r.equal([]uint32{0}, rigRun[uint32](r, "allocate", oneItem, 1, uint64(1<<46)))
	})
}

// On these no kernel passes a trap on.
var withoutDebugFirmware = []string{"gfx1013", "gfx1035"}

func TestModuleTraps(t *testing.T) {
	for kernel, code := range map[string]int{
		"builtin_trap": ioctl.EC_QUEUE_WAVE_ABORT,
		"other_trap":   ioctl.EC_QUEUE_WAVE_TRAP,
		"illegal":      ioctl.EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION,
		"wild_store":   ioctl.EC_QUEUE_WAVE_APERTURE_VIOLATION,
	} {
		t.Run(kernel, func(t *testing.T) {
			onEachFamily(t, slices.Concat(allFamilies, withoutDebugFirmware), func(t *testing.T, open func(...hsa.Option) *moduleRig) {
				if kernel == "wild_store" && os.Getenv("GOKFD_TEST_DEVICE") == "real" {
					t.Skip("a memory fault would cost this process its GPU")
				}
				r := open().load("traps.bundle")
				r.needsTrapReports()
				r.equal([]int32{10, 11}, rigRun[int32](r, "debug_trap", hsa.Cover(2, 2), 2, int32(5)))
				r.equal([]int32{20, 21}, rigRun[int32](r, "debug_trap", hsa.Cover(2, 2), 2, int32(6)))

				// Compiled code reports an abort by itself where traps are off.
				if gfx.Of(r.dev.Info().Target, r.dev.Info().Override).TrapsOff && kernel != "builtin_trap" {
					t.Skip("Linux runs this GPU with traps off: see TestModuleTrapsThatAreOff")
				}
				out, err := hsa.AllocHost[int32](r.dev, 1)
				r.ok(err)
				out.Data()[0] = 0
				r.launch(kernel, hsa.Cover(256, 128), out)
				r.trapped(kernel, code)
				r.equal([]int32{0}, out.Data())
			})
		})
	}
}

func TestConstructorsWithoutAtomics(t *testing.T) {
	r := newModuleRig(t, gputest.Simulate(t, "gfx1030-noatomics"))
	_, err := r.dev.Load(testenv.Testdata(t, "module/basics.bundle"))
	simtest.WantError(t, err, errors.ErrUnsupported, "constructors", "PCIe atomics")
}

// What the GPU does here is the simulator's guess: it acts as with no handler.
func TestModuleTrapsThatAreOff(t *testing.T) {
	for _, profile := range []string{"gfx1100", "gfx1103"} {
		for _, kernel := range []string{"illegal", "wild_store"} {
			t.Run(profile+"/"+kernel, func(t *testing.T) {
				machine := simRig(t, profile)
				r := newModuleRig(t, machine.rt).load("traps.bundle")
				out := rigBuffer[int32](r, 0)
				r.launch("other_trap", oneItem, out)
				if got := rigRead(r, out); got[0] == 0 {
					t.Error("the kernel did not run on after its trap")
				}

				machine.sim.Expected = []string{"silent-halt"}
				r.launch(kernel, oneItem, out)
				machine.fault(r.stream.Sync(r.ctx), hsa.Reset) // the simulator's end to a hang
				if v := machine.sim.Violations(); len(v) != 1 || !strings.Contains(v[0].Detail, "traps off") {
					t.Errorf("the violations are %v", v)
				}
			})
		}
	}
}
