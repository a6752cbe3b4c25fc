package hsa

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// A Stream runs launches and copies in the order in which they were queued.
// Different streams may run at the same time. Four streams of one priority get
// a hardware queue each; further ones share those, and wait for each other.
type Stream struct {
	dev     *Device
	queue   *hwQueue
	id      int // 0 for the runtime's own
	staging staging

	// The rest is guarded by queue.mu. The stream's past is its packets in the
	// queue, followed by the fences in after.
	closed  bool
	after   []*fence // what the next operation must wait for; one barrier's worth
	dirty   bool     // packets follow mark
	mark    *fence
	epoch   uint64 // the runtime's epoch at the last system-scope acquire, or 0
	printed *fence // follows the last kernel with buffered printf
	hidden  loader.HiddenArgs
}

// A Priority ranks a stream among those that compete for a GPU.
type Priority = kfd.Priority

// The priorities.
const (
	LowPriority    = kfd.LowPriority
	NormalPriority = kfd.NormalPriority
	HighPriority   = kfd.HighPriority
)

// A StreamOption configures [Device.NewStream].
type StreamOption func(*streamConfig)

type streamConfig struct {
	priority Priority
	mask     []uint32
	masked   bool
}

// WithPriority sets a stream's priority.
func WithPriority(p Priority) StreamOption { return func(c *streamConfig) { c.priority = p } }

// WithCUMask confines a stream's kernels to some compute units: bit i%32 of
// mask[i/32] allows unit i. From gfx10 on, units 2k and 2k+1 go together. The
// stream gets a hardware queue of its own.
func WithCUMask(mask ...uint32) StreamOption {
	return func(c *streamConfig) { c.mask, c.masked = mask, true }
}

// NewStream returns a stream. A new hardware queue must first complete a
// barrier packet; if it does not, the error is [ErrStalled].
func (d *Device) NewStream(options ...StreamOption) (*Stream, error) {
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.rt.leave()
	var c streamConfig
	for _, o := range options {
		if o != nil {
			o(&c)
		}
	}
	if c.priority < LowPriority || c.priority > HighPriority {
		return nil, invalid("priority %d is none of LowPriority, NormalPriority and HighPriority", c.priority)
	}
	d.queueMu.Lock()
	defer d.queueMu.Unlock()
	var q *hwQueue
	var err error
	if c.masked {
		q, err = d.maskedQueue(c)
	} else {
		q, err = d.pickQueue(c.priority, func(q *hwQueue) int { return q.streams })
	}
	if err != nil {
		return nil, err
	}
	q.streams++
	return d.streamOn(q, int(d.streamIDs.Add(1))), nil
}

// maskedQueue reuses the queue of a closed stream if there is one.
func (d *Device) maskedQueue(c streamConfig) (q *hwQueue, err error) {
	queues := d.queues.all()
	if i := slices.IndexFunc(queues, func(q *hwQueue) bool { return q.masked && q.priority == c.priority && q.streams == 0 }); i >= 0 {
		q = queues[i]
	} else if q, err = d.newQueue(c.priority, true); err != nil {
		return nil, err
	}
	return q, q.aql.SetCUMask(c.mask)
}

// ownStream returns a stream for the runtime's own work, on an idle queue if
// there can be one. It needs no closing.
func (d *Device) ownStream() (*Stream, error) {
	d.queueMu.Lock()
	defer d.queueMu.Unlock()
	q, err := d.pickQueue(NormalPriority, (*hwQueue).backlog)
	if err != nil {
		return nil, err
	}
	return d.streamOn(q, 0), nil
}

func (d *Device) streamOn(q *hwQueue, id int) *Stream {
	s := &Stream{dev: d, queue: q, id: id, hidden: d.hiddenArgs()}
	s.hidden.Queue = q.aql.Addr()
	return s
}

// hiddenArgs returns the hidden arguments that are the same for every launch.
func (d *Device) hiddenArgs() loader.HiddenArgs {
	lds, scratch := d.gpu.Apertures()
	return loader.HiddenArgs{GridDims: packetDimensions, SharedBase: uint32(lds >> 32), PrivateBase: uint32(scratch >> 32)}
}

// startTimeout bounds a new queue's proof that it runs.
func (rt *Runtime) startTimeout() time.Duration { return min(rt.stallTimeout, 10*time.Second) }

// isShortage reports whether the kernel has no queue, or no memory for one.
func isShortage(err error) bool {
	return errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EPERM)
}

// Device returns the stream's device.
func (s *Stream) Device() *Device { return s.dev }

// Sync waits for all the work queued so far. If the context ends first, the
// work goes on and the stream stays usable.
func (s *Stream) Sync(ctx context.Context) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.dev.rt.leave()
	return s.sync(ctx, "waiting for the stream's work")
}

func (s *Stream) sync(ctx context.Context, stage string) error {
	f, err := s.tail(ctx)
	if err == nil {
		err = f.wait(ctx, stage)
	}
	if err == nil {
		s.staging.reclaim()
		err = s.dev.settle()
	}
	return err
}

// Close ends the stream without waiting. Its queued work still runs.
func (s *Stream) Close() error {
	if s == nil {
		return errNilStream
	}
	d := s.dev
	if err := d.rt.enter(); err != nil {
		return err
	}
	defer d.rt.leave()
	s.queue.mu.Lock()
	closed := s.closed
	s.closed = true
	s.queue.unlock()
	if closed {
		return errStreamClosed
	}
	s.staging.abandon(d)
	d.queueMu.Lock()
	defer d.queueMu.Unlock()
	s.queue.streams--
	return nil
}

var errNilStream = invalid("the stream is nil: make one with Device.NewStream")

func (s *Stream) enter() error {
	if s == nil {
		return errNilStream
	}
	return s.dev.enter()
}

// lock takes the queue's lock once there is room for a batch.
func (s *Stream) lock(ctx context.Context, packets int, argBytes uint64) error {
	if err := s.queue.lock(ctx, packets, argBytes); err != nil {
		return err
	}
	if s.closed {
		s.queue.unlock()
		return errStreamClosed
	}
	return nil
}

// join makes the queue wait for the fences in s.after. The lock is held.
func (s *Stream) join() {
	q, n := s.queue, 0
	barrier := aql.Barrier{Header: aql.Ordered}
	for _, f := range s.after {
		if f.holdFor(s.dev) {
			barrier.Dependencies[n] = f.signal.Handle()
			q.holds = append(q.holds, f)
			n++
		}
	}
	if n > 0 {
		q.aql.Push(barrier.Packet())
		s.dirty, q.dirty = true, true
	}
	clear(s.after)
	s.after = s.after[:0]
}

// seal makes s.mark follow all the stream's packets. The lock is held.
func (s *Stream) seal() error {
	if s.dirty {
		f, err := s.queue.mark()
		if err != nil {
			return err
		}
		s.mark, s.dirty = f, false
	}
	return nil
}

// tail returns a fence that follows all the stream's work.
func (s *Stream) tail(ctx context.Context) (*fence, error) {
	if err := s.lock(ctx, 0, 0); err != nil {
		return nil, err
	}
	defer s.queue.unlock()
	if len(s.after) == 1 && !s.dirty && s.mark.finished() {
		return s.after[0], nil // a copy, which needs no barrier behind it
	}
	s.join()
	err := s.seal()
	return s.mark, err
}

// follow makes the stream's later work wait for f.
func (s *Stream) follow(ctx context.Context, f *fence) error {
	if err := s.lock(ctx, 0, 0); err != nil {
		return err
	}
	defer s.queue.unlock()
	s.epoch = 0
	if f.finished() || slices.Contains(s.after, f) {
		return nil
	}
	if len(s.after) == aql.MaxDependencies {
		s.join()
	}
	s.after = append(s.after, f)
	return nil
}
