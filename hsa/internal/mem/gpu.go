package mem

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A GPU is the memory that is allocated through one GPU.
type GPU struct {
	system *System
	kfd    *kfd.GPU
	pools  [kfd.HostCoherent + 1]pool // by kfd.MemoryKind
	links  func() []topology.Link

	mu      sync.Mutex // guards mallocs
	mallocs map[uint64]*kfd.Memory
}

// NewGPU returns the memory of a GPU, to be added once that is open.
func (s *System) NewGPU(gpu *kfd.GPU) *GPU {
	g := &GPU{system: s, kfd: gpu, mallocs: make(map[uint64]*kfd.Memory)}
	g.links = sync.OnceValue(func() []topology.Link {
		links, _ := gpu.Info().Links() // a link that cannot be read is not used
		return links
	})
	for kind := range g.pools {
		g.pools[kind].init(g, kfd.MemoryKind(kind))
	}
	return g
}

// Add makes a GPU's memory part of the system.
func (s *System) Add(g *GPU) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gpus = append(s.gpus, g)
}

// System returns the system that the GPU belongs to.
func (g *GPU) System() *System { return g.system }

// CanAccess reports whether the topology lets g reach the device memory of peer.
func (g *GPU) CanAccess(peer *GPU) bool {
	node := peer.kfd.Info()
	return g == peer || slices.ContainsFunc(g.links(), func(l topology.Link) bool {
		carriesDMA := l.Flags&topology.LinkNoPeerDMA == 0
		reachesVRAM := l.Type == topology.LinkXGMI || node.LargeBAR
		return l.To == node.ID && carriesDMA && reachesVRAM
	})
}

// A Request describes the memory that [GPU.Get] is to return.
type Request struct {
	Size int
	Kind kfd.MemoryKind
	Role Role
}

// OnHost reports whether the memory is the host's.
func (r Request) OnHost() bool {
	return r.Kind == kfd.Host || r.Kind == kfd.HostCached || r.Kind == kfd.HostCoherent
}

// mayCacheHostWrites reports whether the memory is the host's, and is to be [Shared].
func (s *System) mayCacheHostWrites(r Request) bool {
	if r.Role != Buffer {
		return r.OnHost()
	}
	return r.Kind == kfd.HostCached || r.Kind == kfd.HostCoherent && s.StaleCoherent
}

// needsOwnPages reports whether the block must share its pages with nothing.
func (g *GPU) needsOwnPages(r Request) bool {
	return r.Role == Code || r.Role == Buffer && (g.system.guard || g.system.notes != nil)
}

// Cached returns a block if that takes no call of the driver, and otherwise nil.
func (g *GPU) Cached(r Request) *Block {
	if g.needsOwnPages(r) {
		return nil
	}
	return g.pools[r.Kind].cached(r)
}

// Get returns a block of at least the requested size, which must be positive.
func (g *GPU) Get(w Waiter, r Request) (*Block, error) {
	p := &g.pools[r.Kind]
	var block *Block
	get := func() (err error) {
		if g.needsOwnPages(r) {
			block, err = p.getOwn(r)
		} else {
			block, err = p.get(r)
		}
		return err
	}
	err := g.system.Retry(w, Place{GPU: g, Host: r.OnHost()}, get, func() { block.Put() })
	if err != nil {
		return nil, err
	}
	return block, nil
}

// Regions returns how many of the driver's allocations of a kind the pools hold.
func (g *GPU) Regions(kind kfd.MemoryKind) int {
	p := &g.pools[kind]
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.regions)
}

// CountMapping takes from the process's budget of mappings, as [GPU.Raw] does, for
// memory that a layer below allocates itself.
func CountMapping() error { return mappings.spend() }

// Raw allocates memory that no pool keeps, for a queue. The caller frees it, and
// calls Raw within [System.Retry].
func (g *GPU) Raw(size int, kind kfd.MemoryKind) (*kfd.Memory, error) {
	if err := mappings.spend(); err != nil {
		return nil, err
	}
	return g.kfd.Alloc(size, kind)
}

// Scratch is [GPU.Raw] for scratch. A queue that is refused asks for less, and
// so runs fewer waves, so the pools are emptied before the first refusal.
func (g *GPU) Scratch(size int) (*kfd.Memory, error) {
	m, err := g.Raw(size, kfd.Scratch)
	if !IsShortage(err) {
		return m, err
	}
	_ = g.emptyPools() // only the next try matters
	return g.Raw(size, kfd.Scratch)
}

// Malloc backs device malloc, and returns 0 when memory is short.
func (g *GPU) Malloc(w Waiter, size uint64) (addr uint64) {
	var m *kfd.Memory
	alloc := func() (err error) {
		m, err = g.Raw(int(size), kfd.Device)
		return err
	}
	if err := g.system.Retry(w, Place{GPU: g}, alloc, func() { _ = m.Free() }); err != nil {
		return 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.mallocs[m.Addr()] = m
	return m.Addr()
}

// FreeMalloc releases what [GPU.Malloc] returned. The address comes from a kernel.
func (g *GPU) FreeMalloc(addr uint64) error {
	g.mu.Lock()
	m := g.mallocs[addr]
	delete(g.mallocs, addr)
	g.mu.Unlock()
	if m == nil {
		return fmt.Errorf("free of %#x, which malloc did not return", addr)
	}
	return m.Free()
}

// Available estimates the bytes of VRAM that are free, or kept by the pools.
func (g *GPU) Available() (uint64, error) {
	g.system.holder.Collect()
	_ = g.system.flush() // what the driver keeps is not available
	free, err := g.kfd.AvailableMemory()
	if err != nil {
		return 0, err
	}
	for _, kind := range []kfd.MemoryKind{kfd.Device, kfd.DeviceFineGrained, kfd.DeviceMapped} {
		free += g.pools[kind].idleBytes()
	}
	return free, nil
}

// Trim gives all that the GPU keeps for reuse back to the driver.
func (g *GPU) Trim() error {
	return errors.Join(g.system.holder.ReleaseQueues(g), g.emptyPools())
}

func (g *GPU) emptyPools() error {
	g.system.holder.Collect()
	for i := range g.pools {
		g.pools[i].empty()
	}
	return g.system.flush()
}
