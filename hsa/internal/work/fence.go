package work

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
)

// hardware is a queue of either kind.
type hardware interface {
	fmt.Stringer
	Indices() (read, write uint64)
	Stall(stage string, signal int64, after time.Duration) *queue.StallError
}

// An engine is what a ring and a copier have in common: a hardware queue whose
// fences finish in order.
type engine struct {
	dev      *Device
	hardware hardware
	// destroyed is set once the queue is off the GPU. Its fences that have not
	// finished never will, but their work touches no memory any more.
	destroyed atomic.Bool
	// gated follows its last packet that waits for the host. Only a ring has any.
	gated atomic.Pointer[fence]

	// The lock of the ring or the copier guards these.
	oldest, newest *fence // those that have not retired
	count          uint64 // of all its fences so far
}

// A fence is a point in a hardware queue: a signal that goes from 1 to 0. The
// nil fence has finished.
//
// The signal is recycled once the fence has retired and no other queue still
// waits on it. The host needs no such hold, as it can ask the fence instead.
type fence struct {
	engine  *engine
	number  uint64 // its place among the engine's fences
	signal  *signal.Signal
	isEvent bool   // the user may have other streams wait for it
	gated   *fence // its engine's, if that had not finished before this fence
	refs    atomic.Int32
	retired atomic.Bool

	start, end uint64 // timestamps, once retired

	// The rest belongs to the engine, under its lock.
	next       *fence
	holds      []*fence // what the queue waited for before this point
	position   position // how far a ring may be reused once it has finished
	checkpoint bool     // known only to its ring, which reuses it
}

// arm makes f the engine's next fence, with a signal that holds 1.
func (e *engine) arm(f *fence, s *signal.Signal) {
	e.count++
	f.engine, f.number, f.signal = e, e.count, s
	f.refs.Store(1)
	f.gated = nil
	if gated := e.gated.Load(); !gated.finished() {
		f.gated = gated
	}
	if e.oldest == nil {
		e.oldest = f
	} else {
		e.newest.next = f
	}
	e.newest = f
}

func (e *engine) oldestHasFinished() bool { return e.oldest != nil && e.oldest.signal.Load() == 0 }

// retireOldest removes and returns the oldest fence, which has finished.
func (e *engine) retireOldest() *fence {
	f := e.oldest
	e.oldest, f.next = f.next, nil
	releaseAll(f.holds)
	f.holds = nil
	f.start, f.end = f.signal.Timestamps()
	f.retired.Store(true)
	f.release()
	return f
}

// finished looks at retired after the signal too: by the time that the signal
// is armed for another fence, this one has retired.
func (f *fence) finished() bool {
	return f == nil || f.retired.Load() || f.signal.Load() == 0 || f.retired.Load()
}

// over reports whether the work before f will touch no more memory.
func (f *fence) over() bool { return f.finished() || f.engine.destroyed.Load() }

// hold keeps the signal from being recycled. If it fails, f has finished.
func (f *fence) hold() bool {
	for {
		refs := f.refs.Load()
		if refs == 0 {
			return false
		}
		held := f.refs.CompareAndSwap(refs, refs+1)
		if held {
			return true
		}
	}
}

func (f *fence) release() {
	refs := f.refs.Add(-1)
	if refs == 0 {
		lifetime.RecycleSignal(f.signal)
	}
}

// holdUnfinished appends to holds each fence that a queue must wait for, held.
func holdUnfinished(holds []*fence, fences ...*fence) []*fence {
	for _, f := range fences {
		if f.finished() {
			continue
		}
		held := f.hold()
		if held {
			holds = append(holds, f)
		}
	}
	return holds
}

func releaseAll(holds []*fence) {
	for _, f := range holds {
		f.release()
	}
}

// abandon lets go the queues that wait for a fence of a destroyed engine, as if it
// had finished.
func (f *fence) abandon() {
	held := f.hold()
	if held {
		f.signal.Store(0)
		f.release()
	}
}

// times returns the timestamps of a finished fence.
func (f *fence) times() (start, end uint64) {
	held := f.hold()
	if !held {
		return f.start, f.end
	}
	defer f.release()
	return f.signal.Timestamps()
}

// A frontier is a set of fences. Those of one engine finish in order, so it
// keeps only the newest of each, and stays short.
type frontier []*fence

func (fr frontier) with(f *fence) frontier {
	i := slices.IndexFunc(fr, func(other *fence) bool { return other.engine == f.engine })
	if i < 0 {
		return append(fr.unfinished(), f)
	}
	if f.number > fr[i].number {
		fr[i] = f
	}
	return fr
}

func (fr frontier) unfinished() frontier { return slices.DeleteFunc(fr, (*fence).finished) }
