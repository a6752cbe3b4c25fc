package hsa_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// These tests hold which launches acquire at system scope, and which memory needs that.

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

// That holds even for a GPU that has not been opened yet.
func TestCacheableHostMemoryAcquiresIfAnyGPUCachesIt(t *testing.T) {
	for name, want := range map[string]uint64{"gfx950": 1, "gfx1100,gfx950": 1, "MI300A": 1, "gfx942": 0, "gfx1100": 0, "gfx1100,gfx1201": 0} {
		t.Run(name, func(t *testing.T) {
			m := simtest.New(t, sim.Config{}, strings.ReplaceAll(name, "MI300A", "gfx942"))
			var driver ioctl.Driver = m
			if name == "MI300A" {
				driver = withGPUProperty(t, m, "device_id", fmt.Sprint(gfx.MI300A))
			}
			r := rigWith(t, m, hsa.WithDriver(driver))
			host, seq := r.cacheable(1), r.dev.NewSequence()
			r.addStep(seq, host, 1, 1)
			r.ok(r.s.Replay(seq))
			launch := r.warmLaunch(host)
			r.ok(r.s.Sync(r.ctx))
			r.acquiresOf(launch) // whatever the wait may have left owing
			if got := r.acquiresOf(launch); got != want {
				t.Errorf("a launch made %d system-scope acquires, want %d", got, want)
			}
			if got := r.acquiresOf(func() error { return r.s.Replay(seq) }); got != want {
				t.Errorf("a replay made %d system-scope acquires, want %d", got, want)
			}
		})
	}
}

func (r *rig) cacheable(n int) *hsa.Buffer[uint32] {
	r.Helper()
	b, err := hsa.AllocHostCacheable[uint32](r.dev, n)
	r.ok(err)
	return b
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
func TestOnlyAllocHostIsUncached(t *testing.T) {
	const size = 6 << 20
	for _, profile := range []string{"gfx942", "gfx950", "gfx1201"} {
		w := &flagWatcher{Machine: simtest.New(t, sim.Config{}, profile), size: size}
		r := rigWith(t, w.Machine, hsa.WithDriver(w))
		r.pinned(size / 4)
		if flags := w.flags.Load(); flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED == 0 {
			t.Errorf("%s: the flags are %#x", profile, flags)
		}
		r.cacheable(size / 4)
		if flags := w.flags.Load(); flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED != 0 {
			t.Errorf("%s: the flags of cacheable memory are %#x", profile, flags)
		}
	}
}

// coherent returns a wrapped page with the flags of hipHostMalloc.
func (r *rig) coherent() *hsa.Buffer[uint32] {
	r.Helper()
	g := r.dev.KFD()
	m, err := g.Alloc(1, kfd.HostCoherent)
	r.ok(err)
	b, err := hsa.Wrap[uint32](r.dev, m)
	r.ok(err)
	return b
}

// The GPU caches the line, but not for the kernel's loads at system scope.
func TestHostAndRunningKernelShareCoherentMemory(t *testing.T) {
	for _, profile := range []string{"gfx950", "gfx1201"} {
		r := simRig(t, profile)
		flags := r.cacheable(2)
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
