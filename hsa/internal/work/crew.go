package work

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// A crew is the goroutines that move one transfer between Go's memory and its
// chunks. The caller is one of them. One core copies about 14 GB/s, and a PCIe 5
// link carries four times that.
type crew struct {
	size int
	// staging is how many bytes a download may have in chunks. The crew works on
	// up to half of them, and the GPU on the rest.
	staging int
	tasks   chan task // nil if there is only one
	helpers sync.WaitGroup
	fault   atomic.Pointer[any] // the first panic of a task
}

const (
	maxCrew    = 4
	maxStaging = 4 * maxCrew * chunkSize // for each, a task in hand and one to come
	maxTasks   = 2 * maxBatch / streamingCopy
)

type task struct {
	do   func()
	done chan struct{}
}

// run keeps a panic for [crew.dismiss], since a queue may be waiting for the task.
// The slice can be a mapped file that has shrunk.
func (c *crew) run(t task) {
	defer close(t.done)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			c.fault.CompareAndSwap(nil, new(fault))
		}
	}()
	t.do()
}

// newCrew returns a crew for a transfer of so many bytes, which must be dismissed.
func newCrew(bytes int) *crew {
	c := &crew{size: 1, staging: min(max(bytes/4, windowSize), maxStaging)}
	if bytes > chunkSize {
		c.tasks = make(chan task, maxTasks)
	}
	if bytes >= windowSize {
		c.size = min(runtime.GOMAXPROCS(0), c.staging/chunkSize/2, maxCrew)
	}
	for range c.size - 1 {
		c.helpers.Go(c.work)
	}
	return c
}

// depth returns how many of a download's tasks are worth having under way.
func (c *crew) depth() int {
	if c.size == 1 {
		return 1
	}
	return c.staging / chunkSize / 2
}

func (c *crew) work() {
	for t := range c.tasks {
		c.run(t)
	}
}

// start has somebody call do, and returns what [crew.finish] takes.
func (c *crew) start(do func()) (done <-chan struct{}) {
	t := task{do, make(chan struct{})}
	select {
	case c.tasks <- t:
	default:
		c.run(t)
	}
	return t.done
}

// finish lends a hand until some tasks are done.
func (c *crew) finish(tasks ...<-chan struct{}) {
	for _, done := range tasks {
		for !isDone(done) {
			select {
			case <-done:
			case t := <-c.tasks:
				c.run(t)
			}
		}
	}
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// dismiss returns once every task is done, or then panics if one of them did.
func (c *crew) dismiss() {
	if c.tasks != nil {
		close(c.tasks)
		c.work()
		c.helpers.Wait()
	}
	if fault := c.fault.Load(); fault != nil {
		panic(*fault)
	}
}
