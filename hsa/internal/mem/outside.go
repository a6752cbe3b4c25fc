package mem

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Source gives memory that no pool has made. It calls the driver.
type Source struct {
	NewVRAM int // the bytes that it allocates, if any

	get        func(*kfd.GPU) (*kfd.Memory, error)
	borrowed   bool // the memory stays its owner's
	exportable bool
}

// Wrapped is the source of memory that the user has made and will free.
func Wrapped(m *kfd.Memory) Source {
	mapTo := func(g *kfd.GPU) (*kfd.Memory, error) {
		err := m.MapTo(g)
		if errors.Is(err, syscall.EINVAL) {
			err = fmt.Errorf("%w: the kernel refuses the mapping: %w", ErrNoPeerAccess, err)
		}
		return m, err
	}
	return Source{get: mapTo, borrowed: true}
}

// Pinned is the source of the user's own pages.
func Pinned(mapped []byte) Source {
	return Source{get: func(g *kfd.GPU) (*kfd.Memory, error) { return g.Pin(mapped) }}
}

// Imported is the source of a dma-buf's memory.
func Imported(file *os.File) Source {
	return Source{get: func(g *kfd.GPU) (*kfd.Memory, error) { return g.Import(file) }, exportable: true}
}

// Exportable is the source of new device memory that can become a dma-buf.
func Exportable(size int) Source {
	alloc := func(g *kfd.GPU) (*kfd.Memory, error) {
		if err := g.Process().CheckExport(); err != nil {
			return nil, fmt.Errorf("allocate an exportable buffer: %w", err)
		}
		return g.Alloc(size, kfd.Device)
	}
	return Source{NewVRAM: size, get: alloc, exportable: true}
}

// Adopt starts a's life with all the memory from a source, which others than this
// runtime may read and write. Nothing else ever shares its pages, or reuses them.
func (g *GPU) Adopt(w Waiter, a *Allocation, source Source) (View, error) {
	var m *kfd.Memory
	get := func() (err error) {
		if err := mappings.spend(); err != nil {
			return err
		}
		m, err = source.get(g.kfd)
		return err
	}
	if err := g.system.Retry(w, Place{GPU: g, Host: source.NewVRAM == 0}, get, nil); err != nil {
		return View{}, err
	}
	r := Request{Size: m.Size(), Kind: kfd.Device, Role: Buffer}
	if m.Flags()&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM == 0 {
		r.Kind = kfd.Host
	}
	if m.Flags()&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR != 0 {
		r.Role = PinnedPages
	}
	view := a.Init(g, r, g.pools[r.Kind].adopt(m, r, source.borrowed))
	a.state.Store(Shared)
	if source.borrowed {
		a.state.Or(Borrowed)
	}
	a.exportable = source.exportable
	return view, nil
}

func (p *pool) adopt(m *kfd.Memory, r Request, borrowed bool) *Block {
	p.mu.Lock()
	defer p.mu.Unlock()
	region := p.addRegion(m)
	region.borrowed = borrowed
	return region.cutBlock(r.Size, ownClass).occupy(r)
}

// Memory returns the KFD allocation that holds a, which is not empty.
func (a *Allocation) Memory() *kfd.Memory { return a.block.region.memory }

// Mapped returns a view as the user's CPU code may see it, or nil. A module's mapping
// is only for its load: later stores would be neither flushed nor acquired.
func (v View) Mapped() []byte {
	if v.Alloc.block == nil || v.Alloc.role == Code {
		return nil
	}
	m := v.Alloc.Memory()
	pages := m.Bytes()
	if pages == nil {
		return nil
	}
	return pages[v.Addr-m.Addr():][:v.Size]
}
