// Raw dispatches one kernel without package hsa, using only kfd, hsa/queue,
// hsa/signal, hsa/aql and loader. It is where to start if you are porting a
// runtime of your own. aql.go has the usual kind of queue, and pm4.go the other.
//
// To stay short it keeps everything, even the code, in host memory that the GPU
// maps. That works on every GPU, and is slow on one with memory of its own.
package main

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/gokfd/gokfd/examples/internal/example"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/loader"
)

//go:generate go run ../../internal/cmd/gencode -targets generic -compress -o saxpy.bundle saxpy.hip

//go:embed saxpy.bundle
var bundle []byte

const (
	n         = 1000
	a         = 2.5
	workgroup = 256
	groups    = (n + workgroup - 1) / workgroup
)

var le = binary.LittleEndian

// A job is a launch, with all that it needs in memory that the GPU maps.
type job struct {
	kernel  *loader.Kernel
	image   uint64 // the address of the kernel's code object
	kernarg uint64 // that of its arguments
}

type options struct{ pm4 bool }

func (o *options) declare(flags *flag.FlagSet) {
	flags.BoolVar(&o.pm4, "pm4", false, "dispatch through a PM4 queue, not an AQL queue")
}

func main() {
	o := new(options)
	os.Exit(example.Main("raw", "Dispatches one kernel with only gokfd's low-level packages.", "gfx1100",
		o.run, os.Args[1:], os.Stdout, os.Stderr, o.declare))
}

func (o *options) run(ctx context.Context, driver ioctl.Driver, stdout io.Writer) (summary string, err error) {
	// 1. Connect to the driver, and take the address space of a GPU.
	process, err := kfd.Open(driver)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, process.Close()) }() // frees all memory allocated below
	nodes := process.System().GPUs
	node := nodes[max(0, slices.IndexFunc(nodes, (*topology.GPU).Supported))]
	gpu, err := process.Acquire(node)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(stdout, "GPU: %v\n", node)

	// 2. Load the code.
	kernel, image, err := load(gpu, "saxpy")
	if err != nil {
		return "", err
	}

	// 3. Put the data where the GPU can reach it, which the Go heap is not: y, and then x.
	data, err := gpu.Alloc(2*4*n, kfd.Host)
	if err != nil {
		return "", err
	}
	for i := range 2 * n {
		le.PutUint32(data.Bytes()[4*i:], math.Float32bits(float32(i)))
	}

	// 4. Write the arguments at the offsets that the compiler chose. After them
	// come hidden ones, from which the kernel reads blockDim and gridDim.
	kernarg, err := gpu.Alloc(int(kernel.KernargSize), kfd.Host)
	if err != nil {
		return "", err
	}
	args := kernarg.Bytes()
	le.PutUint64(args[kernel.Args[0].Offset:], data.Addr())
	le.PutUint64(args[kernel.Args[1].Offset:], data.Addr()+4*n)
	le.PutUint32(args[kernel.Args[2].Offset:], math.Float32bits(a))
	le.PutUint32(args[kernel.Args[3].Offset:], n)
	kernel.WriteHidden(args, &loader.HiddenArgs{
		BlockCount: [3]uint32{groups, 1, 1}, GroupSize: [3]uint16{workgroup, 1, 1}, GridDims: 1,
	})

	// 5. Dispatch, and wait for a signal.
	signals := signal.NewPool(gpu)
	defer func() { err = errors.Join(err, signals.Close()) }()
	dispatch := dispatchAQL
	if o.pm4 {
		dispatch = dispatchPM4
	}
	if err := dispatch(ctx, gpu, signals, job{kernel: kernel, image: image, kernarg: kernarg.Addr()}); err != nil {
		return "", err
	}

	for i := range n {
		got, want := math.Float32frombits(le.Uint32(data.Bytes()[4*i:])), float32(i)+a*float32(n+i)
		if got != want {
			return "", fmt.Errorf("y[%d] is %v; the CPU makes it %v", i, got, want)
		}
	}
	return fmt.Sprintf("%d elements", n), nil
}

// load places the bundle's code for the GPU in memory, and returns a kernel and
// the address of its image.
func load(gpu *kfd.GPU, name string) (*loader.Kernel, uint64, error) {
	// The bundle runs with XNACK and SRAM ECC on or off, so only the processor matters.
	objects, err := loader.Select(bundle, loader.Target{Processor: gpu.Info().CodeTarget().String()})
	if err != nil {
		return nil, 0, err
	}
	object := objects[0]
	kernel, err := object.Kernel(name)
	if err != nil {
		return nil, 0, err
	}
	image, err := gpu.Alloc(int(object.ImageSize), kfd.Host)
	if err != nil {
		return nil, 0, err
	}
	return kernel, image.Addr(), object.WriteImage(image.Bytes(), image.Addr())
}
