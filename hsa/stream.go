package hsa

import (
	"context"

	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/kfd"
)

// A Stream runs launches and copies in the order in which they were queued.
// Different streams may run at the same time. On each device, up to four streams of
// one priority get a hardware queue each. Further streams share those queues, and
// streams that share a queue wait for each other's work.
//
// A Stream comes from [Device.NewStream], and the zero value is not usable. The
// runtime owns it until [Stream.Close] or [Runtime.Close]. It is safe for concurrent
// use.
type Stream struct {
	dev  *Device
	work *work.Stream
}

// A Priority ranks a stream among those that compete for a GPU.
type Priority = kfd.Priority

// The priorities of a stream. The default is NormalPriority.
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
// mask[i/32] allows unit i. From gfx10 on, units 2k and 2k+1 must be chosen
// together. The stream gets a hardware queue of its own.
func WithCUMask(mask ...uint32) StreamOption {
	return func(c *streamConfig) { c.mask, c.masked = mask, true }
}

// NewStream returns a new stream. If that takes a new hardware queue, NewStream
// tests the queue with one packet, and returns [ErrStalled] if the GPU does not
// complete it.
func (d *Device) NewStream(options ...StreamOption) (*Stream, error) {
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	var c streamConfig
	for _, o := range options {
		if o != nil {
			o(&c)
		}
	}
	if c.priority < LowPriority || c.priority > HighPriority {
		return nil, invalid("priority %d is none of LowPriority, NormalPriority and HighPriority", c.priority)
	}
	s := &Stream{dev: d}
	var err error
	if c.masked {
		s.work, err = d.work.NewMaskedStream(c.priority, c.mask)
	} else {
		s.work, err = d.work.NewStream(c.priority)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

var errNilStream = invalid("the stream is nil or was not made by Device.NewStream")

func (s *Stream) isNil() bool { return s == nil || s.work == nil }

func (s *Stream) enter() error {
	if s.isNil() {
		return errNilStream
	}
	return s.dev.enter()
}

func (s *Stream) leave() { s.dev.leave() }

// Device returns the stream's device.
func (s *Stream) Device() *Device {
	if s.isNil() {
		return nil
	}
	return s.dev
}

// Sync waits for all the work queued so far. If the context ends first, the
// work goes on and the stream stays usable.
func (s *Stream) Sync(ctx context.Context) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	return s.work.Sync(work.Until(ctx), "waiting for the stream's work")
}

// Query reports whether all the work queued so far has finished, without waiting.
// The first call after a launch asks the GPU to report, so it may return false even
// though the kernel has just ended. An error means that the work never will finish,
// or that its results cannot be trusted, as after a fault.
func (s *Stream) Query() (done bool, err error) {
	if err := s.enter(); err != nil {
		return false, err
	}
	defer s.leave()
	return s.work.Query()
}

// Call queues a call of f on the host, as hipLaunchHostFunc does. f runs on a
// goroutine of its own once the earlier work has finished, and later work waits
// until it returns. If the device fails first, f is never called. [Runtime.Close]
// waits for a running f even after a fault, for up to the stall timeout.
//
// f may use the runtime, but must not wait for work that is queued after it on
// this stream, or on one that shares its hardware queue.
func (s *Stream) Call(f func()) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if f == nil {
		return invalid("the function to call is nil")
	}
	return s.work.Call(f)
}

// Close ends the stream without waiting. Its queued work still runs. The hardware
// queue of a stream made [WithCUMask] is released once that work is done. Any other
// queue is kept for other streams until [Device.Trim], or until memory is short.
func (s *Stream) Close() error {
	if s.isNil() {
		return errNilStream
	}
	if err := s.dev.enterEvenIfStopped(); err != nil {
		return err
	}
	defer s.leave()
	return s.work.Close()
}
