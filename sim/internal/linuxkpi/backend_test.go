package linuxkpi_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
)

func TestMappingSurvivesLostOutputs(t *testing.T) {
	m := boot(t, linuxkpi.Config{Bounce: true}, "gfx1103,gfx1100")
	g := acquire(t, m)
	second := must(g.Process().Acquire(g.Process().System().GPUs[1]))
	fd := must(m.Open(ioctl.KFDPath))
	must(g.Alloc(4096, kfd.Host))
	handle := sent[ioctl.MapMemoryToGPUArgs](m, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU)[0].Handle
	ids := &[3]uint32{g.Info().GPUID, second.Info().GPUID, 0xdead}

	// Every third call does its work, and then fails with its outputs lost.
	calls := 0
	m.tap.setIntercept(func(_ ioctl.Request, arg unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno {
		before := *(*ioctl.MapMemoryToGPUArgs)(arg)
		errno := kernel()
		if calls++; calls%3 == 1 && errno == 0 {
			*(*ioctl.MapMemoryToGPUArgs)(arg) = before
			return freebsd.EINTR
		}
		return errno
	})
	defer m.tap.setIntercept(nil)
	for _, step := range []struct {
		req              ioctl.Request
		devices, reached uint32
		err              error
		mappings         uint64
	}{
		{ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, 3, 2, syscall.EINVAL, 2}, // the third GPU is unknown
		{ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, 2, 2, nil, 0},
		{ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, 2, 0, syscall.EINVAL, 0}, // a real mistake still shows
		{ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, 1, 1, nil, 1},
	} {
		calls = 0
		args := ioctl.MapMemoryToGPUArgs{Handle: handle, DeviceIDsArrayPtr: pinned(t, ids), NDevices: step.devices}
		err := ioctl.Call(m, fd, step.req, &args)
		if got := m.control.Counters().GPUMappings; !errors.Is(err, step.err) || args.NSuccess != step.reached || args.NDevices != step.devices || got != step.mappings {
			t.Fatalf("%+v: got %v, n_success %d of %d, and %d mappings", step, err, args.NSuccess, args.NDevices, got)
		}
	}
}

func TestWaitsAreSlicedAndKeepTheirDeadline(t *testing.T) {
	inBothModes(t, func(t *testing.T, config linuxkpi.Config) {
		m := boot(t, config, "gfx1103")
		event := must(acquire(t, m).NewEvent())
		if first := sent[ioctl.CreateEventArgs](m, ioctl.AMDKFD_IOC_CREATE_EVENT)[0]; first.EventPageOffset == 0 {
			t.Error("the first CREATE_EVENT carried no buffer handle")
		}
		fd := must(m.Open(ioctl.KFDPath))
		wait := func(timeout uint32) (result uint32, err error) {
			args := ioctl.WaitEventsArgs{EventsPtr: pinned(t, &ioctl.EventData{EventID: event.ID()}), NumEvents: 1, Timeout: timeout}
			err = ioctl.Call(m, fd, ioctl.AMDKFD_IOC_WAIT_EVENTS, &args)
			return args.WaitResult, err
		}

		// If an interruption started the timeout anew, this would never end.
		calls := 0
		m.tap.setIntercept(func(_ ioctl.Request, _ unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno {
			if calls++; calls%2 == 0 {
				return freebsd.EINTR
			}
			return kernel()
		})
		start := time.Now()
		if result, err := wait(30); err != nil || result != ioctl.KFD_IOC_WAIT_RESULT_TIMEOUT || time.Since(start) < 29*time.Millisecond {
			t.Errorf("a wait of 30 ms gave result %d, %v after %v", result, err, time.Since(start))
		}
		m.tap.setIntercept(nil)

		// SET_EVENT needs the thread on which the wait sleeps.
		set := time.AfterFunc(10*time.Millisecond, func() { _ = event.Set() })
		defer set.Stop()
		if result, err := wait(0xffffffff); err != nil || result != ioctl.KFD_IOC_WAIT_RESULT_COMPLETE {
			t.Errorf("an endless wait gave result %d, %v", result, err)
		}
		for _, args := range sent[ioctl.WaitEventsArgs](m, ioctl.AMDKFD_IOC_WAIT_EVENTS) {
			if args.Timeout > 2 {
				t.Fatalf("the kernel was given a timeout of %d ms", args.Timeout)
			}
		}
	})
}

func TestVersionIsNotTakenAtItsWord(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	m.tap.setIntercept(func(ioctl.Request, unsafe.Pointer, func() freebsd.Errno) freebsd.Errno { return 0 })
	if _, err := kfd.Open(m); err == nil || !strings.Contains(err.Error(), "copy-out") {
		t.Errorf("version 0.0 gave %v", err)
	}
	m.tap.setIntercept(nil)
	if _, minor := acquire(t, m).Process().Version(); minor != 17 {
		t.Errorf("1.22 was taken as 1.%d", minor)
	}
}

func TestOnlyFreeBSDsEAGAINIsRetried(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	fd := must(m.Open(ioctl.KFDPath))
	for errno, want := range map[freebsd.Errno]error{4: nil, 35: nil, 11: syscall.EDEADLK, 60: syscall.ETIMEDOUT} {
		m.tap.setIntercept(func(ioctl.Request, unsafe.Pointer, func() freebsd.Errno) freebsd.Errno {
			m.tap.setIntercept(nil)
			return errno
		})
		if err := ioctl.Call(m, fd, ioctl.AMDKFD_IOC_GET_VERSION, new(ioctl.GetVersionArgs)); !errors.Is(err, want) {
			t.Errorf("errno %d, once: %v, want %v", errno, err, want)
		}
	}
}

func TestBothLayoutsOfTheNodesOpen(t *testing.T) {
	for config, want := range map[linuxkpi.Config][2]string{
		{}: {"/dev/kfd", "/dev/dri/renderD%d"},
		{NodeDirectory: true, NoRenderAlias: true}: {"/dev/kfd/0", "/dev/drm/%d"},
	} {
		m := boot(t, config, "gfx1103")
		minor := acquire(t, m).Info().RenderMinor
		if diff := cmp.Diff([]string{want[0], fmt.Sprintf(want[1], minor)}, m.tap.opened); diff != "" {
			t.Errorf("%+v:\n%s", config, diff)
		}
	}
}

func TestDeniedAccessSuggestsRootOrVideo(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	m.tap.openErr = freebsd.EACCES
	_, err := kfd.Open(m)
	if !errors.Is(err, syscall.EACCES) || !strings.Contains(err.Error(), "root") || !strings.Contains(err.Error(), "video") {
		t.Errorf("Open: %v", err)
	}
}

func TestSysctlGivesTheTopologyOfSysfs(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103,gfx1151")
	var viaSysctl, viaSysfs bytes.Buffer
	if err := errors.Join(topology.WriteSnapshot(&viaSysctl, m), topology.WriteSnapshot(&viaSysfs, m.linux)); err != nil {
		t.Fatal(err)
	}
	files := func(b *bytes.Buffer) string {
		return b.String()[strings.Index(b.String(), "-- generation_id --"):strings.Index(b.String(), "-- host/")]
	}
	if diff := cmp.Diff(files(&viaSysfs), files(&viaSysctl)); diff != "" {
		t.Error(diff)
	}
}

func TestChangedGenerationCausesARereading(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	// The GPU arrives while the first reading is under way.
	reads := 0
	m.tap.sysctl = func(name string) ([]byte, freebsd.Errno) {
		if strings.HasSuffix(name, ".nodes.1.gpu_id") && reads == 0 {
			reads++
			return nil, freebsd.ENOENT
		}
		if strings.HasSuffix(name, ".generation_id") {
			return fmt.Appendf(nil, "%d\x00", reads), 0
		}
		return m.kernel.Sysctl(name)
	}
	if nodes, err := topology.Read(m.Topology()); len(nodes) != 2 || reads != 1 {
		t.Errorf("%d nodes, %v", len(nodes), err)
	}
}

func TestMissingGPUNodeGetsTheAtomicsHint(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	m.kernel.Root() // the nodes are there
	m.tap.sysctl = func(name string) ([]byte, freebsd.Errno) {
		if strings.Contains(name, ".nodes.1.") {
			return nil, freebsd.ENOENT
		}
		return m.kernel.Sysctl(name)
	}
	_, err := kfd.Open(m)
	if !errors.Is(err, topology.ErrNoGPU) || errors.Is(err, topology.ErrNoHardware) || !strings.Contains(err.Error(), "atomics") {
		t.Errorf("Open: %v (no hardware: %v)", err, errors.Is(err, topology.ErrNoHardware))
	}
}

// The fake kernel answers EBADF to any thread but the first.
func TestManyGoroutinesShareTheOneThread(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	for range 2 { // across Close and Open
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				runtime.LockOSThread() // the thread ends with the goroutine
				p, err := kfd.Open(m)
				if err != nil {
					t.Error(err)
					return
				}
				g, err := p.Acquire(p.System().GPUs[0])
				if err == nil {
					_, err = g.Alloc(4096, kfd.Host)
				}
				if err := errors.Join(err, p.Close()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
}

func TestDoorbellsAreMappedWhole(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	var offset uint64
	m.tap.setIntercept(func(req ioctl.Request, arg unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno {
		errno := kernel()
		if req == ioctl.AMDKFD_IOC_CREATE_QUEUE {
			offset = (*ioctl.CreateQueueArgs)(arg).DoorbellOffset
		}
		return errno
	})
	g := acquire(t, m)
	must(queue.NewSDMA(deadline(t), g, signal.NewPool(g), queue.Config{}))
	if offset&0x1fff == 0 {
		t.Fatalf("the doorbell at %#x is the first, which tests nothing", offset)
	}
	last := m.tap.mmaps[slices.IndexFunc(m.tap.mmaps, func(at mapped) bool { return at.offset>>62 != 0 })]
	if last.size != 8192 || last.offset != offset&^0x1fff || last.offset>>62 != 3 {
		t.Errorf("the doorbell at %#x was mapped as %#x", offset, last)
	}
}
