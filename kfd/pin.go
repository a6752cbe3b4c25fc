package kfd

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"
)

// ErrUnsuitable is the error of pages that cannot be pinned, and of a file that
// cannot be imported.
var ErrUnsuitable = errors.New("unsuitable memory")

// Pin lets the GPU read and write every page that the slice mapped touches. The
// slice must come from mmap or from C, and be writable. Go's heap and variables are
// refused, since Go's runtime moves, drops and shares their pages.
//
// The GPU sees the pages at an address of their own, and [Memory.Bytes] returns
// them. The caller still owns the pages, and may unmap them only after
// [Memory.Free]. If they are unmapped earlier, a GPU that touches them faults, or
// reaches whatever is mapped there next. Until Free, a forked child does not inherit
// the pages that lie wholly in mapped, since copying them would stop the process's
// queues.
func (g *GPU) Pin(mapped []byte) (*Memory, error) {
	switch {
	case g.isNil():
		return nil, errNilGPU
	case g.p.caps.NoUserPointers:
		return nil, fmt.Errorf("pin memory: %w: %s cannot bear user pointers, which Linux has; copy through host memory instead", errors.ErrUnsupported, g.p.caps.Name)
	case len(mapped) == 0:
		return nil, fmt.Errorf("pin memory: %w: it is empty", ErrUnsuitable)
	case isGoMemory(&mapped[0]):
		return nil, fmt.Errorf("pin memory: %w: it belongs to Go's runtime; take the pages from syscall.Mmap, or allocate host memory", ErrUnsuitable)
	}
	start := uintptr(unsafe.Pointer(&mapped[0]))
	first := start - start%uintptr(pageSize)
	size := int(start-first) + len(mapped)
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.p.unlock()
	return g.newMemory(size, "the caller's pages", func(m *Memory) error {
		if err := m.reserve(); err != nil {
			return err
		}
		// HIP's flags for hipHostRegister.
		if _, err := m.allocate(userptr|executable|coherent|always, first); err != nil {
			return explainPin(err)
		}
		m.cpuAddr = first
		m.unforked = wholePages(start, len(mapped))
		keepFromChildren(m.unforked.bytes())
		return g.p.mapTo(m, g.space)
	})
}

// wholePages leaves out the pages that some bytes share with their neighbours,
// which may be C's heap.
func wholePages(start uintptr, size int) addresses {
	page := uintptr(pageSize)
	first, end := roundUp(start, page), (start+uintptr(size))/page*page
	return addresses{first, max(first, end) - first}
}

// isGoMemory asks the runtime, which takes a cleanup only for memory of its own.
func isGoMemory(p *byte) (known bool) {
	defer func() { known = recover() == nil }()
	runtime.AddCleanup(p, func(struct{}) {}, struct{}{}).Stop()
	return true
}

// explainPin follows init_user_pages, which faults every page in for writing.
func explainPin(err error) error {
	switch {
	case errors.Is(err, syscall.ENODEV):
		return fmt.Errorf("%w: the kernel was built without CONFIG_DRM_AMDGPU_USERPTR (%w)", errors.ErrUnsupported, err)
	case errors.Is(err, syscall.EPERM):
		return fmt.Errorf("%w: the kernel pins only writable pages; map them with PROT_READ|PROT_WRITE, and a file that must not change with MAP_PRIVATE (%w)", ErrUnsuitable, err)
	case errors.Is(err, syscall.EFAULT):
		return fmt.Errorf("%w: some page is not mapped, has PROT_NONE, lies past the end of its file, or is a device's, as a GPU's host memory is (%w)", ErrUnsuitable, err)
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%w: the pages are registered for SVM (%w)", ErrUnsuitable, err)
	}
	return err
}
