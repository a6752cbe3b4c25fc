package hsa

import (
	"bytes"
	"structs"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/loader"
)

// writePacket writes all but the packet's first four bytes, in order.
func (k *Kernel) writePacket(p *aql.Dispatch, g *Grid, kernarg, signal uint64) {
	x, y, z := g.GroupSize[0], g.GroupSize[1], g.GroupSize[2]
	p.Workgroup[0], p.Workgroup[1], p.Workgroup[2], p.Reserved0 = uint16(x), uint16(y), uint16(z), 0
	p.Grid[0], p.Grid[1], p.Grid[2] = uint32(g.Groups[0]*x), uint32(g.Groups[1]*y), uint32(g.Groups[2]*z)
	p.PrivateSegmentSize, p.GroupSegmentSize = k.private, k.staticLDS+uint32(g.LDS)
	p.KernelObject, p.Kernarg, p.Reserved1, p.Signal = k.object, kernarg, 0, signal
}

// writeHidden writes the hidden arguments of any kernel.
func (k *Kernel) writeHidden(block []byte, g *Grid, h *loader.HiddenArgs) {
	for i := range 3 {
		h.BlockCount[i], h.GroupSize[i] = uint32(g.Groups[i]), uint16(g.GroupSize[i])
	}
	h.DynamicLDSSize = uint32(g.LDS)
	k.info.WriteHidden(block, h)
}

// plainHidden is the hidden arguments of nearly every kernel: the grid, where
// code objects from version 5 on keep it.
type plainHidden struct {
	_          structs.HostLayout
	groups     [3]uint32
	size       [3]uint16
	_          [46]byte
	dimensions uint16
	_          [54]byte
	lds        uint32
	_          [132]byte
}

// writePlainHidden is writeHidden for a kernel that has no hidden arguments, or
// just those of a plainHidden.
func (k *Kernel) writePlainHidden(block unsafe.Pointer, g *Grid) {
	if k.hiddenAt < 0 {
		return
	}
	h := (*plainHidden)(unsafe.Add(block, k.hiddenAt))
	*h = plainHidden{}
	h.groups[0], h.groups[1], h.groups[2] = uint32(g.Groups[0]), uint32(g.Groups[1]), uint32(g.Groups[2])
	h.size[0], h.size[1], h.size[2] = uint16(g.GroupSize[0]), uint16(g.GroupSize[1]), uint16(g.GroupSize[2])
	h.dimensions, h.lds = packetDimensions, uint32(g.LDS)&k.ldsMask
}

// tryPlainHidden reports whether writePlainHidden suits the kernel. The loader
// alone knows the layout, so the two write the same grid and are compared.
func (k *Kernel) tryPlainHidden() bool {
	if k.hiddenAt = int(k.info.KernargSize) - int(unsafe.Sizeof(plainHidden{})); k.hiddenAt < int(k.info.ExplicitSize) || k.hiddenAt%8 != 0 {
		k.hiddenAt = -1
		return k.info.Hidden == 0
	}
	if k.info.Hidden&loader.HiddenDynamicLDSSize != 0 {
		k.ldsMask = ^uint32(0)
	}
	g := Grid{Groups: [3]int{0x01020304, 0x05060708, 0x090a0b0c}, GroupSize: [3]int{0x0d0e, 0x0f10, 0x1112}, LDS: 0x13141516}
	hidden := k.dev.hiddenArgs()
	hidden.Queue = 1
	general, plain := make([]byte, k.argSize), make([]byte, k.argSize)
	k.writeHidden(general, &g, &hidden)
	k.writePlainHidden(unsafe.Pointer(&plain[0]), &g)
	return bytes.Equal(general, plain)
}
