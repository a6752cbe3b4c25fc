package mem

import (
	"fmt"
	"math"
	"runtime"
	"strings"

	"github.com/gokfd/gokfd/internal/simnote"
)

// Under a simulator that sanitizes, each buffer is watched. It lies between two
// margins, so that a stray access harms nothing and belongs to no other buffer, and
// once it is freed its addresses stay out of use for a while.
const (
	margin         = 64 << 10
	maxQuarantined = 1024 // buffers of a pool
)

// Notes returns the simulator's listener, which is nil unless it sanitizes.
func (s *System) Notes() simnote.Listener { return s.notes }

// getWatched must run on the goroutine of the user's call.
func (p *pool) getWatched(r Request) (*Block, error) {
	system := p.gpu.system
	m, err := p.gpu.Raw(min(r.Size, math.MaxInt-2*margin)+2*margin, p.kind) // the driver refuses that much
	if err != nil {
		return nil, err
	}
	offset := margin
	if system.guard {
		offset = m.Size() - r.Size
	}
	system.notes.Buffer(m.Addr()+uint64(offset), r.Size, byUser("allocated"))

	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.addRegion(m).cutBlock(r.Size, watchedClass)
	b.addr += uint64(offset)
	return b.occupy(r), nil
}

// NoteFreed tells a simulator that sanitizes that only the work queued so far may
// use the allocation.
func (a *Allocation) NoteFreed() {
	if notes := a.gpu.system.notes; notes != nil && a.block != nil && a.block.class == watchedClass {
		notes.Free(a.block.addr, byUser("freed"))
	}
}

// byUser adds to a verb the place of the user's call on this goroutine, and that of
// its caller, since the first is often in a helper.
func byUser(verb string) string {
	const hsa = "github.com/gokfd/gokfd/hsa"
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	clause, links := verb, []string{" at", ", called from"}
	for more := true; more && len(links) > 0; {
		var f runtime.Frame
		f, more = frames.Next()
		in := func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) }
		if !in(hsa+".") && !in(hsa+"/internal/") && !in("runtime.") && !in("testing.") {
			clause += fmt.Sprintf("%s %s:%d", links[0], f.File, f.Line)
			links = links[1:]
		}
	}
	return clause
}

// A quarantine holds watched blocks that have been freed.
type quarantine struct {
	blocks []*Block // oldest first
	bytes  int
}

func (q *quarantine) add(b *Block) {
	q.blocks = append(q.blocks, b)
	q.bytes += b.region.memory.Size()
}

// endQuarantine drops the oldest blocks until at most limit bytes are left, and
// reports whether there were any. It is called with p.mu held.
func (p *pool) endQuarantine(limit int) (surplus bool) {
	q := &p.quarantine
	for q.bytes > limit || len(q.blocks) > maxQuarantined {
		oldest := q.blocks[0]
		q.blocks = q.blocks[1:]
		q.bytes -= oldest.region.memory.Size()
		p.remember(oldest)
		p.drop(oldest.region)
		surplus = true
	}
	return surplus
}
