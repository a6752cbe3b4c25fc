// Package queue runs the rings through which a process gives work to a GPU without a
// system call. It is built on package kfd, the interface to AMD's Kernel Fusion
// Driver (KFD). There are three kinds of queue:
//
//   - [AQL] launches kernels, with packets of the Architected Queuing Language.
//   - [SDMA] copies memory, on one of the GPU's system DMA engines.
//   - [PM4] takes the packet format of the GPU's command processor, which lies below
//     AQL.
//
// A queue must come from its New function, whose caller closes it before the signal
// pool and the [kfd.Process]. The queue owns its ring. It does not own the memory or
// the signals that its packets name.
//
// A queue has one producer: calls that add work must not overlap each other or
// Close. Err and Indices are safe from any goroutine, except while the kfd.Process
// is closing. Closing the process also ends the queue. The queue's methods then
// return [kfd.ErrClosed], and those with no error result do nothing.
package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

// defaultStartTimeout is long because an eviction can pause a healthy queue.
const defaultStartTimeout = 10 * time.Second

// ring is what every kind of queue is made of.
type ring struct {
	hw           *kfd.Queue
	write        uint64 // the producer's index, which runs ahead of the write pointer
	read         uint64 // the read pointer as the producer last saw it
	kind         kfd.QueueType
	gpu          *kfd.GPU
	signals      *signal.Pool
	memory, page *kfd.Memory
	writePointer *uint64
	readPointer  *uint64

	// mu is never held across a call of the driver, since waits take it.
	mu     sync.Mutex // guards closed and, for a compute queue, its errors and scratch
	closed bool

	destroying sync.Mutex // guards destroyed, and is held across the driver's calls that end the queue
	destroyed  bool
}

// allocate makes the ring and the pointer page, each a whole allocation as the
// kernel demands.
func (r *ring) allocate(size, writeOffset, readOffset int) (err error) {
	r.memory, err = r.gpu.Alloc(size, kfd.Host)
	if err != nil {
		return err
	}
	r.page, err = r.gpu.Alloc(1, kfd.Host)
	if err != nil {
		return err
	}
	clear(r.page.Bytes())
	r.writePointer = rawmem.At[uint64](uintptr(r.page.Addr()) + uintptr(writeOffset))
	r.readPointer = rawmem.At[uint64](uintptr(r.page.Addr()) + uintptr(readOffset))
	return nil
}

// start hands the ring to the GPU. The producer goes on from where the write
// pointer then stands.
func (r *ring) start(c kfd.QueueConfig) (err error) {
	c.Ring, c.Pointers = r.memory, r.page
	r.hw, err = r.gpu.NewQueue(c)
	r.write = mmio.Load64(r.writePointer)
	r.read = r.write
	return err
}

// chip returns the facts of the GPU, which was acquired and so has them.
func (r *ring) chip() *gfx.Target {
	info := r.gpu.Info()
	return gfx.Of(info.Target, info.Override)
}

func (r *ring) family() *gfx.Family { return r.chip().Family }

// hasRoom reports whether the write index may advance by n in a ring of the
// given size, which is never filled completely.
func (r *ring) hasRoom(n, size uint64) bool {
	return r.write+n-r.read < size || r.rereadRoom(n, size)
}

func (r *ring) rereadRoom(n, size uint64) bool {
	if r.hw.Destroyed() {
		return false
	}
	r.read = r.loadRead(r.write)
	return r.write+n-r.read < size
}

// loadRead returns the read index, which is less than a lap behind write. Only
// a PM4 queue's pointer wraps with its ring (kfdtest's PM4Queue::Rptr).
func (r *ring) loadRead(write uint64) uint64 {
	read := mmio.Load64(r.readPointer)
	if r.kind != kfd.PM4 {
		return read
	}
	dwords := uint64(r.memory.Size() / 4)
	return write - (write-read)%dwords
}

func (r *ring) indices() (read, write uint64) {
	if r.hw == nil {
		return 0, 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed() {
		return 0, 0
	}
	for {
		write = mmio.Load64(r.writePointer)
		read = r.loadRead(write)
		if mmio.Load64(r.writePointer) == write { // or else the GPU may have passed it
			return read, write
		}
	}
}

func (r *ring) name() string {
	if r.gpu == nil {
		return "nil queue"
	}
	return fmt.Sprintf("%v queue of %v", r.kind, r.gpu.Info())
}

func (r *ring) stall(stage string, signal int64, after time.Duration) *StallError {
	read, write := r.indices()
	return &StallError{
		Stage:  stage,
		Queue:  r.name(),
		Read:   read,
		Write:  write,
		Signal: signal,
		After:  after,
		Hints:  strings.Join(r.gpu.BlindSpots(r.kind), "; "),
	}
}

// isClosed also holds once the process has closed, and unmapped the queue's memory.
// r.mu is held.
func (r *ring) isClosed() bool { return r.closed || r.hw.Destroyed() }

// stateErr returns the errors that all kinds share. r.mu is held.
func (r *ring) stateErr() error {
	if r.isClosed() {
		return fmt.Errorf("%s: %w", r.name(), kfd.ErrClosed)
	}
	return r.gpu.Err()
}

// wait waits until done holds or the queue fails.
func (r *ring) wait(ctx context.Context, queueErr func() error, done func() bool) error {
	return r.signals.Wait(ctx, func() (bool, error) {
		if err := queueErr(); err != nil {
			return false, err
		}
		return done(), nil
	})
}

// waitForSignal waits until the signal is 0 or the queue fails.
func (r *ring) waitForSignal(ctx context.Context, queueErr func() error, s *signal.Signal) error {
	if err := checkSignals(s); err != nil {
		return err
	}
	return r.wait(ctx, queueErr, func() bool { return s.Load() == 0 })
}

// prove has a new queue complete one signal. On hardware the likeliest failure
// is silence, and this turns it into an error before any real work is at stake.
func (r *ring) prove(ctx context.Context, timeout time.Duration, stage string, queueErr func() error, submit func(*signal.Signal)) (*signal.Signal, error) {
	s, err := r.signals.New(1)
	if err != nil {
		return nil, err
	}
	if timeout <= 0 {
		timeout = defaultStartTimeout
	}
	deadline, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	submit(s)
	err = r.wait(deadline, queueErr, func() bool { return s.Load() == 0 })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = r.stall(stage, s.Load(), timeout)
	}
	return s, err
}

// markClosed keeps every later wait away from the queue's memory.
func (r *ring) markClosed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

// destroy follows markClosed. It takes the queue off the GPU, and then frees its
// memory, the extra buffers and the signals.
func (r *ring) destroy(extra []*kfd.Memory, signals []*signal.Signal) error {
	r.destroying.Lock()
	defer r.destroying.Unlock()
	if r.destroyed {
		return nil
	}
	var err error
	if r.hw != nil {
		err = r.hw.Close()
	}
	if err != nil && !r.hw.Destroyed() {
		return err // the GPU may still use the memory
	}
	r.destroyed = true
	if errors.Is(err, kfd.ErrClosed) { // the process has closed, and taken the rest with it
		return err
	}
	for _, m := range append(extra, r.memory, r.page) {
		if m != nil {
			err = errors.Join(err, m.Free())
		}
	}
	for _, s := range signals {
		s.Free()
	}
	return err
}
