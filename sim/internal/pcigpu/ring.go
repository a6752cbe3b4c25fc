package pcigpu

import (
	"fmt"
	"maps"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

const (
	maxRings      = 1024
	maxRingDwords = 1 << 20
)

// A ring is one of the kernel's own queues.
type ring struct {
	language *language
	view     view
	base     uint64
	size     uint64 // in dwords, a power of two
	read     uint64 // in dwords, not wrapped
	readAddr uint64
	fence    chip.Source // of its interrupts

	sdmaEngine uint32 // the first register of the engine that has it, or 0
	mqd        uint64 // the descriptor that keeps its place, or 0
	halted     bool
}

// newRing returns a ring in VMID 0.
func (d *Device) newRing(l *language, a ioctl.CreateQueueArgs, fence chip.Source) *ring {
	return &ring{
		language: l,
		view:     d.memory.kernel(),
		base:     canonical(a.RingBaseAddress),
		size:     uint64(a.RingSize / 4),
		readAddr: canonical(a.ReadPointerAddress),
		fence:    fence,
	}
}

// canonical drops the bits of an address that are only a sign.
func canonical(addr uint64) uint64 { return addr & addressMask }

// addRing gives a ring its doorbell.
func (d *Device) addRing(doorbell uint32, r *ring) error {
	switch {
	case r.size > maxRingDwords:
		return unmodelledf("a kernel's ring of %d dwords", r.size)
	case d.rings[doorbell] == nil && len(d.rings) >= maxRings:
		return fmt.Errorf("the kernel has more than %d rings", maxRings)
	}
	d.log.trace(traceQueues, "a kernel's %s ring of %d dwords at %#x has the doorbell %#x", r.language.name, r.size, r.base, doorbell)
	d.rings[doorbell] = r
	return nil
}

// resumeRing adds a ring of the command processor, which goes on from where its
// descriptor says. Linux 6.1 relies on that after a suspend.
func (d *Device) resumeRing(doorbell uint32, r *ring, mqd uint64) error {
	read, err := d.memory.kernel().load32(mqd + 4*mqdSavedRead)
	if err != nil {
		return err
	}
	r.read, r.mqd = uint64(read), mqd
	return d.addRing(doorbell, r)
}

// removeRing takes a ring off the hardware, and saves its place.
func (d *Device) removeRing(doorbell uint32) {
	if r := d.rings[doorbell]; r != nil && r.mqd != 0 {
		d.log.failed("a ring's descriptor", d.memory.kernel().store32(r.mqd+4*mqdSavedRead, uint32(r.read%r.size)))
	}
	delete(d.rings, doorbell)
}

// pipeFence returns the source of the fences of a queue of the command processor.
func (d *Device) pipeFence(microEngine, pipe, queue uint32) chip.Source {
	source := d.chip.Interrupts.EndOfPipe
	source.Ring = uint8(queue<<4 | microEngine<<2 | pipe)
	return source
}

// addRingFromRegisters makes the KIQ, through which the kernel asks for the other rings.
func (d *Device) addRingFromRegisters() error {
	mqd := append(make(dwords, mqdMirrored), d.registers.dwords(d.chip.Descriptor, mqdUsed-mqdMirrored)...)
	if mqd[mqdVMID] != 0 {
		return unmodelledf("a user's queue without the hardware's scheduler, as with sched_policy=2")
	}
	a, err := decodeComputeMQD(mqd)
	if err != nil {
		return err
	}
	return d.addRing(mqd.doorbell(mqdDoorbell), d.newRing(pm4, a, d.pipeFence(2, 0, 0)))
}

// The registers of an SDMA engine's ring, from RB_CNTL on.
const (
	sdmaRingRegisters = 0x80 // from the engine's first

	sdmaControl      = 0x00
	sdmaBase         = 0x01
	sdmaReadPointer  = 0x03
	sdmaReadAddrHigh = 0x08
	sdmaDoorbell     = 0x2b
)

func (d *Device) addSDMARing(engine chip.SDMAEngine) error {
	registers := d.registers.dwords(engine.Registers+sdmaRingRegisters, sdmaDoorbell+1)
	size, err := ringBytes(registers.bits(sdmaControl, 1, 5) + 2)
	if err != nil {
		return err
	}
	r := d.newRing(sdma, ioctl.CreateQueueArgs{
		RingBaseAddress:    ringAddress(registers.qword(sdmaBase)),
		RingSize:           size,
		ReadPointerAddress: registers.highFirst(sdmaReadAddrHigh) &^ 3,
	}, engine.Fence)
	r.read = registers.qword(sdmaReadPointer) / 4
	r.sdmaEngine = engine.Registers
	return d.addRing(registers.doorbell(sdmaDoorbell), r)
}

func (d *Device) removeSDMARing(engine chip.SDMAEngine) {
	maps.DeleteFunc(d.rings, func(_ uint32, r *ring) bool { return r.sdmaEngine == engine.Registers })
}

// runRing runs a ring up to the value of its doorbell.
func (d *Device) runRing(r *ring, value uint64) {
	if r.halted {
		d.log.violate(sleepingGPU, "the kernel sent a message to the MES, which it has halted")
		return
	}
	if r.language == sdma {
		value /= 4 // it counts bytes
	}
	what := "a kernel's " + r.language.name + " ring"
	packets, err := r.fetch(value)
	d.log.failed(what, err)
	d.log.failed(what, d.publishReadPointer(r))
	d.log.failed(what, d.newStream(r, packets).run())
}

// fetch takes the dwords up to a write pointer off the ring.
func (r *ring) fetch(write uint64) (dwords, error) {
	start, count := r.read%r.size, (write-r.read)%r.size
	r.read += count
	beforeEnd := min(count, r.size-start)
	first, err := r.view.loadDwords(r.base+4*start, beforeEnd)
	if err != nil {
		return nil, err
	}
	second, err := r.view.loadDwords(r.base, count-beforeEnd)
	if err != nil {
		return nil, err
	}
	return append(first, second...), nil
}

func (d *Device) publishReadPointer(r *ring) error {
	if r.language != sdma {
		return r.view.store32(r.readAddr, uint32(r.read%r.size))
	}
	if r.sdmaEngine != 0 {
		register := r.sdmaEngine + sdmaRingRegisters + sdmaReadPointer
		d.registers.values[register] = uint32(4 * r.read)
		d.registers.values[register+1] = uint32(4 * r.read >> 32)
	}
	return r.view.store64(r.readAddr, 4*r.read)
}
