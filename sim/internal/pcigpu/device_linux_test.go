package pcigpu_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

func TestPowerOn(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		equal(t, "BAR 0's size", k.device.RegionSize(0), vramSize/2)
		equal(t, "the MiB of VRAM", k.read(chip.VRAMSize), vramSize>>20)
		equal(t, "the base of VRAM", uint64(k.read(k.chip.VRAMBase))<<24, vramVA)

		// A guest that reboots finds what the last one has overwritten.
		clear(k.vram.Bytes())
		k.write(chip.VRAMSize, 0)
		k.device.Reset()
		equal(t, "the MiB of VRAM after a reset", k.read(chip.VRAMSize), vramSize>>20)
		bios := make([]byte, len(k.chip.VBIOS()))
		k.device.ReadRegion(0, 0, bios)
		if !bytes.Equal(bios, k.chip.VBIOS()) {
			t.Error("VRAM does not start with the video BIOS")
		}
		if table := k.chip.Discovery(); table != nil { // beyond the BAR
			k.write(chip.VRAMIndex, 1<<31|(vramSize-chip.DiscoveryFromEnd))
			equal(t, "the discovery table's signature", k.read(chip.VRAMData), 0x28211407)
		}
		k.sdma.submit(5, k.status.gart(), 1)
		equal(t, "the fence of a ring from before the reset", k.status.u32(0).Load(), 0)
	})
}

func TestConfigSpaceKeepsItsIdentity(t *testing.T) {
	g := plugIn(t, chip.Find("gfx90a"), 0)
	g.device.WriteRegion(configSpace, 0, bytes.Repeat([]byte{6}, 8))
	got := make([]byte, 8)
	g.device.ReadRegion(configSpace, 0, got)
	equal(t, "the ids, command and status", le.Uint64(got), 0x0010_0606_740f_1002)
}

func TestClockRuns(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		now := func() uint64 {
			if k.chip.ClockCapture != 0 {
				k.write(k.chip.ClockCapture, 1)
			}
			return uint64(k.read(k.chip.ClockHigh))<<32 | uint64(k.read(k.chip.ClockLow))
		}
		start := now()
		k.await("the clock", func() bool { return now() > start })
	})
}

func TestSMUWritesItsMetrics(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	send := func(message int, argument uint64) {
		k.write(k.chip.SMUMessage+0x10, uint32(argument))
		k.write(k.chip.SMUMessage, message)
	}
	table := k.ram.alloc(1)
	send(0x0d, table.gart()>>32)
	send(0x0e, table.gart())
	send(0x0f, 4)
	equal(t, "the start of the table of clock levels", table.u32(0).Load(), 0)
	send(0x0f, 7)
	equal(t, "the two temperatures", table.u32(80).Load(), 4400<<16|3700)

	send(0x0d, 0x1234)
	send(0x0f, 7)
	k.expect("bad-kernel-input", "TransferTableSmu2Dram")
}

func TestWhatIsNotModelledIsLoggedOnce(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	for range 2 {
		k.write(0x1f000, 5)
		k.write(0x14, 0x123450)
		k.read(0x15)
		k.write(k.chip.SMUMessage, 0x2c)
		k.device.WriteRegion(registerBAR, 0x41, []byte{1})
		k.kiq.submit(pm4(0x15, 1, 1, 1, 1), pm4(0x37, 5<<8, k.status.gart(), 9))
		equal(t, "what the packet after an unknown one wrote", k.status.u32(0).Load(), 9)
		k.sdma.submit(0x63)
		k.sdma.submit(1<<31|3<<28|8, k.status.gart(), 1, -1, 0)
		k.scheduler.submit(k.mes(0x70, 2, nil))
		k.scheduler.submit(k.mes(14, 2, map[int]any{1: 77}))
	}
	equal(t, "an unknown register", k.read(0x1f000), 5)
	for _, detail := range []string{
		"register 0x1f000", "register 0x48d14", "SMU message 0x2c", "1 bytes at 0x41", "PM4 packet 0x15", "packet 0x00000063",
		"POLL_REGMEM: a wait that is not over", "MES packet 112", "MISC: the operation 77",
	} {
		k.expect("unmodelled", detail)
	}
}

func TestNonsenseCannotFillTheLog(t *testing.T) {
	g := plugIn(t, chip.All[0], 0)
	for r := range uint32(1000) {
		g.read(0x1f000 + r)
	}
	equal(t, "the number of violations", len(g.violations), 256)
	g.violations = nil
}

func TestIndirectRegisterCannotReachItself(t *testing.T) {
	g := plugIn(t, chip.Find("gfx1100"), 0)
	g.write(0xe, 4*0x15)
	g.write(0x14, 4*0xf, 1)
	g.expect("bad-kernel-input", "points to a data register")
}

func TestTraceNamesThings(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx90a"), 3))
	k.read(chip.VRAMSize)
	k.sdma.submit(6, 0)
	for _, want := range []string{"read register 0xde3 = 0x8 RCC_CONFIG_MEMSIZE", "SDMA TRAP [6 0]"} {
		if !slices.Contains(k.messages, want) {
			t.Errorf("the trace lacks %q", want)
		}
	}
}

func TestInterruptRingOverflows(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		const entries, overflow, clearOverflow = page / 32, 1, 1 << 31
		for i := range 2 * entries { // a kernel that keeps up
			k.sdma.submit(6, i)
			equal(t, "the interrupt's data", k.nextInterrupt().data[0], uint32(i))
		}
		equal(t, "the number of signals", k.signals.Load(), 2*entries)
		for i := range entries + 1 {
			k.sdma.submit(6, i)
		}
		equal(t, "the write pointer", k.interruptPointer.u32(0).Load(), 32|overflow)
		k.write(chip.InterruptRing, k.read(chip.InterruptRing)|clearOverflow)
		equal(t, "the write pointer, once cleared", k.interruptPointer.u32(0).Load(), 32)
	})
}
