package check

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The shares and priorities of UPDATE_QUEUE. With no share, a queue is off the GPU.
const (
	noShare, fullShare           = 0, ioctl.KFD_MAX_QUEUE_PERCENTAGE
	normalPriority, highPriority = 7, 11
)

func (r *rig) updateQueue(q *queue.AQL, share, priority uint32) error {
	const ringOffset, packetSize = 8, 64 // in hsa_queue_t, and of AQL
	return callKFD(r, ioctl.AMDKFD_IOC_UPDATE_QUEUE, &ioctl.UpdateQueueArgs{
		RingBaseAddress: *rawmem.At[uint64](uintptr(q.Addr()) + ringOffset),
		RingSize:        uint32(r.queueConfig().Packets * packetSize),
		QueueID:         q.KFD().ID(), QueuePercentage: share, QueuePriority: priority,
	})
}

func probeQueueUpdate(r *rig) error {
	b, err := r.newBench()
	if err != nil {
		return err
	}
	if err := r.updateQueue(b.queue, fullShare, highPriority); err != nil {
		return err
	}
	if err := b.increment(); err != nil {
		return fmt.Errorf("with a new priority: %w", err)
	}
	everyCU := make([]uint32, (r.gpu.Info().ComputeUnits+31)/32)
	fill(everyCU, func(int) uint32 { return 0xffffffff })
	if err := b.queue.SetCUMask(everyCU); err != nil {
		return err
	}
	if err := b.increment(); err != nil {
		return fmt.Errorf("with a CU mask: %w", err)
	}
	return nil
}

func probePreempt(r *rig) error {
	b, err := r.newBench()
	if err != nil {
		return err
	}
	if warning := b.queue.Warning(); warning != "" {
		return skip(warning)
	}
	if err := b.preemptIdle(); err != nil {
		return err
	}
	return b.preemptWaves()
}

// preemptIdle sees that a queue which is off the GPU starts nothing, while another does.
func (b *bench) preemptIdle() error {
	other, err := b.newQueue()
	if err != nil {
		return err
	}
	held, err := b.signals.New(1)
	if err != nil {
		return err
	}
	if err := b.updateQueue(b.queue, noShare, normalPriority); err != nil {
		return err
	}
	if err := b.start(b.queue, "empty", 0, 0, held); err != nil {
		return err
	}
	for range 3 {
		if err := b.launchOn(other, "empty", 0, 0); err != nil {
			return fmt.Errorf("on another queue: %w", err)
		}
	}
	if held.Load() == 0 {
		return errors.New("a queue ran a kernel although UPDATE_QUEUE had taken it off the GPU")
	}
	if err := b.updateQueue(b.queue, fullShare, normalPriority); err != nil {
		return err
	}
	return b.await(b.queue, held, "the kernel of a queue that was put back")
}

// preemptWaves has running waves saved and restored.
func (b *bench) preemptWaves() error {
	// The words after the buffers, as in probes.hip.
	running := rawmem.At[uint32](uintptr(b.outAddr) + 4*items)
	release := rawmem.At[uint32](uintptr(b.inAddr) + 4*items)
	atomic.StoreUint32(running, 0)
	atomic.StoreUint32(release, 0)
	defer atomic.StoreUint32(release, 1) // so that no failure leaves them running
	done, err := b.signals.New(1)
	if err != nil {
		return err
	}
	if err := b.start(b.queue, "linger", b.outAddr, b.inAddr, done); err != nil {
		return err
	}
	for atomic.LoadUint32(running) == 0 {
		if err := b.ctx.Err(); err != nil {
			return fmt.Errorf("kernel linger did not start: %w", err)
		}
		time.Sleep(100 * time.Microsecond)
	}
	for _, share := range []uint32{noShare, fullShare} {
		if err := b.updateQueue(b.queue, share, normalPriority); err != nil {
			return fmt.Errorf("while a kernel runs: %w", err)
		}
	}
	atomic.StoreUint32(release, 1)
	if err := b.await(b.queue, done, "the preempted kernel"); err != nil {
		return err
	}
	return compare("the preempted kernel completed", b.out, func(i int) uint32 { return pattern(i) + pattern(i^(group-1)) })
}
