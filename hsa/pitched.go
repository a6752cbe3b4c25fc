package hsa

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"

	"github.com/gokfd/gokfd/hsa/internal/pitched"
	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/rawmem"
)

// An Extent is the size of a block within a 2-D or 3-D array. [Rect] and [Box] make
// one. The block starts at the first element of a buffer or a slice, so slice the
// buffer or the slice to start elsewhere. The zero Extent is an empty block.
type Extent struct{ width, height, depth int }

// Rect returns the extent of height rows of width elements.
func Rect(width, height int) Extent { return Extent{width, height, 1} }

// Box returns the extent of depth planes, each a [Rect].
func Box(width, height, depth int) Extent { return Extent{width, height, depth} }

// String returns the extent as "640×480×1".
func (e Extent) String() string { return fmt.Sprintf("%d×%d×%d", e.width, e.height, e.depth) }

// A Pitch says how an array lies in memory: how many elements there are from the
// start of one row to that of the next, and likewise for planes. A Row of 0 stands
// for the block's width, and a Plane of 0 for the block's height times Row.
type Pitch struct{ Row, Plane int }

// UploadPitched is like [Buffer.Upload], but copies a 2-D or 3-D block of extent e,
// as hipMemcpy2D and hipMemcpy3D do. dstPitch is the layout of b, and srcPitch that
// of data. The elements between the block's rows do not change.
func (b *Buffer[T]) UploadPitched(s *Stream, dstPitch Pitch, data []T, srcPitch Pitch, e Extent) error {
	return s.using(b.asView(), func() error {
		dst, err := b.block("destination", dstPitch, e)
		if err != nil {
			return err
		}
		src, err := blockOf("source", data, srcPitch, e)
		if err != nil {
			return err
		}
		return s.upload(dst, src)
	})
}

// DownloadPitched is like [Buffer.Download], but copies a 2-D or 3-D block of extent
// e. srcPitch is the layout of b, and dstPitch that of data.
func (b *Buffer[T]) DownloadPitched(ctx context.Context, s *Stream, srcPitch Pitch, data []T, dstPitch Pitch, e Extent) error {
	return s.using(b.asView(), func() error {
		src, err := b.block("source", srcPitch, e)
		if err != nil {
			return err
		}
		dst, err := blockOf("destination", data, dstPitch, e)
		if err != nil {
			return err
		}
		return s.download(ctx, dst, src)
	})
}

// CopyPitchedFrom is like [Buffer.CopyFrom], but copies a 2-D or 3-D block of extent
// e. dstPitch is the layout of b, and srcPitch that of src. The two blocks may lie
// in one buffer, if they share no element.
func (b *Buffer[T]) CopyPitchedFrom(s *Stream, dstPitch Pitch, src *Buffer[T], srcPitch Pitch, e Extent) error {
	return s.usingBoth(b.asView(), src.asView(), func() error {
		to, err := b.block("destination", dstPitch, e)
		if err != nil {
			return err
		}
		from, err := src.block("source", srcPitch, e)
		if err != nil {
			return err
		}
		return s.copy(to, from)
	})
}

// FillPitched is like [Buffer.Fill], but fills a 2-D or 3-D block of extent e, as
// hipMemset2D and hipMemset3D do. p is the layout of b.
func (b *Buffer[T]) FillPitched(s *Stream, p Pitch, value T, e Extent) error {
	return s.using(b.asView(), func() error {
		dst, err := b.block("destination", p, e)
		if err != nil {
			return err
		}
		return s.fill(dst, rawmem.Bytes([]T{value}))
	})
}

func (b *Buffer[T]) block(side string, p Pitch, e Extent) (work.Region, error) {
	shape, err := e.shapeIn(side, b.Len(), p, sizeOf[T]())
	return work.Region{Alloc: b.view.Alloc, Addr: b.view.Addr, Shape: shape}, err
}

func blockOf[T any](side string, data []T, p Pitch, e Extent) (pitched.Bytes, error) {
	shape, err := e.shapeIn(side, len(data), p, sizeOf[T]())
	return pitched.Bytes{Data: rawmem.Bytes(data), Shape: shape}, err
}

// shapeIn places the extent in an array of so many elements of a size.
func (e Extent) shapeIn(side string, length int, p Pitch, elementSize int) (pitched.Shape, error) {
	switch {
	case min(e.width, e.height, e.depth) < 0:
		return pitched.Shape{}, invalid("a block of %v elements: no figure can be negative", e)
	case min(p.Row, p.Plane) < 0:
		return pitched.Shape{}, invalid("the %s has the pitch %+v: no figure can be negative", side, p)
	case min(e.width, e.height, e.depth) == 0:
		return pitched.Line(0), nil
	}
	row, planeSpan, err := stride(side, "row", p.Row, e.height, uint64(e.width))
	if err != nil {
		return pitched.Shape{}, err
	}
	if p.Plane == 0 && e.depth > 1 {
		p.Plane = int(saturatedProduct(uint64(cmp.Or(p.Row, e.width)), uint64(e.height)))
	}
	plane, span, err := stride(side, "plane", p.Plane, e.depth, planeSpan)
	if err != nil {
		return pitched.Shape{}, err
	}
	if span > uint64(length) {
		return pitched.Shape{}, invalid("a block of %v elements with the pitch %+v needs %d of them, and the %s has %d", e, p, span, side, length)
	}
	return pitched.Shape{
		Width:      e.width * elementSize,
		Rows:       e.height,
		Planes:     e.depth,
		RowPitch:   int(row) * elementSize,
		PlanePitch: int(plane) * elementSize,
	}, nil
}

// stride lays out count rows or planes, each of which spans so many elements. It
// returns the pitch that is in force, and what all of them span.
func stride(side, part string, given, count int, each uint64) (pitch, span uint64, err error) {
	pitch = uint64(given)
	if given == 0 || count == 1 {
		pitch = each
	}
	if pitch < each {
		return 0, 0, invalid("the %s has a %s pitch of %d elements, and a %[2]s of the block spans %[4]d; a pitch counts elements, not rows or bytes", side, part, given, each)
	}
	return pitch, min(saturatedProduct(pitch, uint64(count-1))+each, maxSpan), nil
}

// maxSpan is more elements than any memory holds.
const maxSpan = 1 << (bits.UintSize - 2)

func saturatedProduct(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	if high != 0 {
		return maxSpan
	}
	return min(low, maxSpan)
}
