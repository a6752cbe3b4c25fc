package pcigpu_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

func TestComputeRing(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		const scratch, pipe, queue = 0xc040, 3, 1
		r, microEngine := k.newRing(0x40), 0
		if k.chip.MES {
			microEngine = 1
		}
		k.kiq.submit(pm4(0xa2, microEngine<<18|pipe<<16|queue<<13, r.doorbell, r.descriptor().gart(), uint64(0)))
		buffer := k.ram.alloc(1)
		buffer.put(0, words(pm4(0x79, scratch-0xc000, 0xbeef), pm4(0x40, 5<<8, scratch, 0, k.status.gart())))
		for lap := range uint64(200) { // the ring wraps inside packets
			r.submit(0xffff1000, pm4(0x3f, buffer.gart(), 9), pm4(0x49, 0, 2<<29|2<<24, k.status.gart()+8, lap<<32, 5))
			equal(t, "the fence", k.status.u64(8).Load(), lap<<32)
			want := interrupt{source: chip.Source{Client: 0x14, ID: 181, Ring: queue<<4 | 1<<2 | pipe}, data: [2]uint32{5}}
			equal(t, "the interrupt", k.nextInterrupt(), want)
		}
		equal(t, "the register's copy", k.status.u32(0).Load(), 0xbeef)
		equal(t, "the read pointer", uint64(r.pointer.u32(0).Load()), r.written%ringDwords)

		write := pm4(0x37, 5<<8, k.status.gart(), 1)
		r.submit(pm4(0x22, k.status.gart()+16, 0, len(write)), write)
		k.kiq.submit(pm4(0xa3, 1<<29, r.doorbell, 0, 0, 0))
		r.submit(write)
		equal(t, "what a skipped packet and an unmapped ring would write", k.status.u32(0).Load(), 0xbeef)
	})
}

func TestRingKeepsItsPlaceOffTheHardware(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		r := k.newRing(0x40)
		mqd := r.descriptor()
		for range 3 * ringDwords / 8 {
			k.kiq.submit(pm4(0xa2, 0, r.doorbell, mqd.gart(), uint64(0)))
			r.submit(pm4(0x49, 0, 2<<24, uint64(0), uint64(0), 0))
			k.nextInterrupt()
			k.kiq.submit(pm4(0xa3, 1<<29, r.doorbell, 0, 0, 0))
		}
		equal(t, "the number of fences", k.signals.Load(), 3*ringDwords/8)
	})
}

func TestCopyRing(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		host, device := k.ram.alloc(3), k.vram.alloc(3)
		k.sdma.submit(
			11, host.gart(), 0xab, 3*page-1,
			2, host.gart()+page-4, 1, 0x11111111, 0x22222222,
			1, 3*page-3, 0, host.gart()+1, device.vram()+1,
			11, device.vram()+page+4, 0, page+1,
			6, 7)
		want := slices.Concat([]byte{0}, bytes.Repeat([]byte{0xab}, page-5), []byte("\x11\x11\x11\x11\x22\x22\x22\x22"),
			make([]byte, page+2), bytes.Repeat([]byte{0xab}, page-7), []byte{0})
		if !bytes.Equal(device.data, want) {
			t.Error("VRAM has other bytes than were filled, written and copied")
		}
		equal(t, "the fence's source", k.nextInterrupt().source, k.chip.SDMA[len(k.chip.SDMA)-1].Fence)
		equal(t, "the read pointer", k.sdma.pointer.u64(0).Load(), 4*k.sdma.written)

		k.sdma.submit(12, device.vram(), uint64(0x71), uint64(0x5000), uint64(page), 1)
		equal(t, "two entries", [2]uint64{device.u64(0).Load(), device.u64(8).Load()}, [2]uint64{0x5071, 0x6071})
	})
}

func TestBufferInAProcess(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		const vmid = 1
		hub := k.chip.GFXHub
		if k.chip.SDMAInMMHub {
			hub = k.chip.MMHub
		}
		p := k.newProcess(1)
		buffer := p.alloc(1)
		buffer.put(0, words(5, buffer.va+64, 33))
		k.sdma.submit(14, hub.PageTables+2*vmid, uint32(p.root), 14, hub.PageTables+2*vmid+1, uint32(p.root>>32))
		k.sdma.submit(vmid<<16|4, buffer.va, 4, uint64(0))
		equal(t, "the fence", buffer.u32(64).Load(), 33)
	})
}

func TestBadPacketLeavesTheFence(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx90a"), 0))
	loop, unmapped, unshared := k.ram.alloc(1), k.ram.alloc(1), k.ram.alloc(1)
	le.PutUint64(k.vram.Bytes()[gartAt+unmapped.offset/page*8:], unmapped.bus()|system)
	le.PutUint64(k.vram.Bytes()[gartAt+unshared.offset/page*8:], ramBus+ramSize|valid|system)
	loop.put(0, words(4, loop.gart(), 6, uint64(0)))
	for i, c := range []struct {
		packet []uint32
		detail string
	}{
		{words(5, uint64(1<<40), 1), "FENCE: VMID 0 has no memory at 0x10000000000"},
		{words(5, unmapped.gart(), 1), "the GART maps no memory"},
		{words(5, unshared.gart(), 1), "share=on"},
		{words(5, k.status.gart()+2, 1), "not 4-byte aligned"},
		{words(1, page, 0, k.status.gart(), uint64(vramVA+vramSize-1)), "COPY_LINEAR: VMID 0 has no memory"},
		{words(11, uint64(vramVA+vramSize-page), 0, 2*page), "CONST_FILL: VMID 0 has no memory"},
		{words(4, loop.gart(), 6, uint64(0)), "nested"},
		{words(4, loop.gart(), 5, uint64(0)), "only 5 are left"},
		{words(3<<16|4, loop.gart(), 6, uint64(0)), "VMID 3 has no page table"},
	} {
		k.sdma.submit(c.packet, 5, k.status.gart(), i+1)
		k.expect("bad-kernel-input", c.detail)
		equal(t, "the fence after "+c.detail, k.status.u32(0).Load(), uint32(i+1))
	}
}

// submitEndlessWork has a ring call a buffer many times, which calls another many times.
func submitEndlessWork(k *kernel) {
	const size, calls = 1 << 18, 100
	inner, outer := k.ram.alloc(4*size/page), k.ram.alloc(1)
	for i := 0; i < size; i += 1 << 14 {
		inner.put(i, words(0x3fff<<16)) // a NOP
	}
	outer.put(0, slices.Repeat(words(4, inner.gart(), size, uint64(0)), calls))
	k.sdma.submit(slices.Repeat(words(4, outer.gart(), 6*calls, uint64(0)), calls), 5, k.status.gart(), 1)
	equal(k.t, "the fence after endless work", k.status.u32(0).Load(), 0)
}

func TestWorkIsBounded(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx90a"), 0))
	submitEndlessWork(k)
	k.expect("bad-kernel-input", "more work")
	k.sdma.submit(5, k.status.gart(), 2)
	equal(t, "the next fence", k.status.u32(0).Load(), 2)
}

func TestCopyingIsBounded(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx90a"), 0))
	k.sdma.submit(slices.Repeat(words(11, uint64(vramVA+vramSize/2), 0, vramSize/2-1), 150), words(11, uint64(0), 0, 1<<30-1), 5, k.status.gart(), 1)
	k.expect("bad-kernel-input", "more work")
	equal(t, "the fence", k.status.u32(0).Load(), 0)
}

func TestClosingCutsWorkShort(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx90a"), 0))
	close(k.done)
	submitEndlessWork(k) // with no violation, since it never gets that far
}

func TestSleepingSchedulerIsDeaf(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1103"), 0))
	query := k.mes(11, 2, nil)
	k.write(k.chip.Halt, 1<<30)
	k.write(k.chip.Halt, 0)
	k.scheduler.submit(query)
	k.expect("sleeping-gpu", "halted")
	equal(t, "the status while it sleeps", k.status.u64(0).Load(), 0)

	k.setUpScheduler()
	k.scheduler.submit(query)
	equal(t, "the status once it is awake", k.status.u64(0).Load(), 1)
}
