// Package devicecode holds the code that the runtime itself runs on a GPU: copy
// and fill kernels. Nothing is parsed or decompressed to find it. Callers must not
// change the bytes that it returns.
package devicecode

import (
	_ "embed"
	"encoding/binary"

	"github.com/gokfd/gokfd/internal/gfx"
)

// A gfx906 takes the generic code even with sramecc on, since that has no load of half a register.
//go:generate go run ../../../internal/cmd/gencode -targets gfx9-generic,gfx908,gfx90a,gfx9-4-generic,gfx10-1-generic,gfx10-3-generic,gfx11-generic,gfx11-7-generic,gfx12-generic -compiler clang -o blit-%s.hsaco blit.hip

var (
	//go:embed blit-gfx9-generic.hsaco
	blit9 []byte
	//go:embed blit-gfx908.hsaco
	blit908 []byte
	//go:embed blit-gfx90a.hsaco
	blit90a []byte
	//go:embed blit-gfx9-4-generic.hsaco
	blit94 []byte
	//go:embed blit-gfx10-1-generic.hsaco
	blit101 []byte
	//go:embed blit-gfx10-3-generic.hsaco
	blit103 []byte
	//go:embed blit-gfx11-generic.hsaco
	blit11 []byte
	//go:embed blit-gfx11-7-generic.hsaco
	blit117 []byte
	//go:embed blit-gfx12-generic.hsaco
	blit12 []byte
)

// blitCode has the code by the processor that it was built for.
var blitCode = map[string][]byte{
	"gfx9-generic":    blit9,
	"gfx908":          blit908,
	"gfx90a":          blit90a,
	"gfx9-4-generic":  blit94,
	"gfx10-1-generic": blit101,
	"gfx10-3-generic": blit103,
	"gfx11-generic":   blit11,
	"gfx11-7-generic": blit117,
	"gfx12-generic":   blit12,
}

// Blit returns the code object with the copy and fill kernels for a
// processor, or nil if there is none.
func Blit(processor string) []byte {
	target := gfx.ByName(processor)
	if !target.Supported() {
		return nil
	}
	return blitCode[target.Family.BlitCode]
}

// The kernels of [Blit] take any alignment and length, and use no scratch, LDS
// or hidden arguments. A workgroup of the copy kernel has CopyWorkgroupSize work-items,
// and those of the others BlitWorkgroupSize.
const (
	// CopyKernel takes (dst, src address; bytes uint64; groups uint32). The
	// two ranges must not overlap.
	CopyKernel = "gokfd_copy"
	// FillKernel takes (dst address; low, high, bytes uint64; groups uint32),
	// with low and high from [FillPattern].
	FillKernel = "gokfd_fill"
	// PitchedKernel takes (dst, src address; box Box; unit, groupX, groupY, itemsX,
	// itemsY, groupsZ uint32): the bytes of a unit, a workgroup's size, and the grid's.
	PitchedKernel = "gokfd_copy_pitched"

	CopyWorkgroupSize = 512
	BlitWorkgroupSize = 256
)

// A Box is the geometry of a pitched copy. The pitches are in bytes.
type Box struct {
	Units, Rows, Planes                uint64
	DstRow, DstPlane, SrcRow, SrcPlane uint64
}

// BlitGroups returns how many workgroups should copy or fill so many bytes. As in
// HIP, there is a work-item for each 16 up to a limit, beyond which they loop.
func BlitGroups(bytes, groupSize uint64, maxGroups int) uint32 {
	perGroup := 16 * groupSize
	groups := bytes/perGroup + min(bytes%perGroup, 1)
	return uint32(max(min(groups, uint64(maxGroups)), 1))
}

// FillPattern repeats an element into the pattern that [FillKernel] takes. It
// fails unless the element has 1, 2, 4, 8 or 16 bytes.
func FillPattern(element []byte) (low, high uint64, ok bool) {
	var p [16]byte
	if len(element) == 0 || len(p)%len(element) != 0 {
		return 0, 0, false
	}
	for i := range p {
		p[i] = element[i%len(element)]
	}
	return binary.LittleEndian.Uint64(p[:]), binary.LittleEndian.Uint64(p[8:]), true
}
