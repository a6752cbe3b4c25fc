package mem

import (
	"math"
	"sync"

	"github.com/gokfd/gokfd/kfd"
)

const (
	// maxKept bounds the large blocks that a pool keeps, and also its empty slabs.
	maxKept = 1 << 30
	// maxDeparted is how many released blocks a fault's report remembers.
	maxDeparted = 64
)

// A pool hands out one kind of a GPU's memory, and keeps what comes back, so
// that a steady state makes no ioctl.
type pool struct {
	gpu   *GPU
	kind  kfd.MemoryKind
	limit int // bytes, for largeBytes and for emptyBytes

	// growing is held while the driver makes a slab, so that goroutines that all
	// lack one get one between them.
	growing sync.Mutex

	mu         sync.Mutex // guards the rest, and the pool's regions and blocks
	regions    map[*region]struct{}
	slab       *region // the one being cut up
	small      [smallClasses][]*Block
	smallBytes int
	emptied    []*region // every slab with no block in use, and some that have one again
	emptyBytes int       // of the former
	large      []*Block  // oldest first
	largeBytes int
	departed   []extent
	quarantine quarantine
}

func (p *pool) init(g *GPU, kind kfd.MemoryKind) {
	p.gpu, p.kind = g, kind
	p.limit = int(min(maxKept, g.kfd.Info().VRAM/4))
	p.regions = make(map[*region]struct{})
}

// cached returns a block that the pool has, or nil. Like put, it defers nothing,
// since that shows in the time of an allocation.
func (p *pool) cached(r Request) *Block {
	var b *Block
	p.mu.Lock()
	if r.Size > MaxSmall {
		b = p.takeLarge(r)
	} else {
		b = p.takeSmall(r)
	}
	p.mu.Unlock()
	return b
}

// get is cached, with the driver's help if need be.
func (p *pool) get(r Request) (*Block, error) {
	if r.Size <= MaxSmall {
		return p.getSmall(r)
	}
	b := p.cached(r)
	if b != nil {
		return b, nil
	}
	return p.getWhole(r, wholeSlabs(r.Size), largeClass)
}

// getOwn returns memory that shares its pages with nothing, and ends where they
// end, so that an overrun faults.
func (p *pool) getOwn(r Request) (*Block, error) {
	if r.Role == Buffer && p.gpu.system.notes != nil {
		return p.getWatched(r)
	}
	return p.getWhole(r, r.Size, ownClass)
}

func (p *pool) getWhole(r Request, size, class int) (*Block, error) {
	m, err := p.gpu.Raw(size, p.kind)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.addRegion(m).cutBlock(size, class)
	b.addr += uint64(m.Size() - size)
	return b.occupy(r), nil
}

func (p *pool) getSmall(r Request) (*Block, error) {
	p.growing.Lock()
	defer p.growing.Unlock()
	b := p.cached(r)
	if b != nil {
		return b, nil
	}
	m, err := p.gpu.Raw(slabSize, p.kind)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.slab = p.addRegion(m)
		p.emptyBytes += slabSize
		return p.cutSmall(r), nil
	}
	if IsShortage(err) {
		// A slab that is partly in use cannot be given back, but its free blocks can serve.
		class, _ := classOf(r.Size)
		for ; class < smallClasses; class++ {
			if len(p.small[class]) > 0 {
				return p.popSmall(class, r), nil
			}
		}
	}
	return nil, err
}

func wholeSlabs(size int) int {
	if size >= math.MaxInt-slabSize {
		return size // which the driver refuses
	}
	return (size + slabSize - 1) &^ (slabSize - 1)
}

// The functions from here to put are called with p.mu held.

func (p *pool) addRegion(m *kfd.Memory) *region {
	r := &region{pool: p, memory: m}
	p.regions[r] = struct{}{}
	return r
}

func (b *Block) occupy(r Request) *Block {
	if b.class >= 0 && b.region.live == 0 {
		b.region.pool.emptyBytes -= slabSize
	}
	b.region.live++
	b.tenant = extent{addr: b.addr, size: r.Size, role: r.Role}
	return b
}

func (p *pool) takeLarge(r Request) *Block {
	size := wholeSlabs(r.Size)
	last := len(p.large) - 1
	for i := last; i >= 0; i-- {
		b := p.large[i]
		if b.size != size {
			continue
		}
		if i < last {
			copy(p.large[i:], p.large[i+1:])
		}
		p.large = p.large[:last]
		p.largeBytes -= size
		return b.occupy(r)
	}
	return nil
}

func (p *pool) takeSmall(r Request) *Block {
	class, size := classOf(r.Size)
	if len(p.small[class]) > 0 {
		return p.popSmall(class, r)
	}
	if p.slab != nil && p.slab.cut+size <= slabSize {
		return p.cutSmall(r)
	}
	// An empty slab is cut up anew, so that memory can move between classes.
	empty := p.popEmptySlab()
	if empty == nil {
		return nil
	}
	p.clearSlab(empty)
	p.slab = empty
	return p.cutSmall(r)
}

func (p *pool) cutSmall(r Request) *Block {
	class, size := classOf(r.Size)
	return p.slab.cutBlock(size, class).occupy(r)
}

func (p *pool) popSmall(class int, r Request) *Block {
	last := len(p.small[class]) - 1
	b := p.small[class][last]
	p.small[class] = p.small[class][:last]
	p.smallBytes -= b.size
	return b.occupy(r)
}

// popEmptySlab returns a slab with no block in use, or nil.
func (p *pool) popEmptySlab() *region {
	for len(p.emptied) > 0 {
		last := len(p.emptied) - 1
		slab := p.emptied[last]
		p.emptied = p.emptied[:last]
		slab.listed = false
		if slab.live == 0 {
			return slab
		}
	}
	return nil
}

// clearSlab takes the blocks of an empty slab off the free lists.
func (p *pool) clearSlab(slab *region) {
	for _, b := range slab.blocks {
		list := p.small[b.class]
		last := len(list) - 1
		list[b.position] = list[last]
		list[b.position].position = b.position
		list[last] = nil
		p.small[b.class] = list[:last]
		p.smallBytes -= b.size
		p.remember(b)
	}
	slab.blocks, slab.cut = nil, 0
}

func (p *pool) remember(b *Block) {
	if len(p.departed) == maxDeparted {
		p.departed = p.departed[1:]
	}
	p.departed = append(p.departed, b.tenant)
}

// drop makes a region surplus.
func (p *pool) drop(r *region) {
	delete(p.regions, r)
	if !r.borrowed {
		p.gpu.system.addSurplus(r.memory)
	}
}

// keepAtMost drops what exceeds a limit, and reports whether there was any.
func (p *pool) keepAtMost(limit int) (surplus bool) {
	for p.largeBytes > limit {
		oldest := p.large[0]
		p.large = p.large[1:]
		p.largeBytes -= oldest.size
		p.remember(oldest)
		p.drop(oldest.region)
		surplus = true
	}
	for p.emptyBytes > limit {
		slab := p.popEmptySlab()
		p.emptyBytes -= slabSize
		p.clearSlab(slab)
		p.drop(slab)
		if p.slab == slab {
			p.slab = nil
		}
		surplus = true
	}
	return surplus
}

// put takes a block back, and reports whether that has made memory surplus.
func (p *pool) put(b *Block) (surplus bool) {
	p.mu.Lock()
	surplus = p.takeBack(b)
	p.mu.Unlock()
	return surplus
}

// takeBack is called with p.mu held.
func (p *pool) takeBack(b *Block) (surplus bool) {
	b.region.live--
	b.tenant.freed = true
	switch b.class {
	case ownClass:
		p.remember(b)
		p.drop(b.region)
		return true
	case watchedClass:
		p.quarantine.add(b)
		return p.endQuarantine(p.limit)
	case largeClass:
		p.large = append(p.large, b)
		p.largeBytes += b.size
	default:
		p.putSmall(b)
	}
	return max(p.largeBytes, p.emptyBytes) > p.limit && p.keepAtMost(p.limit)
}

// putSmall is called with p.mu held.
func (p *pool) putSmall(b *Block) {
	b.position = len(p.small[b.class])
	p.small[b.class] = append(p.small[b.class], b)
	p.smallBytes += b.size
	slab := b.region
	if slab.live > 0 {
		return
	}
	p.emptyBytes += slabSize
	if !slab.listed {
		slab.listed = true
		p.emptied = append(p.emptied, slab)
	}
}

// empty makes all that the pool can give back surplus.
func (p *pool) empty() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepAtMost(0)
	p.endQuarantine(0)
}

func (p *pool) idleBytes() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.smallBytes + p.largeBytes + p.quarantine.bytes
	if p.slab != nil {
		idle += slabSize - p.slab.cut
	}
	return uint64(idle)
}
