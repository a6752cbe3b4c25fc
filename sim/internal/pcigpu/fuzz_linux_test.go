package pcigpu_test

import (
	"hash/crc64"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// A vandal does to a working device what is nearly right.
type vandal struct {
	*kernel
	*rand.Rand
	process   *process
	queues    []*queue
	data      mapping
	code      []mapping
	signal    mapping
	registers []uint32
}

func newVandal(t *testing.T, seed uint64) *vandal {
	g := plugIn(t, chip.All[seed%uint64(len(chip.All))], int(seed/4%4))
	t.Cleanup(func() {
		g.device.Close()
		g.violations = nil
	})
	k := boot(g)
	p := k.newProcess(pasid)
	v := &vandal{kernel: k, Rand: rand.New(rand.NewPCG(seed, 1)), process: p, data: p.alloc(4), signal: p.signal()}
	v.queues = []*queue{p.aqlQueue(), p.aqlQueue(), p.sdmaQueue()}
	v.code = []mapping{p.load(storeSeven), p.load(countForEver), p.load(trap), p.load(sendMessage)}
	p.trapData.put(0, words(v.code[3].va+codeOffset))

	c := g.chip
	names, err := c.RegisterNames()
	if err != nil {
		t.Fatal(err)
	}
	v.registers = slices.Sorted(maps.Keys(names))
	for _, first := range []uint32{0, 0xe, chip.InterruptRing, chip.PASIDs + 8, c.Descriptor + 2, c.Descriptor + 10,
		c.GFXHub.PageTables, c.AGPTop, c.SDMA[len(c.SDMA)-1].Registers + 0x80} {
		for i := range uint32(256) { // so that those that act are chosen more often
			v.registers = append(v.registers, first+i%8)
		}
	}
	return v
}

func pick[T any](v *vandal, from ...T) T { return from[v.IntN(len(from))] }

func (v *vandal) word() uint64 {
	switch v.IntN(8) {
	case 0:
		return v.Uint64N(64)
	case 1:
		return v.Uint64()
	case 2, 3:
		return 1<<v.IntN(64) - v.Uint64N(2)
	}
	edge := pick(v, gartVA, gartVA+ramSize, vramVA, vramVA+vramSize, ramBus, ramBus+ramSize, v.carveOut+vramSize, v.data.va, v.process.root, 0)
	return (edge + pick(v, 0, 0, 0x73, ^uint64(0), ^uint64(3), ^uint64(7), ^uint64(page-1)|0x73, ^uint64(page-1)|0x71)) >> pick(v, 0, 0, 8)
}

// spoil changes up to two parts of w.
func (v *vandal) spoil(w []uint32) []uint32 {
	for range v.IntN(3) {
		switch at := v.IntN(len(w)); v.IntN(3) {
		case 0:
			w[at] ^= 1 << v.IntN(32)
		case 1:
			w[at] = uint32(v.word())
		default:
			copy(w[at:], words(v.word()))
		}
	}
	return w
}

// spoilMemory spoils some of a block's dwords, where they are.
func (v *vandal) spoilMemory(b block, first, count int) {
	w := make([]uint32, count)
	for i := range w {
		w[i] = b.u32(4 * (first + i)).Load()
	}
	b.put(first, v.spoil(w))
}

func (v *vandal) pm4Packet(addr uint64) []uint32 {
	register := pick(v, v.registers...)
	return v.spoil(pick(v,
		pm4(0x22, addr, 0, 3), pm4(0x37, 5<<8, addr, 1, 2), pm4(0x37, 0, register, 0, 1), pm4(0x3c, 0x13, addr, 0, 0, 0),
		pm4(0x3c, 0x43, register, register, 1, 1, 0), pm4(0x3f, addr, 1<<23|64), pm4(0x40, 5<<8, register, 0, addr),
		pm4(0x49, 0, 2<<29|2<<24, addr, addr, 0), pm4(0x79, 0x40, 1), pm4(0x98, pasid<<5), pm4(0xa3, 1<<29, 0x30, 0, 0, 0),
		pm4(0xa2, 5<<26, 0x30, v.queues[0].mqd.gart(), addr), pm4(0xa4, 0, 0, addr, addr), pm4(0xa5, v.scheduler.gart(), 64)))
}

func (v *vandal) sdmaPacket(addr uint64) []uint32 {
	return v.spoil(pick(v,
		words(1, page, 0, addr, addr+2*page), words(2, addr, 1, 5, 6), words(4, v.sdma.gart(), 64, addr), words(3<<16|5, addr, 1),
		words(6, 1), words(1<<31|8, addr, 0, 0, 0xfff<<16), words(0x408, 0xff00, 0, 0), words(9, addr, 1, 2), words(11, addr, 0, 2*page),
		words(12, addr, addr, addr, addr, 9), words(14, pick(v, v.registers...), 1),
		words(0x401, addr, 0, 63<<13, 0, addr+page, 0, 63<<13, 0, 7<<16|7, 0)))
}

func (v *vandal) mesMessage() []uint32 {
	fields := map[int]any{1: v.IntN(9), 6: pick(v, v.registers...), 7: v.word(), 9: pick(v, v.registers...)}
	return v.spoil(pick(v, v.mes(14, 2, fields), v.mes(6, 7, fields), v.mes(7, 4, fields), v.mes(2, 37, v.queues[v.IntN(3)].addQueueFields())))
}

func (v *vandal) userPacket(q *queue) []uint32 {
	if q.engine != 0 {
		return v.sdmaPacket(v.data.va)
	}
	v.data.put(0, v.pm4Packet(v.data.va+page))
	jump := words(1<<16|systemFences, pm4(0x3f, v.data.va, 1<<23|8), 0xa, make([]uint32, 10))
	return v.spoil(pick(v, barrier(v.signal.va), jump, dispatch(pick(v, v.code...), v.data.va, v.signal.va)))
}

func (v *vandal) accessAnywhere() {
	region := pick(v, 0, doorbellBAR, registerBAR, configSpace)
	data := le.AppendUint64(nil, v.word())[:pick(v, 1, 2, 3, 4, 8)]
	offset := v.word() % (v.device.RegionSize(region) - 7)
	v.device.WriteRegion(region, offset, data)
	v.device.ReadRegion(region, offset, data)
}

func (v *vandal) act() {
	q := pick(v, v.queues...)
	switch v.IntN(16) {
	case 0:
		register := pick(v, v.registers...) % (128 << 10)
		v.write(register, uint32(v.word()))
		v.read(register)
	case 1:
		v.accessAnywhere()
	case 2:
		v.doorbell(pick(v, q.doorbell, v.kiq.doorbell, v.sdma.doorbell, v.scheduler.doorbell, interruptDoorbell), v.word())
	case 3, 4:
		v.kiq.submit(v.pm4Packet(v.data.gart()))
	case 5, 6:
		v.sdma.submit(v.sdmaPacket(v.data.gart()))
	case 7:
		v.scheduler.submit(v.mesMessage())
	case 8:
		v.scheduler.submit(v.spoil(v.schedulePackets(v.queues)))
	case 9:
		v.spoilEntry(v.process, pick(v, v.data, v.signal, q.ring, q.pointers).va)
		v.flush(v.process)
	case 10: // a queue that is made anew from a spoilt descriptor
		v.spoilMemory(q.mqd, pick(v, 0, 136, 171), 11)
		q.mqd.put(pick(v, 100, 500), words(0))
		v.run(v.queues...)
	case 11:
		v.spoilMemory(pick(v, q.pointers, pick(v, v.code...), v.signal).block, 16*v.IntN(5), 16)
	default:
		q.send(v.userPacket(q))
	}
}

// Whatever a guest writes, the device neither panics, nor hangs, nor writes
// outside the guest's memory. First its processes go wrong, and then its kernel.
func FuzzGuest(f *testing.F) {
	const mishaps = 24
	for seed := range byte(24) {
		f.Add([]byte{seed})
	}
	f.Fuzz(func(t *testing.T, seed []byte) { // the fuzzer moves a number only by small steps
		v := newVandal(t, crc64.Checksum(seed, crc64.MakeTable(crc64.ECMA)))
		for i := range uint32(mishaps) {
			q := v.haveMishap(1 + i)
			if v.IntN(4) > 0 { // the others stay behind, off the hardware
				q.mqd.put(100, words(0))
				q.mqd.put(500, words(0))
			}
		}
		v.run(v.queues...)
		for range 200 {
			v.act()
		}
		v.device.Reset()
		v.ram.Zero(0, ramSize)
		v.vram.Zero(0, vramSize)
		k := boot(v.guest)
		k.sdma.submit(5, k.status.gart(), 1)
		equal(t, "a fence after a reset", k.status.u32(0).Load(), 1)

		p := k.newProcess(pasid)
		q, out, done := p.aqlQueue(), p.alloc(1), p.signal()
		k.run(q)
		q.send(dispatch(p.load(storeSeven), out.va, done.va))
		k.awaitSignal(done)
		equal(t, "a kernel's result after a reset", out.u32(0).Load(), 7)
	})
}
