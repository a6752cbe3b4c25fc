package kfd

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"syscall"

	"github.com/gokfd/gokfd/internal/rawmem"
)

// addresses are a run of the process's. The zero value is none.
type addresses struct{ start, size uintptr }

func (a addresses) bytes() []byte { return rawmem.Slice[byte](a.start, int(a.size)) }

// reserve sets aside addresses for size bytes, and returns where those begin.
func (p *Process) reserve(size int) (addr uintptr, all addresses, err error) {
	// Aligning to the size lets the GPU use large pages. Reserving that much
	// more also leaves at least one page free after the end.
	align := min(1<<(bits.Len(uint(size))-1), hugePage)
	start, err := p.driver.Reserve(uintptr(size + align))
	if err != nil {
		return 0, addresses{}, fmt.Errorf("reserve addresses: %w", err)
	}
	return roundUp(start, uintptr(align)), addresses{start, uintptr(size + align)}, nil
}

func (p *Process) release(a *addresses) error {
	if a.size == 0 {
		return nil
	}
	if err := p.driver.Munmap(a.start, a.size); err != nil {
		return fmt.Errorf("munmap: %w", err)
	}
	*a = addresses{}
	return nil
}

// A Range is a run of addresses with no memory behind them, until [Range.Alloc] puts
// some there. A buffer in a Range can grow and shrink without moving.
//
// It comes from [Process.Reserve], and the zero value is not usable. Its [Process]
// owns it until [Range.Free]. It is safe for concurrent use.
type Range struct {
	p    *Process
	addr uintptr
	size int

	// The process lock guards these.
	reserved addresses
	pieces   []*Memory // by address
}

// Reserve returns a range of size bytes, rounded up to whole pages. It costs no
// memory. The process owns it until [Range.Free].
func (p *Process) Reserve(size int) (*Range, error) {
	if size <= 0 || uint64(size) >= maxAlloc {
		return nil, fmt.Errorf("reserve %d bytes: the size must be positive, and within a GPU's 128 TiB (%w)", size, syscall.EINVAL)
	}
	if err := p.lock(); err != nil {
		return nil, err
	}
	defer p.unlock()
	r := &Range{p: p, size: roundUp(size, pageSize)}
	var err error
	r.addr, r.reserved, err = p.reserve(r.size)
	if err != nil {
		return nil, err
	}
	p.ranges[r] = struct{}{}
	return r, nil
}

// Addr returns the range's first address.
func (r *Range) Addr() uint64 {
	if r.isNil() {
		return 0
	}
	return uint64(r.addr)
}

// Size returns the range's size in bytes.
func (r *Range) Size() int {
	if r.isNil() {
		return 0
	}
	return r.size
}

// Alloc is [GPU.AllocFlags] at an offset in the range, which is a multiple of the
// page size. Multiples of 2 MiB let the GPU use large pages. The memory is VRAM or
// GTT, and the CPU does not map it. Freeing it leaves its addresses to the range.
func (r *Range) Alloc(g *GPU, offset, size int, flags uint32) (*Memory, error) {
	if r.isNil() {
		return nil, errNilRange
	}
	if err := r.p.lock(); err != nil {
		return nil, err
	}
	defer r.p.unlock()
	if _, ok := r.p.ranges[r]; !ok {
		return nil, fmt.Errorf("range: %w", ErrClosed)
	}
	if err := r.checkPlace(g, offset, size, flags); err != nil {
		return nil, fmt.Errorf("allocate %d bytes at offset %d of a range of %d: %w (%w)", size, offset, r.size, err, syscall.EINVAL)
	}
	return g.newMemory(size, describeFlags(flags), func(m *Memory) error {
		m.addr, m.within = r.addr+uintptr(offset), r
		r.pieces = slices.Insert(r.pieces, r.firstAfter(m.addr), m)
		if _, err := m.allocate(flags, 0); err != nil {
			return err
		}
		return g.p.mapTo(m, g.space)
	})
}

func (r *Range) checkPlace(g *GPU, offset, size int, flags uint32) error {
	switch {
	case g == nil || g.p != r.p:
		return errors.New("the GPU is not of the range's process")
	case checkFlags(flags) != nil || flags&(vram|gtt) == 0:
		return fmt.Errorf("the flags %#x must have either VRAM or GTT", flags)
	case offset%pageSize != 0:
		return fmt.Errorf("the offset must be a multiple of %d", pageSize)
	case offset < 0 || size > r.size-offset:
		return errors.New("that is outside the range")
	}
	start := r.addr + uintptr(offset)
	next := r.firstAfter(start)
	if next < len(r.pieces) && size > 0 && r.pieces[next].addr < start+uintptr(size) {
		return fmt.Errorf("it overlaps the memory at offset %d", r.pieces[next].addr-r.addr)
	}
	return nil
}

// firstAfter returns the index of the first piece that ends after an address.
func (r *Range) firstAfter(addr uintptr) int {
	i, _ := slices.BinarySearchFunc(r.pieces, addr, func(m *Memory, addr uintptr) int {
		if m.addr+uintptr(m.size) <= addr {
			return -1
		}
		return 1
	})
	return i
}

func (r *Range) forget(m *Memory) {
	i := r.firstAfter(m.addr)
	r.pieces = slices.Delete(r.pieces, i, i+1)
}

// Free frees the memory that is still in the range, and then the addresses. A GPU
// that still uses them faults.
func (r *Range) Free() error {
	if r.isNil() {
		return errNilRange
	}
	r.p.k.mu.Lock()
	defer r.p.k.mu.Unlock()
	if _, ok := r.p.ranges[r]; !ok {
		return fmt.Errorf("free a range: %w", ErrClosed)
	}
	return r.free()
}

func (r *Range) free() error {
	for len(r.pieces) > 0 {
		if err := r.pieces[len(r.pieces)-1].free(); err != nil {
			return err
		}
	}
	if err := r.p.release(&r.reserved); err != nil {
		return err
	}
	delete(r.p.ranges, r)
	return nil
}
