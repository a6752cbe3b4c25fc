//go:build amd64 || arm64

package mmio

import "unsafe"

// Store32 stores v to host memory that a GPU polls, after all earlier stores.
//
//go:noescape
func Store32(p *uint32, v uint32)

// Store64 is [Store32] for 64 bits.
//
//go:noescape
func Store64(p *uint64, v uint64)

// CopyPackets copies n packets of 64 bytes, at least one. It stores the first
// four bytes of each last, as [Store32] does.
//
//go:noescape
func CopyPackets(dst, src unsafe.Pointer, n int)

// ring makes the two stores of [Ring], and returns true.
//
//go:noescape
func ring(writePointer *uint64, index uint64, doorbell *uint64, value uint64) (rung bool)

// storeDoorbell is the end of ring, and lostDoorbell another end that returns
// false. They have names so that a signal handler can know their addresses.

//nolint:unused // by assembly
func storeDoorbell(writePointer *uint64, index uint64, doorbell *uint64, value uint64) (rung bool)

//nolint:unused // by assembly
func lostDoorbell(writePointer *uint64, index uint64, doorbell *uint64, value uint64) (rung bool)

// Load64 loads from host memory that a GPU writes, before all later accesses.
//
//go:noescape
func Load64(p *uint64) uint64

// ReadBack returns once earlier stores to VRAM have arrived, as in HIP's
// submitKernelInternal. It stores their last byte again, between two fences, and
// loads it: a read cannot pass a write on PCIe.
//
//go:noescape
func ReadBack(last *byte, value byte)
