package modeltest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// A world is what the workers of one program share.
type world struct {
	scenario
	t       *testing.T
	sim     *simtest.Machine // nil on a real machine
	driver  *driver
	rt      *hsa.Runtime
	devices []*device
	began   time.Time

	history   history
	faults    faults
	output    output
	pauses    pauses
	timeline  bytes.Buffer
	launched  tally // kernels, by name
	completed *tally
	timers    sync.WaitGroup

	// hostMemory is read-locked while host buffers are touched, since Close
	// unmaps them. closing is set under it.
	hostMemory sync.RWMutex
	closing    atomic.Bool
	closed     atomic.Bool // Close has returned
	dropped    atomic.Bool // and has failed, so some work may never have run
	hazardous  atomic.Bool // memory may be short, and the driver may fail
}

type device struct {
	*hsa.Device
	index int
	gates gates
}

func (d *device) String() string { return fmt.Sprint("gpu", d.index) }

func newWorld(t *testing.T, s scenario, completed *tally) *world {
	w := &world{scenario: s, t: t, completed: completed, began: time.Now()}
	if s.real {
		w.driver = newDriver(ioctl.System(), s.seed)
	} else {
		w.simulate()
	}
	t.Cleanup(w.timers.Wait)

	var err error
	w.rt, err = hsa.Open(w.options()...)
	simtest.Must(t, err)
	for i := range w.rt.GPUs() {
		d, err := w.rt.Device(i)
		simtest.Must(t, err)
		w.devices = append(w.devices, &device{Device: d, index: i})
	}
	if len(w.devices) != s.gpus() {
		t.Fatalf("the runtime has %d GPUs, want %d", len(w.devices), s.gpus())
	}
	return w
}

func (w *world) simulate() {
	config := sim.Config{KFDMinor: w.kfdMinor}
	if w.has(hostileTiming) {
		config.Seed = w.seed + 1
	}
	profiles := w.profiles
	if w.hidesGPU {
		profiles += ",gfx1100"
	}
	w.sim = simtest.New(w.t, config, profiles)
	w.sim.Control.Tune(func(k *simhook.Knobs) { k.NoSDMASlots, k.NoPeers = w.noSDMASlots, w.noPeers })
	w.driver = newDriver(w.sim, w.seed)
	if w.has(lateIndices) {
		w.sim.Control.Tune(func(k *simhook.Knobs) { k.AnyStartIndex = true })
		w.driver.startIndex = 1<<32 - 64
	}
}

// options also sets the environment, to the opposite of any option that overrides it.
func (w *world) options() []hsa.Option {
	guard, sdma := w.has(guardPages), !w.sdmaOff
	options := []hsa.Option{hsa.WithDriver(w.driver), hsa.WithOutput(&w.output, nil), hsa.WithStackSize(512)}
	if w.overrides {
		options = append(options, hsa.WithGuard(guard), hsa.WithSDMA(sdma), hsa.WithSpin(time.Duration(w.gpus()-1)*200*time.Microsecond))
		guard, sdma = !guard, !sdma
		if !w.driver.Capabilities().NoEvents {
			options = append(options, hsa.WithFeatures("all"))
		}
	}
	w.t.Setenv("GOKFD_GUARD", digit(guard))
	w.t.Setenv("HSA_ENABLE_SDMA", digit(sdma))
	if w.hidesGPU {
		options = append(options, hsa.WithVisibleDevices([]int{0, 1, 2}[:w.gpus()]...))
	}
	if w.has(shortStalls) {
		options = append(options, hsa.WithStallTimeout(shortStall))
	}
	if w.has(timeline) {
		options = append(options, hsa.WithTimeline(&w.timeline))
	}
	return options
}

func digit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// startHazards follows the making of what the workers share.
func (w *world) startHazards() {
	w.hazardous.Store(true)
	w.driver.failing.Store(w.has(failingDriver))
	w.driver.slow.Store(w.has(slowDriver))
	if w.has(littleMemory) {
		random := rand.New(rand.NewPCG(w.seed, 1))
		pinned := w.sim.Control.Counters().GTTBytes
		w.sim.Control.Tune(func(k *simhook.Knobs) {
			k.VRAMLimit = (12 + random.Uint64N(40)) << 20
			k.GTTLimit = pinned + (8+random.Uint64N(60))<<20
		})
	}
}

// endHazards lets the final checks run undisturbed.
func (w *world) endHazards() {
	w.driver.failing.Store(false)
	w.driver.slow.Store(false)
	w.liftMemoryLimits()
	w.hazardous.Store(false)
}

func (w *world) liftMemoryLimits() {
	if w.real {
		return
	}
	w.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit, k.GTTLimit = 0, 0 })
}

// touchHostMemory runs f, unless Close has begun.
func (w *world) touchHostMemory(f func()) (ran bool) {
	w.hostMemory.RLock()
	defer w.hostMemory.RUnlock()
	if w.closing.Load() {
		return false
	}
	f()
	return true
}

// withdrawHostMemory comes before Close, which could not finish behind a gate.
func (w *world) withdrawHostMemory() {
	w.hostMemory.Lock()
	defer w.hostMemory.Unlock()
	if !w.closing.Swap(true) {
		for _, d := range w.devices {
			d.gates.openAll()
		}
	}
}

// A tally counts things by name.
type tally struct {
	mu     sync.Mutex // guards counts
	counts map[string]int
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = make(map[string]int)
	}
	t.counts[name]++
}

func (t *tally) count(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}
