package work

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestCrewWorksOnSeveralCoresAtOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	c := newCrew(256 << 20)
	defer c.dismiss()
	var meeting sync.WaitGroup // which ends only if each task has a goroutine
	meeting.Add(maxCrew)
	var last <-chan struct{}
	for range maxCrew {
		last = c.start(func() {
			meeting.Done()
			meeting.Wait()
		})
	}
	c.finish(last)
}

func TestDismissedCrewHasDoneEveryTask(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for _, bytes := range []int{1, windowSize, 1 << 30} {
		c := newCrew(bytes)
		var done atomic.Int32
		for range c.depth() {
			c.start(func() {
				runtime.Gosched()
				done.Add(1)
			})
		}
		c.dismiss()
		if int(done.Load()) != c.depth() {
			t.Errorf("%d of %d tasks are done, for %d bytes", done.Load(), c.depth(), bytes)
		}
	}
}
