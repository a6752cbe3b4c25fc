package hsa

import (
	"errors"
	"math"
	"math/bits"
	"os"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/kfd"
)

const (
	// slabSize is the GPU's large page, and what the kernel counts VRAM in.
	slabSize = 2 << 20
	// Sizes from minBlock to maxSmall fall into four classes for each doubling,
	// and share slabs. minBlock is the alignment that HIP promises.
	minBlock     = 256
	maxSmall     = slabSize / 2
	smallClasses = 44
	// maxIdle bounds the large blocks that a pool keeps for reuse.
	maxIdle = 1 << 30
	// maxDeparted is how many released buffers a fault's report remembers.
	maxDeparted = 64
)

// A pool hands out one kind of a device's memory, and keeps what comes back, so
// that a steady state makes no ioctl.
type pool struct {
	dev  *Device
	kind kfd.MemoryKind

	mu       sync.Mutex // guards the rest, and the pool's regions and blocks
	regions  map[*region]struct{}
	slab     *region // the one being cut up
	small    [smallClasses][]*block
	large    []*block // oldest first
	idle     int      // bytes in small and large
	departed []extent
}

// A region is one KFD allocation.
type region struct {
	pool   *pool
	memory *kfd.Memory
	blocks []*block
	cut    int // bytes
	live   int // blocks in use
}

// A block is a piece of a slab, or a whole region.
type block struct {
	region *region
	addr   uint64
	size   int
	class  int // an index into small, or one of those below
	tenant extent
}

const (
	largeClass = -1 // a whole region, kept for reuse
	ownClass   = -2 // a whole region, released when freed
)

// A role is what memory is for. It is no string, so that handing out a block
// writes no pointer.
type role uint8

const (
	asBuffer role = iota
	asStaging
	asCode
	asHeap
)

func (r role) String() string {
	return [...]string{"buffer", "staging buffer", "code object", "heap of device malloc"}[r]
}

// An extent is what a block holds or last held, for the report of a fault.
type extent struct {
	addr  uint64
	size  int
	what  role
	freed bool
}

func (p *pool) init(d *Device, kind kfd.MemoryKind) {
	p.dev, p.kind, p.regions = d, kind, make(map[*region]struct{})
}

// classOf returns the class of a small size, and the size of its blocks.
func classOf(size int) (class, rounded int) {
	const minShift = 8
	shift := max(bits.Len(uint(size-1))-3, minShift)
	steps := (size-1)>>shift + 1
	return 4*(shift-minShift) + steps - 1, steps << shift
}

// get returns a block of at least size bytes.
func (p *pool) get(size int, what role) (*block, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, err := p.find(size)
	if err == nil {
		b.region.live++
		b.tenant = extent{addr: b.addr, size: size, what: what}
	}
	return b, err
}

func (p *pool) find(size int) (*block, error) {
	if size > maxSmall {
		if size < math.MaxInt-slabSize {
			size = (size + slabSize - 1) &^ (slabSize - 1)
		}
		for i, b := range slices.Backward(p.large) {
			if b.size == size {
				p.large, p.idle = slices.Delete(p.large, i, i+1), p.idle-size
				return b, nil
			}
		}
		return p.whole(size, largeClass)
	}
	class, size := classOf(size)
	if n := len(p.small[class]); n > 0 {
		b := p.small[class][n-1]
		p.small[class], p.idle = p.small[class][:n-1], p.idle-size
		return b, nil
	}
	if p.slab == nil || p.slab.cut+size > slabSize {
		if err := p.nextSlab(); err != nil {
			return nil, err
		}
	}
	return p.slab.take(size, class), nil
}

// nextSlab cuts up an empty slab anew if there is one, so that memory can move
// between classes.
func (p *pool) nextSlab() (err error) {
	if p.idle >= maxSmall {
		for r := range p.regions {
			if r.live == 0 && r.isSlab() {
				p.forget(r)
				p.slab = r
				return nil
			}
		}
	}
	r, err := p.newRegion(slabSize)
	if err == nil {
		p.slab = r
	}
	return err
}

// getOwn returns memory that shares its pages with nothing, and ends where
// they end, so that an overrun faults.
func (p *pool) getOwn(size int, what role) (*block, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, err := p.whole(size, ownClass)
	if err == nil {
		b.addr += uint64(b.region.memory.Size() - size)
		b.region.live++
		b.tenant = extent{addr: b.addr, size: size, what: what}
	}
	return b, err
}

func (p *pool) whole(size, class int) (*block, error) {
	r, err := p.newRegion(size)
	if err != nil {
		return nil, err
	}
	return r.take(size, class), nil
}

func (p *pool) newRegion(size int) (*region, error) {
	m, err := p.dev.gpu.Alloc(size, p.kind)
	if err != nil {
		return nil, err
	}
	r := &region{pool: p, memory: m}
	p.regions[r] = struct{}{}
	return r, nil
}

func (r *region) take(size, class int) *block {
	b := &block{region: r, addr: r.memory.Addr() + uint64(r.cut), size: size, class: class}
	r.cut += size
	r.blocks = append(r.blocks, b)
	return b
}

func (r *region) isSlab() bool { return len(r.blocks) == 0 || r.blocks[0].class >= 0 }

// put takes back a block that no GPU uses any more.
func (b *block) put() {
	p := b.region.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	b.region.live--
	b.tenant.freed = true
	// What the driver refuses to release here, it is asked for again by Close.
	switch b.class {
	case ownClass:
		_ = p.drop(b.region)
	case largeClass:
		p.large, p.idle = append(p.large, b), p.idle+b.size
		for limit := int(min(maxIdle, p.dev.node.VRAM/4)); p.idle > limit && len(p.large) > 0; {
			_ = p.drop(p.large[0].region)
		}
	default:
		p.small[b.class], p.idle = append(p.small[b.class], b), p.idle+b.size
	}
}

// forget takes the blocks of an unused region off the free lists.
func (p *pool) forget(r *region) {
	var swept [smallClasses]bool
	inRegion := func(b *block) bool { return b.region == r }
	for _, b := range r.blocks {
		switch {
		case b.class == largeClass:
			p.large = slices.DeleteFunc(p.large, inRegion)
		case b.class >= 0 && !swept[b.class]:
			p.small[b.class], swept[b.class] = slices.DeleteFunc(p.small[b.class], inRegion), true
		}
		if b.class != ownClass {
			p.idle -= b.size
		}
		p.departed = append(p.departed[max(0, len(p.departed)+1-maxDeparted):], b.tenant)
	}
	r.blocks, r.cut = nil, 0
}

func (p *pool) drop(r *region) error {
	p.forget(r)
	delete(p.regions, r)
	if p.slab == r {
		p.slab = nil
	}
	return r.memory.Free()
}

func (p *pool) trim() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for r := range p.regions {
		if r.live == 0 {
			errs = append(errs, p.drop(r))
		}
	}
	return errors.Join(errs...)
}

func (p *pool) idleBytes() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.idle
	if p.slab != nil {
		n += slabSize - p.slab.cut
	}
	return uint64(n)
}

// extents appends what the pool holds, and after it what it lately held.
func (p *pool) extents(list []extent) []extent {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range p.regions {
		for _, b := range r.blocks {
			list = append(list, b.tenant)
		}
	}
	for _, e := range slices.Backward(p.departed) {
		list = append(list, e)
	}
	return list
}

func wholePages(size int) int { return (size + os.Getpagesize() - 1) &^ (os.Getpagesize() - 1) }
