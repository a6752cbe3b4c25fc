package pcigpu_test

import (
	"slices"
	"testing"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// hugeCopy returns an SDMA packet that copies 1 GiB, through pages that are all the same two.
func (p *process) hugeCopy() []uint32 {
	const size, large uint64 = 1 << 30, 2 << 20
	const from, to = 8 * size, 9 * size
	for offset := uint64(0); offset < size; offset += large {
		p.setEntry(from+offset, 21, p.k.carveOut+large|valid|readable)
		p.setEntry(to+offset, 21, p.k.carveOut+2*large|valid|readable|writable)
	}
	return words(1, uint32(size-1), 0, from, to)
}

func TestHugeCopyGivesOthersATurn(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	p := k.newProcess(pasid)
	first, second, seen := p.sdmaQueue(), p.sdmaQueue(), p.alloc(1)
	first.send(p.hugeCopy())
	second.send(1, 7, 0, first.pointers.va+readIndex, seen.va, 6, eventID)
	k.run(first, second)
	k.nextInterrupt()
	equal(t, "the first queue's read pointer, as the second saw it", seen.u64(0).Load(), 0)
}

func TestThousandsOfBusyQueuesAreServedAndCharged(t *testing.T) {
	const processes, perDoorbell, mqdSize, flushes = 2048, 8, 512, 2048
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	p := k.newProcess(pasid)
	q, mqds := p.sdmaQueue(), k.ram.alloc(processes*mqdSize/page)
	q.send(slices.Repeat(p.hugeCopy(), 100))
	var messages []uint32
	for i := range processes { // which share all but their descriptors
		copy(mqds.data[i*mqdSize:], q.mqd.data[:mqdSize])
		fields := q.addQueueFields()
		fields[1], fields[18], fields[19] = 1+i, 0x1000+2*i, mqds.gart()+uint64(i*mqdSize)
		messages = append(messages, k.mes(2, 37, fields)...)
	}
	for batch := range slices.Chunk(messages, 64*perDoorbell) {
		k.scheduler.submit(batch)
	}

	buffer := k.ram.alloc(16 * flushes / page)
	buffer.put(0, slices.Repeat(words(0x408, 0xff00, 0, 0), flushes))
	k.sdma.submit(4, buffer.gart(), 4*flushes, uint64(0))
	k.expect("bad-kernel-input", "more work")
	k.sdma.submit(5, k.status.gart(), 2)
	equal(t, "the next fence", k.status.u32(0).Load(), 2)
}

// v0 = 0; v1 = 7; store v1; for ever, sleep.
var storeAndSleep = kernelCode{gfx11: []uint32{0x7e000280, 0x7e020287, 0xdc6a0000, 0x100, 0xbf830001, 0xbfa0fffe}}

func TestWavesWaitForRoom(t *testing.T) {
	const units = 32
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	p := k.newProcess(pasid)
	small, large := p.load(storeAndSleep), p.load(storeAndSleep)
	large.put(12, words(63)) // 256 registers
	start := func(kernel mapping, workgroup, grid int) counter {
		c := counter{p.aqlQueue(), p.alloc(1)}
		packet := dispatch(kernel, c.out.va, 0)
		copy(packet[1:], words(1<<16|workgroup, 1, grid))
		c.send(packet)
		k.scheduler.submit(k.mes(2, 37, c.addQueueFields()))
		return c
	}
	awaitStart := func(c counter) { k.await("a kernel to start", func() bool { return c.out.u32(0).Load() == 7 }) }

	first := start(large, 256, 64*256) // whose waves take a little over one unit
	awaitStart(first)
	for range units - 2 {
		awaitStart(start(small, 1, 1))
	}
	last, destroyed := start(small, 1, 1), start(small, 1, 1)
	q, done := p.aqlQueue(), p.signal()
	q.send(barrier(done.va))
	k.scheduler.submit(k.mes(2, 37, q.addQueueFields()))
	k.awaitSignal(done)
	k.checkStill(last.out.block)
	equal(t, "what a kernel with no room wrote", destroyed.out.u32(0).Load(), 0)

	for _, c := range []counter{destroyed, first} {
		k.scheduler.submit(k.mes(3, 5, map[int]any{1: c.doorbell / 4}))
		clear(c.mqd.data)
		k.scheduler.submit(k.mes(2, 37, p.sdmaQueue().addQueueFields()))
	}
	awaitStart(last)
}

func TestIndirectBuffersOfAllQueuesAreBounded(t *testing.T) {
	const dwords, fit = 1<<20 - 16, 32
	const at uint64 = 1 << 33
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	p := k.newProcess(pasid)
	for i := range uint64(2) {
		p.setEntry(at+i<<21, 21, k.carveOut+2<<20|valid|readable|executable)
	}
	never := p.alloc(1)
	block{data: k.vram.Bytes()[2<<20:]}.put(0, words(pm4(0x49, 0, 1<<24, uint64(0), uint64(0), eventID), pm4(0x3c, 0x13, never.va, 1, 1, 0)))
	start := func() {
		q := p.pm4Queue()
		q.send(pm4(0x3f, at, 1<<23|dwords))
		k.scheduler.submit(k.mes(2, 37, q.addQueueFields()))
	}
	for range fit {
		start()
		k.nextInterrupt()
	}
	start()
	k.expect("unsupported", "128 MiB of indirect buffers")

	k.device.Reset() // which gives it all back
	k = boot(k.guest)
	p.k = k
	start()
	k.nextInterrupt()
}
