package pcigpu

import (
	"slices"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// wireRegisters gives each register its behaviour.
func (d *Device) wireRegisters() {
	f := &d.registers
	for r, value := range d.chip.Constant {
		f.setConstant(r, value)
	}
	const commandPending = 1
	f.onRead(d.chip.SafeMode, func() uint32 { return f.values[d.chip.SafeMode] &^ commandPending })

	d.wireIndirect()
	d.wireVRAMWindow()
	d.wireApertures()
	d.wireInvalidation(d.chip.GFXHub, true)
	d.wireInvalidation(d.chip.MMHub, d.chip.SDMAInMMHub)
	d.wireInterrupts()
	d.wireClock()
	d.wireRings()
	if d.chip.MES {
		d.wireVMIDs()
	}
	if d.chip.SMUMessage != 0 {
		f.onWrite(d.chip.SMUMessage, d.serveSMU)
	}
}

// wireIndirect serves the pairs that reach the registers beyond the BAR.
func (d *Device) wireIndirect() {
	f := &d.registers
	for _, pair := range d.chip.Indirect {
		target := func() (uint32, bool) {
			r := f.values[pair.Index] / 4
			loops := slices.ContainsFunc(d.chip.Indirect, func(p chip.IndexData) bool { return p.Data == r })
			if loops {
				d.log.violate(badKernelInput, "the index register %#x points to a data register", pair.Index)
			}
			return r, !loops
		}
		f.onRead(pair.Data, func() uint32 {
			if r, ok := target(); ok {
				return d.readRegister(r)
			}
			return 0
		})
		f.onWrite(pair.Data, func(value uint32) {
			if r, ok := target(); ok {
				d.writeRegister(r, value)
			}
		})
	}
}

// wireVRAMWindow serves MM_DATA, through which the driver reaches VRAM beyond the BAR.
func (d *Device) wireVRAMWindow() {
	const inVRAM = 1 << 31
	f := &d.registers
	window := func() []byte {
		index, vram := f.values[chip.VRAMIndex], d.memory.vram.Bytes()
		offset := uint64(f.values[chip.VRAMIndexHigh])<<31 | uint64(index&^inVRAM&^3)
		if index&inVRAM == 0 || offset >= uint64(len(vram)) {
			d.log.unmodelled("MM_DATA with the index %#x and the offset %#x, which is not in VRAM", index, offset)
			return make([]byte, 4)
		}
		return vram[offset:]
	}
	f.onRead(chip.VRAMData, func() uint32 { return le.Uint32(window()) })
	f.onWrite(chip.VRAMData, func(value uint32) { le.PutUint32(window(), value) })
}

// The distances from a hub's page tables to their first and last pages.
const (
	firstPageRegister = 0x20
	lastPageRegister  = 0x40
)

func (d *Device) wireApertures() {
	gart := d.chip.GFXHub.PageTables
	for _, r := range []uint32{gart, gart + firstPageRegister, gart + lastPageRegister, d.chip.AGPTop} {
		d.registers.onWrite(r, func(uint32) { d.updateApertures() })
		d.registers.onWrite(r+1, func(uint32) { d.updateApertures() })
	}
	if d.chip.APU {
		d.registers.onRead(d.chip.VRAMOffset, func() uint32 { return uint32(d.carveOut() >> apertureShift) })
	}
}

// apertureShift gives the unit of the registers that place VRAM and AGP.
const apertureShift = 24

// carveOut returns the bus address that an APU's driver takes VRAM to have. It
// is that of BAR 0, so that the CPU finds VRAM there.
func (d *Device) carveOut() uint64 {
	if !d.chip.APU {
		return 0
	}
	return le.Uint64(d.config[chip.ConfigBAR0:]) >> apertureShift << apertureShift
}

func (d *Device) updateApertures() {
	f, gart := &d.registers, d.chip.GFXHub.PageTables
	d.memory.apertures.Store(&apertures{
		carveOut:  d.carveOut(),
		gartTable: f.qword(gart),
		gart: aperture{
			first: f.qword(gart+firstPageRegister) * pageSize,
			last:  f.qword(gart+lastPageRegister)*pageSize + pageSize - 1,
		},
		agp: aperture{
			first: uint64(f.values[d.chip.AGPTop+1]) << apertureShift,
			last:  (uint64(f.values[d.chip.AGPTop])+1)<<apertureShift - 1,
		},
	})
}

// wireInvalidation serves a hub's flushes of the TLB, which end at once. Only
// one that user queues go through has anything to flush.
func (d *Device) wireInvalidation(hub chip.Hub, servesUsers bool) {
	const acquired, allAcknowledged = 1, 0xffffffff
	for engine := range uint32(chip.InvalidationEngines) {
		request := hub.Invalidate + engine
		d.registers.setConstant(request-chip.InvalidationEngines, acquired)
		d.registers.setConstant(request+chip.InvalidationEngines, allAcknowledged)
		d.registers.onWrite(request, func(value uint32) {
			if servesUsers {
				d.flushVMIDs(uint16(value))
			}
		})
	}
}

func (d *Device) wireInterrupts() {
	for i := range interruptRegisters {
		r := chip.InterruptRing + uint32(i)
		d.registers.onRead(r, func() uint32 { return d.interrupts.get(i) })
		d.registers.onWrite(r, func(value uint32) { d.interrupts.set(i, value) })
	}
}

func (d *Device) wireClock() {
	f, c := &d.registers, d.chip
	if c.ClockCapture == 0 {
		f.onRead(c.ClockLow, func() uint32 { return uint32(d.engines.Ticks()) })
		f.onRead(c.ClockHigh, func() uint32 { return uint32(d.engines.Ticks() >> 32) })
		return
	}
	var captured uint64
	f.onWrite(c.ClockCapture, func(uint32) { captured = d.engines.Ticks() })
	f.onRead(c.ClockLow, func() uint32 { return uint32(captured) })
	f.onRead(c.ClockHigh, func() uint32 { return uint32(captured >> 32) })
}

// wireRings serves the registers that start and stop the kernel's rings.
func (d *Device) wireRings() {
	const on, halt = 1, 1 << 30
	f := &d.registers
	active := d.chip.Descriptor + mqdActive - mqdMirrored
	f.setConstant(active, 0) // so that a request to dequeue is always done
	f.onWrite(active, func(value uint32) {
		if value&on != 0 {
			d.log.failed("CP_HQD_ACTIVE", d.addRingFromRegisters())
		}
	})
	for _, engine := range d.chip.SDMA {
		f.onWrite(engine.Registers+sdmaRingRegisters, func(value uint32) {
			d.removeSDMARing(engine)
			if value&on != 0 {
				d.log.failed("SDMA_RB_CNTL", d.addSDMARing(engine))
			}
		})
	}
	f.onWrite(d.chip.Halt, func(value uint32) {
		if value&halt != 0 {
			d.haltScheduler()
		}
	})
}
