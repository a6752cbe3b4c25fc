package mem

import (
	"math/bits"

	"github.com/gokfd/gokfd/kfd"
)

const (
	// slabSize is the GPU's large page, and what the kernel counts VRAM in.
	slabSize = 2 << 20
	// MaxSmall is the largest block that shares a slab. Sizes up to it fall into
	// four classes for each doubling.
	MaxSmall     = slabSize / 2
	smallClasses = 44
	// minBlockShift gives the alignment that HIP promises, 256 bytes.
	minBlockShift = 8
)

// A Role is what memory is for. It is no string, so that handing out a block
// writes no pointer.
type Role uint8

// The roles.
const (
	Buffer Role = iota
	Staging
	Code
	Heap
	PinnedPages
)

func (r Role) String() string {
	return [...]string{"buffer", "staging buffer", "code object", "heap of device malloc", "buffer over pinned pages"}[r]
}

// A region is one KFD allocation: a slab, or the memory of one block. Its pool's
// lock guards all but pool and memory.
type region struct {
	pool     *pool
	memory   *kfd.Memory
	blocks   []*Block
	cut      int  // bytes that blocks cover
	live     int  // blocks in use
	listed   bool // in the pool's emptied
	borrowed bool // the memory is not the pool's to free
}

// A Block is a piece of a slab, or a whole region.
type Block struct {
	region *region
	addr   uint64
	size   int
	class  int // of a small size, or one of those below

	// The pool's lock guards the rest.
	position int // in the free list of its class
	tenant   extent
}

const (
	largeClass   = -1 // a whole region, kept for reuse
	ownClass     = -2 // a whole region, released when freed
	watchedClass = -3 // a buffer between two margins, for the sanitizer
)

// classOf returns the class of a small size, and the size of its blocks.
func classOf(size int) (class, rounded int) {
	shift := max(bits.Len(uint(size-1))-3, minBlockShift)
	steps := (size-1)>>shift + 1
	return 4*(shift-minBlockShift) + steps - 1, steps << shift
}

func (r *region) cutBlock(size, class int) *Block {
	b := &Block{region: r, addr: r.memory.Addr() + uint64(r.cut), size: size, class: class}
	r.cut += size
	r.blocks = append(r.blocks, b)
	return b
}

// Put takes back a block that no GPU uses any more. It never waits: what no pool
// keeps goes to the driver in the background.
func (b *Block) Put() {
	p := b.region.pool
	surplus := p.put(b)
	if surplus {
		p.gpu.system.flushSoon()
	}
}

// putNow is Put for a caller that may call the driver.
func (b *Block) putNow() {
	p := b.region.pool
	surplus := p.put(b)
	if surplus {
		_ = p.gpu.system.flush()
	}
}
