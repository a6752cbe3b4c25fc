package hsa_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/sim"
)

func (r *rig) heldMiB() (vram, host uint64) {
	c := r.sim.Control.Counters()
	return c.VRAMBytes >> 20, c.GTTBytes >> 20
}

// fillAndFree takes all of one kind of memory in buffers of a size, and frees them.
func (r *rig) fillAndFree(alloc func(*hsa.Device, int) (*hsa.Buffer[byte], error), size int) {
	r.Helper()
	var all []*hsa.Buffer[byte]
	for {
		b, err := alloc(r.dev, size)
		if err != nil {
			r.fails(err, hsa.ErrOutOfMemory)
			break
		}
		all = append(all, b)
	}
	for _, b := range all {
		r.ok(b.Free())
	}
}

func (r *rig) useScratch(s *hsa.Stream) {
	r.Helper()
	x := r.alloc(1)
	r.ok(x.Upload(s, []uint32{5}))
	r.ok(s.Launch(r.kernel("large_table"), oneItem, x))
	r.holds(s, x, []uint32{15})
	r.ok(x.Free())
}

func TestTrimReturnsScratch(t *testing.T) {
	r := simRig(t, "gfx942")
	closed := r.stream()
	free, _, err := r.dev.Memory()
	r.ok(err)
	r.useScratch(r.s)
	r.useScratch(closed)
	r.ok(closed.Close())
	if vram, _ := r.heldMiB(); vram < 1000 {
		t.Fatalf("scratch takes only %d MiB", vram)
	}
	if now, _, _ := r.dev.Memory(); now+8<<20 < free {
		t.Errorf("%d bytes count as free with idle scratch, and %d without", now, free)
	}
	r.ok(r.dev.Trim())
	if vram, _ := r.heldMiB(); vram > 1 {
		t.Errorf("%d MiB of VRAM are still held, and the open stream's arguments take 1", vram)
	}
	if n := r.sim.Control.Counters().Queues; n != 3 {
		t.Errorf("%d queues, want one for the open stream and two for copies", n)
	}
	r.useScratch(r.s)
}

func TestTrimLeavesBusyQueuesAlone(t *testing.T) {
	r := simRig(t, "gfx1100")
	x, other := r.holding([]uint32{5}), r.stream()
	open := r.block(r.s)
	r.ok(r.s.Launch(r.kernel("large_table"), oneItem, x))
	r.ok(other.Wait(r.record(r.s)))
	r.ok(r.s.Close())
	r.ok(r.dev.Trim())
	open()
	r.holds(other, x, []uint32{15})
}

func TestIdleScratchServesAnAllocation(t *testing.T) {
	r := simRig(t, "gfx942")
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 1 << 30 })
	r.useScratch(r.s)
	big, err := hsa.Alloc[byte](r.dev, 1000<<20)
	r.ok(err)
	r.ok(big.Free())
	r.useScratch(r.s)
}

func TestCachedMemoryServesWhoeverNeedsIt(t *testing.T) {
	for name, need := range map[string]func(r *rig){
		"NewStream": func(r *rig) { r.stream(hsa.WithPriority(hsa.HighPriority)) },
		"CU mask":   func(r *rig) { r.stream(hsa.WithCUMask(0b11)) },
		"Load": func(r *rig) {
			_, err := r.dev.Load(vecadd.Bundle)
			r.ok(err)
		},
		"printf": func(r *rig) { r.ok(r.s.Launch(r.kernelOf("module/print.bundle", "check"), oneItem, int32(1))) },
		"SDMA": func(r *rig) {
			r.roundTrip()
			if n := r.sim.Control.Counters().Queues; n != 3 {
				r.Errorf("%d queues, want one for the stream and two for copies", n)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := simtest.New(t, sim.Config{}, "gfx1103")
			m.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit, k.VRAMLimit = 64<<20, 64<<20 })
			r := rigWith(t, m)
			r.fillAndFree(hsa.AllocHost[byte], 2<<20)
			r.fillAndFree(hsa.Alloc[byte], 1<<20)
			need(r)
		})
	}
}

func TestCachedMemoryServesDeviceMalloc(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 256 << 20 })
	allocate, out := r.kernelOf("module/malloc.bundle", "allocate"), r.alloc(1)
	r.ok(r.s.Launch(allocate, oneItem, out, uint64(24)))
	r.holds(r.s, out, []uint32{1})
	r.block(r.s)() // so that the queue is not known to be idle, and keeps its equipment
	r.fillAndFree(hsa.Alloc[byte], 1<<20)
	r.ok(r.s.Launch(allocate, oneItem, out, uint64(8<<20)))
	r.holds(r.s, out, []uint32{1})
}

func TestFreedSmallBuffersAreBounded(t *testing.T) {
	r := rigWith(t, simtest.New(t, sim.Config{Null: true}, "gfx1034")) // which keeps a quarter of 4 GiB
	r.fillAndFree(hsa.Alloc[byte], 1<<20)
	if vram, _ := r.heldMiB(); vram > 1030 {
		t.Errorf("%d MiB are kept", vram)
	}
	// They take no room from large buffers.
	r.ok(r.alloc(1 << 20).Free())
	before := r.sim.Control.Counters()
	r.ok(r.alloc(1 << 20).Free())
	if after := r.sim.Control.Counters(); after.Ioctls-after.Waits != before.Ioctls-before.Waits {
		t.Errorf("a freed buffer of 4 MiB was not reused")
	}
}

func TestFreeBlockOfALargerSizeServesAtLast(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 3 << 20 })
	first := r.alloc(1 << 18)
	r.alloc(1 << 18) // keeps the one slab in use
	r.ok(first.Free())
	if small := r.alloc(1); small.Addr() != first.Addr() {
		t.Errorf("got %#x, want %#x", small.Addr(), first.Addr())
	}
}

func TestStagingComesBackWithoutTheStream(t *testing.T) {
	r := simRig(t, "gfx1100")
	x, data := r.alloc(2<<18), ramp(2<<18)
	streams := []*hsa.Stream{r.s}
	for range 15 {
		streams = append(streams, r.stream())
	}
	r.startUploads()
	r.ok(r.dev.Trim())
	_, before := r.heldMiB()
	for _, s := range streams {
		r.ok(x.Upload(s, data))
	}
	r.ok(r.dev.Sync(r.ctx))
	r.ok(r.dev.Trim())
	if _, after := r.heldMiB(); after != before {
		t.Errorf("%d MiB of host memory are held, and %d before the uploads", after, before)
	}
}

func TestClosedMaskedStreamsReturnTheirQueues(t *testing.T) {
	r := simRig(t, "gfx1103")
	var streams []*hsa.Stream
	for {
		s, err := r.dev.NewStream(hsa.WithCUMask(0b11))
		if err != nil {
			break
		}
		streams = append(streams, s)
	}
	// The only one that closes is busy, so a new stream has to wait for it.
	time.AfterFunc(50*time.Millisecond, r.block(streams[0]))
	r.ok(streams[0].Close())
	r.ok(r.stream(hsa.WithPriority(hsa.HighPriority)).Close())
	for _, s := range streams[1:] {
		r.ok(s.Close())
	}
	if n := r.sim.Control.Counters().Queues; n != 2 {
		t.Errorf("%d queues, want one for each of two priorities", n)
	}
}

func TestTrimOfAFailedDeviceReturnsWhatItsWorkKept(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	r := simRig(t, "gfx1100")
	big, other := r.alloc(64<<20), r.stream()
	r.block(other)
	r.ok(r.s.Launch(r.kernel("trap"), oneItem))
	r.fault(r.s.Sync(r.ctx), hsa.Trap)
	r.ok(errors.Join(big.Free(), r.dev.Trim()))
	if vram, _ := r.heldMiB(); vram > 2 || r.sim.Control.Counters().Queues > 0 {
		t.Errorf("still held: %+v", r.sim.Control.Counters())
	}
}

func TestSDMAComesBackAfterAShortage(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1100")
	m.Control.Tune(func(k *simhook.Knobs) { k.NoSDMASlots = true })
	var stderr strings.Builder
	r := rigWith(t, m, hsa.WithOutput(nil, &stderr))
	for range 20 {
		r.roundTrip()
	}
	if n := strings.Count(stderr.String(), "no SDMA queue to spare"); n != 1 {
		t.Errorf("%d warnings: %s", n, &stderr)
	}
	m.Control.Tune(func(k *simhook.Knobs) { k.NoSDMASlots = false })
	for range 20 {
		r.roundTrip()
	}
	if m.Control.Counters().SDMAPackets == 0 {
		t.Error("SDMA is still off after the shortage")
	}
}

func TestScratchOfWorkThatNobodyWaitedForServesAnAllocation(t *testing.T) {
	for _, closed := range []bool{false, true} {
		r := simRig(t, "gfx942")
		r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 1 << 30 })
		r.ok(r.s.Launch(r.kernel("large_table"), oneItem, r.holding([]uint32{5})))
		if closed {
			time.AfterFunc(100*time.Millisecond, r.block(r.s))
			r.ok(r.s.Close())
		}
		// Only for the queue of a closed stream does Alloc wait as long as it takes.
		_, err := hsa.Alloc[byte](r.dev, 900<<20)
		for !closed && err != nil && r.ctx.Err() == nil {
			_, err = hsa.Alloc[byte](r.dev, 900<<20)
		}
		r.ok(err)
	}
}

func TestScratchGrowsIntoItsOwnMemory(t *testing.T) {
	r := simRig(t, "gfx1100")
	x := r.holding([]uint32{5})
	r.ok(r.s.Launch(r.kernel("small_table"), oneItem, x))
	r.ok(r.s.Sync(r.ctx))
	open := r.block(r.s)
	full := r.sim.Control.Counters().VRAMBytes
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.VRAMLimit = full })
	time.AfterFunc(200*time.Millisecond, open)
	r.ok(r.s.Launch(r.kernel("large_table"), oneItem, x))
	r.holds(r.s, x, []uint32{45})
}

func TestCachedMemoryServesANewDevice(t *testing.T) {
	r := simRig(t, "gfx1100,gfx1100")
	b, err := hsa.AllocHost[byte](r.dev, 8<<20)
	r.ok(err)
	r.ok(b.Free())
	full := r.sim.Control.Counters().GTTBytes
	r.sim.Control.Tune(func(k *simhook.Knobs) { k.GTTLimit = full })
	_, err = r.rt.Device(1)
	r.ok(err)
}
