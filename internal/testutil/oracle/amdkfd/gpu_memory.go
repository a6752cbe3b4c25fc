package amdkfd

import (
	"fmt"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

var memoryCases = []Case{
	onGPU("sizes and kinds of memory", func(g *gpu) {
		const huge = 1 << 40
		g.alloc("of no bytes", 0, gtt)
		g.alloc("of no kind", page, usable)
		g.alloc("of two kinds", page, vram|gtt)
		g.allocate("of 1 TiB of VRAM", buffer{VAAddr: huge, Size: huge, Flags: vram})
		g.allocate("of 1 TiB of GTT", buffer{VAAddr: huge, Size: huge, Flags: gtt})
		g.alloc("of one page of doorbells", page, doorbell)
		g.alloc("of two pages of doorbells", 2*page, doorbell)
		g.alloc("of two pages of registers", 2*page, mmio)
		registers := g.alloc("of one page of registers", page, mmio)
		g.mapCPU("of the registers", page, g.fd, registers.MmapOffset)
	}),
	onGPU("addresses", func(g *gpu) {
		for _, b := range []buffer{
			{VAAddr: 0, Size: page}, {VAAddr: page, Size: page}, {VAAddr: 4 * page, Size: page},
			{VAAddr: someVA + 64, Size: page}, {VAAddr: someVA, Size: 100},
			{VAAddr: 1<<47 - page, Size: page}, {VAAddr: 1 << 47, Size: page}, {VAAddr: 1 << 48, Size: page},
		} {
			b.Flags = vram
			label := fmt.Sprintf("of %d bytes at %#x", b.Size, b.VAAddr)
			made := g.allocate(label, b)
			g.mapGPU(label, made)
			g.unmapGPU(label, made)
			g.free(label, made)
		}
	}),
	onGPU("mapping on the GPU", func(g *gpu) {
		b := g.alloc("", 2*page, gtt)
		g.unmapGPU("before it is mapped", b)
		g.mapGPU("once", b)
		g.mapGPU("twice", b)
		overlapping := g.allocate("over a mapping", buffer{VAAddr: b.VAAddr + page, Size: 2 * page, Flags: gtt})
		g.mapGPU("over a mapping", overlapping)
		g.free("after that", overlapping)
		g.free("while it is mapped", b)

		mapWith := func(label string, edit func(*ioctl.MapMemoryToGPUArgs)) {
			args := g.mapping(b)
			edit(args)
			g.try(label, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, args)
		}
		mapWith("on no GPU", func(a *ioctl.MapMemoryToGPUArgs) { a.NDevices = 0 })
		mapWith("with no array", func(a *ioctl.MapMemoryToGPUArgs) { a.DeviceIDsArrayPtr = 0 })
		mapWith("resumed past the end", func(a *ioctl.MapMemoryToGPUArgs) { a.NSuccess = 2 })
		mapWith("on a bad GPU", func(a *ioctl.MapMemoryToGPUArgs) { a.DeviceIDsArrayPtr = pinned(g.process, g.badID()) })

		g.unmapGPU("once", b)
		g.unmapGPU("twice", b)
		g.mapGPU("after that", b)
		g.unmapGPU("", b)
		g.free("once", b)
		g.free("twice", b)
		g.mapGPU("of a freed buffer", b)
		g.unmapGPU("of a freed buffer", b)
	}),
	onGPU("mapping on the CPU", func(g *gpu) {
		b := g.alloc("", 2*page, gtt)
		g.mapCPU("through another descriptor", 2*page, g.openRenderNode(), b.MmapOffset)
		g.mapCPU("through /dev/kfd", 2*page, g.fd, b.MmapOffset)
		g.mapCPU("of too much", 4*page, g.render, b.MmapOffset)
		g.mapCPU("of the second page", page, g.render, b.MmapOffset+page)
		first := g.mapCPU("of the first page", page, g.render, b.MmapOffset)
		whole := g.mapCPU("of the whole", 2*page, g.render, b.MmapOffset)
		if first != 0 && whole != 0 {
			g.logf("new GTT holds %d", *rawmem.At[uint32](whole))
			*rawmem.At[uint32](first) = 7
			g.free("while the CPU maps it", b)
			g.logf("the other mapping then holds %d", *rawmem.At[uint32](whole))
		}

		freed := g.alloc("", page, gtt)
		g.free("", freed)
		// The errno depends on whether the kernel has finished freeing it.
		err := g.Driver.Mmap(uintptr(g.reserve(page)), page, g.render, freed.MmapOffset)
		g.logf("mmap of a freed buffer is refused: %t", err != nil)

		g.mapCPU("of private VRAM", page, g.render, g.alloc("", page, vram).MmapOffset)
		g.mapCPU("of public VRAM", page, g.render, g.alloc("of public VRAM", page, public).MmapOffset)
	}),
	onGPU("user pointers", func(g *gpu) {
		pin := func(label string, addr uint64) {
			g.allocate(label, buffer{VAAddr: g.reserve(page), Size: page, Flags: userptr, MmapOffset: addr})
		}
		pin("of a null pointer", 0)
		pin("of reserved addresses", g.reserve(page))
		pin("of free addresses", 0x1234_0000_0000)
		pin("of a mapped buffer", uint64(g.mapCPU("", page, g.render, g.alloc("", page, gtt).MmapOffset)))

		b := g.userPage("of an ordinary page")
		g.mapGPU("of it", b)
		g.mapCPU("of it", page, g.render, b.MmapOffset)
		g.try("of it", ioctl.AMDKFD_IOC_EXPORT_DMABUF, &ioctl.ExportDmabufArgs{Handle: b.Handle})
		g.unmapGPU("of it", b)
		g.free("of it", b)
	}),
}

var sharingCases = []Case{
	onGPU("dma-buf", func(g *gpu) {
		importFrom := func(label string, fd uint32) *buffer {
			args := &ioctl.ImportDmabufArgs{GPUID: g.id, VAAddr: g.reserve(2 * page), DmabufFD: fd}
			g.try(label, ioctl.AMDKFD_IOC_IMPORT_DMABUF, args)
			return &buffer{Handle: args.Handle}
		}
		importFrom("of a closed descriptor", badFD)
		importFrom("of a render node", uint32(g.render))
		g.try("of a closed descriptor", ioctl.AMDKFD_IOC_GET_DMABUF_INFO, &ioctl.GetDmabufInfoArgs{DmabufFD: badFD})
		g.try("of a render node", ioctl.AMDKFD_IOC_GET_DMABUF_INFO, &ioctl.GetDmabufInfoArgs{DmabufFD: uint32(g.render)})
		g.try("of a bad handle", ioctl.AMDKFD_IOC_EXPORT_DMABUF, &ioctl.ExportDmabufArgs{Handle: uint64(g.id)<<32 | 0xdead})

		for i, flags := range []uint32{vram, public, gtt} {
			label := "of " + []string{"VRAM", "public VRAM", "GTT"}[i]
			b := g.alloc("", 2*page, flags)
			export := &ioctl.ExportDmabufArgs{Handle: b.Handle}
			if !g.try(label, ioctl.AMDKFD_IOC_EXPORT_DMABUF, export) {
				continue
			}
			g.free("while it is exported", b)
			info := &ioctl.GetDmabufInfoArgs{DmabufFD: export.DmabufFD}
			g.try(label, ioctl.AMDKFD_IOC_GET_DMABUF_INFO, info)
			g.logf("%#x bytes with flags %#x, on this GPU: %t", info.Size, info.Flags, info.GPUID == g.id)
			imported := importFrom(label, export.DmabufFD)
			g.mapGPU("of the import", imported)
			g.unmapGPU("of the import", imported)
			g.free("of the import", imported)
		}
	}),
}
