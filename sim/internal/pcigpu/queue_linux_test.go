package pcigpu_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

const pasid = 0x8001

func TestDispatchSignalsAndInterrupts(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		p := k.newProcess(pasid)
		q, out, done := p.aqlQueue(), p.alloc(1), p.signal()
		k.run(q)
		q.send(dispatch(p.load(storeSeven), out.va, done.va))
		want := interrupt{source: k.chip.Interrupts.EndOfPipe, vmid: 8, pasid: pasid, data: [2]uint32{eventID}}
		equal(t, "the interrupt", k.nextInterrupt(), want)
		equal(t, "the signal", done.u64(8).Load(), 0)
		equal(t, "the result", out.u32(0).Load(), 7)
	})
}

func TestCopyThroughEachSizeOfPage(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		const large, huge, inLarge uint64 = 5 << 21, 7 << 30, 0x12340
		p := k.newProcess(pasid)
		q, from := p.sdmaQueue(), p.alloc(1)
		from.put(0, words(0xfeed))
		p.setEntry(large, 21, k.carveOut+2<<21|valid|readable|writable)
		p.setEntry(huge, 30, p.hostEntry(ramBus))
		k.run(q)
		q.send(1, 3, 0, from.va, large+inLarge, 1, 3, 0, large+inLarge, huge+ramSize-4, 6, eventID)
		want := interrupt{source: k.chip.Interrupts.SDMATrap, vmid: 8, pasid: pasid, data: [2]uint32{eventID}}
		equal(t, "the interrupt", k.nextInterrupt(), want)
		equal(t, "the copy in VRAM", le.Uint32(k.vram.Bytes()[2<<21+inLarge:]), 0xfeed)
		equal(t, "the copy in RAM", le.Uint32(k.ram.Bytes()[ramSize-4:]), 0xfeed)
	})
}

func TestPageFaults(t *testing.T) {
	const va uint64 = 0x1234_5678_9000
	for name, c := range map[string]struct {
		entry     func(p *process) uint64
		reason    uint8
		violation string
	}{
		"unmapped":  {entry: func(*process) uint64 { return 0 }, reason: 0x08},
		"read-only": {entry: func(p *process) uint64 { return p.hostEntry(ramBus) &^ writable }, reason: 0x20},
		"after RAM": {entry: func(p *process) uint64 { return p.hostEntry(ramBus + ramSize) }, reason: 0x08, violation: "maps neither"},
		"after VRAM": {
			entry:  func(p *process) uint64 { return p.hostEntry(p.k.carveOut+vramSize) &^ system },
			reason: 0x08, violation: "maps neither",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachChip(t, func(t *testing.T, k *kernel) {
				p := k.newProcess(pasid)
				q := p.aqlQueue()
				p.setEntry(va, 12, c.entry(p))
				k.run(q)
				q.send(dispatch(p.load(storeSeven), va+16, 0))
				want := interrupt{source: k.chip.Interrupts.PageFault, vmid: 8, pasid: pasid, data: [2]uint32{0x23456789, 0x21}}
				want.source.Ring = c.reason
				equal(t, "the interrupt", k.nextInterrupt(), want)
				if c.violation != "" {
					k.expect("unmodelled", c.violation)
				}
			})
		})
	}
}

func TestRefusedPacketInterrupts(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		const unsupportedPacket = 20
		q := k.newProcess(pasid).aqlQueue()
		k.run(q)
		q.send(9, make([]uint32, 15))
		want := interrupt{source: k.chip.Interrupts.BadOpcode, vmid: 8, pasid: pasid, data: [2]uint32{unsupportedPacket<<10 | q.doorbell/8}}
		equal(t, "the interrupt", k.nextInterrupt(), want)
		k.expect("bad-packet", "not valid")
	})
}

func TestWaveMessages(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		plain, privileged := [2]uint32{0x2400_0345, 1}, [2]uint32{0x2400_2345, 1}
		if k.chip.MES {
			plain, privileged = [2]uint32{0x12345, 0x40}, [2]uint32{0x0401_2345, 0x40}
		}
		p := k.newProcess(pasid)
		q, sender := p.aqlQueue(), p.load(sendMessage)
		p.trapData.put(0, words(sender.va+codeOffset))
		k.run(q)
		q.send(dispatch(sender, 0, 0))
		equal(t, "a kernel's message", k.nextInterrupt().data, plain)
		q.send(dispatch(p.load(trap), 0, 0))
		equal(t, "a trap handler's message", k.nextInterrupt().data, privileged)
	})
}

func TestQueueWithTrapsOffHasNoHandler(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	p := k.newProcess(pasid)
	q := p.aqlQueue()
	q.trapsOff = true
	p.trapData.put(0, words(p.load(sendMessage).va+codeOffset))
	k.run(q)
	q.send(dispatch(p.load(trap), 0, p.signal().va))
	equal(t, "the first interrupt", k.nextInterrupt().source, k.chip.Interrupts.EndOfPipe)
}

// A counter is a kernel that never ends.
type counter struct {
	*queue
	out mapping
}

func (p *process) newCounter() counter {
	c := counter{p.aqlQueue(), p.alloc(1)}
	c.send(dispatch(p.load(countForEver), c.out.va, 0)) // before it is on the hardware
	return c
}

func (k *kernel) awaitCounting(b block) {
	k.t.Helper()
	start := b.u32(0).Load()
	k.await("a kernel to count", func() bool { return b.u32(0).Load() != start })
}

// checkStill must come right after what stops the kernel.
func (k *kernel) checkStill(b block) {
	k.t.Helper()
	b.u32(0).Store(0)
	time.Sleep(5 * time.Millisecond)
	equal(k.t, "what a stopped kernel wrote", b.u32(0).Load(), 0)
}

func TestEvictionMovesMemoryUnderAKernel(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		p := k.newProcess(pasid)
		c := p.newCounter()
		k.run(c.queue)
		k.awaitCounting(c.out.block)
		k.run()
		reached := c.out.u32(0).Load()
		k.checkStill(c.out.block)

		moved := k.ram.alloc(1)
		p.setEntry(c.out.va, 12, p.hostEntry(moved.bus()))
		k.run(c.queue)
		k.awaitCounting(moved)
		k.run()
		if now := moved.u32(0).Load(); now <= reached {
			t.Errorf("the kernel went from %d to %d, so it began anew", reached, now)
		}
		equal(t, "the old page", c.out.u32(0).Load(), 0)
	})
}

func TestFlushReachesEveryProcess(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		var idle []*queue
		for i := range uint32(8) { // which take all VMIDs
			idle = append(idle, k.newProcess(1+i).sdmaQueue())
		}
		for _, others := range [][]*queue{nil, idle} {
			p := k.newProcess(pasid + uint32(len(others)))
			c := p.newCounter()
			k.run(append(others, c.queue)...)
			k.awaitCounting(c.out.block)
			moved := k.ram.alloc(1)
			p.setEntry(c.out.va, 12, p.hostEntry(moved.bus()))
			k.awaitCounting(c.out.block) // the TLB still has the old page
			k.flush(p)
			k.checkStill(c.out.block)
			k.awaitCounting(moved)
		}
	})
}

func TestWhatStopsWaves(t *testing.T) {
	for name, stop := range map[string]func(*kernel){
		"halt":      func(k *kernel) { k.write(k.chip.Halt, 1<<30) },
		"PCI reset": func(k *kernel) { k.device.WriteRegion(configSpace, 0x6c, []byte{0, 0x80}) },
		"reset":     func(k *kernel) { k.device.Reset() },
	} {
		t.Run(name, func(t *testing.T) {
			onEachChip(t, func(t *testing.T, k *kernel) {
				c := k.newProcess(pasid).newCounter()
				k.run(c.queue)
				k.awaitCounting(c.out.block)
				stop(k)
				k.checkStill(c.out.block)
			})
		})
	}
}

func TestSuspendedGang(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	p := k.newProcess(pasid)
	first, second := p.newCounter(), p.newCounter()
	k.run(first.queue, second.queue)
	k.awaitCounting(first.out.block)
	k.scheduler.submit(k.mes(6, 7, map[int]any{2: uint64(first.doorbell)}))
	k.checkStill(first.out.block)
	k.awaitCounting(second.out.block)
	k.scheduler.submit(k.mes(7, 4, map[int]any{1: 1}))
	k.awaitCounting(first.out.block)
}

func TestWritePointerMustBeInTheGART(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	fields := k.newProcess(pasid).sdmaQueue().addQueueFields()
	fields[21] = k.status.gart()
	k.scheduler.submit(k.mes(2, 37, fields))
	k.expect("bad-kernel-input", "is not the memory at")
}

func TestQueueKeepsItsPlaceUntilItsDescriptorIsCleared(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		p := k.newProcess(pasid)
		q := p.aqlQueue()
		for range 2 {
			done := p.signal()
			k.run()
			q.send(barrier(done.va))
			k.run(q)
			k.awaitSignal(done)
		}
		k.await("the read pointer", func() bool { return q.pointers.u64(readIndex).Load() == 2 })

		k.run()
		next, done := p.aqlQueue(), p.signal()
		copy(q.mqd.data, next.mqd.data)
		next.mqd, next.doorbell = q.mqd, q.doorbell
		k.run(next)
		next.send(barrier(done.va))
		k.awaitSignal(done)
	})
}

func TestKilledProcessesAreForgotten(t *testing.T) {
	onEachChip(t, func(t *testing.T, k *kernel) {
		before := runtime.NumGoroutine()
		for i := range uint32(10) {
			c := k.newProcess(pasid + i).newCounter()
			k.run(c.queue)
			k.awaitCounting(c.out.block)
			k.run()
			clear(c.mqd.data)
		}
		k.run(k.newProcess(1).sdmaQueue())
		k.await("their waves to end", func() bool { return runtime.NumGoroutine() <= before })
	})
}

func TestUnknownTypeOfQueueIsLogged(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx1100"), 0))
	fields := k.newProcess(pasid).aqlQueue().addQueueFields()
	fields[27] = 3
	k.scheduler.submit(k.mes(2, 37, fields))
	k.expect("unmodelled", "a queue of the type 3")
}

func TestChainOfRunListsIsLogged(t *testing.T) {
	k := boot(plugIn(t, chip.Find("gfx90a"), 0))
	first, second := k.ram.alloc(1), k.ram.alloc(1)
	first.put(0, pm4(0xa5, second.gart(), 4))
	k.scheduler.submit(pm4(0xa5, first.gart(), 4))
	k.expect("unmodelled", "from one run list to another")
}
