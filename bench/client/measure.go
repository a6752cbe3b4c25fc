//go:build linux

package main

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/bench/internal/must"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// kfd takes two requests that only kfdsim's null device answers.
var kfd = must.Get(ioctl.System().Open(ioctl.KFDPath))

func hold(still uint32) { _ = ioctl.Call(ioctl.System(), kfd, simhook.HoldRequest, &still) }

func ioctlCount() (n uint64) {
	_ = ioctl.Call(ioctl.System(), kfd, simhook.IoctlCountRequest, &n)
	return n
}

// measure is that of peers/measure.h, and also prints the heap allocations.
func measure(batches, warmUp, operations int, run, drain func()) {
	origin := time.Now()
	now := func() time.Duration {
		if drain == nil {
			return time.Since(origin)
		}
		var t unix.Timespec
		must.Do(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t))
		return time.Duration(t.Nano())
	}

	times, ioctls := make([]time.Duration, batches), make([]uint64, batches)
	for i := -warmUp; i < batches; i++ {
		heldFor(drain, func() {
			ioctlsBefore := ioctlCount()
			start := now()
			run()
			end := now()
			if i >= 0 {
				times[i], ioctls[i] = end-start, ioctlCount()-ioctlsBefore
			}
		})
	}
	allocations := countAllocations(min(batches, 5), run, drain)
	fmt.Println(median(times)/float64(operations), median(ioctls)/float64(operations), median(allocations)/float64(operations))
}

// heldFor calls queue with the packet processor held still, and then drain. With no
// drain it only calls queue.
func heldFor(drain, queue func()) {
	if drain == nil {
		queue()
		return
	}
	hold(1)
	queue()
	hold(0)
	drain()
}

// countAllocations runs batches of its own. Reading the count stops and restarts every
// thread, which would slow a timed batch, and the peers do nothing of the kind.
func countAllocations(batches int, run, drain func()) []uint64 {
	counts := make([]uint64, batches)
	var before, after runtime.MemStats
	for i := range counts {
		heldFor(drain, func() {
			runtime.ReadMemStats(&before)
			run()
			runtime.ReadMemStats(&after)
		})
		counts[i] = after.Mallocs - before.Mallocs
	}
	return counts
}

// measureTogether has some goroutines each queue a batch at the same moment, with the
// packet processor held still. It prints the wall-clock time for each operation of them all.
func measureTogether(batches, goroutines int, run func(goroutine int), drain func()) {
	times := make([]time.Duration, batches)
	for i := -warmUp; i < batches; i++ {
		hold(1)
		elapsed := timeTogether(goroutines, run)
		if i >= 0 {
			times[i] = elapsed
		}
		hold(0)
		drain()
	}
	fmt.Println(median(times)/float64(goroutines*batch), 0)
}

// timeTogether spins at the start and the end, since waking a thread takes as long as a batch.
func timeTogether(goroutines int, run func(goroutine int)) time.Duration {
	var ready, done atomic.Int32
	meet := func(count *atomic.Int32) {
		count.Add(1)
		for int(count.Load()) < goroutines {
		}
	}
	for i := 1; i < goroutines; i++ {
		go func() {
			meet(&ready)
			run(i)
			done.Add(1)
		}()
	}
	meet(&ready)
	start := time.Now()
	run(0)
	meet(&done)
	return time.Since(start)
}

// measureEach is measure_each of peers/measure.h.
func measureEach(count int, run func()) {
	for range batch {
		run()
	}
	times, origin, before := make([]time.Duration, count), time.Now(), ioctlCount()
	for i := range times {
		start := time.Since(origin)
		run()
		times[i] = time.Since(origin) - start
	}
	calls := ioctlCount() - before
	fmt.Println(median(times), float64(calls)/float64(count))
}

func median[T time.Duration | uint64](values []T) float64 {
	slices.Sort(values)
	return float64(values[len(values)/2])
}
