package hsa

import (
	"slices"
	"sync"
	"sync/atomic"
)

// chores are what the host does once some work has finished: free memory, print
// buffered text, record a time. No goroutine waits for them. They are done by
// the next call that synchronises, or that needs memory.
type chores struct {
	count   atomic.Int32
	running sync.Mutex // so that, when run returns, what was due has been done

	mu      sync.Mutex // guards pending
	pending []chore
}

type chore struct {
	after []*fence
	do    func()
}

func (c chore) due() bool {
	return !slices.ContainsFunc(c.after, func(f *fence) bool { return !f.finished() })
}

func (c *chores) add(do func(), after ...*fence) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(c.pending, chore{after, do})
	c.count.Add(1)
}

// run does every chore that is due.
func (c *chores) run() {
	c.do(func() (due []chore) {
		c.pending = slices.DeleteFunc(c.pending, func(ch chore) bool {
			if !ch.due() {
				return false
			}
			due = append(due, ch)
			return true
		})
		return due
	})
}

// runOldest stops at the first chore that is not due, so that a long backlog
// costs nothing.
func (c *chores) runOldest() {
	if c.count.Load() == 0 {
		return
	}
	c.do(func() (due []chore) {
		for len(c.pending) > 0 && c.pending[0].due() {
			due = append(due, c.pending[0])
			c.pending[0], c.pending = chore{}, c.pending[1:]
		}
		return due
	})
}

func (c *chores) do(take func() []chore) {
	if c.count.Load() == 0 {
		return
	}
	c.running.Lock()
	defer c.running.Unlock()
	c.mu.Lock()
	due := take()
	c.mu.Unlock()
	for _, ch := range due {
		ch.do()
	}
	c.count.Add(-int32(len(due)))
}

// awaited returns the fences that the pending chores wait for.
func (c *chores) awaited() (fences []*fence) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.pending {
		fences = append(fences, ch.after...)
	}
	return fences
}
