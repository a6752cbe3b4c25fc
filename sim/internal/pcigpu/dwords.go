package pcigpu

import "encoding/binary"

var le = binary.LittleEndian

// dwords is a copy of some packets, or of a queue's descriptor.
type dwords []uint32

// qword joins dword i and the next, which is the high half.
func (d dwords) qword(i int) uint64 { return join(d[i], d[i+1]) }

// highFirst joins dword i, which is the high half, and the next.
func (d dwords) highFirst(i int) uint64 { return join(d[i+1], d[i]) }

func (d dwords) bits(i, shift, width int) uint32 { return d[i] >> shift & (1<<width - 1) }
func (d dwords) bit(i, shift int) bool           { return d[i]>>shift&1 != 0 }

// doorbell returns the offset in bytes that dword i names.
func (d dwords) doorbell(i int) uint32 { return d[i] & doorbellMask }

const doorbellMask = 0x0ffffffc

func join(low, high uint32) uint64 { return uint64(high)<<32 | uint64(low) }
