package kfd

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Flags returns the KFD_IOC_ALLOC_MEM_FLAGS that [GPU.Alloc] uses for a kind, as a
// starting point for [GPU.AllocFlags]. For an unknown kind it returns 0.
func (g *GPU) Flags(kind MemoryKind) uint32 {
	if g.isNil() || kind < 0 || int(kind) >= len(memoryKinds) {
		return 0
	}
	flags := memoryKinds[kind].flags | always
	if !g.node.LargeBAR {
		flags &^= public
	}
	return flags
}

// Alloc allocates size bytes, rounded up to whole pages, and maps them to the GPU.
// The content of new device memory is undefined.
func (g *GPU) Alloc(size int, kind MemoryKind) (*Memory, error) {
	if kind < Device || kind > HostCoherent {
		return nil, fmt.Errorf("allocate %v: no such kind of memory", kind)
	}
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.p.unlock()
	return g.alloc(size, kind)
}

func (g *GPU) alloc(size int, kind MemoryKind) (*Memory, error) {
	if kind == DeviceMapped && !g.node.LargeBAR {
		return nil, fmt.Errorf("allocate %v: %w: %v has a small BAR; turn on resizable BAR in the firmware", kind, errors.ErrUnsupported, g.node)
	}
	flags := g.Flags(kind)
	cpuMaps := flags&gtt != 0 || kind == DeviceMapped
	return g.newMemory(size, kind.String(), func(m *Memory) error { return m.create(g, flags, cpuMaps) })
}

// AllocFlags is like [GPU.Alloc], but takes any of package ioctl's
// KFD_IOC_ALLOC_MEM_FLAGS, and passes them to the kernel unchanged. The CPU maps
// GTT, VRAM that is PUBLIC, and the MMIO_REMAP page. For USERPTR memory, use
// [GPU.Pin].
func (g *GPU) AllocFlags(size int, flags uint32) (*Memory, error) {
	if err := checkFlags(flags); err != nil {
		return nil, err
	}
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.p.unlock()
	cpuMaps := flags&(gtt|mmioRemap) != 0 || flags&(vram|public) == vram|public
	m, err := g.newMemory(size, describeFlags(flags), func(m *Memory) error { return m.create(g, flags, cpuMaps) })
	if errors.Is(err, syscall.EINVAL) && flags&public != 0 && !g.node.LargeBAR {
		err = fmt.Errorf("%w; the GPU has a small BAR, so leave out PUBLIC, or turn on resizable BAR in the firmware", err)
	}
	return m, err
}

func describeFlags(flags uint32) string { return fmt.Sprintf("memory with the flags %#x", flags) }

func checkFlags(flags uint32) error {
	switch flags & (vram | gtt | userptr | doorbell | mmioRemap) {
	case vram, gtt, doorbell, mmioRemap:
		return nil
	case userptr:
		return fmt.Errorf("allocate %s: USERPTR memory needs pages, so use Pin (%w)", describeFlags(flags), syscall.EINVAL)
	}
	return fmt.Errorf("allocate %s: they must have exactly one of VRAM, GTT, DOORBELL and MMIO_REMAP (%w)", describeFlags(flags), syscall.EINVAL)
}

// newMemory has build make memory of a size, and undoes its steps if it fails. The
// process lock is held.
func (g *GPU) newMemory(size int, what string, build func(*Memory) error) (*Memory, error) {
	if size <= 0 {
		return nil, fmt.Errorf("allocate %d bytes of %s: the size must be positive", size, what)
	}
	m := &Memory{p: g.p, gpu: g, size: roundUp(size, pageSize)}
	err := error(syscall.ENOMEM)
	if uint64(size) < maxAlloc {
		g.p.memory[m] = struct{}{}
		err = build(m)
	}
	if err == nil {
		return m, nil
	}
	if errors.Is(err, syscall.ENOMEM) {
		err = fmt.Errorf("%w (%w)", ErrOutOfMemory, err)
	}
	return nil, errors.Join(fmt.Errorf("allocate %d bytes of %s on %v: %w", size, what, g.node, err), m.free())
}

// create gives the memory addresses of its own, and pages.
func (m *Memory) create(g *GPU, flags uint32, cpuMaps bool) error {
	if err := m.reserve(); err != nil {
		return err
	}
	offset, err := m.allocate(flags, 0)
	if err != nil {
		return err
	}
	if cpuMaps {
		fd, node := g.space.renderFD, g.node.RenderNode()
		if flags&mmioRemap != 0 {
			fd, node = g.p.k.fd, ioctl.KFDPath
		}
		if err := g.p.mmap(m.addr, uintptr(m.size), fd, offset); err != nil {
			return fmt.Errorf("mmap %s: %w", node, err)
		}
		m.cpuAddr = m.addr
	}
	return g.p.mapTo(m, g.space)
}

func (m *Memory) reserve() (err error) {
	m.addr, m.reserved, err = m.p.reserve(m.size)
	return err
}

// allocate makes the kernel's buffer at the memory's address, and returns its
// offset for mmap. pages is for USERPTR.
func (m *Memory) allocate(flags uint32, pages uintptr) (offset uint64, err error) {
	g := m.gpu
	if err := g.checkReach(m); err != nil {
		return 0, err
	}
	args := ioctl.AllocMemoryOfGPUArgs{VAAddr: m.Addr(), Size: uint64(m.size), GPUID: g.node.GPUID, Flags: flags, MmapOffset: uint64(pages)}
	if err := call(g.p, ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &args); err != nil {
		return 0, err
	}
	m.handle, m.flags, m.allocated = args.Handle, flags, true
	return args.MmapOffset, nil
}

func (g *GPU) checkReach(m *Memory) error {
	if a := g.space.apertures; m.Addr() < a.GPUVMBase || m.Addr()+uint64(m.size)-1 > a.GPUVMLimit {
		return fmt.Errorf("the system reserved address %#x, outside the GPU's range of %#x to %#x", m.addr, a.GPUVMBase, a.GPUVMLimit)
	}
	return nil
}

func (p *Process) mmap(addr, size uintptr, fd int, offset uint64) error {
	for {
		if err := p.driver.Mmap(addr, size, fd, offset); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
