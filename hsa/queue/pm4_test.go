package queue_test

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

const loneNOP = 0xffff1000

// newPM4 returns a queue with the smallest ring.
func (b *bench) newPM4() *queue.PM4 {
	q, err := queue.NewPM4(b.Context(), b.gpu, b.signals, queue.Config{Packets: 64})
	simtest.Must(b, err)
	b.Cleanup(func() { simtest.Must(b, q.Close()) })
	return q
}

// prepare loads a kernel, and describes its dispatch with these arguments.
func (b *bench) prepare(file, name string, groups uint32, items uint16, values ...uint64) pm4.Dispatch {
	objects, err := loader.Select(testenv.Testdata(b, file), loader.Target{Processor: b.gpu.Info().CodeTarget().String()})
	simtest.Must(b, err)
	k, err := objects[0].Kernel(name)
	simtest.Must(b, err)
	code, args := b.host(int(objects[0].ImageSize)), b.host(512)
	simtest.Must(b, objects[0].WriteImage(code.Bytes(), code.Addr()))
	for i, a := range k.Args {
		copy(args.Bytes()[a.Offset:][:a.Size], binary.LittleEndian.AppendUint64(nil, values[i]))
	}
	d := pm4.Dispatch{Kernel: k, Image: code.Addr(), Kernarg: args.Addr(), Groups: [3]uint32{groups, 1, 1}, Workgroup: [3]uint16{items, 1, 1}}
	k.WriteHidden(args.Bytes(), &loader.HiddenArgs{BlockCount: d.Groups, GroupSize: d.Workgroup, GridDims: 1})
	return d
}

func (b *bench) encode(q *queue.PM4, d pm4.Dispatch) []uint32 {
	commands, err := q.Encoder().AppendDispatch(q.Encoder().AppendAcquire(nil), d)
	simtest.Must(b, err)
	return commands
}

func (b *bench) finish(q *queue.PM4, commands []uint32) error {
	done := b.signal(1)
	if err := q.Submit(b.Context(), commands, done); err != nil {
		return err
	}
	return q.Wait(b.Context(), done)
}

func words(m *kfd.Memory, n int) []uint32 { return rawmem.Slice[uint32](uintptr(m.Addr()), n) }

// The steps do not commute, and their commands go round the ring several times.
func TestPM4DispatchesOverManyLaps(t *testing.T) {
	for seed, profile := range []string{"gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201", "gfx906", "gfx1010"} {
		t.Run(profile, func(t *testing.T) {
			const n, rounds = 130, 50
			b := newBench(t, sim.Config{Seed: uint64(seed)}, profile)
			q, x := b.newPM4(), b.host(4*n)
			triple := b.encode(q, b.prepare("runtime/kernels.bundle", "step", 2, 96, x.Addr(), 3, 0, n))
			add := b.encode(q, b.prepare("runtime/kernels.bundle", "step", 2, 96, x.Addr(), 1, 7, n))
			var want uint32
			for range rounds {
				simtest.Must(t, errors.Join(q.Submit(t.Context(), triple, nil), q.Submit(t.Context(), add, nil)))
				want = 3*want + 7
			}
			simtest.Must(t, b.finish(q, nil))
			if got := words(x, n); !slices.Equal(got, slices.Repeat([]uint32{want}, n)) {
				t.Errorf("got %v, want all %d", got, want)
			}
			// The GPU may not have passed the signal's two commands yet.
			if read, write := q.Indices(); write < uint64(2*rounds*len(add)) || write-read > 16 {
				t.Errorf("read index %d, write index %d", read, write)
			}
		})
	}
}

// With the most LDS that a workgroup can have, in each unit and each size of wave.
func TestPM4LDS(t *testing.T) {
	for _, c := range []struct {
		profile, file string
		kib           uint32
	}{{"gfx90a", "basics", 64}, {"gfx950", "basics", 160}, {"gfx1030", "basics", 64}, {"gfx1100", "basics-wave64", 64}, {"gfx1201", "basics", 64}} {
		t.Run(c.profile, func(t *testing.T) {
			b := newBench(t, sim.Config{}, c.profile)
			q, out, dynamic := b.newPM4(), b.host(4*128), c.kib<<10-512
			d := b.prepare("module/"+c.file+".bundle", "lds", 2, 64, out.Addr(), uint64(dynamic/4))
			d.DynamicLDS = dynamic
			simtest.Must(t, b.finish(q, b.encode(q, d)))
			for i, got := range words(out, 128) {
				if want := 4*(63-i%64) + 1000*(i/64); int(got) != want {
					t.Fatalf("word %d is %d, want %d", i, got, want)
				}
			}
		})
	}
}

func TestPM4FullRingHonoursTheContext(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx1100")
	q := b.newPM4()
	filler := slices.Repeat([]uint32{loneNOP}, 300)
	for range 5 { // so that the read pointer has wrapped
		simtest.Must(t, b.finish(q, filler))
	}
	b.machine.Control.Hold(true)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	var err error
	var before uint64
	for err == nil {
		_, before = q.Indices()
		err = q.Submit(ctx, filler, nil)
	}
	simtest.WantError(t, err, context.DeadlineExceeded)
	if read, write := q.Indices(); write != before || write-read < 600 {
		t.Errorf("the write index went from %d to %d, with the read index at %d", before, write, read)
	}
	b.machine.Control.Hold(false)
	simtest.Must(t, b.finish(q, filler))
}

func TestPM4SignalInterrupts(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx1100")
	q := b.newPM4()
	simtest.Must(t, b.finish(q, nil))
	simtest.Must(t, b.finish(q, nil)) // so the interrupts of the proof and the first have come
	if n := b.machine.Control.Counters().Interrupts; n < 3 {
		t.Errorf("%d interrupts, with the AQL queue's one", n)
	}
}

func TestPM4SilentQueue(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	b := newBench(t, sim.Config{}, "gfx1100")
	before := b.machine.Control.Counters()
	b.machine.Control.Tune(func(k *simhook.Knobs) { k.DeadDoorbell = true })
	_, err := queue.NewPM4(t.Context(), b.gpu, b.signals, queue.Config{StartTimeout: 10 * time.Millisecond})
	simtest.WantError(t, err, queue.ErrStalled, "PM4 queue", "write index 16, read index 0", "traps off")
	if after := b.machine.Control.Counters(); after.Buffers != before.Buffers || after.Queues != before.Queues {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}

func TestPM4Fault(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx942")
	q, x := b.newPM4(), b.host(1)
	err := b.finish(q, b.encode(q, b.prepare("runtime/kernels.bundle", "store", 1, 1, x.Addr(), uint64(x.Size()/4))))
	if _, ok := errors.AsType[*kfd.MemoryFault](err); !ok {
		t.Fatalf("got %v, want a memory fault", err)
	}
	simtest.WantError(t, q.Submit(t.Context(), []uint32{loneNOP}, nil), err)
}

func TestPM4Misuse(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx1100")
	_, err := queue.NewPM4(t.Context(), b.gpu, b.signals, queue.Config{Packets: 100})
	simtest.WantError(t, err, nil, "power of two")
	q := b.newPM4()
	acquire := q.Encoder().AppendAcquire(nil)
	for text, commands := range map[string][]uint32{
		"dword 8 of":     append(slices.Clone(acquire), 0),
		"whole commands": acquire[:7],
		"Config.Packets": slices.Repeat([]uint32{loneNOP}, 1<<14),
	} {
		simtest.WantError(t, b.finish(q, commands), nil, text)
	}
	_, err = q.Encoder().AppendDispatch(nil, b.prepare("runtime/kernels.bundle", "small_table", 1, 1, 0))
	simtest.WantError(t, err, errors.ErrUnsupported, "small_table", "scratch")
	simtest.Must(t, q.Submit(t.Context(), nil, nil))
	simtest.Must(t, b.finish(q, acquire))
	simtest.Must(t, q.Close())
	simtest.WantError(t, q.Submit(t.Context(), acquire, nil), kfd.ErrClosed)
}

// queueLog is a Driver that keeps the argument of each CREATE_QUEUE.
type queueLog struct {
	ioctl.Driver
	created []ioctl.CreateQueueArgs
}

func (d *queueLog) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	err := d.Driver.Ioctl(fd, req, arg)
	if req == ioctl.AMDKFD_IOC_CREATE_QUEUE && err == nil {
		d.created = append(d.created, *(*ioctl.CreateQueueArgs)(arg))
	}
	return err
}

// On gfx942 an AQL queue has no end-of-pipe buffer, and RELEASE_MEM needs one.
func TestPM4QueueIDAndEndOfPipeBuffer(t *testing.T) {
	d := &queueLog{Driver: simtest.New(t, sim.Config{}, "gfx942")}
	b := benchOnDriver(t, d)
	q := b.newPM4()
	args := d.created[1]
	if args.QueueType != ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE || args.EOPBufferAddress == 0 || args.EOPBufferSize != 4096 {
		t.Errorf("CREATE_QUEUE got %+v", args)
	}
	if first, second := b.q.KFD().ID(), q.KFD().ID(); first != d.created[0].QueueID || second != args.QueueID {
		t.Errorf("the ids are %d and %d, and the driver gave %+v", first, second, d.created)
	}
}
