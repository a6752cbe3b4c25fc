package isa

import (
	"bytes"
	"errors"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A block is straight-line code, compiled. Only its last step may change the
// program counter or the wave's state.
type block struct {
	start, end uint64
	steps      []step
	sites      []site    // one for each step
	names      []string  // of all instructions: some need no step
	count      int       // of instructions
	next       [2]*block // the blocks that last followed it

	code    []byte // that it was compiled from; nil if it ends in an error
	checked uint64 // the last dispatch that found that code in memory
}

type site struct {
	pc   uint64
	name string
}

// In instructions.
const (
	maxBlock  = 256
	maxCached = 1 << 16 // from one dispatch to the next
	maxInUse  = 1 << 18 // within a dispatch
)

// A dialect is all that compiled code depends on, besides its bytes and their address.
type dialect struct {
	target                   string
	sramECC                  bool
	lanes, vgprs, firstAccum int
	checked                  bool
}

// A codeCache keeps blocks from one dispatch to the next: compiling an
// instruction takes as long as running it a hundred times.
type codeCache struct {
	dialects  map[dialect]map[uint64]*block
	constants map[uint32]*vec
	compiled  int // instructions

	dispatch uint64 // counts from 1
	blocks   map[uint64]*block
	used     []*block // by this dispatch
}

// open begins a dispatch.
func (c *codeCache) open(d dialect) {
	if c.dialects == nil || c.compiled > maxCached {
		*c = codeCache{dialects: map[dialect]map[uint64]*block{}, constants: map[uint32]*vec{}}
	}
	if c.dialects[d] == nil {
		c.dialects[d] = map[uint64]*block{}
	}
	c.dispatch++
	c.blocks, c.used = c.dialects[d], c.used[:0]
}

// dropCode empties the cache within a dispatch. A wave that has jumped into
// gigabytes of zeros, which are valid instructions, would fill the host's memory.
func (c *core) dropCode() {
	c.report()
	c.executed, c.compiled, c.used = 0, 0, nil
	for _, blocks := range c.dialects {
		clear(blocks)
	}
	clear(c.constants)
}

func (c *core) follow(b *block, pc uint64) *block {
	next := &b.next[bit(pc != b.end)]
	if *next == nil || (*next).start != pc || (*next).checked != c.dispatch {
		*next = c.blockAt(pc)
	}
	return *next
}

func (c *core) blockAt(pc uint64) *block {
	b := c.blocks[pc]
	if b != nil && b.checked == c.dispatch {
		return b
	}
	if c.compiled > c.codeLimit() {
		c.dropCode()
		b = nil
	}
	if b == nil || !c.stillThere(b) {
		b = c.compileBlock(pc)
		c.blocks[pc] = b
	}
	b.checked = c.dispatch
	c.used = append(c.used, b)
	return b
}

// stillThere reports whether memory holds a block's code. It reads no page
// that compiling the block anew would not.
func (c *core) stillThere(b *block) (same bool) {
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case abort: // compiling will meet the fault again
			same = false
		default:
			panic(r)
		}
	}()
	for at, code := b.start, b.code; len(code) > 0; {
		n := min(len(code), int(pageSize-at%pageSize))
		now := c.bounce(n)
		c.read(at, now, Fetch)
		if !bytes.Equal(now, code[:n]) {
			return false
		}
		at, code = at+uint64(n), code[n:]
	}
	return b.code != nil
}

func (c *core) compileBlock(pc uint64) *block {
	b := &block{start: pc, end: pc}
	for last := false; !last && b.count < maxBlock; b.count++ {
		at := b.end
		var run step
		var name string
		run, name, last = c.translate(b)
		if run != nil {
			b.steps, b.sites = append(b.steps, run), append(b.sites, site{at, name})
		}
	}
	c.compiled += b.count
	return b
}

// translate compiles the instruction at the end of a block, and extends the
// block over it. One that cannot run becomes a step that says why, so that
// the error comes only if a wave gets there.
func (c *core) translate(b *block) (run step, name string, last bool) {
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case abort, exception:
			run, last, b.code = func(*wave) { panic(r) }, true, nil
		default:
			panic(r)
		}
	}()
	in, code := c.fetch(b.end)
	b.code = append(b.code, code...)
	b.end += uint64(in.Size)
	name = in.Name
	run, last = c.compile(in, b.end)
	b.names = append(b.names, name)
	if in.Second != nil {
		b.names = append(b.names, in.Second.Name)
	}
	return run, name, last
}

// fetch reads beyond a window only if the instruction needs it: the next page may be unmapped.
func (c *core) fetch(pc uint64) (*asm.Inst, []byte) {
	for size := max(min(len(c.from(pc, Fetch)), asm.MaxSize), 4); ; size += 4 {
		code := c.bounce(size)
		c.read(pc, code, Fetch)
		in, err := c.set.Decode(code, c.lanes == 64)
		if err == nil {
			return in, code[:in.Size]
		}
		if !errors.Is(err, asm.ErrTruncated) {
			panic(illegalInstruction)
		}
	}
}
