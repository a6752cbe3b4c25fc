package amdkfd

import (
	"slices"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// GPUTable holds the cases for a machine with a GPU, of which they use the first.
// Addresses and ids differ between machines, so each line names its call in words.
var GPUTable = slices.Concat(setUpCases, memoryCases, sharingCases, eventPageCases, queueCases)

// The flags of allocations.
const (
	usable   = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE
	vram     = usable | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM
	public   = vram | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC
	cached   = usable | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT
	gtt      = cached | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED
	userptr  = usable | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR
	doorbell = usable | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL
	mmio     = usable | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP
)

const badFD = 9999

// A gpu is a process with a GPU's render node open. What a case only prepares
// has the label "", and is written down only if it fails.
type gpu struct {
	*process
	node   *topology.Node
	id     uint32
	render int
}

type buffer = ioctl.AllocMemoryOfGPUArgs

// beforeAcquire makes a case that starts before ACQUIRE_VM.
func beforeAcquire(name string, run func(*gpu)) Case {
	return Case{name, func(p *process) {
		nodes, err := topology.Read(p.Driver.Topology())
		first := slices.IndexFunc(nodes, (*topology.Node).IsGPU)
		if err != nil || first < 0 {
			p.logf("no GPU: %v", err)
			return
		}
		for _, node := range nodes[first+1:] { // or Linux 6.1 may crash at an eviction
			other := newGPU(p, node)
			other.acquire("", other.render)
		}
		run(newGPU(p, nodes[first]))
	}}
}

func newGPU(p *process, node *topology.Node) *gpu {
	g := &gpu{process: p, node: node, id: node.GPUID}
	g.render = g.openRenderNode()
	return g
}

// onGPU makes a case that starts after ACQUIRE_VM.
func onGPU(name string, run func(*gpu)) Case {
	return beforeAcquire(name, func(g *gpu) {
		if g.acquire("", g.render) {
			run(g)
		}
	})
}

// badID is no GPU's id, since those have 16 bits.
func (g *gpu) badID() uint32 { return g.id | 1<<16 }

func (g *gpu) note(label string, err error) (ok bool) {
	switch {
	case label != "":
		g.logf("%s = %s", label, outcome(err))
	case err != nil:
		g.logf("preparing = %s", outcome(err))
	}
	return err == nil
}

func (g *gpu) try(label string, req ioctl.Request, args any) (ok bool) {
	if label != "" {
		label = req.String() + " " + label
	}
	return g.note(label, g.quiet(req, args))
}

func (g *gpu) openRenderNode() int {
	fd, err := g.Driver.Open(g.node.RenderNode())
	g.note("", err)
	return fd
}

func (g *gpu) acquire(label string, fd int) bool {
	return g.try(label, ioctl.AMDKFD_IOC_ACQUIRE_VM, &ioctl.AcquireVMArgs{GPUID: g.id, DRMFD: uint32(fd)})
}

// reserve returns free addresses, with some to spare after them.
func (g *gpu) reserve(size uint64) uint64 {
	addr, err := g.Driver.Reserve(uintptr(size + 4*page))
	g.note("", err)
	return uint64(addr)
}

// allocate returns a buffer whose handle is a bad one if the driver refuses.
func (g *gpu) allocate(label string, b buffer) *buffer {
	b.GPUID = g.id
	if !g.try(label, ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &b) {
		b.Handle = uint64(g.id)<<32 | 0xdead
	}
	return &b
}

func (g *gpu) alloc(label string, size uint64, flags uint32) *buffer {
	return g.allocate(label, buffer{VAAddr: g.reserve(size), Size: size, Flags: flags})
}

// mapped returns a buffer that the GPU can reach.
func (g *gpu) mapped(size uint64, flags uint32) *buffer {
	b := g.alloc("", size, flags)
	g.mapGPU("", b)
	return b
}

// userPage returns a buffer of one ordinary page of this process.
func (g *gpu) userPage(label string) *buffer {
	addr := (pinned(g.process, make([]byte, 2*page)...) + page - 1) &^ (page - 1)
	return g.allocate(label, buffer{VAAddr: g.reserve(page), Size: page, Flags: userptr, MmapOffset: addr})
}

func (g *gpu) mapping(b *buffer) *ioctl.MapMemoryToGPUArgs {
	return &ioctl.MapMemoryToGPUArgs{Handle: b.Handle, DeviceIDsArrayPtr: pinned(g.process, g.id), NDevices: 1}
}

func (g *gpu) mapGPU(label string, b *buffer) {
	g.try(label, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, g.mapping(b))
}

func (g *gpu) unmapGPU(label string, b *buffer) {
	g.try(label, ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, g.mapping(b))
}

func (g *gpu) free(label string, b *buffer) {
	g.try(label, ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU, &ioctl.FreeMemoryOfGPUArgs{Handle: b.Handle})
}

// mapCPU returns the address of a new mapping, or 0.
func (g *gpu) mapCPU(label string, size uint64, fd int, offset uint64) uintptr {
	if label != "" {
		label = "mmap " + label
	}
	addr := uintptr(g.reserve(size))
	if !g.note(label, g.Driver.Mmap(addr, uintptr(size), fd, offset)) {
		return 0
	}
	return addr
}

// minor returns KFD's minor version.
func (g *gpu) minor() uint32 {
	var version ioctl.GetVersionArgs
	g.try("", ioctl.AMDKFD_IOC_GET_VERSION, &version)
	return version.MinorVersion
}
