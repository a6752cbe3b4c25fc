//go:build !amd64 && !arm64

package mmio

import "sync/atomic"

// These keep the module compiling. kfd.Open refuses a real driver here.

// Store32 stores v after all earlier stores.
func Store32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }

// Store64 is [Store32] for 64 bits.
func Store64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

// Ring stores a queue's write pointer and then its doorbell.
func Ring(writePointer *uint64, index uint64, doorbell *uint64, value uint64) {
	atomic.StoreUint64(writePointer, index)
	atomic.StoreUint64(doorbell, value)
}

// Load64 loads before all later accesses.
func Load64(p *uint64) uint64 { return atomic.LoadUint64(p) }
