// Package pcigpu is an AMD GPU as a PCI device, real enough for an unmodified
// amdgpu. It models the registers, rings, page tables and interrupts that the
// kernel uses, and gives the queues of user processes to the simulator's engines.
//
// The kernel's own rings run to their end inside the write of their doorbell,
// on the goroutine that serves the guest. So that goroutine owns most state, and
// needs no lock. The engines run on others, and call back only into [memory],
// [interruptRing] and [logger], which have locks of their own. An access that
// changes a queue or a TLB keeps them still until it returns.
//
// Nothing that the guest writes is trusted. Every address is looked up in its
// RAM or in VRAM, and the work for one doorbell is bounded.
package pcigpu

import (
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// A Guest is the machine that a device is plugged into. It must be safe for concurrent use.
type Guest interface {
	// RAM returns the memory from a bus address to the end of its range, or nil.
	// Ranges are whole pages, and stay addressable until the device is closed.
	RAM(addr uint64) []byte
	// Interrupt raises the device's interrupt, and does not block.
	Interrupt()
}

// VRAM is a device's own memory. Its size is a power of two, of 1 MiB or more.
type VRAM interface {
	Bytes() []byte
	// Zero clears a range, at no cost in the host's memory.
	Zero(offset, size uint64)
}

// Config describes a device.
type Config struct {
	Chip  *chip.Chip
	Guest Guest
	VRAM  VRAM
	// Visible is how many bytes of VRAM the CPU reaches, a power of two.
	Visible uint64

	// OnViolation and OnMessage are called from any goroutine, and must not call the device.
	OnViolation func(machine.Violation)
	OnMessage   func(string)
	// Trace adds messages: 1 for queues, 2 for packets too, 3 for registers too.
	Trace int
	// Done, once it is closed, cuts short the work for a doorbell.
	Done <-chan struct{}
}

// The regions of a device, as VFIO numbers them.
const (
	vramRegion     = 0
	doorbellRegion = 2
	registerRegion = 5
	configRegion   = 7
)

// A Device is one GPU. Its methods must be called one at a time.
type Device struct {
	chip       *chip.Chip
	visible    uint64
	done       <-chan struct{}
	log        *logger
	memory     *memory
	interrupts *interruptRing
	engines    *machine.Machine

	config    []byte
	registers registerFile
	rings     map[uint32]*ring // the kernel's, by doorbell
	smuTable  uint64           // where the driver wants the SMU's tables
	scheduler
}

// New returns a device that has just been powered on.
func New(c Config) (*Device, error) {
	names, err := c.Chip.RegisterNames()
	if err != nil {
		return nil, err
	}
	description, err := profile.Build(profile.Options{}, c.Chip.Target)
	if err != nil {
		return nil, err
	}
	engines, err := machine.New(machine.Config{Description: description, OnViolation: c.OnViolation, OnMessage: c.OnMessage})
	if err != nil {
		return nil, fmt.Errorf("start the engines of %s: %w", c.Chip.Target, err)
	}
	d := &Device{
		chip:      c.Chip,
		visible:   c.Visible,
		done:      c.Done,
		log:       &logger{level: c.Trace, onViolation: c.OnViolation, onMessage: c.OnMessage},
		memory:    &memory{format: c.Chip.PageTable, guest: c.Guest, vram: c.VRAM},
		engines:   engines,
		config:    c.Chip.Config(),
		registers: registerFile{names: names, behaviours: make(map[uint32]behaviour)},
		scheduler: scheduler{processes: make(map[uint32]*process), queues: make(map[uint32]*userQueue)},
	}
	d.interrupts = &interruptRing{memory: d.memory, log: d.log, clock: engines.Ticks}
	d.wireRegisters()
	d.Reset()
	return d, nil
}

// Close stops the device. When it returns, nothing touches the guest or VRAM.
func (d *Device) Close() { d.engines.Close() }

// Reset returns to the state at power-on, as when the guest reboots. Most of
// VRAM and the place of the BARs are kept.
func (d *Device) Reset() {
	defer d.engines.Continue()
	d.resetFunction()
	vram := d.memory.vram.Bytes()
	copy(vram, d.chip.VBIOS())
	copy(vram[len(vram)-chip.DiscoveryFromEnd:], d.chip.Discovery())
}

// resetFunction is the reset that a running driver can ask of PCI. It keeps all of VRAM.
func (d *Device) resetFunction() {
	for _, q := range d.queues {
		d.destroyQueue(q)
	}
	d.rings = make(map[uint32]*ring)
	d.interrupts.reset()
	d.resetRegisters()
}

// RegionSize returns the bytes of a BAR or of configuration space, or 0.
func (d *Device) RegionSize(region int) uint64 {
	switch region {
	case vramRegion:
		return d.visible
	case doorbellRegion:
		return 2 << 20
	case registerRegion:
		return 512 << 10
	case configRegion:
		return chip.ConfigSize
	}
	return 0
}

// ReadRegion serves a read that lies within a region.
func (d *Device) ReadRegion(region int, offset uint64, p []byte) {
	defer d.engines.Continue()
	clear(p)
	switch region {
	case vramRegion:
		copy(p, d.memory.vram.Bytes()[offset:])
	case configRegion:
		copy(p, d.config[offset:])
	case doorbellRegion:
		d.log.unmodelled("a read of the doorbell %#x, which gave 0", offset)
	case registerRegion:
		if !d.takesAccess("registers", offset, p) {
			return
		}
		for i := 0; i < len(p); i += 4 {
			le.PutUint32(p[i:], d.readRegister(uint32(offset/4)+uint32(i/4)))
		}
	}
}

// WriteRegion serves a write that lies within a region.
func (d *Device) WriteRegion(region int, offset uint64, p []byte) {
	defer d.engines.Continue()
	switch region {
	case vramRegion:
		copy(d.memory.vram.Bytes()[offset:], p)
	case configRegion:
		d.writeConfig(offset, p)
	case doorbellRegion:
		if !d.takesAccess("doorbells", offset, p) {
			return
		}
		var value [8]byte
		copy(value[:], p)
		d.ringDoorbell(uint32(offset), le.Uint64(value[:]))
	case registerRegion:
		if !d.takesAccess("registers", offset, p) {
			return
		}
		for i := 0; i < len(p); i += 4 {
			d.writeRegister(uint32(offset/4)+uint32(i/4), le.Uint32(p[i:]))
		}
	}
}

// takesAccess reports whether an access is of one dword or two, and logs any other.
func (d *Device) takesAccess(region string, offset uint64, p []byte) bool {
	if offset%4 == 0 && (len(p) == 4 || len(p) == 8) {
		return true
	}
	d.log.unmodelled("an access of %d bytes at %#x of the %s, which did nothing", len(p), offset, region)
	return false
}

// writeConfig keeps the three control words, and follows BAR 0.
func (d *Device) writeConfig(offset uint64, p []byte) {
	const resetByte, resetBit = chip.ConfigDeviceControl + 1, 0x80
	controls := []uint64{chip.ConfigCommand, chip.ConfigDeviceControl, chip.ConfigDeviceControl2}
	for i, value := range p {
		switch at := offset + uint64(i); {
		case at == resetByte && value&resetBit != 0:
			d.log.trace(0, "the driver resets the GPU through PCI")
			d.resetFunction()
		case slices.Contains(controls, at&^1):
			d.config[at] = value
		case at > chip.ConfigBAR0 && at < chip.ConfigBAR0+8: // its first byte has only its type
			d.config[at] = value
			d.updateApertures()
		}
	}
}

// ringDoorbell serves a write to the doorbell at an offset in bytes.
func (d *Device) ringDoorbell(doorbell uint32, value uint64) {
	r, q := d.rings[doorbell], d.queues[doorbell]
	switch {
	case d.interrupts.hasDoorbell(doorbell):
		d.interrupts.set(interruptReadPointer, uint32(value))
	case r != nil:
		d.runRing(r, value)
	case q != nil && q.running():
		q.engine.Ring(value)
	default: // a queue reloads its write pointer when it returns
		d.log.trace(traceQueues, "the doorbell %#x has no queue now", doorbell)
	}
}
