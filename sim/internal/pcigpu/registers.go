package pcigpu

import (
	"maps"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// maxRegisters bounds what a guest can store through the indirect registers.
const maxRegisters = 1 << 18

// A registerFile holds the registers. Most only keep what is written to them,
// which is all that drivers need of those that have a name. Any other is logged.
type registerFile struct {
	names      map[uint32]string
	behaviours map[uint32]behaviour
	values     map[uint32]uint32
}

// A behaviour is what a register does beyond keeping a value. Either may be nil.
type behaviour struct {
	read    func() uint32
	written func(value uint32)
}

func (f *registerFile) qword(r uint32) uint64 { return join(f.values[r], f.values[r+1]) }

func (f *registerFile) dwords(first uint32, count int) dwords {
	values := make(dwords, count)
	for i := range values {
		values[i] = f.values[first+uint32(i)]
	}
	return values
}

func (f *registerFile) onRead(r uint32, read func() uint32) {
	f.behaviours[r] = behaviour{read, f.behaviours[r].written}
}

func (f *registerFile) onWrite(r uint32, written func(uint32)) {
	f.behaviours[r] = behaviour{f.behaviours[r].read, written}
}

func (f *registerFile) setConstant(r, value uint32) { f.onRead(r, func() uint32 { return value }) }

func (d *Device) readRegister(r uint32) uint32 {
	value := d.registers.values[r]
	if read := d.registers.behaviours[r].read; read != nil {
		value = read()
	}
	d.noteAccess("read", r, value)
	return value
}

func (d *Device) writeRegister(r, value uint32) {
	f := &d.registers
	d.noteAccess("write", r, value)
	if _, named := f.names[r]; named || f.acts(r) || len(f.values) < maxRegisters {
		f.values[r] = value
	}
	if written := f.behaviours[r].written; written != nil {
		written(value)
	}
}

func (f *registerFile) acts(r uint32) bool {
	_, ok := f.behaviours[r]
	return ok
}

func (d *Device) noteAccess(verb string, r, value uint32) {
	name, named := d.registers.names[r]
	if d.log.traces(traceRegisters) {
		d.log.trace(traceRegisters, "%s register %#x = %#x %s", verb, r, value, name)
	}
	if !named && !d.registers.acts(r) {
		d.log.unmodelled("the register %#x, which only keeps what is written to it", r)
	}
}

func (d *Device) resetRegisters() {
	const mib, unit = 20, 24 // shifts
	size := uint64(len(d.memory.vram.Bytes()))
	values := maps.Clone(d.chip.PowerOn)
	values[chip.VRAMSize] = uint32(size >> mib)
	values[d.chip.VRAMBase] = vramBase >> unit
	values[d.chip.VRAMBase+1] = uint32((vramBase + size - 1) >> unit)
	d.registers.values = values
	d.updateApertures()
}
