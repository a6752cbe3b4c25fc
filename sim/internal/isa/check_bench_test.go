//go:build unix

package isa

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/internal/vecadd"
)

// sanitizedCopy returns a rig's dispatch with every check on. All memory has been written.
func sanitizedCopy(r *rig, s Sanitizer) *Dispatch {
	d := r.Dispatch
	shadows := map[uint64][]byte{}
	for _, w := range r.mem.buffers {
		shadows[w.Base] = slices.Repeat([]byte{0xff}, len(w.Data))
	}
	d.Sanitizer = s
	d.Shadow = func(addr uint64) Shadow {
		w, _ := r.mem.find(addr) // empty if it fails
		return Shadow{Base: w.Base, Size: uint64(len(w.Data)), Known: shadows[w.Base]}
	}
	d.Bounds = func(addr uint64) (start, end uint64) {
		w, _ := r.mem.find(addr)
		return w.Base, w.Base + uint64(len(w.Data))
	}
	return &d
}

// cpuTime holds on a busy machine, where the longer of two runs is interrupted more.
func cpuTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // it cannot fail
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// compareWithPlain runs each rig plain and sanitized in turn, on one core, and
// reports the ratio of the sums of their best times.
func compareWithPlain(b *testing.B, reset func(), rigs ...*rig) {
	heard := new(collector)
	var dispatches []*Dispatch // plain, then sanitized
	for _, r := range rigs {
		r.Workers = 1
		dispatches = append(dispatches, &r.Dispatch, sanitizedCopy(r, heard))
	}
	best := slices.Repeat([]time.Duration{time.Hour}, len(dispatches))
	for b.Loop() {
		for i, d := range dispatches {
			reset()
			start := cpuTime()
			if err := Run(b.Context(), d); err != nil || len(heard.findings) > 0 {
				b.Fatal(err, heard.findings)
			}
			best[i] = min(best[i], cpuTime()-start)
		}
	}
	var sums [2]float64
	for i, t := range best {
		sums[i%2] += float64(t)
	}
	b.ReportMetric(sums[1], "ns/op")
	b.ReportMetric(sums[1]/sums[0], "x-plain")
}

// BenchmarkSanitizer gives the cost of the checks for a kernel that lives in LDS,
// for one that only streams memory, and for the corpus.
func BenchmarkSanitizer(b *testing.B) {
	suites := sampleAt(b, "O3")
	for _, target := range []string{"gfx90a", "gfx1100"} {
		b.Run(target+"/product", func(b *testing.B) {
			const n = 64
			c, x, y := matrices(n)
			compareWithPlain(b, func() {}, matmul(b, target, c, x, y, n))
		})
		b.Run(target+"/sum", func(b *testing.B) {
			const n = 1 << 15
			r := loadCode(b, vecadd.Bundle, target, vecadd.Kernel)
			array := func() uint64 { return share(r.mem, make([]float32, n)) }
			compareWithPlain(b, func() {}, r.line(n, 256, array(), array(), array(), n))
		})
		b.Run(target+"/corpus", func(b *testing.B) {
			s := suites[slices.IndexFunc(suites, func(s *corpus.Suite) bool { return s.Build.Target == target })]
			_, trials := newTrials(b, s)
			var rigs []*rig
			for _, tr := range trials {
				rigs = append(rigs, tr.rig)
			}
			compareWithPlain(b, func() {
				for _, tr := range trials {
					tr.reset()
				}
			}, rigs...)
		})
	}
}
