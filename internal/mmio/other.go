//go:build !amd64 && !arm64

package mmio

import (
	"sync/atomic"
	"unsafe"
)

// These keep the module compiling. kfd.Open refuses a real driver here.

// Store32 stores v after all earlier stores.
func Store32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }

// Store64 is [Store32] for 64 bits.
func Store64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

// CopyPackets copies n packets of 64 bytes, the first four of each last.
func CopyPackets(dst, src unsafe.Pointer, n int) {
	to, from := unsafe.Slice((*[16]uint32)(dst), n), unsafe.Slice((*[16]uint32)(src), n)
	for i := range to {
		copy(to[i][1:], from[i][1:])
		atomic.StoreUint32(&to[i][0], from[i][0])
	}
}

// ring makes the two stores of [Ring].
func ring(writePointer *uint64, index uint64, doorbell *uint64, value uint64) bool {
	atomic.StoreUint64(writePointer, index)
	atomic.StoreUint64(doorbell, value)
	return true
}

// Load64 loads before all later accesses.
func Load64(p *uint64) uint64 { return atomic.LoadUint64(p) }

// ReadBack stores the last byte of some stores to VRAM again.
func ReadBack(last *byte, value byte) { *last = value }
