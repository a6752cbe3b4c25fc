package hsa_test

import (
	"bytes"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"testing/fstest"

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
			writes("a replay with a changed step", c.sequence)
			r.ok(r.s.Replay(q))
			writes("the replay after that", 0)
			r.holds(r.s, x, []uint32{2242})
		})
	}
}

// Every replay is queued before the first runs, and the sequence moves several times.
func TestChangedStepsStayInVRAM(t *testing.T) {
	r := simRig(t, "gfx1100")
	x, q := r.holding([]uint32{0}), r.dev.NewSequence()
	r.addStep(q, x, 3, 1)
	changing, pausing := r.addStep(q, x, 1, 0), r.addStep(q, x, 5, 0)
	r.ok(r.s.Sync(r.ctx))
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.CountFetches = true })
	r.sim.Control.Hold(true)
	want := uint32(0)
	for i := range uint32(200) {
		r.ok(changing.SetArg(2, i))
		r.ok(pausing.SetGrid(hsa.Cover(int(i%2), 64)))
		r.ok(r.s.Replay(q))
		want = (want*3 + 1 + i) * (1 + 4*(i%2))
	}
	r.sim.Control.Hold(false)
	r.holds(r.s, x, []uint32{want})
	if n := r.sim.Control.Counters().KernelFetches; n != 0 {
		t.Errorf("the kernels fetched %d bytes across PCIe", n)
	}
}

func TestChangedStepsGoToTheRingWhenVRAMIsFull(t *testing.T) {
	r, w := vramRig(t, "gfx1100")
	x, q := r.holding([]uint32{0}), r.dev.NewSequence()
	changing := r.addStep(q, x, 1, 1)
	for range 2000 { // which with room for changes take more than a slab can give
		r.addStep(q, x, 1, 0)
	}
	r.ok(r.s.Replay(q))
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 1 })
	w.writes.Store(0)
	r.ok(changing.SetArg(2, uint32(10)))
	r.ok(r.s.Replay(q))
	r.holds(r.s, x, []uint32{11})
	if n := w.writes.Load(); n != 0 {
		t.Errorf("%d writes to VRAM", n)
	}
}

// An editedHost has a topology that a test may change before it opens a runtime.
type editedHost struct {
	ioctl.Driver
	tree fstest.MapFS
}

func (h editedHost) Topology() fs.FS { return h.tree }

func withEditableTopology(t *testing.T, d ioctl.Driver) editedHost {
	tree := make(fstest.MapFS)
	simtest.Must(t, fs.WalkDir(d.Topology(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			tree[path] = new(fstest.MapFile)
			tree[path].Data, err = fs.ReadFile(d.Topology(), path)
		}
		return err
	}))
	return editedHost{d, tree}
}

// withGPUProperty changes one line of the first GPU's properties.
func withGPUProperty(t *testing.T, d ioctl.Driver, name, value string) editedHost {
	edited := withEditableTopology(t, d)
	node := edited.tree["nodes/1/properties"]
	node.Data = regexp.MustCompile(`(?m)^`+name+` .*`).ReplaceAll(node.Data, []byte(name+" "+value))
	return edited
}

// withXGMIHost joins the GPU to the CPU by xGMI.
func withXGMIHost(t *testing.T, d ioctl.Driver) editedHost {
	edited := withEditableTopology(t, d)
	link := edited.tree["nodes/1/io_links/0/properties"]
	link.Data = bytes.Replace(link.Data, []byte("type 2\n"), []byte("type 11\n"), 1)
	return edited
}

// The simulator's GPU is still on PCIe, so it reports each kernel whose arguments are
// in VRAM and were not read back. That is just what HIP does over xGMI.
func TestArgumentsAreNotReadBackOverXGMI(t *testing.T) {
	for _, c := range []struct {
		profile, force string
		launchInVRAM   bool
	}{{"gfx942", "", true}, {"gfx90a", "", false}, {"gfx90a", "1", true}} {
		t.Run(c.profile+"/"+c.force, func(t *testing.T) {
			t.Setenv("HIP_FORCE_DEV_KERNARG", c.force)
			m := simtest.New(t, sim.Config{}, c.profile)
			m.Expected = []string{"missing-flush"}
			w := &vramWriter{Driver: withXGMIHost(t, m)}
			r := rigWith(t, m, hsa.WithDriver(w))
			x, q := r.holding([]uint32{0}), r.dev.NewSequence()
			r.addStep(q, x, 1, 10)
			w.writes.Store(0)
			inVRAM := func(what string, want bool, queue func()) {
				before := len(m.Violations())
				queue()
				r.ok(r.s.Sync(r.ctx))
				if got := len(m.Violations()) > before; got != want {
					t.Errorf("the arguments of %s are in VRAM: %v, want %v", what, got, want)
				}
			}
			inVRAM("a launch", c.launchInVRAM, func() { r.step(r.s, x, 1, 1) })
			inVRAM("a replay", true, func() { r.ok(r.s.Replay(q)) })
			r.holds(r.s, x, []uint32{11})
			if n := w.writes.Load(); n != 0 {
				t.Errorf("%d writes were read back", n)
			}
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
