package work

import (
	"runtime"
	"sync"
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

func (t task) run() {
	t.do()
	close(t.done)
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
		t.run()
	}
}

// start has somebody call do, and returns what [crew.finish] takes.
func (c *crew) start(do func()) (done <-chan struct{}) {
	if len(c.tasks) == cap(c.tasks) {
		do()
		return nil
	}
	t := task{do, make(chan struct{})}
	c.tasks <- t
	return t.done
}

// finish lends a hand until some tasks are done.
func (c *crew) finish(tasks ...<-chan struct{}) {
	for _, done := range tasks {
		for !isDone(done) {
			select {
			case <-done:
			case t := <-c.tasks:
				t.run()
			}
		}
	}
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return done == nil
	}
}

// dismiss returns once every task is done.
func (c *crew) dismiss() {
	if c.tasks != nil {
		close(c.tasks)
		c.work()
		c.helpers.Wait()
	}
}
