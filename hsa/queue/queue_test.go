package queue_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

type bench struct {
	*testing.T
	machine *simtest.Machine
	gpu     *kfd.GPU
	signals *signal.Pool
	q       *queue.AQL
}

func newBench(t *testing.T, c sim.Config, profile string) *bench {
	return benchOn(t, simtest.New(t, c, profile))
}

func benchOn(t *testing.T, m *simtest.Machine) *bench {
	b := benchOnDriver(t, m)
	b.machine = m
	return b
}

func benchOnDriver(t *testing.T, d ioctl.Driver) *bench {
	b := &bench{T: t}
	p, err := kfd.Open(d)
	simtest.Must(t, err)
	b.gpu, err = p.Acquire(p.System().GPUs[0])
	simtest.Must(t, err)
	b.signals = signal.NewPool(b.gpu)
	b.q, err = queue.NewAQL(t.Context(), b.gpu, b.signals, queue.Config{Packets: 64})
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, errors.Join(b.q.Close(), b.signals.Close(), p.Close())) })
	return b
}

func (b *bench) signal(value int64) *signal.Signal {
	s, err := b.signals.New(value)
	simtest.Must(b, err)
	return s
}

func (b *bench) host(size int) *kfd.Memory {
	m, err := b.gpu.Alloc(size, kfd.Host)
	simtest.Must(b, err)
	clear(m.Bytes())
	return m
}

func TestBackPressureOverManyLaps(t *testing.T) {
	for seed := range uint64(4) {
		b := newBench(t, sim.Config{Seed: seed}, "gfx1100")
		const n = 500
		count := b.signal(n)
		simtest.Must(t, b.q.Submit(t.Context(), slices.Repeat([]aql.Packet{aql.Barrier{Header: aql.SystemFence, Signal: count.Handle()}.Packet()}, n)...))
		simtest.Must(t, b.q.Wait(t.Context(), count))
		if _, write := b.q.Indices(); write != n+1 {
			t.Errorf("write index %d", write)
		}
	}
}

func TestFullRingHonoursTheContext(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx1100")
	gate := b.signal(1)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	blocked := aql.Barrier{Header: aql.SystemFence, Dependencies: [5]uint64{gate.Handle()}}.Packet()
	simtest.WantError(t, b.q.Submit(ctx, slices.Repeat([]aql.Packet{blocked}, 5000)...), context.DeadlineExceeded)
	gate.Store(0)
	done := b.signal(1)
	simtest.Must(t, b.q.Submit(t.Context(), aql.Barrier{Header: aql.SystemFence, Signal: done.Handle()}.Packet()))
	simtest.Must(t, b.q.Wait(t.Context(), done))
}

func TestBadPacketOnOldAndNewKernels(t *testing.T) {
	for _, minor := range []uint32{11, 17} {
		b := newBench(t, sim.Config{KFDMinor: minor}, "gfx1100")
		b.machine.Expected = []string{"bad-packet"}
		done := b.signal(1)
		simtest.Must(t, b.q.Submit(t.Context(), aql.Packet{Header: aql.SystemFence | 9, Signal: done.Handle()}))
		err := b.q.Wait(t.Context(), done)
		if bad, ok := errors.AsType[*queue.BadPacket](err); !ok || bad.Code != 20 {
			t.Errorf("KFD 1.%d: %v", minor, err)
		}
		simtest.WantError(t, b.q.Submit(t.Context(), aql.Barrier{}.Packet()), err)
	}
}

// runTables passes a number through two kernels that need scratch, on a gfx90a.
func (b *bench) runTables(q *queue.AQL, number byte) (uint32, error) {
	objects, err := loader.Select(testenv.Testdata(b, "runtime/kernels.bundle"), loader.Target{Processor: "gfx90a"})
	simtest.Must(b, err)
	code, data, args := b.host(int(objects[0].ImageSize)), b.host(4), b.host(512)
	simtest.Must(b, objects[0].WriteImage(code.Bytes(), code.Addr()))
	done := b.signal(1)
	simtest.Must(b, errors.Join(q.Submit(b.Context(), q.InvalidateCode(done)), q.Wait(b.Context(), done)))

	data.Bytes()[0] = number
	binary.LittleEndian.PutUint64(args.Bytes(), data.Addr())
	done = b.signal(2)
	var packets []aql.Packet
	for _, name := range []string{"small_table", "large_table"} {
		k, err := objects[0].Kernel(name)
		simtest.Must(b, err)
		packets = append(packets, aql.Dispatch{
			Header: aql.SystemFence, Dimensions: 1, Workgroup: [3]uint16{1, 1, 1}, Grid: [3]uint32{1, 1, 1}, Signal: done.Handle(),
			PrivateSegmentSize: k.Descriptor.PrivateSegmentSize, KernelObject: code.Addr() + k.DescriptorOffset, Kernarg: args.Addr(),
		}.Packet())
	}
	simtest.Must(b, q.Submit(b.Context(), packets...))
	err = q.Wait(b.Context(), done)
	return binary.LittleEndian.Uint32(data.Bytes()), err
}

// Nothing is reserved here, so the wait itself must find the dispatch that asks.
func TestScratchOnDemand(t *testing.T) {
	b := newBench(t, sim.Config{Seed: 3}, "gfx90a")
	got, err := b.runTables(b.q, 50)
	if got != 450 || err != nil {
		t.Errorf("got %d and %v, want 450", got, err)
	}
	simtest.WantError(t, b.q.ReserveScratch(131057, 64), nil, "exceed the limit", "131056")
	simtest.Must(t, b.q.ReserveScratch(131056, 64))
}

// The trap handler and the firmware share the inactive signal. Here the test writes what
// the handler would, while the host allocates what the firmware has asked for.
func TestAnswerForScratchErasesNoTrap(t *testing.T) {
	const inactiveOffset, abort = 0xc0, 1 << (32 + 10)
	b := newBench(t, sim.Config{KFDMinor: 11}, "gfx90a")
	var inactive *uint64
	q, err := queue.NewAQL(t.Context(), b.gpu, b.signals, queue.Config{AllocScratch: func(size int) (*kfd.Memory, error) {
		mmio.Store64(inactive, abort)
		return b.gpu.Alloc(size, kfd.Scratch)
	}})
	simtest.Must(t, err)
	defer func() { simtest.Must(t, q.Close()) }()
	handle := *rawmem.At[uint64](uintptr(q.Addr() + inactiveOffset))
	inactive = rawmem.At[uint64](uintptr(handle + signal.ValueOffset))

	_, err = b.runTables(q, 50)
	if trap, ok := errors.AsType[*queue.Trap](err); !ok || trap.Code != ioctl.EC_QUEUE_WAVE_ABORT {
		t.Errorf("got %v, want an abort", err)
	}
}

func TestMisuse(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx1100")
	_, err := queue.NewAQL(t.Context(), b.gpu, b.signals, queue.Config{Packets: 100})
	simtest.WantError(t, err, nil, "power of two")
	q, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{})
	simtest.Must(t, err)
	done := b.signal(1)
	for text, c := range map[string]queue.Copy{"Done": {}, "split": {Size: 1 << 40, Done: done}, "overlap": {Dst: 8, Src: 4, Size: 5, Done: done}} {
		simtest.WantError(t, q.Submit(t.Context(), c), nil, text)
	}
	simtest.Must(t, errors.Join(q.Close(), b.q.Close()))
	simtest.WantError(t, q.Submit(t.Context(), queue.Copy{Done: done}), kfd.ErrClosed)
	simtest.WantError(t, b.q.Submit(t.Context(), aql.Barrier{}.Packet()), kfd.ErrClosed)
}

// The directory examples/raw dispatches a kernel in the same way.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	driver, err := sim.New("gfx1100")
	check(err)
	defer driver.Close()
	p, err := kfd.Open(driver)
	check(err)
	defer p.Close()
	gpu, err := p.Acquire(p.System().GPUs[0])
	check(err)
	signals := signal.NewPool(gpu)
	defer signals.Close()

	q, err := queue.NewSDMA(ctx, gpu, signals, queue.Config{})
	check(err)
	defer q.Close()
	m, err := gpu.Alloc(10, kfd.Host)
	check(err)
	copy(m.Bytes(), "hello")
	done, err := signals.New(1)
	check(err)
	check(q.Submit(ctx, queue.Copy{Dst: m.Addr() + 5, Src: m.Addr(), Size: 5, Done: done}))
	check(q.Wait(ctx, done))
	fmt.Printf("%s\n", m.Bytes()[:10])
	// Output: hellohello
}
