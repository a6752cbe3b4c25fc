//go:build linux

// Command client is gokfd's side of the benchmarks, and the twin of peers/hip.c:
//
//	client MEASURE CODE-OBJECT BATCHES LARGE-CODE-OBJECT
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

const (
	batch      = 1000
	steps      = 100
	warmUp     = 5
	uploadSize = 256 << 20
)

var items = 1000 // not a constant, which Go would box for free

// The thread's clock and strace both follow the main thread.
func init() {
	if len(os.Args) > 1 && (os.Args[1] == "launch" || os.Args[1] == "replay") {
		runtime.LockOSThread()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: client MEASURE CODE-OBJECT BATCHES LARGE-CODE-OBJECT")
	}
	ctx, batches := context.Background(), must(strconv.Atoi(os.Args[3]))
	rt := must(hsa.Open())
	defer func() { check(rt.Close()) }()
	dev := must(rt.DefaultDevice())
	s, x := must(dev.NewStream()), must(hsa.Alloc[float32](dev, items))

	var kernel *hsa.Kernel
	launch := func() { check(s.Launch(kernel, hsa.Cover(items, 256), x, x, x, int32(items))) }
	drain := func() { check(s.Sync(ctx)) }
	load := func(code []byte) {
		kernel = must(must(dev.Load(code)).Kernel("vec_add"))
		launch()
		drain()
	}
	load(must(os.ReadFile(os.Args[2])))

	switch name := os.Args[1]; name {
	case "launch":
		measure(batches, warmUp, batch, func() {
			for range batch {
				launch()
			}
		}, drain)
	case "replay":
		seq := dev.NewSequence()
		for range steps {
			must(seq.Add(kernel, hsa.Cover(items, 256), x, x, x, int32(items)))
		}
		measure(batches, warmUp, batch, func() {
			for range batch / steps {
				check(s.Replay(seq))
			}
		}, drain)
	case "wait":
		measure(batches, warmUp, steps, func() {
			for range steps {
				launch()
				drain()
			}
		}, nil)
	case "small", "large":
		size := map[string]int{"small": 4 << 10, "large": 64 << 20}[name]
		measure(batches, warmUp, steps, func() {
			for range steps {
				check(must(hsa.Alloc[byte](dev, size)).Free())
			}
		}, nil)
	case "load":
		code := must(os.ReadFile(os.Args[4]))
		measure(1, 0, 1, func() { load(code) }, nil)
	case "upload":
		data, to := slices.Repeat([]byte{1}, uploadSize), must(hsa.Alloc[byte](dev, uploadSize))
		measure(min(batches, 5), 1, 1, func() { check(to.Upload(s, data)); drain() }, nil)
	case "copy":
		data, to := slices.Repeat([]byte{1}, uploadSize), make([]byte, uploadSize)
		measure(min(batches, 5), 1, 1, func() { copy(to, data) }, nil)
	default:
		log.Fatalf("no measure %q", name)
	}
}

// measure is that of peers/measure.h, and also prints the heap allocations.
func measure(batches, warmUp, operations int, run, drain func()) {
	driver := ioctl.System()
	kfd := must(driver.Open(ioctl.KFDPath))
	var word uint32
	var count uint64
	// A real kernel refuses these two requests.
	hold := func(still uint32) {
		word = still
		_ = ioctl.Call(driver, kfd, simhook.HoldRequest, &word)
	}
	ioctlCount := func() uint64 {
		_ = ioctl.Call(driver, kfd, simhook.IoctlCountRequest, &count)
		return count
	}
	var stats runtime.MemStats
	allocationCount := func() uint64 {
		runtime.ReadMemStats(&stats)
		return stats.Mallocs
	}
	origin := time.Now()
	now := func() time.Duration {
		if drain == nil {
			return time.Since(origin)
		}
		var t unix.Timespec
		check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t))
		return time.Duration(t.Nano())
	}

	times, ioctls, allocations := make([]time.Duration, batches), make([]uint64, batches), make([]uint64, batches)
	for i := -warmUp; i < batches; i++ {
		if drain != nil {
			hold(1)
		}
		ioctlsBefore, allocationsBefore := ioctlCount(), allocationCount()
		start := now()
		run()
		end := now()
		if i >= 0 {
			times[i], allocations[i], ioctls[i] = end-start, allocationCount()-allocationsBefore, ioctlCount()-ioctlsBefore
		}
		if drain != nil {
			hold(0)
			drain()
		}
	}
	fmt.Println(median(times)/float64(operations), median(ioctls)/float64(operations), median(allocations)/float64(operations))
}

func median[T time.Duration | uint64](values []T) float64 {
	slices.Sort(values)
	return float64(values[len(values)/2])
}
