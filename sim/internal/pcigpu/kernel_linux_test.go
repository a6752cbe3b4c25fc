package pcigpu_test

import (
	"math/bits"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

const (
	valid, system, executable, readable, writable = 1, 2, 0x10, 0x20, 0x40

	interruptDoorbell = 0x100
	ringDwords        = page / 4
)

// A kernel is a guest whose driver has set the device up.
type kernel struct {
	*guest
	carveOut uint64

	interruptRing, interruptPointer block
	interruptsRead                  uint32

	kiq, scheduler, sdma *kernelRing
	status               block // for fences
	running              []*queue
	lastDoorbell         uint32
}

func boot(g *guest) *kernel {
	k := &kernel{guest: g, status: g.ram.alloc(1), lastDoorbell: 0x1000}
	g.device.WriteRegion(configSpace, 0x10, le.AppendUint64(nil, barBus|0xc))
	if g.chip.APU {
		k.carveOut = uint64(g.read(g.chip.VRAMOffset)) << 24
	}
	k.setUpGART()
	k.setUpInterrupts()
	k.setUpSDMA()

	k.kiq = k.newRing(0x10)
	g.write(g.chip.Descriptor+8, k.kiq.gart()>>8, 0, k.kiq.pointer.gart(), uint64(0), k.kiq.doorbell)
	g.write(g.chip.Descriptor+17, bits.Len(ringDwords)-2)
	g.write(g.chip.Descriptor+2, 1)
	k.setUpScheduler()
	return k
}

func (k *kernel) setUpGART() {
	for i := range uint64(ramSize / page) {
		le.PutUint64(k.vram.Bytes()[gartAt+8*i:], ramBus+i*page|valid|system|readable|writable)
	}
	table := k.chip.GFXHub.PageTables
	k.write(table, k.carveOut+gartAt|valid)
	k.write(table+0x20, uint64(gartVA/page))
	k.write(table+0x40, uint64((gartVA+ramSize-1)/page))
	k.write(k.chip.AGPTop, 0, 0xffffff) // off
}

func (k *kernel) setUpInterrupts() {
	k.interruptRing, k.interruptPointer = k.ram.alloc(1), k.ram.alloc(1)
	ring, pointer, space := k.interruptRing.bus(), k.interruptPointer.bus(), 1
	if k.chip.MES {
		ring, pointer, space = k.interruptRing.gart(), k.interruptPointer.gart(), 4
	}
	k.write(chip.InterruptRing+1, ring>>8, 0, 0, highFirst(pointer), 1<<28|interruptDoorbell/4)
	k.write(chip.InterruptRing, space<<28|1<<17|10<<1|1)
}

func (k *kernel) setUpSDMA() {
	k.sdma = k.newRing(0x20)
	k.sdma.unit = 4
	first := k.chip.SDMA[len(k.chip.SDMA)-1].Registers + 0x80
	k.write(first+1, k.sdma.gart()>>8)
	k.write(first+8, highFirst(k.sdma.pointer.gart()))
	k.write(first+0x2b, k.sdma.doorbell)
	k.write(first, 10<<1|1)
}

// setUpScheduler maps the ring of the MES, or the HIQ.
func (k *kernel) setUpScheduler() {
	k.scheduler = k.newRing(0x30)
	engine := 1
	if k.chip.MES {
		engine = 5
	}
	k.kiq.submit(pm4(0xa2, engine<<26, k.scheduler.doorbell, k.scheduler.descriptor().gart(), uint64(0)))
}

// An interrupt is an entry of the interrupt ring, without its time.
type interrupt struct {
	source      chip.Source
	vmid, pasid uint32
	data        [2]uint32
}

func (k *kernel) nextInterrupt() interrupt {
	k.t.Helper()
	k.await("an interrupt", func() bool { return k.interruptPointer.u32(0).Load() != k.interruptsRead })
	e := k.interruptRing.data[k.interruptsRead:]
	k.interruptsRead = (k.interruptsRead + 32) % page
	k.doorbell(interruptDoorbell, uint64(k.interruptsRead))
	return interrupt{
		source: chip.Source{Client: e[0], ID: e[1], Ring: e[2]},
		vmid:   uint32(e[3]), pasid: le.Uint32(e[12:]),
		data: [2]uint32{le.Uint32(e[16:]), le.Uint32(e[20:])},
	}
}

type kernelRing struct {
	block
	k        *kernel
	pointer  block
	doorbell uint32
	unit     uint64 // of its pointers for each dword
	written  uint64
}

func (k *kernel) newRing(doorbell uint32) *kernelRing {
	return &kernelRing{block: k.ram.alloc(1), k: k, pointer: k.ram.alloc(1), doorbell: doorbell, unit: 1}
}

func (r *kernelRing) descriptor() block {
	mqd := r.k.ram.alloc(1)
	mqd.put(136, words(r.gart()>>8, 0, r.pointer.gart(), uint64(0), r.doorbell, 0, bits.Len(ringDwords)-2))
	return mqd
}

func (r *kernelRing) submit(packets ...any) {
	for _, w := range words(packets...) {
		r.put(int(r.written%ringDwords), []uint32{w})
		r.written++
	}
	r.k.doorbell(r.doorbell, r.written*r.unit)
}

func pm4(opcode int, body ...any) []uint32 {
	w := words(body...)
	return words(3<<30|(len(w)-1)<<16|opcode<<8, w)
}

// mes returns a message that stores 1 in the kernel's status. fields are by dword.
func (k *kernel) mes(opcode, status int, fields map[int]any) []uint32 {
	message := make([]uint32, 64)
	message[0] = uint32(64<<12 | opcode<<4 | 1)
	copy(message[status:], words(k.status.gart(), uint64(1)))
	for at, value := range fields {
		copy(message[at:], words(value))
	}
	return message
}

// run makes some queues the only ones on the hardware.
func (k *kernel) run(queues ...*queue) {
	k.scheduler.submit(k.schedulePackets(queues))
	k.running = queues
}

func (k *kernel) schedulePackets(queues []*queue) []uint32 {
	var packets []uint32
	if k.chip.MES {
		for _, q := range k.running {
			packets = append(packets, k.mes(3, 5, map[int]any{1: q.doorbell / 4})...)
		}
		for _, q := range queues {
			packets = append(packets, k.mes(2, 37, q.addQueueFields())...)
		}
		return packets
	}
	list := k.ram.alloc(1)
	for _, q := range queues {
		p := q.process
		packets = words(packets,
			pm4(0xa1, p.pasid, p.root, make([]uint32, 4), p.trapData.va>>8, make([]uint32, 11)),
			pm4(0xa2, q.engine<<26, q.doorbell, q.mqd.gart(), q.pointers.va+writeIndex))
	}
	size := len(packets) + 4
	list.put(0, words(packets, pm4(0xa5, list.gart(), size))) // as if oversubscribed
	return words(pm4(0xa3, 3<<4, 0, 0, 0, 0), pm4(0xa5, list.gart(), size))
}

// flush empties a process's TLB, as the real kernel does.
func (k *kernel) flush(p *process) {
	if !k.chip.MES {
		k.kiq.submit(pm4(0x98, p.pasid<<5|1))
		return
	}
	for vmid := uint32(1); vmid < 16; vmid++ {
		if k.read(chip.PASIDs+vmid) == p.pasid {
			k.write(k.chip.GFXHub.Invalidate+17, uint32(1)<<vmid)
		}
	}
}
