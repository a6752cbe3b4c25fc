package hsa

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
)

// An engine is a hardware queue of either kind.
type engine interface {
	fmt.Stringer
	Indices() (read, write uint64)
	Err() error
}

// A fence is a point in a hardware queue: a signal that goes from 1 to 0. The
// nil fence has finished.
//
// The signal is recycled once the fence has retired and no other queue still
// waits on it. The host needs no such hold, as it can ask the fence instead.
type fence struct {
	dev     *Device
	engine  engine
	signal  *signal.Signal
	refs    atomic.Int32
	retired atomic.Bool

	start, end uint64 // timestamps, once retired

	// The rest belongs to the queue, under its lock.
	next       *fence
	holds      []*fence // what the queue waited for before this point
	index      uint64   // the packet after this one
	args       uint64   // the position in the argument ring
	checkpoint bool     // known only to the queue, which reuses it
}

// arm gives the fence a signal.
func (f *fence) arm(d *Device, e engine) (err error) {
	if f.signal, err = d.rt.signals.New(1); err != nil {
		return err
	}
	f.dev, f.engine = d, e
	f.refs.Store(1)
	return nil
}

// finished looks at retired after the signal too: by the time that the signal
// is armed for another fence, this one has retired.
func (f *fence) finished() bool {
	return f == nil || f.retired.Load() || f.signal.Load() == 0 || f.retired.Load()
}

// hold keeps the signal from being recycled. If it fails, f has finished.
func (f *fence) hold() bool {
	for n := f.refs.Load(); n > 0; n = f.refs.Load() {
		if f.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (f *fence) release() {
	if f.refs.Add(-1) == 0 {
		f.signal.Free()
	}
}

// holdFor is hold for a queue of d that will wait on f, unless f has finished.
func (f *fence) holdFor(d *Device) bool {
	if f.finished() || !f.hold() {
		return false
	}
	if f.dev != d {
		d.dependOn(f)
	}
	return true
}

// times returns the timestamps of a finished fence.
func (f *fence) times() (start, end uint64) {
	if !f.hold() {
		return f.start, f.end
	}
	defer f.release()
	return f.signal.Timestamps()
}

func (f *fence) wait(ctx context.Context, stage string) error {
	if f.finished() {
		return nil
	}
	return f.dev.await(ctx, stage, f.engine, f.signal, f.finished)
}

// A fenceList holds one queue's fences that have not retired, oldest first.
type fenceList struct{ first, last *fence }

func (l *fenceList) push(f *fence) {
	if l.first == nil {
		l.first = f
	} else {
		l.last.next = f
	}
	l.last = f
}

// retire removes and returns the oldest fence if it has finished.
func (l *fenceList) retire() *fence {
	f := l.first
	if f == nil || f.signal.Load() != 0 {
		return nil
	}
	l.first, f.next = f.next, nil
	for _, held := range f.holds {
		held.release()
	}
	f.holds = nil
	f.start, f.end = f.signal.Timestamps()
	f.retired.Store(true)
	f.release()
	return f
}

// inPassing stands for the context of a call that has none. Its waits end when
// the GPU stalls.
var inPassing context.Context = &struct{ context.Context }{context.Background()}

// await is the one way to wait for a GPU. It ends when done holds, the device
// fails, the runtime closes or the context ends. The stage, the engine and its
// signal serve to describe a stall.
func (d *Device) await(ctx context.Context, stage string, e engine, s *signal.Signal, done func() bool) error {
	rt := d.rt
	check := func() (bool, error) {
		switch {
		case done():
			return true, nil
		case rt.state.Load() == evicting:
			return false, errRuntimeClosed
		}
		if err := d.problem(nil); err != nil {
			return false, &problem{d, err}
		}
		return false, nil
	}
	stall := func(after time.Duration) *queue.StallError {
		read, write := e.Indices()
		return &queue.StallError{Stage: stage, Queue: e.String(), Read: read, Write: write, Signal: s.Load(), After: after}
	}
	var err error
	if ctx == inPassing {
		if rt.awaitProgress(check, &err) {
			return stall(rt.stallTimeout)
		}
	} else if err = rt.signals.Wait(ctx, check); errors.Is(err, context.DeadlineExceeded) {
		// The work may simply be long, so this is not ErrStalled.
		return fmt.Errorf("%w %s", err, stall(0).State())
	}
	if p, ok := errors.AsType[*problem](err); ok {
		rt.orderOutput() // a failed assertion has printed
		return d.fail(p.err)
	}
	return err
}

// awaitProgress waits for as long as any queue moves, and reports a stall.
func (rt *Runtime) awaitProgress(check signal.Condition, err *error) (stalled bool) {
	for before := rt.progress(); ; {
		ctx, cancel := context.WithTimeout(context.Background(), rt.stallTimeout)
		*err = rt.signals.Wait(ctx, check)
		cancel()
		if !errors.Is(*err, context.DeadlineExceeded) {
			return false
		}
		now := rt.progress()
		if now == before {
			return true
		}
		before = now
	}
}

// progress returns a number that changes when any queue fetches a packet.
func (rt *Runtime) progress() (sum uint64) {
	for _, d := range rt.devices.all() {
		for e := range d.engines {
			read, _ := e.Indices()
			sum += read
		}
	}
	return sum
}

// engines yields the device's hardware queues.
func (d *Device) engines(yield func(engine) bool) {
	for _, q := range d.queues.all() {
		if !yield(q.aql) {
			return
		}
	}
	for _, c := range d.copiers.all() {
		if !yield(c.sdma) {
			return
		}
	}
}
