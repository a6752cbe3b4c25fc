package modeltest

import (
	"fmt"
	"maps"
	"strings"

	"github.com/gokfd/gokfd/hsa"
)

const (
	maxStreams = 5 // for each worker, besides the shared ones
	maxEvents  = 8
)

// A stream is one worker's view of an hsa.Stream.
type stream struct {
	*hsa.Stream
	name string
	dev  *device
	// clock is the work that precedes whatever is queued next.
	clock    clock
	borrowed bool
	closed   bool
}

func (s *stream) String() string { return fmt.Sprintf("%s@%v", s.name, s.dev) }

func (s *stream) closable() bool { return !s.borrowed && !s.closed }

func anyStream(*stream) bool { return true }

// pickStream returns an open stream.
func (w *worker) pickStream(suits func(*stream) bool) *stream {
	return choose(w, filter(w.streams, func(s *stream) bool { return !s.closed && suits(s) }))
}

// streamFor often stays with the buffer's last stream, so that work piles up there.
func (w *worker) streamFor(b *buffer) *stream {
	last := b.lastUse.stream
	if last != nil && !last.closed && b.usable(last.dev) && w.oneIn(2) {
		return last
	}
	return w.pickStream(func(s *stream) bool { return b.usable(s.dev) })
}

func (w *worker) openStream() {
	if len(filter(w.streams, (*stream).closable)) >= maxStreams {
		w.closeStream()
	}
	w.openStreamOn(pick(w.random, w.devices))
}

func (w *worker) openStreamOn(d *device) *stream {
	priority := pick(w.random, []hsa.Priority{hsa.LowPriority, hsa.NormalPriority, hsa.NormalPriority, hsa.HighPriority})
	options := []hsa.StreamOption{hsa.WithPriority(priority)}
	mask := uint32(0)
	if w.oneIn(4) {
		mask = pick(w.random, []uint32{0b11, 0b1100, 0xff})
		options = append(options, hsa.WithCUMask(mask))
	}
	s := &stream{name: w.name("stream"), dev: d, clock: clock{}}
	w.create(on(d, "%v = NewStream(priority %d, mask %#x)", s, priority, mask), func() (err error) {
		s.Stream, err = d.NewStream(options...)
		return err
	})
	if s.Device() != d.Device {
		w.failf("%v is on %v", s, s.Device())
	}
	w.streams = append(w.streams, s)
	return s
}

func (w *worker) closeStream() { w.close(choose(w, filter(w.streams, (*stream).closable))) }

// close does not wait for the stream's work.
func (w *worker) close(s *stream) {
	w.release(plain("%v.Close()", s), s.Close)
	s.closed = true
	w.ended.stream = s
}

type event struct {
	*hsa.Event
	name  string
	mark  mark
	clock clock // the work that precedes it
}

func (e *event) dev() *device { return e.mark.stream.dev }

func (w *worker) recordEvent() { w.record(w.pickStream(anyStream)) }

func (w *worker) record(s *stream) *event {
	e := &event{name: w.name("event")}
	w.must(onStream(s, "%s = %v.Record()", e.name, s), func() (err error) {
		e.Event, err = s.Record()
		return err
	})
	e.mark = s.use()
	e.clock = maps.Clone(s.clock)
	w.events = append(w.events[max(0, len(w.events)+1-maxEvents):], e)
	return e
}

func (w *worker) waitForEvent() {
	e := choose(w, w.events)
	w.follow(w.pickStream(func(s *stream) bool { return w.mayLink(s.dev, e.dev()) }), e)
}

// follow makes the stream's later work wait for an event.
func (w *worker) follow(s *stream, e *event) {
	c := on(s.dev, "%v.Wait(%s)", s, e.name)
	c.touches = []*device{e.dev()}
	w.faults.noteWait(s, e.dev())
	w.must(c, func() error { return s.Wait(e.Event) })
	s.clock.merge(e.clock)
}

func (w *worker) describe() {
	d := pick(w.random, w.devices)
	var same, first *hsa.Device
	w.must(plain("Runtime.Device(%d)", d.index), func() (err error) {
		same, err = w.rt.Device(d.index)
		return err
	})
	w.must(plain("Runtime.DefaultDevice()"), func() (err error) {
		first, err = w.rt.DefaultDevice()
		return err
	})
	if same != d.Device || first != w.devices[0].Device {
		w.failf("%v has become %v, and the default is %v", d.Device, same, first)
	}
	profile := strings.Split(w.profiles, ",")[d.index]
	if !strings.HasPrefix(profile, d.Target().Processor) || d.ProductName() == "" || !w.real && !w.rt.Simulated() {
		w.failf("the %s is described as %v, %q", profile, d.Target(), d.ProductName())
	}
}
