package hsa

import (
	"bytes"
	"structs"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/loader"
)

// writePacket writes all but the packet's first four bytes, in order.
func (k *Kernel) writePacket(p *aql.Dispatch, g Grid, kernarg, signal uint64) {
	gx, gy, gz := g.groups()
	x, y, z := g.size()
	p.Workgroup[0], p.Workgroup[1], p.Workgroup[2], p.Reserved0 = x, y, z, 0
	p.Grid[0], p.Grid[1], p.Grid[2] = gx*uint32(x), gy*uint32(y), gz*uint32(z)
	p.PrivateSegmentSize, p.GroupSegmentSize = k.private, k.staticLDS+g.lds()
	p.KernelObject, p.Kernarg, p.Reserved1, p.Signal = k.object, kernarg, 0, signal
}

// writeHidden writes the hidden arguments of any kernel.
func (k *Kernel) writeHidden(block []byte, g Grid, h *loader.HiddenArgs) {
	h.BlockCount[0], h.BlockCount[1], h.BlockCount[2] = g.groups()
	h.GroupSize[0], h.GroupSize[1], h.GroupSize[2] = g.size()
	h.DynamicLDSSize = g.lds()
	k.info.WriteHidden(block, h)
}

// plainHidden is the hidden arguments of nearly every kernel: the grid, where
// code objects from version 5 on keep it.
type plainHidden struct {
	_             structs.HostLayout
	groupsXY      uint64
	groupsZSizeXY uint64
	sizeZ         uint16
	_             [46]byte
	dimensions    uint16
	_             [54]byte
	lds           uint32
	_             [132]byte
}

// writePlainHidden is writeHidden for a kernel that has no hidden arguments, or
// just those of a plainHidden.
func (k *Kernel) writePlainHidden(block unsafe.Pointer, g Grid) {
	if k.hiddenAt < 0 {
		return
	}
	h := (*plainHidden)(unsafe.Add(block, k.hiddenAt))
	*h = plainHidden{}
	h.groupsXY, h.groupsZSizeXY, h.sizeZ = g.groupsXY, g.groupsZSizeXY, uint16(g.sizeZItemsLDS)
	h.dimensions, h.lds = packetDimensions, g.lds()&k.ldsMask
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
	g := Groups([3]int{0x010203, 0x040506, 0x070809}, [3]int{3, 5, 7}).WithLDS(0x0a0b0c0d)
	hidden := k.dev.hiddenArgs()
	hidden.Queue = 1
	general, plain := make([]byte, k.argSize), make([]byte, k.argSize)
	k.writeHidden(general, g, &hidden)
	k.writePlainHidden(unsafe.Pointer(&plain[0]), g)
	return bytes.Equal(general, plain)
}
