package machine

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// memoryKind is an allocation's type. The values are the flags' bit numbers.
type memoryKind int

const (
	vramMemory memoryKind = iota
	gttMemory
	userMemory
	doorbellMemory
	mmioMemory
)

func (k memoryKind) String() string {
	return [...]string{"VRAM", "GTT", "USERPTR", "doorbell", "MMIO"}[k]
}

const (
	flagWritable    = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE
	flagExecutable  = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE
	flagPublic      = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC
	flagCoherent    = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_COHERENT
	flagExtCoherent = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT
	flagUncached    = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED
)

const (
	// chunkSize is the unit in which VRAM gets its garbage, and in which
	// kernels' writes are tracked.
	chunkSize = 64 << 10
	// maxVisibleGarbage bounds the garbage in VRAM that the CPU can read at any
	// time, and that therefore cannot be filled on first use.
	maxVisibleGarbage = 2 << 20
	// maxShadowedGarbage takes its place when the machine sanitizes, since only
	// garbage shows that the CPU has not written a byte.
	maxShadowedGarbage = 64 << 20
)

// A buffer is an allocation. It has the same addresses on every GPU.
type buffer struct {
	span
	owner  *vm
	handle uint64
	kind   memoryKind
	flags  uint32

	offset   uint64  // for mmap
	object   *object // nil unless it is VRAM or GTT
	pages    *pages  // nil for userMemory
	userAddr uint64  // where userMemory is for the CPU
	// filled has an entry for each chunk that has had its garbage. It is nil
	// when none is owed.
	filled    map[uint64]bool
	known     *pages // its shadow, if it is VRAM and the machine sanitizes
	cpuMapped bool
	// writtenByDriver is set once the CPU has written it with WriteVRAM, as it does a
	// module. Its writes are then taken to be seen, as they are for unmapped VRAM.
	writtenByDriver bool
	// arrived has, by chunk, the bytes of VRAM that the CPU has written and read back.
	arrived   map[uint64][]byte
	untracked bool // it is one page of a Space, and no cache holds it

	tenant    *tenant           // nil unless the runtime has said which part is in use
	codeFiles map[uint64][]byte // that it has loaded here, by the address of each image
	images    map[uint64]*image // that reports have looked into, by a page of each

	mappedOn       []*vm
	dirty          map[uint64]*dirtyChunk // by chunk number
	kernels        int                    // running dispatches that hold its bytes
	writersThrough int                    // those of them that write it past their caches
	freed          bool
	entry          *spanNode[*buffer] // in the process's index
}

func (b *buffer) String() string {
	return fmt.Sprintf("%v buffer of %d bytes at %#x", b.kind, b.size(), b.start)
}

// local reports whether the buffer is in a card's own memory.
func (b *buffer) local() bool { return b.kind == vramMemory && !b.home().APU }

// home returns the GPU whose memory it is. Another may have imported it.
func (b *buffer) home() *gpu {
	if b.object != nil {
		return b.object.gpu
	}
	return b.owner.gpu
}

// bytes returns the memory at the addresses s, which lie in the buffer. It is
// nil for userMemory.
func (b *buffer) bytes(s span) ([]byte, error) {
	if b.pages == nil {
		return nil, nil
	}
	if err := b.pages.load(); err != nil {
		return nil, err
	}
	from, to := s.start-b.start, s.end-b.start
	for c := from / chunkSize; b.filled != nil && c*chunkSize < to; c++ {
		if !b.filled[c] {
			repeat(b.pages.data[c*chunkSize:min((c+1)*chunkSize, b.size())], garbage)
			b.filled[c] = true
			if uint64(len(b.filled))*chunkSize >= b.size() {
				b.filled = nil
			}
		}
	}
	return b.pages.data[from:to:to], nil
}

// isFilled reports whether a chunk is owed no garbage.
func (b *buffer) isFilled(chunk uint64) bool { return b.filled == nil || b.filled[chunk] }

// chunk returns the addresses of a chunk, and chunkAt the number of an address's.
func (b *buffer) chunk(n uint64) span {
	return spanOf(b.start+n*chunkSize, chunkSize).intersect(b.span)
}
func (b *buffer) chunkAt(addr uint64) uint64 { return (addr - b.start) / chunkSize }

// showToCPU notes that the CPU may touch the buffer from now on.
func (b *buffer) showToCPU() error {
	b.cpuMapped = true
	for _, c := range b.dirty {
		c.distrust()
	}
	if b.filled == nil {
		return nil
	}
	limit := uint64(maxVisibleGarbage)
	if b.known != nil {
		limit = maxShadowedGarbage
	}
	if _, err := b.bytes(spanOf(b.start, min(b.size(), limit))); err != nil {
		return syscall.ENOMEM
	}
	b.filled = nil
	return nil
}

func (p *Process) availableMemory(a *ioctl.GetAvailableMemoryArgs) error {
	v := p.vm(a.GPUID)
	if v == nil {
		return syscall.EINVAL
	}
	limit := p.m.vramLimit(v.gpu)
	a.Available = (limit - min(limit, v.gpu.vramRounded)) / vramBlock * vramBlock
	return nil
}

// allocMemory answers for kfd_ioctl_alloc_memory_of_gpu. The address is not
// looked at until the buffer is mapped.
func (p *Process) allocMemory(a *ioctl.AllocMemoryOfGPUArgs) error {
	if a.Size == 0 {
		return syscall.EINVAL
	}
	if p.primary != nil && a.Flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR != 0 {
		return syscall.EOPNOTSUPP
	}
	kind := vramMemory
	for kind <= mmioMemory && a.Flags>>kind&1 == 0 {
		kind++
	}
	if p.svmConflict(spanOf(a.VAAddr, a.Size)) || kind == userMemory && p.svmConflict(spanOf(a.MmapOffset, a.Size)) {
		return syscall.EADDRINUSE
	}
	if v := p.vm(a.GPUID); v != nil && kind == vramMemory && a.Flags&flagPublic != 0 && v.gpu.SmallBAR {
		return syscall.EINVAL
	}
	v, err := p.bound(a.GPUID, syscall.ENODEV)
	if err != nil {
		return err
	}
	b := &buffer{span: spanOf(a.VAAddr, roundUp(a.Size, cpuPage)), owner: v, kind: kind, flags: a.Flags}
	switch {
	case kind > mmioMemory, b.size() == 0:
		return syscall.EINVAL
	case a.Flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM != 0:
		return p.lacks("AQL_QUEUE_MEM, which is for gfx7 and gfx8")
	}
	if err := p.back(b, a); err != nil {
		return err
	}
	if kind != userMemory && a.VAAddr != 0 && !p.isReserved(b.span) {
		p.disapprove(unreservedAddress, "the %v is at addresses that were not reserved", b)
	}
	a.Handle = v.adopt(b)
	return nil
}

// adopt gives a new buffer its handle.
func (v *vm) adopt(b *buffer) (handle uint64) {
	b.handle = uint64(v.gpu.ID)<<32 | uint64(v.handles.add(b))
	b.entry = v.p.byAddress.add(b.span, b)
	return b.handle
}

// back gives a buffer its memory, and sets the mmap offset.
func (p *Process) back(b *buffer, a *ioctl.AllocMemoryOfGPUArgs) (err error) {
	v := b.owner
	switch b.kind {
	case doorbellMemory:
		if a.Size != doorbellSliceSize {
			return syscall.EINVAL
		}
		err = p.ensurePages(&v.doorbells, doorbellSliceSize)
		b.pages = v.doorbells
		return err
	case mmioMemory:
		if a.Size != cpuPage {
			return syscall.EINVAL
		}
		if cpuPage > gpuPage || p.ensurePages(&v.mmio, cpuPage) != nil {
			return syscall.ENOMEM
		}
		b.pages = v.mmio
		a.MmapOffset = p.kfdOffset(mmapMMIO, v.gpu.ID, v.mmio)
		return nil
	case userMemory:
		if err := p.checkUserPages(a.MmapOffset, b.size()); err != nil {
			return err
		}
		unused, err := p.m.newPages(b.size()) // USERPTR has an offset too, which mmap refuses
		if err != nil {
			return err
		}
		b.userAddr, b.cpuMapped, b.offset = a.MmapOffset, true, uint64(unused.off)
	default:
		b.object = &object{m: p.m, gpu: v.gpu, kind: b.kind, counted: true}
		if err := b.object.allocate(b.size()); err != nil {
			return err
		}
		b.pages, b.offset = b.object.memory.part(0, b.size()), b.object.offset()
	}
	a.MmapOffset = b.offset
	p.byOffset[b.offset] = b
	if b.kind == vramMemory && !p.m.cfg.Null {
		b.filled = make(map[uint64]bool)
		b.addShadow()
		// With low offsets, the client's mmap may never be heard of.
		if p.m.cfg.LowOffsets && (b.flags&flagPublic != 0 || v.gpu.APU) && b.showToCPU() != nil {
			b.free()
			return syscall.ENOMEM
		}
	}
	return nil
}

// checkUserPages answers for init_user_pages.
func (p *Process) checkUserPages(addr, size uint64) error {
	var one [1]byte
	first := addr - addr%cpuPage
	switch {
	case addr == 0:
		return syscall.EINVAL
	case size > p.m.ram:
		return syscall.ENOMEM
	case p.copyIn(addr, one[:]) != nil, p.copyIn(first+size-1, one[:]) != nil, !p.client.Ordinary(first, first+size):
		return syscall.EFAULT
	case !p.client.Writable(first), !p.client.Writable(first + size - cpuPage): // hmm_vma_fault
		return syscall.EPERM
	case p.m.dice.oneIn(4):
		return syscall.EAGAIN
	case addr%cpuPage != 0:
		p.violate(badUserPointer, "USERPTR address %#x is not at the start of a page", addr)
	}
	return nil
}

// buffer returns the allocation with that handle, or nil.
func (p *Process) buffer(handle uint64) *buffer {
	if v := p.vm(uint32(handle >> 32)); v != nil {
		return v.handles.items[uint32(handle)]
	}
	return nil
}

func (p *Process) freeMemory(a *ioctl.FreeMemoryOfGPUArgs) error {
	b := p.buffer(a.Handle)
	switch {
	case b == nil:
		return syscall.EINVAL
	case b == p.eventPage:
		return syscall.EPERM
	case len(b.mappedOn) > 0:
		return syscall.EBUSY
	}
	b.owner.handles.remove(uint32(b.handle))
	p.lastFreed = b.offset
	p.rememberFreed(b)
	b.free()
	return nil
}

func (b *buffer) free() {
	delete(b.owner.p.byOffset, b.offset)
	if b.entry != nil {
		b.owner.p.byAddress.remove(b.entry)
	}
	for _, c := range b.dirty {
		c.forget()
	}
	b.freed = true
	b.releaseIfUnused()
}

// releaseIfUnused lets the memory go once no running kernel can point into it.
func (b *buffer) releaseIfUnused() {
	if b.freed && b.kernels == 0 && b.object != nil {
		b.pages.unload()
		b.known.release()
		b.object.drop()
	}
}

func (p *Process) mapMemory(a *ioctl.MapMemoryToGPUArgs) error {
	return p.forEachGPU(a, true, (*vm).mapBuffer)
}

func (p *Process) unmapMemory(a *ioctl.UnmapMemoryFromGPUArgs) error {
	return p.forEachGPU((*ioctl.MapMemoryToGPUArgs)(a), false, (*vm).unmapBuffer)
}

// forEachGPU does what MAP and UNMAP have in common. It resumes at n_success.
func (p *Process) forEachGPU(a *ioctl.MapMemoryToGPUArgs, bind bool, do func(*vm, *buffer) error) error {
	switch {
	case a.NDevices == 0 || a.NSuccess > a.NDevices:
		return syscall.EINVAL
	case a.NDevices > maxKernelAllocation/4:
		return syscall.ENOMEM
	}
	ids := make([]uint32, a.NDevices)
	if err := p.copyIn(a.DeviceIDsArrayPtr, rawmem.Bytes(ids)); err != nil {
		return err
	}
	find := func(id uint32) (*vm, error) {
		if v := p.vm(id); v != nil && !bind {
			return v, nil
		}
		return p.bound(id, syscall.ENODEV)
	}
	if _, err := find(uint32(a.Handle >> 32)); err != nil {
		return err
	}
	b := p.buffer(a.Handle)
	if b == nil {
		return syscall.ENOMEM
	}
	for ; a.NSuccess < a.NDevices; a.NSuccess++ {
		v, err := find(ids[a.NSuccess])
		if err != nil {
			return err
		}
		if p.m.dice.oneIn(8) {
			return syscall.EINTR
		}
		if err := do(v, b); err != nil {
			return err
		}
	}
	return nil
}

// maxKernelAllocation is the most that kmalloc gives.
const maxKernelAllocation = 4 << 20

// info describes the buffer to an observer.
func (b *buffer) info() BufferInfo {
	i := BufferInfo{Handle: b.handle, Addr: b.start, Size: b.size(), Flags: b.flags, Owner: b.owner.gpu.ID}
	for _, v := range b.mappedOn {
		i.MappedOn = append(i.MappedOn, v.gpu.ID)
	}
	slices.Sort(i.MappedOn)
	return i
}
