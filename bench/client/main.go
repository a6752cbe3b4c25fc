//go:build linux

// Command client is gokfd's side of the benchmarks, and the twin of peers/hip.c:
//
//	client MEASURE CODE-OBJECT BATCHES LARGE-CODE-OBJECT
package main

import (
	"context"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/gokfd/gokfd/bench/internal/kernels"
	"github.com/gokfd/gokfd/hsa"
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
	if len(os.Args) > 1 && slices.Contains([]string{"launch", "bindings", "replay"}, os.Args[1]) {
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
	case "bindings":
		ks := must(kernels.LoadKernels(dev))
		measure(batches, warmUp, batch, func() {
			for range batch {
				check(ks.VecAdd(s, hsa.Cover(items, 256), x, x, x, int32(items)))
			}
		}, drain)
	case "stream", "streams":
		streams := []*hsa.Stream{s}
		if name == "streams" {
			streams = append(streams, must(dev.NewStream()))
		}
		measureTogether(batches, len(streams), func(i int) {
			for range batch {
				check(streams[i].Launch(kernel, hsa.Cover(items, 256), x, x, x, int32(items)))
			}
		}, func() { check(dev.Sync(ctx)) })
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
		measureEach(batches*steps, func() { launch(); drain() })
	case "small", "large":
		// A warm heap takes tens of thousands of small allocations.
		size, count := 4<<10, 10*batch
		if name == "large" {
			size, count = 64<<20, steps
		}
		measure(batches, warmUp, count, func() {
			for range count {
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
		measure(min(batches, 5), 1, 1, func() {
			var other sync.WaitGroup
			other.Go(func() { copy(to[:uploadSize/2], data) })
			copy(to[uploadSize/2:], data[uploadSize/2:])
			other.Wait()
		}, nil)
	default:
		log.Fatalf("no measure %q", name)
	}
}
