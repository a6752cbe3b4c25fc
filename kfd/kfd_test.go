package kfd_test

import (
	"fmt"
	"log"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// intercepted lets a test see or replace each ioctl.
type intercepted struct {
	ioctl.Driver
	ioctl func(req ioctl.Request, arg unsafe.Pointer, pass func() error) error
}

func (d intercepted) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	return d.ioctl(req, arg, func() error { return d.Driver.Ioctl(fd, req, arg) })
}

func open(t *testing.T, d ioctl.Driver) (*kfd.Process, *kfd.GPU) {
	t.Helper()
	p, err := kfd.Open(d)
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, p.Close()) })
	g, err := p.Acquire(p.System().GPUs[0])
	simtest.Must(t, err)
	return p, g
}

func sdmaConfig(t *testing.T, g *kfd.GPU) kfd.QueueConfig {
	ring, err := g.Alloc(1<<16, kfd.Host)
	simtest.Must(t, err)
	page, err := g.Alloc(1, kfd.Host)
	simtest.Must(t, err)
	clear(page.Bytes())
	return kfd.QueueConfig{Type: kfd.SDMA, Ring: ring, Pointers: page, WriteOffset: 8}
}

func TestVersions(t *testing.T) {
	for _, c := range []struct {
		version ioctl.GetVersionArgs
		target  error
		text    string
	}{
		{ioctl.GetVersionArgs{MajorVersion: 1, MinorVersion: 6}, kfd.ErrOldKernel, "KFD 1.6, and gokfd needs 1.11; upgrade to Linux 6.1"},
		{ioctl.GetVersionArgs{MajorVersion: 2}, kfd.ErrOldKernel, "KFD 2.0"},
		{ioctl.GetVersionArgs{}, nil, "copy-out"},
	} {
		_, err := kfd.Open(intercepted{simtest.New(t, sim.Config{}, "gfx1100"), func(_ ioctl.Request, arg unsafe.Pointer, _ func() error) error {
			*(*ioctl.GetVersionArgs)(arg) = c.version
			return nil
		}})
		simtest.WantError(t, err, c.target, c.text)
	}
}

// Addresses that travel as integers must survive a collection and a move of the stack.
func TestPointersInArgumentsArePinned(t *testing.T) {
	var grow func(depth int) byte
	grow = func(depth int) byte {
		var frame [4096]byte
		if depth > 0 {
			frame[depth] = grow(depth - 1)
		}
		return frame[depth]
	}
	p, g := open(t, intercepted{simtest.New(t, sim.Config{}, "gfx1100"), func(_ ioctl.Request, _ unsafe.Pointer, pass func() error) error {
		grow(100)
		runtime.GC()
		return pass()
	}})
	e, err := g.NewEvent()
	simtest.Must(t, err)
	simtest.Must(t, e.Set())
	woken, err := e.Wait(time.Minute)
	clock, clockErr := g.Clock()
	if lds, _ := g.Apertures(); !woken || err != nil || clockErr != nil || clock.Hertz != 1e8 || lds != 1<<48 {
		t.Errorf("woken %v (%v), clock %+v (%v), LDS at %#x", woken, err, clock, clockErr, lds)
	}
	simtest.Must(t, p.PollFaults())
}

func TestEventsBeforeAndAfterAges(t *testing.T) {
	for _, minor := range []uint32{11, 14} {
		_, g := open(t, simtest.New(t, sim.Config{KFDMinor: minor}, "gfx1100"))
		e, err := g.NewEvent()
		simtest.Must(t, err)
		for _, want := range []bool{false, true, false, true} {
			if want {
				simtest.Must(t, e.Set())
			}
			if woken, err := e.Wait(time.Millisecond); woken != want || err != nil || g.Err() != nil {
				t.Errorf("KFD 1.%d: woken %v, %v, fault %v; want %v", minor, woken, err, g.Err(), want)
			}
		}
	}
}

func TestEventPageTakenByAFailedCall(t *testing.T) {
	failed := false
	m := simtest.New(t, sim.Config{}, "gfx1100")
	kfdFD, err := m.Open(ioctl.KFDPath)
	simtest.Must(t, err)
	_, g := open(t, intercepted{m, func(req ioctl.Request, arg unsafe.Pointer, pass func() error) error {
		if req != ioctl.AMDKFD_IOC_CREATE_EVENT {
			return pass()
		}
		if args := (*ioctl.CreateEventArgs)(arg); args.EventPageOffset != 0 && !failed {
			failed = true
			_ = pass()
			simtest.Must(t, ioctl.Call(m, kfdFD, ioctl.AMDKFD_IOC_DESTROY_EVENT, &ioctl.DestroyEventArgs{EventID: args.EventID}))
			return syscall.ENOMEM
		}
		return pass()
	}})
	_, err = g.NewEvent()
	simtest.WantError(t, err, syscall.ENOMEM, "CREATE_EVENT")
	_, err = g.NewEvent()
	simtest.Must(t, err)
}

// Ids are reused lowest first, so a second release would hit a stranger.
func TestStaleHandlesNeverReachTheKernel(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1100")
	p, g := open(t, m)
	for _, create := range []func() (func() error, error){
		func() (func() error, error) { m, err := g.Alloc(1, kfd.Device); return m.Free, err },
		func() (func() error, error) { e, err := g.NewEvent(); return e.Close, err },
		func() (func() error, error) { q, err := g.NewQueue(sdmaConfig(t, g)); return q.Close, err },
	} {
		releaseOld, err := create()
		simtest.Must(t, err)
		simtest.Must(t, releaseOld())
		releaseNew, err := create()
		simtest.Must(t, err)
		simtest.WantError(t, releaseOld(), kfd.ErrClosed)
		simtest.Must(t, releaseNew())
	}
	simtest.Must(t, p.Close())
	_, err := g.Alloc(1, kfd.Host)
	simtest.WantError(t, err, kfd.ErrClosed)
}

func TestQueueIsGoneAfterATimeout(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1100")
	_, g := open(t, m)
	q, err := g.NewQueue(sdmaConfig(t, g))
	simtest.Must(t, err)
	m.Control.Tune(func(k *simhook.Knobs) { k.DestroyTimesOut = true })
	simtest.WantError(t, q.Close(), nil, "DESTROY_QUEUE")
	simtest.WantError(t, q.Close(), kfd.ErrClosed)
}

func TestQueueErrors(t *testing.T) {
	_, g := open(t, intercepted{simtest.New(t, sim.Config{EarlyKernel: true}, "gfx1151"), func(req ioctl.Request, _ unsafe.Pointer, pass func() error) error {
		if req == ioctl.AMDKFD_IOC_CREATE_QUEUE {
			return syscall.EINVAL
		}
		return pass()
	}})
	odd, err := g.Alloc(3<<16, kfd.Host)
	simtest.Must(t, err)
	visible, err := g.AllocFlags(1, g.Flags(kfd.Device)|ioctl.KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC)
	simtest.Must(t, err)
	for text, change := range map[string]func(*kfd.QueueConfig){
		"power of two":  func(c *kfd.QueueConfig) { c.Ring = odd },
		"one page":      func(c *kfd.QueueConfig) { c.Pointers = odd },
		"not in VRAM":   func(c *kfd.QueueConfig) { c.Pointers = visible },
		"multiples of":  func(c *kfd.QueueConfig) { c.ReadOffset = 4 },
		"the type must": func(c *kfd.QueueConfig) { c.Type = 0 },
		"context 0x124c000, buffer 0x1256000 control stack 0x4000, context 0xd4c000": func(c *kfd.QueueConfig) { c.Type = kfd.AQL },
	} {
		c := sdmaConfig(t, g)
		change(&c)
		_, err := g.NewQueue(c)
		simtest.WantError(t, err, nil, text)
	}
}

// The simulator objects if one is left out, as the real Linux 6.1 would by crashing.
func TestOldKernelHasEveryGPUAcquired(t *testing.T) {
	t.Setenv("ROCR_VISIBLE_DEVICES", "0")
	_, g := open(t, simtest.New(t, sim.Config{KFDMinor: 11}, "gfx90a,gfx1030,gfx1100"))
	_, err := g.NewQueue(sdmaConfig(t, g))
	simtest.Must(t, err)
}

func TestOldKernelDoesWithoutAForbiddenGPU(t *testing.T) {
	m := simtest.New(t, sim.Config{KFDMinor: 11}, "gfx90a,gfx1030")
	m.Control.Tune(func(k *simhook.Knobs) { k.Forbidden = 1 << 1 })
	_, g := open(t, m)
	_, err := g.NewQueue(sdmaConfig(t, g))
	simtest.Must(t, err)
}

// A sleeping GPU from gfx11 on would not answer RUNTIME_ENABLE.
func TestRuntimeIsEnabledOnceEveryScheduledGPUIsAwake(t *testing.T) {
	simtest.NeedsKFD(t, 13, "RUNTIME_ENABLE")
	t.Setenv("ROCR_VISIBLE_DEVICES", "0")
	var calls []string
	p, err := kfd.Open(intercepted{simtest.New(t, sim.Config{}, "gfx942,gfx1201,gfx1030,gfx1100"), func(req ioctl.Request, _ unsafe.Pointer, pass func() error) error {
		if req == ioctl.AMDKFD_IOC_SET_MEMORY_POLICY || req == ioctl.AMDKFD_IOC_RUNTIME_ENABLE {
			calls = append(calls, req.String())
		}
		return pass()
	}})
	simtest.Must(t, err)
	defer func() { simtest.Must(t, p.Close()) }()
	if len(calls) > 0 {
		t.Errorf("Open woke a GPU: %v", calls)
	}
	_, err = p.Acquire(p.System().GPUs[0])
	simtest.Must(t, err)
	if got := fmt.Sprint(calls); got != "[SET_MEMORY_POLICY SET_MEMORY_POLICY SET_MEMORY_POLICY RUNTIME_ENABLE]" || !p.ReportsTraps() {
		t.Errorf("the calls were %s", got)
	}
}

func TestClockDurationDoesNotOverflow(t *testing.T) {
	if got := (kfd.Clock{Hertz: 25e6}).Duration(-25e6*86400 - 1); got != -24*time.Hour-40 {
		t.Errorf("got %v", got)
	}
}

func Example() {
	driver, err := sim.New("gfx1100")
	if err != nil {
		log.Fatal(err)
	}
	defer driver.Close()
	p, err := kfd.Open(driver) // nil for the running kernel
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	gpu, err := p.Acquire(p.System().GPUs[0])
	if err != nil {
		log.Fatal(err)
	}
	m, err := gpu.Alloc(1<<20, kfd.Host)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gpu.Info(), "maps", len(m.Bytes()), "bytes")
	// Output: gfx1100 maps 1048576 bytes
}
