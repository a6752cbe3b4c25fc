package pcigpu

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// The VMIDs that are KFD's on every chip.
const (
	firstUserVMID = 8
	lastUserVMID  = 15
)

// A process is the address space of some user queues. It is the engines'
// [machine.Bus], whose methods come from their goroutines.
type process struct {
	device *Device
	pasid  uint32
	root   atomic.Uint64
	vmid   atomic.Uint32 // 0 unless the MES has given it one

	space          *machine.Space
	queues, mapped int
}

func (d *Device) processOf(pasid uint32) (*process, error) {
	if p := d.processes[pasid]; p != nil {
		return p, nil
	}
	p := &process{device: d, pasid: pasid}
	var err error
	if p.space, err = d.engines.NewSpace(p); err != nil {
		return nil, err
	}
	d.processes[pasid] = p
	return p, nil
}

// assignVMID gives a process a VMID if one is free. To flush a process's TLB on
// gfx11, the kernel looks for its PASID in each VMID's register.
func (d *Device) assignVMID(p *process) {
	if !d.chip.MES {
		return
	}
	for vmid := uint32(firstUserVMID); vmid <= lastUserVMID; vmid++ {
		if d.registers.values[chip.PASIDs+vmid] == 0 {
			d.registers.values[chip.PASIDs+vmid] = p.pasid
			p.vmid.Store(vmid)
			return
		}
	}
}

func (d *Device) releaseVMID(p *process) {
	if vmid := p.vmid.Swap(0); vmid != 0 {
		d.registers.values[chip.PASIDs+vmid] = 0
	}
}

// wireVMIDs serves the processes that run without a VMID, where hardware would
// have them take turns. The kernel would never flush their TLBs, so they are
// flushed whenever it looks for a PASID.
func (d *Device) wireVMIDs() {
	const last = chip.PASIDs + lastUserVMID
	d.registers.onRead(last, func() uint32 {
		d.flushIf(func(vmid uint32) bool { return vmid == 0 })
		return d.registers.values[last]
	})
}

// flushVMIDs empties the TLBs of a set of VMIDs. A process that has none may be any but 0.
func (d *Device) flushVMIDs(set uint16) {
	if set&^1 != 0 {
		d.flushIf(func(vmid uint32) bool { return vmid == 0 || set>>vmid&1 != 0 })
	}
}

func (d *Device) flushIf(chosen func(vmid uint32) bool) {
	d.visits += uint64(len(d.processes))
	for _, p := range d.processes {
		if p.mapped > 0 && chosen(p.vmid.Load()) {
			p.space.Flush()
		}
	}
}

// Walk implements [machine.Bus].
func (p *process) Walk(addr uint64) (machine.Page, bool) {
	page, err := p.device.memory.walk(p.root.Load(), addr)
	if _, lacked := errors.AsType[unmodelledError](err); lacked {
		p.device.log.failed("a process's page table", err)
	}
	return page, err == nil
}

func (p *process) raise(source chip.Source, data [2]uint32) {
	vmid := cmp.Or(p.vmid.Load(), firstUserVMID)
	p.device.interrupts.raise(interrupt{source: source, vmid: vmid, pasid: p.pasid, data: data})
}

// Signal implements [machine.Bus].
func (p *process) Signal(sdma bool, eventID uint32) {
	source := p.device.chip.Interrupts.EndOfPipe
	if sdma {
		source = p.device.chip.Interrupts.SDMATrap
	}
	p.raise(source, [2]uint32{eventID})
}

// WaveMessage implements [machine.Bus].
func (p *process) WaveMessage(m0 uint32, privileged bool) {
	interrupts := &p.device.chip.Interrupts
	p.raise(interrupts.Wave, interrupts.WaveData(m0, privileged))
}

// BadPacket implements [machine.Bus].
func (p *process) BadPacket(doorbellID uint32, exception uint) {
	p.raise(p.device.chip.Interrupts.BadOpcode, [2]uint32{uint32(exception)<<10 | doorbellID})
}

// PageFault implements [machine.Bus]. KFD takes the reason from the number of
// the ring. What hardware puts there is not known.
func (p *process) PageFault(addr uint64, write, present bool) {
	const (
		notPresent, notReadable, notWritable = 0x08, 0x10, 0x20
		byWrite, byRead                      = 0x20, 0x40
	)
	source, access := p.device.chip.Interrupts.PageFault, uint32(byRead)
	source.Ring = notReadable
	if write {
		source.Ring, access = notWritable, byWrite
	}
	if !present {
		source.Ring = notPresent
	}
	page := addr & addressMask / pageSize
	p.raise(source, [2]uint32{uint32(page), uint32(page>>32) | access})
}
