package hostcall_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa/hostcall"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/lowtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/sim"
)

// start gives the rig's kernels a server.
func start(t *testing.T, r *lowtest.Rig, c hostcall.Config) *hostcall.Server {
	s, err := hostcall.Start(t.Context(), r.GPU, r.Signals, c)
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, s.Close()) })
	r.Hidden.HostcallBuffer = s.Addr()
	return s
}

func TestPrintf(t *testing.T) {
	for _, profile := range []string{"gfx90a", "gfx1100", "gfx1201"} {
		t.Run(profile, func(t *testing.T) {
			r := lowtest.New(t, sim.Config{}, profile)
			var stdout strings.Builder
			s := start(t, r, hostcall.Config{Stdout: &stdout})
			each := r.Prepare("module/print.bundle", "each", 70)
			simtest.Must(t, errors.Join(r.RunAQL(t.Context(), each), r.RunPM4(t.Context(), each)))
			s.Stop()
			var want []string
			for i := range 2 * 70 {
				want = append(want, fmt.Sprintf("item %d\n", i/2))
			}
			slices.Sort(want)
			if got := slices.Sorted(strings.Lines(stdout.String())); !slices.Equal(got, want) {
				t.Errorf("the kernels printed %q", got)
			}
		})
	}
}

func TestMalloc(t *testing.T) {
	r := lowtest.New(t, sim.Config{}, "gfx1100")
	blocks := map[uint64]*kfd.Memory{}
	freed := 0
	s := start(t, r, hostcall.Config{
		Malloc: func(size uint64) uint64 {
			m, err := r.GPU.Alloc(int(size), kfd.Device)
			if err != nil {
				return 0
			}
			blocks[m.Addr()] = m
			return m.Addr()
		},
		Free: func(addr uint64) error {
			freed++
			return blocks[addr].Free()
		},
	})
	r.Hidden.Heap = r.Host(hostcall.HeapSize).Addr()
	for _, size := range []uint64{24, 100000} { // from a slab, and from the host
		out := r.Host(4 * 3)
		simtest.Must(t, r.RunAQL(t.Context(), r.Prepare("module/malloc.bundle", "allocate", 3, out.Addr(), size)))
		if got := rawmem.Slice[uint32](uintptr(out.Addr()), 3); !slices.Equal(got, []uint32{1, 2, 3}) {
			t.Errorf("with blocks of %d bytes: %v", size, got)
		}
	}
	s.Stop()
	if freed != 3 {
		t.Errorf("%d blocks were freed, want the 3 large ones", freed)
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	r := lowtest.New(t, sim.Config{}, "gfx1100")
	_, broken := io.Pipe()
	simtest.Must(t, broken.Close())
	var stderr strings.Builder
	s := start(t, r, hostcall.Config{Stdout: broken, Stderr: &stderr})
	simtest.Must(t, r.RunAQL(t.Context(), r.Prepare("module/print.bundle", "each", 1)))
	s.Stop()
	if got := stderr.String(); !strings.Contains(got, "gfx1100") || !strings.Contains(got, io.ErrClosedPipe.Error()) {
		t.Errorf("standard error has %q", got)
	}
}

// A slowWriter says when a write has begun, and fails it a little later.
type slowWriter chan struct{}

func (w slowWriter) Write([]byte) (int, error) {
	close(w)
	time.Sleep(20 * time.Millisecond)
	return 0, io.ErrClosedPipe
}

func TestAWriteThatFailsDuringStopIsReported(t *testing.T) {
	r := lowtest.New(t, sim.Config{}, "gfx1100")
	writing, reports := make(slowWriter), 0
	s := start(t, r, hostcall.Config{Stdout: writing, OnError: func(error) { reports++ }})
	var stopper sync.WaitGroup
	stopper.Go(func() {
		<-writing
		s.Stop()
	})
	simtest.Must(t, r.RunAQL(t.Context(), r.Prepare("module/print.bundle", "each", 1)))
	stopper.Wait()
	if reports != 1 {
		t.Errorf("%d failures were reported, want 1", reports)
	}
}

func TestDamage(t *testing.T) {
	r := lowtest.New(t, sim.Config{}, "gfx1100")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	buffer := start(t, r, hostcall.Config{OnError: cancel}).Addr()
	// A kernel sets the link of the ready list to a request that no wave made, and rings.
	const readyList, signalValueWord = 32, 2
	simtest.Must(t, r.RunAQL(t.Context(), r.Prepare("runtime/kernels.bundle", "store", 1, buffer, readyList/4)))
	doorbell := *rawmem.At[uint64](uintptr(buffer) + 16)
	simtest.Must(t, r.RunAQL(t.Context(), r.Prepare("runtime/kernels.bundle", "store", 1, doorbell, signalValueWord)))
	<-ctx.Done()
	simtest.WantError(t, context.Cause(ctx), hostcall.ErrDamaged)
}

func TestRefusalsAndLifetime(t *testing.T) {
	r := lowtest.New(t, sim.Config{}, "gfx1030-noatomics")
	_, err := hostcall.Start(t.Context(), r.GPU, r.Signals, hostcall.Config{})
	simtest.WantError(t, err, errors.ErrUnsupported, "PCIe atomics")

	r = lowtest.New(t, sim.Config{}, "gfx1100")
	simtest.Must(t, start(t, r, hostcall.Config{}).Close()) // which leaves a slab of signals
	before := r.Machine.Control.Counters().Buffers
	r.Machine.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = 1 })
	_, err = hostcall.Start(t.Context(), r.GPU, r.Signals, hostcall.Config{})
	simtest.WantError(t, err, syscall.ENOMEM)
	r.Machine.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = 0 })
	s := start(t, r, hostcall.Config{})
	s.Stop()
	if got := r.Machine.Control.Counters().Buffers; got != before+1 {
		t.Errorf("%d buffers with a stopped server, and %d without", got, before)
	}
	simtest.Must(t, errors.Join(s.Close(), s.Close()))
	if got := r.Machine.Control.Counters().Buffers; got != before {
		t.Errorf("%d buffers after Close, want %d", got, before)
	}
}
