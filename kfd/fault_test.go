package kfd_test

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/fstest"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/simcause"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

func wantReset(t *testing.T, g *kfd.GPU, words ...string) {
	t.Helper()
	if _, ok := errors.AsType[*kfd.Reset](g.Err()); !ok {
		t.Fatalf("%v has the error %v, want a reset", g.Info(), g.Err())
	}
	simtest.WantError(t, g.Err(), nil, words...)
}

// withQueue acquires a GPU and gives it an AQL queue.
func withQueue(t *testing.T, p *kfd.Process, index int) *kfd.GPU {
	g, err := p.Acquire(p.System().GPUs[index])
	simtest.Must(t, err)
	signals := signal.NewPool(g)
	q, err := queue.NewAQL(t.Context(), g, signals, queue.Config{Packets: 64})
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, errors.Join(q.Close(), signals.Close())) })
	return g
}

func TestEventsAndFaultsDoNotWaitForAnAllocation(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1100,gfx1030")
	var slow atomic.Bool
	entered, release := make(chan struct{}), make(chan struct{})
	p, g := open(t, intercepted{m, func(req ioctl.Request, _ unsafe.Pointer, pass func() error) error {
		if req == ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU && slow.Load() {
			close(entered)
			<-release
		}
		return pass()
	}})
	withQueue(t, p, 0)
	withQueue(t, p, 1)
	e, err := g.NewEvent()
	simtest.Must(t, err)

	slow.Store(true)
	allocated := make(chan error)
	go func() { _, err := g.Alloc(1, kfd.Device); allocated <- err }()
	<-entered
	done := make(chan error, 1)
	go func() {
		setErr := e.Set()
		_, waitErr := e.Wait(time.Minute)
		m.Control.Reset(0)
		done <- errors.Join(setErr, waitErr, p.PollFaults(), p.PollFaults(), e.Close())
	}()
	select {
	case err := <-done:
		if err != nil || g.Err() == nil {
			t.Errorf("the calls gave %v, and the GPU's fault is %v", err, g.Err())
		}
	case <-time.After(10 * time.Second):
		t.Error("the calls wait for the allocation")
	}
	close(release)
	simtest.Must(t, <-allocated)
}

// The kernel unmaps the doorbells before it sends the event.
func TestLostDoorbellIsAResetBeforeItsEvent(t *testing.T) {
	m := simtest.New(t, sim.Config{KFDMinor: 23}, "gfx1100,gfx1030")
	p, g := open(t, m)
	other, err := p.Acquire(p.System().GPUs[1])
	simtest.Must(t, err)
	q, err := g.NewQueue(sdmaConfig(t, g))
	simtest.Must(t, err)
	m.Control.Tune(func(k *simhook.Knobs) { k.NoFaultReports = true })
	m.Control.Reset(0)
	simtest.Must(t, errors.Join(p.PollFaults(), g.Err()))
	for range 2 {
		q.Ring(0, 0)
		wantReset(t, g, "the GPU was reset")
		wantReset(t, other, "another GPU, the gfx1100")
	}
}

// The kernel finds a hung queue when it preempts it, as it does to evict a process.
func TestPassingEvictionIsNotTakenForAReset(t *testing.T) {
	simtest.NeedsKFD(t, 14, "data in the event of a reset")
	for _, lasting := range []bool{false, true} {
		m := simtest.New(t, sim.Config{}, "gfx1100,gfx1030")
		probes := 0
		p, _ := open(t, intercepted{m, func(req ioctl.Request, _ unsafe.Pointer, pass func() error) error {
			if req != ioctl.AMDKFD_IOC_GET_QUEUE_WAVE_STATE {
				return pass()
			}
			probes++
			if lasting || probes == 1 {
				return syscall.EFAULT // Linux has copied the state to a null pointer
			}
			return syscall.EINVAL
		}})
		culprit, other := withQueue(t, p, 0), withQueue(t, p, 1)
		m.Control.Reset(0)
		for range 3 {
			simtest.Must(t, p.PollFaults())
		}
		time.Sleep(350 * time.Millisecond)
		simtest.Must(t, p.PollFaults())
		wantReset(t, culprit)
		if stopped := other.Err() != nil; stopped != lasting {
			t.Errorf("with the eviction lasting: %v, the other GPU has the error %v", lasting, other.Err())
		}
	}
}

// The kernel's event holds one report, and the same mistake often runs on every GPU.
func TestFaultWhoseReportIsOverwrittenIsFound(t *testing.T) {
	simtest.NeedsKFD(t, 13, "fault reports on gfx11")
	m := simtest.New(t, sim.Config{}, "gfx1100,gfx1030,gfx90a")
	p, _ := open(t, m)
	first, second, healthy := withQueue(t, p, 0), withQueue(t, p, 1), withQueue(t, p, 2)
	var submits []func() (bool, error)
	for _, g := range []*kfd.GPU{first, second} {
		signals := signal.NewPool(g)
		q, err := queue.NewSDMA(t.Context(), g, signals, queue.Config{})
		simtest.Must(t, err)
		t.Cleanup(func() { simtest.Must(t, errors.Join(q.Close(), signals.Close())) })
		done, err := signals.New(1)
		simtest.Must(t, err)
		unmapped := queue.Copy{Dst: 0x20000, Src: 0x20008, Size: 4, Done: done}
		submits = append(submits, func() (bool, error) { return q.TrySubmit(unmapped) })
	}
	for i, g := range []*kfd.GPU{first, second} {
		_, err := submits[i]()
		simtest.Must(t, err)
		for simcause.Of(m, g.Info().GPUID).Text == "" { // a wait would collect the report
			time.Sleep(time.Millisecond)
		}
	}
	for deadline := time.Now().Add(10 * time.Second); first.Err() == nil && time.Now().Before(deadline); {
		simtest.Must(t, p.PollFaults())
		time.Sleep(10 * time.Millisecond)
	}
	if fault, ok := errors.AsType[*kfd.MemoryFault](first.Err()); !ok || !fault.AddrUnknown {
		t.Fatalf("the first GPU has the error %v", first.Err())
	}
	simtest.WantError(t, first.Err(), nil, "unknown address", "dmesg")
	simtest.WantError(t, second.Err(), nil, "page 0x20000")
	simtest.Must(t, errors.Join(p.PollFaults(), healthy.Err()))
}

func TestResetBetweenTwoOpensIsABlindSpot(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	m := simtest.New(t, sim.Config{}, "gfx1151")
	p, _ := open(t, m)
	simtest.Must(t, p.Close())
	m.Control.Reset(0)
	p, g := open(t, m)
	simtest.Must(t, errors.Join(p.PollFaults(), g.Err()))
	wantBlindSpots(t, g, kfd.AQL, "a reset between Close and the next Open")
}

func TestResetWithoutDataStopsEveryGPU(t *testing.T) {
	for minor, words := range map[uint32]string{11: "refused a packet or was reset", 13: "this GPU or another was reset"} {
		m := simtest.New(t, sim.Config{KFDMinor: minor}, "gfx90a,gfx1030")
		p, _ := open(t, m)
		g := withQueue(t, p, 0)
		m.Control.Reset(1)
		simtest.Must(t, p.PollFaults())
		wantReset(t, g, words)
		_, again := open(t, m)
		wantReset(t, again, words)
	}
}

// edited is a driver with other files.
type edited struct {
	ioctl.Driver
	topology, host fstest.MapFS
}

func (d edited) Topology() fs.FS { return d.topology }
func (d edited) Host() fs.FS     { return d.host }

func editable(t *testing.T, d ioctl.Driver) edited {
	clone := func(from fs.FS) fstest.MapFS {
		to := fstest.MapFS{}
		simtest.Must(t, fs.WalkDir(from, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(from, path)
			if errors.Is(err, syscall.EBUSY) { // a sensor of a GPU that sleeps
				return nil
			}
			to[path] = &fstest.MapFile{Data: text}
			return err
		}))
		return to
	}
	return edited{Driver: d, topology: clone(d.Topology()), host: clone(d.Host())}
}

func wantBlindSpots(t *testing.T, g *kfd.GPU, kind kfd.QueueType, words ...string) {
	t.Helper()
	spots := g.BlindSpots(kind)
	if len(spots) != len(words) {
		t.Fatalf("the blind spots are %q, want %q", spots, words)
	}
	for i, spot := range spots {
		if !strings.Contains(spot, words[i]) {
			t.Errorf("%q lacks %q", spot, words[i])
		}
	}
}

func TestRuntimeEnableTimesOutOnASleepingGPU(t *testing.T) {
	m := simtest.New(t, sim.Config{KFDMinor: 23}, "gfx1201,gfx1103")
	m.Expected = []string{"sleeping-gpu"}
	m.Control.Tune(func(k *simhook.Knobs) { k.Forbidden = 1 << 1 })
	fd, err := m.Open(ioctl.KFDPath)
	simtest.Must(t, err)
	err = ioctl.Call(m, fd, ioctl.AMDKFD_IOC_RUNTIME_ENABLE, &ioctl.RuntimeEnableArgs{ModeMask: ioctl.KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK})
	simtest.WantError(t, err, syscall.ETIMEDOUT)
}

func TestGPUOpensBesideOneThatItCannotWake(t *testing.T) {
	for _, control := range []string{"auto\n", "on\n", ""} {
		alwaysOn := control == "on\n"
		m := simtest.New(t, sim.Config{KFDMinor: 23}, "gfx1201,gfx1103")
		m.Control.Tune(func(k *simhook.Knobs) {
			k.Forbidden = 1 << 1
			if alwaysOn {
				k.AlwaysOn = 1 << 1
			}
		})
		d := editable(t, m)
		p, err := kfd.Open(d)
		simtest.Must(t, err)
		if control != "" {
			d.host["sys/bus/pci/devices/"+p.System().Nodes[2].PCI.String()+"/power/control"] = &fstest.MapFile{Data: []byte(control)}
		}
		t.Cleanup(func() { simtest.Must(t, p.Close()) })
		g := withQueue(t, p, 0)
		if p.ReportsTraps() != alwaysOn {
			t.Errorf("with power/control %q, traps are reported: %v", control, p.ReportsTraps())
		}
		if !alwaysOn {
			wantBlindSpots(t, g, kfd.AQL, "may be asleep, and this process cannot open "+p.System().Nodes[2].RenderNode())
		}
	}
}

// Linux never gives the Radeon 680M the capability.
func TestOneGPUWithoutDebugFirmwareEndsTrapReports(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	d := editable(t, simtest.New(t, sim.Config{}, "gfx1201,gfx1030"))
	file := d.topology["nodes/2/properties"]
	file.Data = regexp.MustCompile(`(?m)^capability \d+`).ReplaceAll(file.Data, []byte("capability 8832"))
	p, g := open(t, d)
	if p.ReportsTraps() {
		t.Error("traps are said to be reported")
	}
	wantBlindSpots(t, g, kfd.AQL, "the firmware of the gfx1030 at "+p.System().Nodes[2].PCI.String())
}

func TestBlindSpotsFollowTheKernelAndTheGPU(t *testing.T) {
	for _, c := range []struct {
		profiles  string
		minor     uint32
		hidden    uint64
		aql, sdma []string
	}{
		{profiles: "gfx1151"},
		{profiles: "gfx1103", aql: []string{"traps off"}},
		{profiles: "gfx90a", minor: 11, aql: []string{"older than Linux 6.5"}},
		{profiles: "gfx1100", minor: 11, aql: []string{"no memory fault on gfx1100", "older than"}, sdma: []string{"no memory fault"}},
		{profiles: "gfx942,gfx942", hidden: 1 << 1, aql: []string{"cgroup hides"}, sdma: []string{"cgroup hides"}},
		{profiles: "gfx1103-freebsd", aql: []string{"no faults"}, sdma: []string{"no faults"}},
	} {
		t.Run(c.profiles, func(t *testing.T) {
			m := simtest.New(t, sim.Config{KFDMinor: cmp.Or(c.minor, 17)}, c.profiles)
			m.Control.Tune(func(k *simhook.Knobs) { k.Hidden = c.hidden })
			_, g := open(t, m)
			wantBlindSpots(t, g, kfd.AQL, c.aql...)
			wantBlindSpots(t, g, kfd.SDMA, c.sdma...)
		})
	}
}
