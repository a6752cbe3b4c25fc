package main

import (
	"context"
	"errors"

	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
)

// dispatchPM4 runs a job on a queue where the host sets the GPU's registers itself.
func dispatchPM4(ctx context.Context, gpu *kfd.GPU, signals *signal.Pool, j job) (err error) {
	q, err := queue.NewPM4(ctx, gpu, signals, queue.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Close()) }() // before the pool closes
	done, err := signals.New(1)
	if err != nil {
		return err
	}

	// The acquire lets the kernel see the host's writes, its code too.
	encoder := q.Encoder()
	commands := encoder.AppendAcquire(nil)
	commands, err = encoder.AppendDispatch(commands, pm4.Dispatch{
		Kernel:    j.kernel,
		Image:     j.image,
		Kernarg:   j.kernarg,
		Groups:    [3]uint32{groups, 1, 1},
		Workgroup: [3]uint16{workgroup, 1, 1},
	})
	if err != nil {
		return err
	}

	// The signal comes with a release, which lets the host see the kernel's writes.
	if err := q.Submit(ctx, commands, done); err != nil {
		return err
	}
	return q.Wait(ctx, done)
}
