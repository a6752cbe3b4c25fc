package work

import (
	"cmp"
	"container/heap"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// chores are what the host does once some work is over: free memory, pass on
// buffered text, record a time. No goroutine waits for them. They are done by
// the next call that synchronises, or that needs memory.
//
// A chore is filed under one fence at a time, in the lane of that fence's engine,
// so that finding those that are due takes no look at the others.
type chores struct {
	count atomic.Int64

	// mu guards the rest. It is held while chores run, so that what was due has
	// been done when run returns. A chore therefore never waits, calls neither the
	// driver nor a writer, and takes no queue's lock.
	mu    sync.Mutex
	lanes []*lane // none is empty
	added uint64
}

type chore struct {
	after []*fence  // the first is the one that it is filed under
	frees mem.Place // where it gives memory back, if anywhere
	do    func()
	order uint64
}

// A lane is a heap of the chores that wait for one engine, the earliest first.
type lane struct {
	engine *engine
	chores []*chore
}

func (l *lane) Len() int           { return len(l.chores) }
func (l *lane) Less(i, j int) bool { return l.chores[i].after[0].number < l.chores[j].after[0].number }
func (l *lane) Swap(i, j int)      { l.chores[i], l.chores[j] = l.chores[j], l.chores[i] }
func (l *lane) Push(c any)         { l.chores = append(l.chores, c.(*chore)) }

func (l *lane) Pop() any {
	last := len(l.chores) - 1
	c := l.chores[last]
	l.chores[last] = nil
	l.chores = l.chores[:last]
	return c
}

// add files a chore for when all the fences are over. There is at least one, and
// none is nil.
func (c *chores) add(frees mem.Place, do func(), after ...*fence) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.added++
	c.count.Add(1)
	c.file(&chore{after: after, frees: frees, do: do, order: c.added})
}

func (c *chores) file(ch *chore) {
	engine := ch.after[0].engine
	i := slices.IndexFunc(c.lanes, func(l *lane) bool { return l.engine == engine })
	if i < 0 {
		i = len(c.lanes)
		c.lanes = append(c.lanes, &lane{engine: engine})
	}
	heap.Push(c.lanes[i], ch)
}

// run does every chore that is due, in the order in which they were added.
func (c *chores) run() {
	if c.count.Load() != 0 {
		c.runDue()
	}
}

// runDue stands apart so that the usual case, with no chores, makes no call.
func (c *chores) runDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var due []*chore
	for ch := c.pop(); ch != nil; ch = c.pop() {
		ch.after = slices.DeleteFunc(ch.after, (*fence).over)
		if len(ch.after) == 0 {
			due = append(due, ch)
		} else {
			c.file(ch)
		}
	}
	slices.SortFunc(due, func(a, b *chore) int { return cmp.Compare(a.order, b.order) })
	for _, ch := range due {
		ch.do()
	}
	c.count.Add(-int64(len(due)))
}

// pop removes and returns a chore whose first fence is over, or returns nil.
func (c *chores) pop() *chore {
	for i, l := range c.lanes {
		if !l.chores[0].after[0].over() {
			continue
		}
		ch := heap.Pop(l).(*chore)
		if l.Len() == 0 {
			c.lanes = slices.Delete(c.lanes, i, i+1)
		}
		return ch
	}
	return nil
}

// awaitedFor returns the fences of the chores that would serve a shortage: a
// list for each engine, the earliest first.
func (c *chores) awaitedFor(short mem.Place) [][]*fence {
	byEngine := make(map[*engine][]*fence)
	c.mu.Lock()
	for _, l := range c.lanes {
		for _, ch := range l.chores {
			if !ch.frees.Serves(short) {
				continue
			}
			for _, f := range ch.after {
				byEngine[f.engine] = append(byEngine[f.engine], f)
			}
		}
	}
	c.mu.Unlock()
	var lists [][]*fence
	for _, fences := range byEngine {
		slices.SortFunc(fences, func(a, b *fence) int { return cmp.Compare(a.number, b.number) })
		lists = append(lists, fences)
	}
	return lists
}
