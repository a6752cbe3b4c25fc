// Package kernarg writes a kernel's block of arguments: the caller's values,
// which package hsa has checked, and the hidden ones after them.
package kernarg

import (
	"bytes"
	"unsafe"

	"github.com/gokfd/gokfd/internal/hiddenargs"
	"github.com/gokfd/gokfd/loader"
)

const (
	// CacheLine is the unit in which a GPU reads and caches arguments. Two blocks
	// never share one, since the second would be cached before it was written.
	// HIP aligns them to as much (rockernel.cpp).
	CacheLine = 128
	// Dimensions is what HIP sends for every grid.
	Dimensions = 3
	// geometrySize covers the hidden arguments that tell the grid, which come first.
	geometrySize = unsafe.Offsetof(hiddenargs.Block{}.PrintfBuffer)
)

// A Layout says where a kernel's arguments go.
type Layout struct {
	Params      []Param
	Size, Align uint64 // of the block; multiples of CacheLine
	// Used is how many of its bytes matter. HIP, too, stops at the last argument
	// that the kernel lists (rocvirtual.cpp, submitKernelInternal).
	Used uint64
	// Simple is set if the quick way and [Layout.WriteGrid] suit the kernel.
	Simple bool

	info         *loader.Kernel
	locals       []local
	hasHidden    bool
	hiddenAt     int  // the offset of the standard block
	onlyGeometry bool // the kernel lists no other hidden argument
	takesLDSSize bool // the kernel takes the size of its dynamic LDS
}

// NewLayout returns the layout of a kernel that takes only buffers, values and
// __local pointers.
func NewLayout(info *loader.Kernel) Layout {
	l := Layout{
		Params:       make([]Param, len(info.Args)),
		Size:         max(CacheLine, uint64(info.KernargSize+CacheLine-1)&^(CacheLine-1)),
		Align:        max(CacheLine, uint64(info.KernargAlign)),
		Used:         uint64(info.KernargSize),
		info:         info,
		onlyGeometry: info.Hidden < loader.HiddenPrintfBuffer,
		hasHidden:    info.Hidden != 0,
		hiddenAt:     int(info.KernargSize) - int(unsafe.Sizeof(hiddenargs.Block{})),
		takesLDSSize: info.Hidden&loader.HiddenDynamicLDSSize != 0,
	}
	for i, arg := range info.Args {
		p := &l.Params[i]
		p.Offset, p.Size = arg.Offset, arg.Size
		p.Buffer = arg.Kind == loader.GlobalBuffer
		p.Local = arg.Kind == loader.DynamicSharedPointer
		if p.Local {
			l.locals = append(l.locals, local{arg: i, align: uint64(max(1, arg.PointeeAlign))})
		}
	}
	l.Simple = interfacesAreKnown && !l.HasLocals() && l.Align == CacheLine && l.hiddenIsOnlyGrid()
	if l.Simple && l.hasHidden && l.onlyGeometry {
		l.Used = uint64(l.hiddenAt) + uint64(geometrySize)
	}
	return l
}

// Room returns the most that the block takes, with the padding that aligns it.
func (l *Layout) Room() uint64 { return l.Size + l.Align - CacheLine }

// WriteHidden writes the hidden arguments of any kernel. h has all but the grid.
func (l *Layout) WriteHidden(block []byte, g *Range, h *loader.HiddenArgs) {
	h.BlockCount = [3]uint32{g.Groups.X, g.Groups.Y, g.Groups.Z}
	h.GroupSize = [3]uint16{uint16(g.Size.X()), uint16(g.Size.Y()), uint16(g.Size.Z())}
	h.GlobalOffset = g.Offset
	h.GridDims = Dimensions
	h.DynamicLDSSize = g.LDS
	l.info.WriteHidden(block, h)
}

// WriteGrid is [Layout.WriteHidden] for nearly every kernel: one whose hidden
// arguments tell only the grid.
func (l *Layout) WriteGrid(block unsafe.Pointer, g *Grid) {
	if !l.hasHidden {
		return
	}
	h := (*hiddenargs.Block)(unsafe.Add(block, l.hiddenAt))
	if l.onlyGeometry {
		*(*[geometrySize]byte)(unsafe.Pointer(h)) = [geometrySize]byte{}
	} else {
		*h = hiddenargs.Block{}
	}
	h.BlockCount[0], h.BlockCount[1], h.BlockCount[2] = g.Groups.X, g.Groups.Y, g.Groups.Z
	g.Size.Put(&h.GroupSize)
	h.GridDims = Dimensions
	if l.takesLDSSize {
		h.DynamicLDSSize = g.LDS
	}
}

// hiddenIsOnlyGrid has both writers write one grid, and compares the blocks.
func (l *Layout) hiddenIsOnlyGrid() bool {
	if !l.hasHidden {
		return true
	}
	if l.hiddenAt < int(l.info.ExplicitSize) || l.hiddenAt%8 != 0 {
		return false
	}
	g := Grid{Groups: Count{0x010203, 0x040506, 0x070809}, Size: SizeOf(3, 5, 7), LDS: 0x0a0b0c0d}
	others := loader.HiddenArgs{PrivateBase: 1, SharedBase: 1, PrintfBuffer: 1, HostcallBuffer: 1, Heap: 1, Queue: 1}
	general, simple := make([]byte, l.Size), make([]byte, l.Size)
	l.WriteHidden(general, &Range{Grid: g}, &others)
	l.WriteGrid(unsafe.Pointer(&simple[0]), &g)
	return bytes.Equal(general, simple)
}
