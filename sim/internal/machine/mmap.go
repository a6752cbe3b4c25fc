package machine

import (
	"cmp"
	"syscall"

	"github.com/gokfd/gokfd/sim/internal/shm"
)

// An mmap offset on /dev/kfd has a type and a gpu_id in its top bits.
const (
	mmapTypeShift = 62
	mmapGPUShift  = 46

	mmapMMIO     = 0
	mmapReserved = 1
	mmapEvents   = 2
	mmapDoorbell = 3
)

// kfdOffset returns the offset at which the client maps g from /dev/kfd.
func (p *Process) kfdOffset(kind uint64, gpuID uint32, g *pages) uint64 {
	if p.m.cfg.LowOffsets && g != nil {
		return uint64(g.off)
	}
	return kind<<mmapTypeShift | uint64(gpuID)<<mmapGPUShift
}

// Mmap checks a shared mapping of a device, and returns its offset in [Machine.Backing].
func (p *Process) Mmap(f *File, offset, size uint64) (int64, error) {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	return p.mmap(f, offset, size)
}

// MapsInChild reports whether a process that did not open the file may map it.
func (f *File) MapsInChild() bool { return f.gpu != nil || !f.p.m.linux73() }

func (p *Process) mmap(f *File, offset, size uint64) (int64, error) {
	p.m.count.Mmaps++
	size = roundUp(size, cpuPage)
	switch {
	case f == nil || p.exited():
		return 0, syscall.EBADF
	case size == 0 || offset%cpuPage != 0:
		return 0, syscall.EINVAL
	case f.shared != nil:
		return 0, p.lacks("mmap of a dma-buf; map it through a render node")
	case f.gpu == nil:
		g, err := cmp.Or(f.secondary, p).mmapKFD(offset, size)
		if err != nil {
			return 0, err
		}
		return g.off, nil
	}
	if h := f.gem().byOffset[offset]; h != nil && size <= h.memory.size {
		return h.memory.off, nil
	}
	b := p.bufferAtOffset(offset)
	switch {
	case b == nil && offset == f.process().lastFreed && offset != 0 && p.m.linux73():
		return 0, syscall.EACCES // the object outlives the call that frees it
	case b == nil || size > b.size():
		return 0, syscall.EINVAL
	case b.owner.render != f:
		return 0, syscall.EACCES
	case b.kind == userMemory:
		return 0, syscall.EPERM
	case b.local() && b.flags&flagPublic == 0:
		p.disapprove(cpuVRAM, "the CPU maps the %v, which was not allocated as PUBLIC", b)
	}
	if b.local() {
		p.m.count.VRAMMmaps++
		b.object.gemFlags |= gemCPUAccess // Linux forgets PUBLIC, until the CPU touches the buffer
	}
	return b.pages.off, b.showToCPU()
}

// mmapKFD answers for kfd_mmap.
func (p *Process) mmapKFD(offset, size uint64) (*pages, error) {
	kind, v := offset>>mmapTypeShift, p.vm(uint32(offset>>mmapGPUShift&0xffff))
	if p.m.cfg.LowOffsets {
		at := func(g *pages) bool { return g != nil && uint64(g.off) == offset }
		for _, w := range p.vms {
			if at(w.doorbells) {
				kind, v = mmapDoorbell, w
			} else if at(w.mmio) {
				kind, v = mmapMMIO, w
			}
		}
		if at(p.ownPage) {
			kind = mmapEvents
		}
	}
	switch {
	case (kind == mmapEvents || kind == mmapReserved) && p.m.linux73():
		return nil, syscall.EINVAL
	case kind == mmapEvents && p.slots != nil && size <= eventPageSize:
		p.slotCount = size / 8
		return p.slots, nil
	case kind == mmapEvents:
		return nil, syscall.EINVAL
	case v == nil:
		return nil, syscall.ENODEV
	case kind == mmapDoorbell && size == doorbellSliceSize:
		err := p.ensurePages(&v.doorbells, size)
		return v.doorbells, err
	case kind == mmapMMIO && size == gpuPage:
		err := p.ensurePages(&v.mmio, size)
		return v.mmio, err
	}
	return nil, syscall.EINVAL
}

// addressSpace is the CPU's side of a client that lives in the simulator's own
// process, and so asks the simulator for its addresses.
type addressSpace struct {
	tracked        bool // the client is such a one
	reserved       spanTree[struct{}]
	deviceMappings spanTree[int64]       // of /dev/kfd, with their offsets in the backing file
	bufferMappings spanTree[*cpuMapping] // of render nodes
}

// A cpuMapping holds an object, even one that is freed, until its last page is unmapped.
type cpuMapping struct {
	object *object
	bytes  uint64
}

// unmapBuffers ends the mappings of render nodes at those addresses.
func (a *addressSpace) unmapBuffers(s span) {
	for n := range a.bufferMappings.overlapping(s) {
		mapping := n.value
		mapping.bytes -= n.intersect(s).size()
		if mapping.bytes == 0 {
			mapping.object.drop()
		}
	}
	a.bufferMappings.cut(s)
}

// objectAt returns what a render node has at an offset that mmap has accepted.
func (p *Process) objectAt(f *File, offset uint64) *object {
	if h := f.gem().byOffset[offset]; h != nil {
		return h.object
	}
	return p.bufferAtOffset(offset).object
}

// isReserved is false if some of s is known not to be reserved.
func (a *addressSpace) isReserved(s span) bool { return !a.tracked || a.reserved.covers(s) }

func (p *Process) reserve(size uint64) (uint64, error) {
	if p.exited() {
		return 0, syscall.ENOMEM
	}
	addr, err := shm.Reserve(uintptr(size))
	if err != nil {
		return 0, err
	}
	s := spanOf(uint64(addr), roundUp(size, cpuPage))
	p.reserved.add(s, struct{}{})
	return s.start, nil
}

// own refuses to touch what the client has not reserved. A kernel would do it,
// and destroy whatever was there.
func (p *Process) own(call string, s span) error {
	switch {
	case s.start%cpuPage != 0 || s.size() == 0 || p.exited():
		return syscall.EINVAL
	case !p.isReserved(s):
		p.m.violate(unreservedAddress, "%s of %d bytes at %#x, which are not reserved", call, s.size(), s.start)
		return syscall.EINVAL
	}
	return nil
}

func (p *Process) mapAt(s span, f *File, offset uint64) error {
	off, err := p.mmap(f, offset, s.size())
	if err != nil {
		return err
	}
	if err := p.own("mmap", s); err != nil {
		return err
	}
	p.unmapBuffers(s)
	if f.gpu == nil {
		p.deviceMappings.add(s, off)
	} else {
		p.bufferMappings.add(s, &cpuMapping{p.objectAt(f, offset).hold(), s.size()})
	}
	return p.m.backing.MapAt(uintptr(s.start), uintptr(s.size()), off)
}

func (p *Process) munmap(s span) error {
	if err := p.own("munmap", s); err != nil {
		return err
	}
	for n := range p.byAddress.overlapping(s) {
		if n.value.kind <= userMemory {
			p.disapprove(munmapBeforeFree, "the addresses of the %v were released before it was freed", n.value)
		}
	}
	p.reserved.cut(s)
	p.deviceMappings.cut(s)
	p.unmapBuffers(s)
	p.svm.cut(s)
	return shm.Unmap(uintptr(s.start), uintptr(s.size()))
}

// releaseAddresses ends the address space. If the client seems to be still in
// use, it is left pages of zeros, so that its last accesses do not crash.
func (a *addressSpace) releaseAddresses(inUse bool) {
	release := shm.Unmap
	if inUse {
		release = shm.Blank
	}
	for s := range a.reserved.all() {
		_ = release(uintptr(s.start), uintptr(s.size())) // nothing more can be done
		a.unmapBuffers(s.span)
	}
	a.reserved = spanTree[struct{}]{}
}
