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
	"github.com/gokfd/gokfd/bench/internal/must"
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

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: client MEASURE CODE-OBJECT BATCHES LARGE-CODE-OBJECT")
	}
	ctx, batches := context.Background(), must.Get(strconv.Atoi(os.Args[3]))
	rt := must.Get(hsa.Open())
	defer func() { must.Do(rt.Close()) }()
	dev := must.Get(rt.DefaultDevice())
	s, x := must.Get(dev.NewStream()), must.Get(hsa.Alloc[float32](dev, items))

	var kernel *hsa.Kernel
	launch := func() { must.Do(s.Launch(kernel, hsa.Cover(items, 256), x, x, x, int32(items))) }
	drain := func() { must.Do(s.Sync(ctx)) }
	load := func(code []byte) {
		kernel = must.Get(must.Get(dev.Load(code)).Kernel("vec_add"))
		launch()
		drain()
	}
	load(must.Get(os.ReadFile(os.Args[2])))

	switch name := os.Args[1]; name {
	case "launch":
		measure(batches, warmUp, batch, func() {
			for range batch {
				launch()
			}
		}, drain)
	case "bindings":
		ks := must.Get(kernels.LoadKernels(dev))
		measure(batches, warmUp, batch, func() {
			for range batch {
				must.Do(ks.VecAdd(s, hsa.Cover(items, 256), x, x, x, int32(items)))
			}
		}, drain)
	case "stream", "streams":
		streams := []*hsa.Stream{s}
		if name == "streams" {
			streams = append(streams, must.Get(dev.NewStream()))
		}
		measureTogether(batches, len(streams), func(i int) {
			for range batch {
				must.Do(streams[i].Launch(kernel, hsa.Cover(items, 256), x, x, x, int32(items)))
			}
		}, func() { must.Do(dev.Sync(ctx)) })
	case "replay":
		seq := dev.NewSequence()
		for range steps {
			must.Get(seq.Add(kernel, hsa.Cover(items, 256), x, x, x, int32(items)))
		}
		measure(batches, warmUp, batch, func() {
			for range batch / steps {
				must.Do(s.Replay(seq))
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
				must.Do(must.Get(hsa.Alloc[byte](dev, size)).Free())
			}
		}, nil)
	case "load":
		code := must.Get(os.ReadFile(os.Args[4]))
		measure(1, 0, 1, func() { load(code) }, nil)
	case "upload":
		data, to := slices.Repeat([]byte{1}, uploadSize), must.Get(hsa.Alloc[byte](dev, uploadSize))
		measure(min(batches, 5), 1, 1, func() { must.Do(to.Upload(s, data)); drain() }, nil)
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
