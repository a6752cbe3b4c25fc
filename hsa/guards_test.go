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
	"github.com/gokfd/gokfd/kfd"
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

// acquiresOf returns how many system-scope acquires a launch on an idle GPU
// makes. It watches the GPU, since a wait would make one due for the next launch.
func (r *rig) acquiresOf(launch func() error) uint64 {
	r.Helper()
	before := r.sim.Control.Counters()
	r.ok(launch())
	r.poll(func() bool { return r.sim.Control.Counters().Dispatches > before.Dispatches })
	return r.sim.Control.Counters().SystemAcquires - before.SystemAcquires
}

// poll waits for a condition, unknown to the runtime.
func (r *rig) poll(holds func() bool) {
	r.Helper()
	for !holds() {
		r.ok(r.ctx.Err())
		time.Sleep(100 * time.Microsecond)
	}
}

// What has been waited for on one stream, the next kernel of any other may read. It
// need not acquire if the wait has ended with a barrier on the same GPU.
func TestLaunchAfterAWaitAcquiresAtSystemScope(t *testing.T) {
	until := func(r *rig, query func() (bool, error)) {
		r.poll(func() bool {
			done, err := query()
			r.ok(err)
			return done
		})
	}
	for name, c := range map[string]struct {
		wait      func(*rig, *hsa.Stream)
		afterCopy uint64
	}{
		"Stream.Sync":  {func(r *rig, s *hsa.Stream) { r.ok(s.Sync(r.ctx)) }, 1},
		"Stream.Query": {func(r *rig, s *hsa.Stream) { until(r, s.Query) }, 1},
		"Device.Sync":  {func(r *rig, s *hsa.Stream) { r.ok(s.Device().Sync(r.ctx)) }, 1},
		"Event.Sync":   {func(r *rig, s *hsa.Stream) { r.ok(r.record(s).Sync(r.ctx)) }, 0},
		"Event.Done":   {func(r *rig, s *hsa.Stream) { <-r.record(s).Done() }, 0},
		"Event.Query":  {func(r *rig, s *hsa.Stream) { until(r, r.record(s).Query) }, 0},
		"Stream.Wait": {func(r *rig, s *hsa.Stream) {
			before := r.sim.Control.Counters().SystemReleases
			r.ok(r.s.Wait(r.record(s)))
			r.poll(func() bool { return r.sim.Control.Counters().SystemReleases > before })
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100,gfx1100")
			peer, other, x := rigOn(t, r.rt, 1), r.stream(), r.holding([]uint32{0})
			r.ok(x.Share(peer.dev))
			launch := r.warmLaunch(x)
			r.ok(r.dev.Sync(r.ctx))
			r.acquiresOf(launch)
			check := func(work string, s *hsa.Stream, want uint64) {
				t.Helper()
				c.wait(r, s)
				if got := r.acquiresOf(launch); got != want {
					t.Errorf("the launch after %s made %d system-scope acquires, want %d", work, got, want)
				}
				r.ok(r.s.Sync(r.ctx))
			}
			r.ok(r.s.Sync(r.ctx))
			r.step(other, x, 1, 1)
			check("a kernel", other, 0)
			r.ok(x.Upload(other, []uint32{1}))
			check("a copy", other, c.afterCopy)
			peer.step(peer.s, x, 1, 1)
			check("a peer's kernel", peer.s, 1)
		})
	}
}

// The wait for a stream has no barrier if the stream has only waited for finished work.
func TestLaunchAfterASecondHandWaitAcquires(t *testing.T) {
	r := simRig(t, "gfx1100,gfx1100")
	peer, between := rigOn(t, r.rt, 1), r.stream()
	launch := r.warmLaunch(r.holding([]uint32{0}))
	for _, sync := range []func(context.Context) error{between.Sync, r.dev.Sync} {
		r.ok(r.dev.Sync(r.ctx))
		r.acquiresOf(launch)
		r.ok(between.Wait(peer.record(peer.s)))
		r.ok(sync(r.ctx))
		if got := r.acquiresOf(launch); got != 1 {
			t.Errorf("the launch made %d system-scope acquires, want 1", got)
		}
	}
}

// The barrier of Sync has acquired, but not after what others did meanwhile.
func TestLaunchAfterItsOwnStreamsSync(t *testing.T) {
	for name, c := range map[string]struct {
		before func(r *rig, y *hsa.Buffer[uint32])
		want   uint64
	}{
		"kernels alone": {func(*rig, *hsa.Buffer[uint32]) {}, 0},
		"an upload":     {func(r *rig, y *hsa.Buffer[uint32]) { r.ok(y.Upload(r.s, []uint32{1})) }, 1},
		"another stream's upload": {func(r *rig, y *hsa.Buffer[uint32]) {
			r.ok(r.s.Sync(r.ctx)) // so that the next has no barrier
			other := r.stream()
			r.ok(y.Upload(other, []uint32{1}))
			r.ok(other.Sync(r.ctx))
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100")
			x, y := r.holding([]uint32{0}), r.alloc(1)
			launch := r.warmLaunch(x)
			c.before(r, y)
			r.ok(r.s.Sync(r.ctx))
			if got := r.acquiresOf(launch); got != c.want {
				t.Errorf("the launch made %d system-scope acquires, want %d", got, c.want)
			}
		})
	}
}

// Nobody waits for the upload, and its memory goes on to serve another stream.
func TestLaunchAcquiresOnceCopiedMemoryIsReused(t *testing.T) {
	for name, freeIsEarly := range map[string]bool{"freed after the copy": false, "freed before it": true} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx942")
			other, y := r.stream(), r.alloc(1)
			launch := r.warmLaunch(r.holding([]uint32{0}))
			r.ok(r.s.Sync(r.ctx))

			resume := r.pauseCopies()
			r.ok(y.Upload(other, []uint32{1}))
			addr := y.Addr()
			if freeIsEarly {
				r.ok(y.Free())
			}
			copied := r.sim.Control.Counters().CopiedBytes
			resume()
			r.poll(func() bool { return r.sim.Control.Counters().CopiedBytes > copied })
			if !freeIsEarly {
				r.ok(y.Free())
			}
			r.poll(func() bool { return r.alloc(1).Addr() == addr })
			if got := r.acquiresOf(launch); got != 1 {
				t.Errorf("the launch made %d system-scope acquires, want 1", got)
			}
		})
	}
}

// The launch is queued before the host has its turn, and may read what that writes.
func TestLaunchAfterACallAcquiresAtSystemScope(t *testing.T) {
	r := simRig(t, "gfx1100")
	launch := r.warmLaunch(r.holding([]uint32{0}))
	r.ok(r.s.Sync(r.ctx))
	running, release := make(chan struct{}), make(chan struct{})
	r.ok(r.s.Call(func() {
		close(running)
		<-release
	}))
	<-running
	r.ok(launch()) // so that no earlier wait is the reason for an acquire
	r.ok(r.s.Call(func() {}))
	r.ok(launch())
	before := r.sim.Control.Counters()
	close(release)
	r.ok(r.s.Sync(r.ctx))
	const barriers = 2 // that of the second call, and that of Sync
	if got := r.sim.Control.Counters().SystemAcquires - before.SystemAcquires - barriers; got != 2 {
		t.Errorf("two launches, each after a call, made %d system-scope acquires", got)
	}
}

// Others may write some memory at any time, with no call that tells the runtime. That
// matters only if a GPU may cache it.
func TestLaunchAcquiresOnlyForSharedMemoryThatIsCached(t *testing.T) {
	simtest.NeedsKFD(t, 12, "EXPORT_DMABUF")
	r := simRig(t, "gfx950")
	host, err := hsa.AllocHost[uint32](r.dev, 1)
	r.ok(err)
	inVRAM, inHost := r.warmLaunch(r.holding([]uint32{0})), r.warmLaunch(host)
	exportable, err := hsa.AllocExportable[uint32](r.dev, 1)
	r.ok(err)
	sharedWithOthers, wrapped := r.warmLaunch(exportable), r.warmLaunch(r.coherent())
	seq := r.dev.NewSequence()
	r.addStep(seq, host, 1, 1)
	r.ok(r.s.Sync(r.ctx))
	r.acquiresOf(inVRAM)

	for _, c := range []struct {
		name   string
		launch func() error
		want   uint64
	}{
		{"a warm launch on device memory", inVRAM, 0},
		{"a warm launch on host memory", inHost, 0},
		{"a warm launch on memory that another process may write", sharedWithOthers, 1},
		{"a warm launch on wrapped host memory", wrapped, 1},
		{"a kernel's first launch on host memory", func() error { return r.s.Launch(r.kernel("store"), oneItem, host, int64(0)) }, 0},
		{"a replay on host memory", func() error { return r.s.Replay(seq) }, 1},
		{"the same replay again", func() error { return r.s.Replay(seq) }, 0},
	} {
		if got := r.acquiresOf(c.launch); got != c.want {
			r.Errorf("%s made %d system-scope acquires, want %d", c.name, got, c.want)
		}
	}
}

// A flagWatcher notes the flags of the last allocation of a size.
type flagWatcher struct {
	*simtest.Machine
	size  uint64
	flags atomic.Uint32
}

func (w *flagWatcher) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if req == ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU {
		if args := (*ioctl.AllocMemoryOfGPUArgs)(arg); args.Size == w.size {
			w.flags.Store(args.Flags)
		}
	}
	return w.Machine.Ioctl(fd, req, arg)
}

// AllocHost promises that, and some GPUs cache memory that is only coherent.
func TestAllocHostIsUncached(t *testing.T) {
	const size = 6 << 20
	for _, profile := range []string{"gfx942", "gfx950", "gfx1201"} {
		w := &flagWatcher{Machine: simtest.New(t, sim.Config{}, profile), size: size}
		r := rigWith(t, w.Machine, hsa.WithDriver(w))
		r.pinned(size / 4)
		if flags := w.flags.Load(); flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED == 0 {
			t.Errorf("%s: the flags are %#x", profile, flags)
		}
	}
}

// coherent returns a page with the flags of hipHostMalloc.
func (r *rig) coherent() *hsa.Buffer[uint32] {
	r.Helper()
	g := r.dev.KFD()
	m, err := g.AllocFlags(1, g.Flags(kfd.Host)&^ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED)
	r.ok(err)
	b, err := hsa.Wrap[uint32](r.dev, m)
	r.ok(err)
	return b
}

// The GPU caches the line, but not for the kernel's loads at system scope.
func TestHostAndRunningKernelShareCoherentMemory(t *testing.T) {
	for _, profile := range []string{"gfx950", "gfx1201"} {
		r := simRig(t, profile)
		flags := r.coherent()
		clear(flags.Data())
		r.acquiresOf(func() error { return r.s.Launch(r.kernel("gate"), oneItem, flags) })
		for i := range uint32(3) {
			time.Sleep(2 * time.Millisecond)
			atomic.StoreUint32(&flags.Data()[1], i+1)
			m, err := r.dev.KFD().Alloc(1, kfd.Device)
			r.ok(err)
			r.ok(m.Free()) // after which the simulator looks at each read anew
		}
		atomic.StoreUint32(&flags.Data()[0], 1)
		r.ok(r.s.Sync(r.ctx))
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
