//go:build linux || freebsd || darwin

package hsa_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/sim"
)

// A scaleCase prepares n items on a fresh runtime, and returns the part to time.
type scaleCase struct {
	name    string
	prepare func(r *rig, n int) (timed func())
	// runsKernels takes the simulator proper in the place of the null device.
	runsKernels bool
}

// benchmarkScale reports the cost of an item among 4,000 and among 40,000. Where
// time grows linearly, the two are alike. cpu-ns/item counts only the calling
// thread: a loaded machine disturbs it less, but it misses what the runtime does
// in the background.
func benchmarkScale(b *testing.B, cases []scaleCase) {
	for _, c := range cases {
		for _, n := range []int{4000, 40000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, n), func(b *testing.B) {
				var wall, cpu time.Duration
				for b.Loop() {
					moreWall, moreCPU := timeScaleCase(b, c, n)
					wall, cpu = wall+moreWall, cpu+moreCPU
				}
				b.ReportMetric(0, "ns/op") // it would count the preparation
				b.ReportMetric(float64(wall)/float64(b.N*n), "ns/item")
				b.ReportMetric(float64(cpu)/float64(b.N*n), "cpu-ns/item")
			})
		}
	}
}

func timeScaleCase(b *testing.B, c scaleCase, n int) (wall, cpu time.Duration) {
	m := simtest.New(b, sim.Config{Null: !c.runsKernels}, "gfx942,gfx942") // which have room for 40,000 large buffers
	defer m.Close()
	r := rigWith(b, m)
	defer func() { r.ok(r.rt.Close()) }()
	r.ctx = b.Context()
	timed := c.prepare(r, n)

	runtime.GC()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	start, cpuStart := time.Now(), threadCPU(b)
	timed()
	return time.Since(start), threadCPU(b) - cpuStart
}

func threadCPU(b *testing.B) time.Duration {
	var now unix.Timespec
	simtest.Must(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

func (r *rig) allocMany(n, bytes int) []*hsa.Buffer[byte] {
	buffers := make([]*hsa.Buffer[byte], n)
	for i := range buffers {
		var err error
		buffers[i], err = hsa.Alloc[byte](r.dev, bytes)
		r.ok(err)
	}
	return buffers
}

func freeAll[T interface{ Free() error }](r *rig, all []T) {
	for _, one := range all {
		r.ok(one.Free())
	}
}

func BenchmarkScaleBuffers(b *testing.B) {
	benchmarkScale(b, []scaleCase{
		{name: "alloc-free-small", prepare: func(r *rig, n int) func() {
			return func() { freeAll(r, r.allocMany(n, 4<<10)) }
		}},
		{name: "alloc-free-large", prepare: func(r *rig, n int) func() {
			return func() { freeAll(r, r.allocMany(n, 2<<20)) }
		}},
		{name: "new-slabs-beside-a-cached-block", prepare: func(r *rig, n int) func() {
			freeAll(r, r.allocMany(1, 4<<20))
			return func() { r.allocMany(n, 1<<20) }
		}},
		{name: "change-size-class", prepare: func(r *rig, n int) func() {
			freeAll(r, r.allocMany(n, 16<<10))
			return func() { r.allocMany(n/2, 32<<10) }
		}},
		{name: "large-beside-idle-slabs", prepare: func(r *rig, n int) func() {
			freeAll(r, r.allocMany(n, 64<<10))
			return func() {
				for range n {
					freeAll(r, r.allocMany(1, 4<<20))
				}
			}
		}},
		{name: "trim", prepare: func(r *rig, n int) func() {
			freeAll(r, r.allocMany(n, 16<<10))
			return func() { r.ok(r.dev.Trim()) }
		}},
		{name: "close", prepare: func(r *rig, n int) func() {
			r.allocMany(n, 1<<20)
			return func() { r.ok(r.rt.Close()) }
		}},
	})
}

// behindLongKernel times n rounds while a kernel runs on another stream, and then
// the release of what they have freed.
func behindLongKernel(round func(r *rig)) func(r *rig, n int) func() {
	return func(r *rig, n int) func() {
		open := r.block(r.stream())
		return func() {
			for range n {
				round(r)
			}
			open()
			r.ok(r.dev.Sync(r.ctx))
		}
	}
}

func BenchmarkScalePendingFrees(b *testing.B) {
	benchmarkScale(b, []scaleCase{
		{name: "free", runsKernels: true, prepare: behindLongKernel(func(r *rig) {
			r.ok(r.alloc(64).Free())
		})},
		{name: "sync-free", runsKernels: true, prepare: behindLongKernel(func(r *rig) {
			x := r.alloc(64)
			r.ok(r.s.Sync(r.ctx))
			r.ok(x.Free())
		})},
		// Here each free waits for a point of its own.
		{name: "launch-free-query", prepare: func(r *rig, n int) func() {
			k, held := r.kernel("store"), r.stream()
			r.startUploads()
			resume := r.pauseCopies()
			r.ok(r.alloc(1).Upload(held, []uint32{0}))
			past := r.record(r.s)
			r.ok(past.Sync(r.ctx))
			return func() {
				for range n {
					x := r.alloc(64)
					r.ok(r.s.Launch(k, oneItem, x, int64(0)))
					r.ok(x.Free())
					_, err := past.Query()
					r.ok(err)
				}
				resume()
				r.ok(r.dev.Sync(r.ctx))
			}
		}},
	})
}

func (r *rig) loadMany(n int) []*hsa.Module {
	code := vecadd.Code("gfx942")
	modules := make([]*hsa.Module, n)
	for i := range modules {
		var err error
		modules[i], err = r.dev.Load(code)
		r.ok(err)
	}
	return modules
}

func BenchmarkScaleModules(b *testing.B) {
	benchmarkScale(b, []scaleCase{
		{name: "load", prepare: func(r *rig, n int) func() {
			return func() { r.loadMany(n) }
		}},
		{name: "free", prepare: func(r *rig, n int) func() {
			modules := r.loadMany(n)
			return func() {
				freeAll(r, modules)
				r.ok(r.dev.Sync(r.ctx))
			}
		}},
	})
}

func (r *rig) openMany(n int) []*hsa.Stream {
	streams := make([]*hsa.Stream, n)
	for i := range streams {
		var err error
		streams[i], err = r.dev.NewStream()
		r.ok(err)
	}
	return streams
}

// onEachStream times an action on each of n open streams, and a wait for them all.
func onEachStream(prepare func(r *rig) (action func(*hsa.Stream) error)) func(r *rig, n int) func() {
	return func(r *rig, n int) func() {
		streams, action := r.openMany(n), prepare(r)
		return func() {
			for _, s := range streams {
				r.ok(action(s))
			}
			r.ok(r.dev.Sync(r.ctx))
		}
	}
}

func BenchmarkScaleStreams(b *testing.B) {
	benchmarkScale(b, []scaleCase{
		{name: "open-close", prepare: func(r *rig, n int) func() {
			return func() {
				for _, s := range r.openMany(n) {
					r.ok(s.Close())
				}
			}
		}},
		{name: "launch", prepare: onEachStream(func(r *rig) func(*hsa.Stream) error {
			k := r.kernel("bounded")
			return func(s *hsa.Stream) error { return s.Launch(k, oneItem) }
		})},
		{name: "upload", prepare: onEachStream(func(r *rig) func(*hsa.Stream) error {
			x, data := r.alloc(64), ramp(64)
			return func(s *hsa.Stream) error { return x.Upload(s, data) }
		})},
		{name: "upload-free", prepare: onEachStream(func(r *rig) func(*hsa.Stream) error {
			data := ramp(64)
			return func(s *hsa.Stream) error {
				x := r.alloc(64)
				r.ok(x.Upload(s, data))
				return x.Free()
			}
		})},
		{name: "sync-device", prepare: onEachStream(func(r *rig) func(*hsa.Stream) error {
			return func(*hsa.Stream) error { return r.dev.Sync(r.ctx) }
		})},
		// Every stream waits for a GPU that is held up, while buffers are freed.
		{name: "wait-for-peer-free", runsKernels: true, prepare: func(r *rig, n int) func() {
			peer := rigOn(r.TB, r.rt, 1)
			open := peer.block(peer.s)
			streams, e := r.openMany(n), peer.record(peer.s)
			return func() {
				for _, s := range streams {
					r.ok(s.Wait(e))
					r.ok(r.alloc(64).Free())
				}
				open()
				r.ok(r.dev.Sync(r.ctx))
			}
		}},
	})
}
