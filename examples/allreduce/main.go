// Allreduce sums one vector from each of several GPUs and leaves the sum on all
// of them, by the ring algorithm of Gloo and RCCL. It does so on rings of 2, 4
// and 8 GPUs, as far as the machine has them.
//
// The vector is cut into one chunk for each GPU. At every step each GPU takes
// one chunk from its left neighbour. For the first n-1 steps it adds the chunk
// to its own, after which every chunk is complete on one GPU; for the next n-1
// it keeps the chunk, which passes the complete ones round. Events order the
// steps, so the host queues them all and waits only once.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gokfd/gokfd/examples/internal/example"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

//go:generate go run ../../internal/cmd/gencode -targets generic -compress -o kernels.bundle kernels.hip

//go:embed kernels.bundle
var code []byte

const length = 50_003 // not a multiple of the ring's size, so chunks differ

func main() {
	os.Exit(example.Main("allreduce", "Sums vectors over rings of 2, 4 and 8 GPUs.", "gfx942,gfx942,gfx942,gfx942",
		run, os.Args[1:], os.Stdout, os.Stderr))
}

// A rank is one GPU's part of the ring.
type rank struct {
	stream     *hsa.Stream
	accumulate *hsa.Kernel
	vector     *hsa.Buffer[float32]
	inbox      *hsa.Buffer[float32] // a neighbour's chunk, before it is added
}

func run(ctx context.Context, driver ioctl.Driver, stdout io.Writer) (summary string, err error) {
	rt, err := hsa.Open(hsa.WithDriver(driver))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, rt.Close()) }() // frees everything made from it

	var ranks []*rank
	for i, gpu := range rt.GPUs() {
		if gpu.Supported() && len(ranks) < 8 {
			r, err := newRank(rt, i)
			if err != nil {
				return "", err
			}
			ranks = append(ranks, r)
		}
	}
	if len(ranks) < 2 {
		return "", fmt.Errorf("a ring takes at least 2 GPUs, and this machine has %d: %w", len(ranks), hsa.ErrNoGPU)
	}
	var sizes []int
	for n := 2; n <= len(ranks); n *= 2 {
		if err := check(ctx, ranks[:n]); err != nil {
			return "", fmt.Errorf("ring of %d: %w", n, err)
		}
		fmt.Fprintf(stdout, "ring of %d GPUs: each holds the CPU's sum\n", n)
		sizes = append(sizes, n)
	}
	return fmt.Sprintf("%d elements on rings of %v GPUs", length, sizes), nil
}

func newRank(rt *hsa.Runtime, index int) (*rank, error) {
	dev, err := rt.Device(index)
	if err != nil {
		return nil, err
	}
	module, err := dev.Load(code) // each GPU takes its own code from the bundle
	if err != nil {
		return nil, err
	}
	var r rank
	var errs [4]error
	r.accumulate, errs[0] = module.Kernel("accumulate")
	r.stream, errs[1] = dev.NewStream()
	r.vector, errs[2] = hsa.Alloc[float32](dev, length)
	r.inbox, errs[3] = hsa.Alloc[float32](dev, (length+1)/2)
	return &r, errors.Join(errs[:]...)
}

// allreduce queues the whole algorithm.
func allreduce(ring []*rank) error {
	n := len(ring)
	for step := range 2 * (n - 1) {
		// Mark where each stream stands after the previous step.
		ready := make([]*hsa.Event, n)
		for i, r := range ring {
			var err error
			if ready[i], err = r.stream.Record(); err != nil {
				return err
			}
		}
		// A rank waits only for its left neighbour. It next writes the chunk that
		// its right neighbour now reads n-1 steps later, and by then the waits have
		// gone round the ring: that read is over.
		for i, r := range ring {
			left, chunk := (i+n-1)%n, (i+2*n-1-step)%n
			if err := r.stream.Wait(ready[left]); err != nil {
				return err
			}
			if err := r.take(ring[left], chunk*length/n, (chunk+1)*length/n, step < n-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// take copies a range of another rank's vector, and adds it to r's or replaces r's.
func (r *rank) take(from *rank, low, high int, add bool) error {
	theirs, err1 := from.vector.Slice(low, high)
	ours, err2 := r.vector.Slice(low, high)
	inbox, err3 := r.inbox.Slice(0, high-low)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	// A copy goes straight between two GPUs where they have a link, and through host memory where not.
	if !add {
		return ours.CopyFrom(r.stream, theirs)
	}
	if err := inbox.CopyFrom(r.stream, theirs); err != nil {
		return err
	}
	return r.stream.Launch(r.accumulate, hsa.Cover(high-low, 256), ours, inbox, uint32(high-low))
}

// check gives each rank a vector, reduces them, and compares every copy with the CPU's sum.
func check(ctx context.Context, ring []*rank) error {
	data, want := make([]float32, length), make([]float32, length)
	for i, r := range ring {
		for j := range data {
			data[j] = float32((j + 1) * (2*i + 3) % 1009) // small integers: any order of addition gives the same sum
			want[j] += data[j]
		}
		if err := r.vector.Upload(r.stream, data); err != nil {
			return err
		}
	}
	if err := allreduce(ring); err != nil {
		return err
	}
	for _, r := range ring {
		if err := r.vector.Download(ctx, r.stream, data); err != nil {
			return err
		}
		for j := range data {
			if data[j] != want[j] {
				return fmt.Errorf("element %d on %v is %v; the CPU makes it %v", j, r.stream.Device(), data[j], want[j])
			}
		}
	}
	return nil
}
