package hsa_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// Each test here holds a guard whose absence an ordinary program would not
// show, since the GPU is seldom slow at just the wrong moment.

// pauseCopies stops the SDMA engines, and leaves kernels running.
func (r *rig) pauseCopies() (resume func()) {
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.DeadSDMA = true })
	resume = func() { r.sim.Control.Tune(func(k *simhook.Knobs) { k.DeadSDMA = false }) }
	r.Cleanup(resume)
	return resume
}

// zeroedByKernel allocates a buffer, and has zeroed it when it returns. If the
// memory of a freed buffer has been handed out too early, this destroys it.
func (r *rig) zeroedByKernel(s *hsa.Stream, n int) *hsa.Buffer[uint32] {
	r.Helper()
	b := r.alloc(n)
	r.step(s, b, 0, 0)
	r.ok(s.Sync(r.ctx))
	return b
}

func TestFreeWaitsForKernelsOfAPeer(t *testing.T) {
	for name, alloc := range map[string]func(*hsa.Device, int) (*hsa.Buffer[uint32], error){
		"device": hsa.Alloc[uint32],
		"host":   hsa.AllocHost[uint32],
	} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100,gfx1100")
			peer := rigOn(t, r.rt, 1)
			source, err := alloc(r.dev, 64)
			r.ok(err)
			r.ok(source.Share(peer.dev))
			r.ok(source.Upload(r.s, ramp(64)))
			r.ok(r.s.Sync(r.ctx))

			out := peer.alloc(64)
			open := peer.block(peer.s)
			r.ok(peer.s.Launch(peer.kernel("follow"), hsa.Cover(64, 64), out, struct{ P hsa.Address }{source.Addr()}))
			r.ok(source.Free())

			next, err := alloc(r.dev, 64)
			r.ok(err)
			r.ok(next.Upload(r.s, make([]uint32, 64)))
			r.ok(r.s.Sync(r.ctx))
			open()
			peer.holds(peer.s, out, ramp(64))
		})
	}
}

func TestFreeWaitsForTheCopyEngine(t *testing.T) {
	r := simRig(t, "gfx1100")
	source, out, other := r.holding(ramp(64)), r.pinned(64), r.stream()
	r.holds(r.s, source, ramp(64))

	resume := r.pauseCopies()
	r.ok(out.CopyFrom(r.s, source))
	r.ok(source.Free())
	r.zeroedByKernel(other, 64)
	resume()
	r.holds(r.s, out, ramp(64))
}

func TestDeviceSyncWaitsForTheCopyEngine(t *testing.T) {
	r := simRig(t, "gfx1100")
	x := r.alloc(64)
	r.startUploads()
	resume := r.pauseCopies()
	r.ok(x.Upload(r.s, ramp(64)))
	r.fails(r.dev.Sync(r.soon()), context.DeadlineExceeded)
	r.ok(r.s.Close())
	r.fails(r.dev.Sync(r.soon()), context.DeadlineExceeded)
	resume()
	r.ok(r.dev.Sync(r.ctx))
	r.holds(r.stream(), x, ramp(64))
}

func TestQueuedReplaysKeepTheirArguments(t *testing.T) {
	for name, giveUp := range map[string]func(*rig, *hsa.Sequence){
		"freed":    func(r *rig, seq *hsa.Sequence) { r.ok(seq.Free()) },
		"extended": func(r *rig, seq *hsa.Sequence) { r.addStep(seq, r.alloc(1), 1, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100")
			x, y := r.holding(ramp(64)), r.holding(ramp(64))
			r.ok(r.s.Sync(r.ctx))
			first, second := r.dev.NewSequence(), r.dev.NewSequence()
			r.addStep(first, x, 3, 1)
			r.addStep(second, y, 5, 2)

			open := r.block(r.s)
			r.ok(r.s.Replay(first))
			giveUp(r, first)
			r.ok(r.s.Replay(second)) // whose arguments need as much memory
			open()
			r.holds(r.s, x, stepped(ramp(64), 3, 1))
			r.holds(r.s, y, stepped(ramp(64), 5, 2))
		})
	}
}

// An interruptingDriver runs a function, once, in the middle of whatever call
// next allocates memory.
type interruptingDriver struct {
	ioctl.Driver
	interruption atomic.Pointer[func()]
}

func (d *interruptingDriver) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if req == ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU {
		if interrupt := d.interruption.Swap(nil); interrupt != nil {
			(*interrupt)()
		}
	}
	return d.Driver.Ioctl(fd, req, arg)
}

func TestFreeDuringAnUploadWaitsForIt(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1100")
	driver := &interruptingDriver{Driver: m}
	rt, err := hsa.Open(hsa.WithDriver(driver))
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, rt.Close()) })
	r := rigOn(t, rt, 0)
	r.sim = m
	r.startUploads()
	x, other := r.alloc(64), r.stream()
	r.alloc(64)        // keeps the slab of x through the Trim
	r.ok(r.dev.Trim()) // so that the upload must allocate its staging

	// The Free comes after the upload's checks, and before its copy is queued.
	freed := errors.New("the upload allocated nothing")
	driver.interruption.Store(new(func() { freed = x.Free() }))
	resume := r.pauseCopies()
	r.ok(x.Upload(r.s, ramp(64)))
	r.ok(freed)

	next := r.zeroedByKernel(other, 64)
	resume()
	r.ok(r.s.Sync(r.ctx))
	r.holds(other, next, make([]uint32, 64))
}

// warmLaunch returns a launch that has been made before, and so takes the short way.
func (r *rig) warmLaunch(x *hsa.Buffer[uint32]) (launch func() error) {
	r.Helper()
	k := r.kernel("step")
	launch = func() error { return r.s.Launch(k, oneItem, x, uint32(1), uint32(1), int32(1)) }
	r.ok(launch())
	r.ok(launch())
	return launch
}

func TestWarmLaunchRefusesWhatHasEnded(t *testing.T) {
	for name, end := range map[string]func(*rig) error{
		"stream": func(r *rig) error { return r.s.Close() },
		"module": func(r *rig) error { return r.mod.Free() },
	} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100")
			x := r.holding([]uint32{0})
			launch := r.warmLaunch(x)
			r.ok(end(r))
			r.fails(launch(), hsa.ErrClosed, name)
			r.ok(r.dev.Sync(r.ctx))
			r.holds(r.stream(), x, []uint32{2})
		})
	}
}

func TestProgressPostponesAStall(t *testing.T) {
	// A loaded machine can stall in earnest, so a longer limit gets another try.
	var err error
	for limit := 100 * time.Millisecond; limit < 2*time.Second; limit *= 4 {
		err = uploadBehindShortKernels(t, limit)
		if !errors.Is(err, hsa.ErrStalled) {
			break
		}
	}
	simtest.Must(t, err)
}

// uploadBehindShortKernels makes an upload wait for three times the stall limit,
// behind kernels that each take an eighth of it.
func uploadBehindShortKernels(t *testing.T, limit time.Duration) (err error) {
	const kernels, halfOfStaging = 24, 2 << 20
	rt, err := hsa.Open(hsa.WithDriver(simtest.New(t, sim.Config{}, "gfx1100")), hsa.WithStallTimeout(limit))
	simtest.Must(t, err)
	defer func() { err = errors.Join(err, rt.Close()) }()
	dev, err := rt.Device(0)
	simtest.Must(t, err)
	mod, loadErr := dev.Load(testenv.Testdata(t, "runtime/kernels.bundle"))
	s, streamErr := dev.NewStream()
	if loadErr != nil || streamErr != nil {
		return errors.Join(loadErr, streamErr)
	}
	gate, err := mod.Kernel("gate")
	simtest.Must(t, err)
	x, err := hsa.Alloc[byte](dev, halfOfStaging)
	simtest.Must(t, err)
	flags, err := hsa.AllocHost[uint32](dev, kernels)
	simtest.Must(t, err)
	clear(flags.Data())
	for i := range hsa.Address(kernels) {
		simtest.Must(t, s.Launch(gate, oneItem, flags.Addr()+4*i))
	}

	uploaded := make(chan error, 1)
	upload := func() error { return x.Upload(s, make([]byte, halfOfStaging)) }
	go func() { uploaded <- errors.Join(upload(), upload(), upload()) }()
	waited := false
	for i := range kernels {
		time.Sleep(limit / 8)
		waited = len(uploaded) == 0
		atomic.StoreUint32(&flags.Data()[i], 1)
	}
	err = <-uploaded
	if err == nil && !waited {
		return errors.New("the upload did not wait for the kernels, so the test shows nothing")
	}
	return err
}
