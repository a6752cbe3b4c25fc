package hsa_test

import (
	"bytes"
	"runtime"
	"sync"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/rawmem"
)

func TestLargeTransfersOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r := simRig(t, "gfx1100")
	// Three batches, of which the last can be begun ahead, and 24 MiB, for which three
	// goroutines are worth it.
	data := ramp(16<<20 + 1<<18 + 3)
	x, got := r.alloc(len(data)), make([]uint32, len(data))
	for cores, data := range map[int][]uint32{1: data[1 : 2<<20], 4: data} {
		runtime.GOMAXPROCS(cores)
		part, err := x.Slice(0, len(data))
		r.ok(err)
		r.ok(part.Upload(r.s, data))
		r.ok(part.Download(r.ctx, r.s, got[:len(data)]))
		if !bytes.Equal(rawmem.Bytes(got[:len(data)]), rawmem.Bytes(data)) {
			t.Errorf("the data differ with %d cores", cores)
		}
	}
}

// HIP takes 9 packets and 15, as bench shows.
func TestUploadOfASliceIsOneSubmission(t *testing.T) {
	data := make([]uint32, 8<<20)
	for profile, want := range map[string]uint64{"gfx1100": 9, "gfx942": 13} {
		r := simRig(t, profile)
		r.startUploads()
		x, counters := r.alloc(len(data)), r.sim.Control.Counters
		before := counters().SDMAPackets
		r.ok(x.Upload(r.s, data))
		r.ok(r.s.Sync(r.ctx))
		if got := counters().SDMAPackets - before; got != want {
			t.Errorf("%s: %d SDMA packets, want %d", profile, got, want)
		}
	}
}

// A queue that holds back the parts of one takes no other, even of the same stream.
func TestLargeUploadsAtOnce(t *testing.T) {
	for name, sdma := range map[string]bool{"SDMA": true, "kernels": false} {
		t.Run(name, func(t *testing.T) {
			r := simRig(t, "gfx1100", hsa.WithSDMA(sdma))
			data := ramp(1<<18 + 16)
			var uploads sync.WaitGroup
			var buffers []*hsa.Buffer[uint32]
			for i, s := range []*hsa.Stream{r.s, r.s, r.stream()} {
				x := r.alloc(len(data) - i)
				buffers = append(buffers, x)
				uploads.Go(func() {
					if err := x.Upload(s, data[i:]); err != nil {
						t.Error(err)
					}
				})
			}
			uploads.Wait()
			r.ok(r.dev.Sync(r.ctx))
			for i, x := range buffers {
				r.holds(r.s, x, data[i:])
			}
		})
	}
}
