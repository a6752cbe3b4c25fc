package kfd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// ErrOutOfMemory is the error of an allocation that the kernel has no room for.
var ErrOutOfMemory = errors.New("out of memory")

// ErrNoPeerAccess is the error of importing memory of a GPU that is out of reach.
var ErrNoPeerAccess = errors.New("no peer access")

// A MemoryKind says where memory lies and how the GPU caches it.
type MemoryKind int

// The kinds of memory.
const (
	// Device is VRAM. The CPU does not map it, so it works behind a small BAR.
	Device MemoryKind = iota
	// DeviceFineGrained is VRAM that kernels on several GPUs can share as they run.
	DeviceFineGrained
	// Host is pinned system memory (GTT) that the CPU maps and the GPU does not
	// cache: for rings, signals and staging.
	Host
	// Scratch is VRAM for the private memory of a queue's work-items.
	Scratch
	// HostCached is [Host] memory that the GPU caches, as HIP's kernel arguments are on
	// most GPUs. A kernel sees the CPU's change to a cached line only after an
	// acquire at system scope.
	HostCached
	// DeviceMapped is [Device] memory that the CPU maps too, which needs a large BAR.
	// Write to it with the WriteVRAM method of [Process.Driver].
	DeviceMapped
	// HostCoherent is [Host] memory with the flags of hipHostMalloc. gfx12, gfx950 and
	// the MI300A cache it, except for a kernel's accesses at system scope. On other
	// GPUs it is uncached.
	HostCoherent

	endOfPipe
	saveArea
)

// memoryKinds holds the flags that ROCr gives to memory of the same use.
var memoryKinds = [...]struct {
	name  string
	flags uint32
}{
	Device:            {"device memory", vram | executable | public},
	DeviceFineGrained: {"fine-grained device memory", vram | executable | public | coherent},
	Host:              {"pinned host memory", gtt | executable | coherent | uncached},
	Scratch:           {"scratch memory", vram},
	HostCached:        {"cached host memory", gtt | executable},
	DeviceMapped:      {"device memory that the CPU maps", vram | executable | public},
	HostCoherent:      {"coherent host memory", gtt | executable | coherent},
	endOfPipe:         {"end-of-pipe buffer", vram | executable},
	saveArea:          {"context-save area", gtt | executable | coherent},
}

const (
	vram       = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM
	gtt        = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT
	userptr    = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR
	doorbell   = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL
	mmioRemap  = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP
	writable   = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE
	executable = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE
	public     = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC
	coherent   = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_COHERENT
	uncached   = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED
	always     = writable | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE

	hugePage = 2 << 20
	// maxAlloc is the size of a GPU's address space.
	maxAlloc = 1 << 47
)

var pageSize = os.Getpagesize()

// String returns a name such as "device memory".
func (k MemoryKind) String() string {
	if k < 0 || int(k) >= len(memoryKinds) {
		return fmt.Sprintf("MemoryKind(%d)", int(k))
	}
	return memoryKinds[k].name
}

// Memory is one KFD allocation. Every GPU that maps it sees it at the same address.
// So does the CPU, unless the memory is from [GPU.Pin]. Outside a [Range], the page
// after it is mapped nowhere.
//
// It comes from a method of [GPU] or [Range], and the zero value is not usable. Its
// [Process] owns it until [Memory.Free]. Its methods are safe for concurrent use.
type Memory struct {
	p       *Process
	gpu     *GPU
	addr    uintptr
	cpuAddr uintptr // 0 unless the CPU maps it
	size    int
	handle  uint64
	flags   uint32
	freed   atomic.Bool

	// The process lock guards these.
	reserved  addresses
	within    *Range    // in place of reserved
	unforked  addresses // pinned pages that a child does not inherit
	allocated bool
	mapped    []*space
}

// Addr returns the memory's address.
func (m *Memory) Addr() uint64 {
	if m.isNil() {
		return 0
	}
	return uint64(m.addr)
}

// Size returns the memory's size in bytes, a whole number of pages.
func (m *Memory) Size() int {
	if m.isNil() {
		return 0
	}
	return m.size
}

// GPU returns the GPU through which the memory was made.
func (m *Memory) GPU() *GPU {
	if m.isNil() {
		return nil
	}
	return m.gpu
}

// Handle returns the number by which raw ioctls name the memory. Do not free the
// memory with a raw ioctl, and undo any raw mapping before you call Free. After Free
// the number may be another allocation's.
func (m *Memory) Handle() uint64 {
	if m.isNil() {
		return 0
	}
	return m.handle
}

// Flags returns the memory's KFD_IOC_ALLOC_MEM_FLAGS.
func (m *Memory) Flags() uint32 {
	if m.isNil() {
		return 0
	}
	return m.flags
}

// Bytes returns the content of memory that the CPU maps, such as [Host] memory. It
// returns nil for any other memory, and for freed memory. The slice must not be
// touched after the memory is freed.
func (m *Memory) Bytes() []byte {
	if m.Freed() || m.cpuAddr == 0 {
		return nil
	}
	return rawmem.Slice[byte](m.cpuAddr, m.size)
}

// MapTo lets another GPU reach the memory. Host memory maps to any GPU. VRAM
// needs a link between the two; without one the error is EINVAL.
func (m *Memory) MapTo(g *GPU) error {
	if m.isNil() {
		return errNilMemory
	}
	if err := m.p.lock(); err != nil {
		return err
	}
	defer m.p.unlock()
	switch {
	case !m.allocated:
		return fmt.Errorf("map memory: %w", ErrClosed)
	case g.isNil():
		return errNilGPU
	case g.p.k != m.p.k:
		return errors.New("map memory: the GPU belongs to another driver")
	}
	return m.p.mapTo(m, g.space)
}

func (p *Process) mapTo(m *Memory, s *space) error {
	if slices.Contains(m.mapped, s) {
		return nil
	}
	done, err := p.changeMapping(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, m, s)
	if done {
		m.mapped = append(m.mapped, s)
	}
	return err
}

// changeMapping issues MAP or UNMAP, which share a layout, for one GPU. The
// mapping may have changed even though the wait for the page tables failed.
func (p *Process) changeMapping(req ioctl.Request, m *Memory, s *space) (done bool, err error) {
	var pin runtime.Pinner
	defer pin.Unpin()
	id := s.node.GPUID
	args := ioctl.MapMemoryToGPUArgs{Handle: m.handle, DeviceIDsArrayPtr: pinned(&pin, &id), NDevices: 1}
	err = call(p, req, &args)
	return err == nil || args.NSuccess == 1, err
}

// Free unmaps the memory and releases it. A GPU that still uses it faults.
func (m *Memory) Free() error {
	if m.isNil() {
		return errNilMemory
	}
	m.p.k.mu.Lock()
	defer m.p.k.mu.Unlock()
	if _, ok := m.p.memory[m]; !ok {
		return fmt.Errorf("free memory: %w", ErrClosed)
	}
	return m.free()
}

// Freed reports whether the memory has been given up: by Free, or with its [Range]
// or its [Process]. It never waits for the driver.
func (m *Memory) Freed() bool { return m == nil || m.freed.Load() }

// free undoes whichever steps were done, last first. If one fails, the memory
// stays with the process, whose Close goes on from there.
func (m *Memory) free() error {
	m.freed.Store(true)
	for len(m.mapped) > 0 {
		done, err := m.p.changeMapping(ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, m, m.mapped[0])
		if done {
			m.mapped = m.mapped[1:]
		}
		if err != nil {
			return err
		}
	}
	if m.allocated {
		if err := call(m.p, ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU, &ioctl.FreeMemoryOfGPUArgs{Handle: m.handle}); err != nil {
			return err
		}
		m.allocated = false
	}
	if m.unforked.size > 0 {
		giveToChildren(m.unforked.bytes())
		m.unforked = addresses{}
	}
	if err := m.p.release(&m.reserved); err != nil {
		return err
	}
	if m.within != nil {
		m.within.forget(m)
		m.within = nil
	}
	delete(m.p.memory, m)
	return nil
}

func roundUp[T int | uintptr](n, unit T) T { return (n + unit - 1) / unit * unit }
