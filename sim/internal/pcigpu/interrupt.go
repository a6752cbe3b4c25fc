package pcigpu

import (
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// The registers of the interrupt ring, from IH_RB_CNTL on.
const (
	interruptControl = iota
	interruptBase
	interruptBaseHigh
	interruptReadPointer
	interruptWritePointer
	interruptWriteBackHigh
	interruptWriteBack
	interruptDoorbell
	interruptRegisters // their count
)

// The bits of IH_RB_CNTL, and one of the write pointer.
const (
	interruptRingOn        = 1 << 0
	interruptSignalOn      = 1 << 17
	interruptClearOverflow = 1 << 31

	interruptOverflow = 1
)

const interruptSize = 32

// An interrupt is an entry of the ring.
type interrupt struct {
	source      chip.Source
	vmid, pasid uint32
	data        [2]uint32
}

// An interruptRing is the ring in which the GPU tells the kernel of events. It
// is safe for concurrent use.
type interruptRing struct {
	memory *memory
	log    *logger
	clock  func() uint64

	mu        sync.Mutex // guards registers
	registers [interruptRegisters]uint32
}

func (r *interruptRing) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.registers[:])
}

func (r *interruptRing) get(register int) uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.registers[register]
}

func (r *interruptRing) set(register int, value uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registers[register] = value
	overflowed := r.registers[interruptWritePointer]&interruptOverflow != 0
	if overflowed && register == interruptControl && value&interruptClearOverflow != 0 {
		r.registers[interruptWritePointer] &^= interruptOverflow
		r.log.failed("the interrupt ring", r.writeBack())
	}
}

// hasDoorbell reports whether a doorbell stands for the read pointer.
func (r *interruptRing) hasDoorbell(doorbell uint32) bool {
	const enabled, index = 1 << 28, 1<<26 - 1
	value := r.get(interruptDoorbell)
	return value&enabled != 0 && 4*(value&index) == doorbell
}

// raise adds an entry and signals the guest. In a full ring it takes the place of the oldest.
func (r *interruptRing) raise(i interrupt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	control := r.registers[interruptControl]
	if control&interruptRingOn == 0 {
		return
	}
	if err := r.add(i); err != nil {
		r.log.failed("the interrupt ring", err)
		return
	}
	if control&interruptSignalOn != 0 {
		r.memory.guest.Interrupt()
	}
}

func (r *interruptRing) add(i interrupt) error {
	registers := dwords(r.registers[:])
	size := uint64(4) << registers.bits(interruptControl, 1, 5)
	offset := uint64(registers[interruptWritePointer]) % size &^ (interruptSize - 1)
	slot, err := r.bytes(registers.qword(interruptBase)<<8 + offset)
	if err != nil {
		return err
	}
	now := r.clock()
	for n, value := range [interruptSize / 4]uint32{
		uint32(i.source.Client) | uint32(i.source.ID)<<8 | uint32(i.source.Ring)<<16 | i.vmid<<24,
		uint32(now),
		uint32(now>>32) & 0xffff,
		i.pasid,
		i.data[0],
		i.data[1],
	} {
		le.PutUint32(slot[4*n:], value)
	}

	next := uint32((offset + interruptSize) % size)
	overflow := registers[interruptWritePointer] & interruptOverflow
	if next == registers[interruptReadPointer] {
		overflow = interruptOverflow
	}
	registers[interruptWritePointer] = next | overflow
	return r.writeBack()
}

// writeBack stores the write pointer where the kernel polls it.
func (r *interruptRing) writeBack() error {
	b, err := r.bytes(dwords(r.registers[:]).highFirst(interruptWriteBackHigh) &^ 3)
	if err == nil {
		atomic.StoreUint32(word32(b), r.registers[interruptWritePointer])
	}
	return err
}

// bytes takes an address for one of VMID 0 or of the bus, as the field MC_SPACE says.
// They reach to the end of a page at least.
func (r *interruptRing) bytes(addr uint64) ([]byte, error) {
	const inVMID0 = 4
	if dwords(r.registers[:]).bits(interruptControl, 28, 3) == inVMID0 {
		return r.memory.kernelBytes(addr)
	}
	return r.memory.ram(addr)
}
