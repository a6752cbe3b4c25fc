package queue

import (
	"errors"
	"fmt"
	"time"

	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/kfd"
)

var errNilQueue = errors.New("the queue is nil or was not made by NewAQL, NewSDMA or NewPM4")

// noRing stands in for the ring of a nil queue, which a promoted method could not reach.
var noRing ring

// checkSignals refuses what a packet must not name.
func checkSignals(signals ...*signal.Signal) error {
	for _, s := range signals {
		switch {
		case s.Pool() == nil:
			return errors.New("the signal is nil or was not made by Pool.New")
		case lifetime.SignalFreed(s):
			return fmt.Errorf("signal: %w", kfd.ErrClosed)
		}
	}
	return nil
}

func (q *AQL) isNil() bool { return q == nil || q.gpu == nil }

func (q *AQL) base() *ring {
	if q == nil {
		return &noRing
	}
	return &q.ring
}

// KFD returns the driver's queue, for its ID, and to learn whether a Close that
// failed has destroyed it. q still owns that queue, so do not ring or close it.
func (q *AQL) KFD() *kfd.Queue { return q.base().hw }

// Indices returns how many packets the GPU has fetched, and how many it has been told
// of. Fetched work need not have completed.
func (q *AQL) Indices() (read, write uint64) { return q.base().indices() }

// String names the queue for a person.
func (q *AQL) String() string { return q.base().name() }

// Stall returns the error for a wait that the caller is giving up, with the queue's
// present indices. stage says what was going on, signal is the awaited signal's
// value, and after is how long the wait lasted.
func (q *AQL) Stall(stage string, signal int64, after time.Duration) *StallError {
	return q.base().stall(stage, signal, after)
}

func (q *SDMA) isNil() bool { return q == nil || q.gpu == nil }

func (q *SDMA) base() *ring {
	if q == nil {
		return &noRing
	}
	return &q.ring
}

// KFD is like [AQL.KFD].
func (q *SDMA) KFD() *kfd.Queue { return q.base().hw }

// Indices is like [AQL.Indices], but counts bytes.
func (q *SDMA) Indices() (read, write uint64) { return q.base().indices() }

// String names the queue for a person.
func (q *SDMA) String() string { return q.base().name() }

// Stall is like [AQL.Stall].
func (q *SDMA) Stall(stage string, signal int64, after time.Duration) *StallError {
	return q.base().stall(stage, signal, after)
}

func (q *PM4) isNil() bool { return q == nil || q.gpu == nil }

func (q *PM4) base() *ring {
	if q == nil {
		return &noRing
	}
	return &q.ring
}

// KFD is like [AQL.KFD].
func (q *PM4) KFD() *kfd.Queue { return q.base().hw }

// Indices is like [AQL.Indices], but counts dwords.
func (q *PM4) Indices() (read, write uint64) { return q.base().indices() }

// String names the queue for a person.
func (q *PM4) String() string { return q.base().name() }

// Stall is like [AQL.Stall].
func (q *PM4) Stall(stage string, signal int64, after time.Duration) *StallError {
	return q.base().stall(stage, signal, after)
}
