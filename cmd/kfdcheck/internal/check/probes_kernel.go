package check

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

//go:generate go run ../../../../internal/cmd/gencode -targets generic -compiler clang -o probes.bundle probes.hip

//go:embed probes.bundle
var probeKernels []byte

const (
	group = 128 // GROUP in probes.hip
	items = 4 * group
)

// A bench is a queue with the probes' kernels loaded, and two host buffers.
// The code too is in host memory, so it takes no copy of any kind to get here.
type bench struct {
	*rig
	queue           *queue.AQL
	objects         []*loader.CodeObject
	code            *kfd.Memory
	out             []uint32
	inAddr, outAddr uint64
}

// chip returns the facts of the GPU that has been acquired.
func (r *rig) chip() *gfx.Target {
	info := r.gpu.Info()
	return gfx.Of(info.Target, info.Override)
}

// newBench takes the kernels for the same processor as the runtime's own.
func (r *rig) newBench() (b *bench, err error) {
	b = &bench{rig: r}
	if b.queue, err = r.newQueue(); err != nil {
		return nil, err
	}
	if b.objects, err = loader.Select(probeKernels, loader.Target{Processor: r.chip().Family.BlitCode}); err != nil {
		return nil, err
	}
	// The instruction prefetcher reads past the last kernel's end.
	const prefetch = 4096
	size := int(b.objects[0].ImageSize)
	if b.code, err = r.gpu.Alloc(size+prefetch, kfd.Host); err != nil {
		return nil, err
	}
	if err := b.objects[0].WriteImage(b.code.Bytes()[:size], b.code.Addr()); err != nil {
		return nil, err
	}
	var in []uint32
	if in, b.inAddr, err = r.hostWords(items); err != nil {
		return nil, err
	}
	if b.out, b.outAddr, err = r.hostWords(items); err != nil {
		return nil, err
	}
	fill(in, pattern)
	clear(b.out)
	done, err := r.signals.New(1)
	if err != nil {
		return nil, err
	}
	if err := b.queue.Submit(r.ctx, b.queue.InvalidateCode(done)); err != nil {
		return nil, err
	}
	return b, r.await(b.queue, done, "the invalidation of the instruction cache")
}

// start dispatches a kernel on q, with done as its signal.
func (b *bench) start(q *queue.AQL, name string, out, in uint64, done *signal.Signal) error {
	_, k, err := loader.FindKernel(b.objects, name)
	if err != nil {
		return err
	}
	m, err := b.gpu.Alloc(int(k.KernargSize)+64, kfd.Host)
	if err != nil {
		return err
	}
	args := m.Bytes()
	clear(args)
	k.WriteHidden(args, &loader.HiddenArgs{BlockCount: [3]uint32{items / group, 1, 1}, GroupSize: [3]uint16{group, 1, 1}, GridDims: 1})
	binary.LittleEndian.PutUint64(args, out)
	binary.LittleEndian.PutUint64(args[8:], in)
	return q.Submit(b.ctx, aql.Dispatch{
		Header: aql.SystemFence, Dimensions: 1, Workgroup: [3]uint16{group, 1, 1}, Grid: [3]uint32{items, 1, 1},
		PrivateSegmentSize: k.Descriptor.PrivateSegmentSize, GroupSegmentSize: k.Descriptor.GroupSegmentSize,
		KernelObject: b.code.Addr() + k.DescriptorOffset, Kernarg: m.Addr(), Signal: done.Handle(),
	}.Packet())
}

// launch runs a kernel to its end.
func (b *bench) launch(name string, out, in uint64) error { return b.launchOn(b.queue, name, out, in) }

func (b *bench) launchOn(q *queue.AQL, name string, out, in uint64) error {
	done, err := b.signals.New(1)
	if err == nil {
		err = b.start(q, name, out, in, done)
	}
	if err != nil {
		return err
	}
	return b.await(q, done, "kernel "+name)
}

// increment runs that kernel between the host buffers, and compares its output.
func (b *bench) increment() error {
	clear(b.out)
	if err := b.launch("increment", b.outAddr, b.inAddr); err != nil {
		return err
	}
	return compare("kernel increment completed", b.out, patternPlus(1))
}

// checkKernel runs a kernel between the host buffers and compares its output.
func (r *rig) checkKernel(name string, want func(int) uint32) error {
	b, err := r.newBench()
	if err == nil {
		err = b.launch(name, b.outAddr, b.inAddr)
	}
	if err != nil || want == nil {
		return err
	}
	return compare("kernel "+name+" completed", b.out, want)
}

func patternPlus(n uint32) func(int) uint32 { return func(i int) uint32 { return pattern(i) + n } }

func probeDispatch(r *rig) error { return r.checkKernel("empty", nil) }
func probeKernel(r *rig) error   { return r.checkKernel("increment", patternPlus(1)) }

func probeLDS(r *rig) error {
	return r.checkKernel("reverse", func(i int) uint32 { return pattern(i ^ (group - 1)) })
}

func probeScratch(r *rig) error {
	return r.checkKernel("spill", func(i int) uint32 { return pattern(i) + pattern(i)%32 })
}

func probeKernelVRAM(r *rig) error {
	b, err := r.newBench()
	if err != nil {
		return err
	}
	device, err := r.gpu.Alloc(4*items, kfd.Device)
	if err != nil {
		return err
	}
	return relay(b, device.Addr(), b, device.Addr())
}

// probeQueues hands a buffer down a chain of queues. The last is started first,
// so the chain ends only if one queue runs while the others wait.
func probeQueues(r *rig) error {
	const n = 4
	b, err := r.newBench()
	if err != nil {
		return err
	}
	queues, done := [n]*queue.AQL{b.queue}, [n]*signal.Signal{}
	for i := range n {
		if i > 0 {
			if queues[i], err = r.newQueue(); err != nil {
				return fmt.Errorf("queue %d: %w", i+1, err)
			}
		}
		if done[i], err = r.signals.New(1); err != nil {
			return err
		}
	}
	for i := n - 1; i > 0; i-- {
		wait := aql.Barrier{Header: aql.SystemFence, Dependencies: [aql.MaxDependencies]uint64{done[i-1].Handle()}}
		if err := queues[i].Submit(r.ctx, wait.Packet()); err != nil {
			return err
		}
		if err := b.start(queues[i], "increment", b.outAddr, b.outAddr, done[i]); err != nil {
			return err
		}
	}
	if err := b.start(queues[0], "increment", b.outAddr, b.inAddr, done[0]); err != nil {
		return err
	}
	for i, q := range queues {
		if err := r.await(q, done[i], fmt.Sprint("the kernel on queue ", i+1)); err != nil {
			return err
		}
	}
	return compare("all four kernels completed", b.out, patternPlus(n))
}

func probeGPUFault(r *rig) error {
	b, err := r.newBench()
	if err != nil {
		return err
	}
	// Package kfd maps nothing in the page after an allocation.
	unmapped := b.code.Addr() + uint64(b.code.Size())
	err = b.launch("increment", unmapped, b.inAddr)
	fault, ok := errors.AsType[*kfd.MemoryFault](err)
	blindSpots := r.gpu.BlindSpots(kfd.SDMA) // which leaves out traps
	switch {
	case err == nil:
		return fmt.Errorf("a kernel that stores to %#x completed", unmapped)
	case !ok && len(blindSpots) > 0:
		return fmt.Errorf("%w (%s)", err, strings.Join(blindSpots, "; "))
	case !ok:
		return err
	case fault.Addr != unmapped:
		return fmt.Errorf("the store went to %#x, and the report is of a %w", unmapped, fault)
	default:
		r.note = fault.Error()
		return nil
	}
}
