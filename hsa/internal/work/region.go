package work

import (
	"math/bits"

	"github.com/gokfd/gokfd/hsa/internal/devicecode"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/pitched"
)

// A Region is one side of a copy: memory of an allocation, in some shape. The two
// sides differ only in their pitches.
type Region struct {
	Alloc *mem.Allocation
	Addr  uint64
	pitched.Shape
}

// Whole returns all of a view.
func Whole(v mem.View) Region {
	return Region{Alloc: v.Alloc, Addr: v.Addr, Shape: pitched.Line(v.Size)}
}

// Overlaps reports whether the two sides of a copy share a byte.
func (r Region) Overlaps(other Region) bool {
	return r.Alloc == other.Alloc && pitched.Overlap(r.Shape, other.Shape, int(other.Addr-r.Addr))
}

// isShared reports whether something outside the runtime may write the region.
func (r Region) isShared() bool { return r.Alloc.State()&mem.Shared != 0 }

// betweenGPUs reports whether the two sides of a copy are in the memory of two GPUs.
func betweenGPUs(dst, src Region) bool {
	return !dst.Alloc.Host() && !src.Alloc.Host() && dst.Alloc.GPU() != src.Alloc.GPU()
}

// piece is [pitched.Shape.Piece].
func (r Region) piece(first, limit int) Region {
	shape, offset := r.Piece(first, limit)
	return Region{Alloc: r.Alloc, Addr: r.Addr + uint64(offset), Shape: shape}
}

// packedIn returns the other side of a copy between r and some staging.
func (r Region) packedIn(staging mem.View) Region {
	return Region{Alloc: staging.Alloc, Addr: staging.Addr, Shape: r.Packed()}
}

// simplified makes one line of a region that has no gaps, so that its pieces are
// as large as can be.
func (r Region) simplified() Region {
	if r.Dense() {
		r.Shape = pitched.Line(r.Size())
	}
	return r
}

// copyPitched is copyWithKernel for regions with gaps.
func (s *Stream) copyPitched(limit Limit, k *Kernel, dst, src Region, fenced bool) (*fence, error) {
	unit := widestUnit(dst, src)
	box := devicecode.Box{
		Units:  uint64(dst.Width / unit),
		Rows:   uint64(dst.Rows),
		Planes: uint64(dst.Planes),
		DstRow: uint64(dst.RowPitch), DstPlane: uint64(dst.PlanePitch),
		SrcRow: uint64(src.RowPitch), SrcPlane: uint64(src.PlanePitch),
	}
	g := pitchedGrid(box, s.dev.gpu.Info().ComputeUnits)
	sizeX, sizeY := g.Size.X(), g.Size.Y()
	return s.launchOwn(limit, k, g, []Region{dst, src}, fenced, dst.Addr, src.Addr, box, uint32(unit), sizeX, sizeY, g.Groups.X*sizeX, g.Groups.Y*sizeY, g.Groups.Z)
}

// widestUnit returns the bytes that one access of a pitched copy can move.
func widestUnit(sides ...Region) int {
	var all uint64
	for _, r := range sides {
		all |= r.Addr | uint64(r.Width|r.RowPitch|r.PlanePitch)
	}
	for _, unit := range []uint64{16, 4} {
		if all%unit == 0 {
			return int(unit)
		}
	}
	return 1
}

// pitchedGrid returns workgroups as wide as a row needs, and enough of them to
// occupy the GPU. The kernel strides over the rest.
func pitchedGrid(box devicecode.Box, computeUnits int) kernarg.Grid {
	const groupsPerUnit = 8
	sizeX := min(uint64(1)<<bits.Len64(box.Units-1), devicecode.BlitWorkgroupSize)
	sizeY := devicecode.BlitWorkgroupSize / sizeX
	budget := uint64(max(computeUnits, 1)) * groupsPerUnit
	x := min((box.Units+sizeX-1)/sizeX, budget)
	y := min((box.Rows+sizeY-1)/sizeY, budget/x)
	z := min(box.Planes, budget/x/y)
	return kernarg.Grid{
		Groups: kernarg.Count{X: uint32(x), Y: uint32(y), Z: uint32(z)},
		Size:   kernarg.SizeOf(int(sizeX), int(sizeY), 1),
	}
}
