package kernarg

import (
	"encoding/binary"
	"unsafe"
)

// A Grid is the shape of a launch. It has few fields and no array, so that it
// travels in registers.
type Grid struct {
	Size   Size   // work-items in each workgroup
	Groups Count  // 0 in X launches nothing
	LDS    uint32 // dynamic bytes for each workgroup
}

// Line returns a grid of one dimension. size fits in 16 bits.
func Line(groups uint32, size int) Grid {
	const oneInYAndZ = 1<<16 | 1<<32
	return Grid{Size: Size(size) | oneInYAndZ, Groups: Count{groups, 1, 1}}
}

// A Range is a grid with what only OpenCL adds to one.
type Range struct {
	Grid
	Offset [3]uint64 // of get_global_id
	Locals uint32    // bytes of LDS for __local pointers, after all the rest
}

// WithLocals returns the grid as a packet has it, with the __local pointers in its LDS.
func (r *Range) WithLocals() *Grid {
	return &Grid{Size: r.Size, Groups: r.Groups, LDS: r.LDS + r.Locals}
}

// A Count is a number of workgroups in each dimension.
type Count struct{ X, Y, Z uint32 }

// A Size is a number of work-items in each dimension. It has 16 bits for each, and
// then 16 of zeros, as a packet and the hidden arguments do.
type Size uint64

// SizeOf takes numbers that fit in 16 bits.
func SizeOf(x, y, z int) Size { return Size(x) | Size(y)<<16 | Size(z)<<32 }

// X returns the work-items in the first dimension.
func (s Size) X() uint32 { return uint32(uint16(s)) }

// Y returns those in the second.
func (s Size) Y() uint32 { return uint32(uint16(s >> 16)) }

// Z returns those in the third.
func (s Size) Z() uint32 { return uint32(s >> 32) }

// Items returns those in all.
func (s Size) Items() uint32 { return s.X() * s.Y() * s.Z() }

// Put writes the size, and zeros into the 16 bits after it, with one store.
func (s Size) Put(to *[3]uint16) {
	binary.LittleEndian.PutUint64((*[8]byte)(unsafe.Pointer(to))[:], uint64(s))
}

// Empty reports whether the grid launches nothing.
func (g Grid) Empty() bool { return g.Groups.X == 0 }
