// Package signal has the counters by which a GPU reports that work is done, and the
// functions that wait for them.
//
// A wait trusts only the value in memory, and takes an interrupt as a hint to read
// it again. It first spins briefly. It then hands its condition to one goroutine,
// which sleeps in the driver for all of a pool's waiters and checks every condition
// after each wake-up or timeout. So a lost interrupt delays a wait but never hangs
// it, and waits work even with a driver that has no events.
package signal

import (
	"context"
	"errors"
	"fmt"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/kfd"
)

// record mirrors amd_signal_t in amd_hsa_signal.h.
type record struct {
	_          structs.HostLayout
	kind       int64
	value      uint64
	mailbox    uint64
	eventID    uint32
	_          uint32
	start, end uint64
	// An SDMA timestamp must be 32-aligned, which end is not. ROCr, too,
	// gives each signal room for a second pair.
	_       [2]uint64
	copyEnd uint64
	_       [7]uint64
}

const kindUser = 1

// Offsets from a signal's handle, for engines that take plain addresses. They lead
// to the signal's value, and to the timestamps of a copy's start and end.
const (
	ValueOffset     = uint64(unsafe.Offsetof(record{}.value))
	CopyStartOffset = uint64(unsafe.Offsetof(record{}.start))
	CopyEndOffset   = uint64(unsafe.Offsetof(record{}.copyEnd))
)

// A Signal is a 64-bit counter in host memory. A packet that names it subtracts 1 on
// completion.
//
// It comes from [Pool.New], and the zero value is not usable. [Signal.Close] returns
// it to its pool, and closing the pool frees all its signals. Once its pool or its
// process has closed, it reads as 0 and ignores stores, as a nil signal does. It is
// safe for concurrent use, but must not be in use while either closes.
type Signal struct {
	r    *record
	slab *kfd.Memory // that holds r
	pool *Pool
	// The record gets a new Signal when it is used again, so this stays set.
	freed atomic.Bool
}

var (
	errNilSignal = errors.New("the signal is nil or was not made by Pool.New")
	errFreed     = fmt.Errorf("signal: %w", kfd.ErrClosed)
)

func (s *Signal) isUnmapped() bool { return s == nil || s.slab.Freed() }

// Handle returns the address by which packets name the signal.
func (s *Signal) Handle() uint64 {
	if s == nil {
		return 0
	}
	return uint64(uintptr(unsafe.Pointer(s.r)))
}

// Pool returns the pool that the signal is from.
func (s *Signal) Pool() *Pool {
	if s == nil {
		return nil
	}
	return s.pool
}

func (s *Signal) isFreed() bool { return s.isUnmapped() || s.freed.Load() }

// Load returns the value. Whatever the GPU wrote and released before it set that
// value is visible to the caller afterwards.
func (s *Signal) Load() int64 {
	if s.isUnmapped() {
		return 0
	}
	return int64(mmio.Load64(&s.r.value))
}

// Store sets the value, after all earlier stores. It wakes nobody: see [Pool.Wake].
// A closed signal ignores the store, since its memory may belong to another signal
// by now.
func (s *Signal) Store(value int64) {
	if !s.isFreed() {
		mmio.Store64(&s.r.value, uint64(value))
	}
}

// Timestamps returns when the packet or copy that completed the signal started
// and ended, in ticks of the GPU's [kfd.Clock].
func (s *Signal) Timestamps() (start, end uint64) {
	if s.isUnmapped() {
		return 0, 0
	}
	return s.r.start, max(s.r.end, s.r.copyEnd)
}

// Wait waits until the signal is 0, or a GPU of its pool faults. It knows
// nothing of queues: a queue's own Wait also reports that queue's errors.
func (s *Signal) Wait(ctx context.Context) error {
	switch {
	case s.Pool() == nil:
		return errNilSignal
	case s.isFreed():
		return errFreed
	}
	return s.pool.Wait(ctx, func() (bool, error) {
		if s.Load() == 0 {
			return true, nil
		}
		s.pool.mu.Lock()
		defer s.pool.mu.Unlock()
		for _, g := range s.pool.gpus {
			if err := g.Err(); err != nil {
				return false, err
			}
		}
		return false, nil
	})
}

// Close returns the signal to its pool. No pending packet may name it. A second
// call harms no other signal, and its error matches [kfd.ErrClosed].
func (s *Signal) Close() error {
	if s.Pool() == nil {
		return errNilSignal
	}
	already := s.freed.Swap(true)
	if already || s.isUnmapped() {
		return errFreed
	}
	heir := &Signal{r: s.r, slab: s.slab, pool: s.pool}
	heir.recycle()
	return nil
}

// recycle is [lifetime.RecycleSignal].
func (s *Signal) recycle() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if !s.freed.Load() {
		s.pool.free = append(s.pool.free, s)
	}
}

// Free is [Signal.Close] without the error.
func (s *Signal) Free() { _ = s.Close() }
