package main

import (
	"context"
	"errors"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
)

// dispatchAQL runs a job on a queue whose firmware sets the GPU's registers.
func dispatchAQL(ctx context.Context, gpu *kfd.GPU, signals *signal.Pool, j job) (err error) {
	q, err := queue.NewAQL(ctx, gpu, signals, queue.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Close()) }() // before the pool closes
	done, err := signals.New(1)
	if err != nil {
		return err
	}
	submit := func(p aql.Packet) error {
		done.Store(1)
		if err := q.Submit(ctx, p); err != nil {
			return err
		}
		return q.Wait(ctx, done)
	}

	// No fence reaches the instruction cache, so new code takes a packet of its own.
	if err := submit(q.InvalidateCode(done)); err != nil {
		return err
	}

	// System-scope fences let the kernel see the host's writes, and the host see the kernel's.
	return submit(aql.Dispatch{
		Header:             aql.SystemFence,
		Dimensions:         1,
		Workgroup:          [3]uint16{workgroup, 1, 1},
		Grid:               [3]uint32{groups * workgroup, 1, 1}, // work-items, not workgroups
		PrivateSegmentSize: j.kernel.Descriptor.PrivateSegmentSize,
		GroupSegmentSize:   j.kernel.Descriptor.GroupSegmentSize,
		KernelObject:       j.image + j.kernel.DescriptorOffset,
		Kernarg:            j.kernarg,
		Signal:             done.Handle(),
	}.Packet())
}
