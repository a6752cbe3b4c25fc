package work

import (
	"fmt"
	"io"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/output"
	"github.com/gokfd/gokfd/hsa/internal/timeline"
)

// maxTimelineBacklog is how many entries may wait for a slow writer before the
// calls that add more wait too.
const maxTimelineBacklog = 1 << 14

// A recorder passes the times of finished work to a timeline.
type recorder struct {
	queue  output.Queue
	writer *timeline.Writer // for the queue's jobs
}

func newRecorder(w io.Writer) *recorder {
	r := new(recorder)
	r.writer = timeline.NewWriter(r.queue.Writer(w))
	return r
}

// recordLaunch shows the runtime's own kernels as the copies and fills that they are.
func (s *Stream) recordLaunch(f *fence, k *Kernel, g kernarg.Grid, sides []Region) {
	switch len(sides) {
	case 0:
		s.recordKernel(f, k, g)
	case 1:
		s.recordTransfer(f, "fill "+s.placeOf(sides[0]), sides[0].Size())
	default:
		s.recordCopy(f, sides[0], sides[1])
	}
}

func (s *Stream) recordKernel(f *fence, k *Kernel, g kernarg.Grid) {
	s.record(f, func() timeline.Entry {
		args := fmt.Sprintf(`"groups":[%d,%d,%d],"group_size":[%d,%d,%d],"lds":%d`, g.Groups.X, g.Groups.Y, g.Groups.Z, g.Size.X(), g.Size.Y(), g.Size.Z(), g.LDS)
		return timeline.Entry{Category: "kernel", Name: k.String(), Args: args}
	})
}

func (s *Stream) recordCopy(f *fence, dst, src Region) {
	s.recordTransfer(f, s.placeOf(src)+" to "+s.placeOf(dst), dst.Size())
}

func (s *Stream) recordTransfer(f *fence, name string, size int) {
	s.record(f, func() timeline.Entry {
		return timeline.Entry{Category: "copy", Name: name, Args: fmt.Sprintf(`"bytes":%d`, size)}
	})
}

func (s *Stream) placeOf(r Region) string {
	if r.Alloc.Host() {
		return "host"
	}
	return fmt.Sprint("GPU ", s.dev.system.deviceOf(r.Alloc.GPU()).index)
}

// record has an entry written, with the fence's times, once it has finished.
func (s *Stream) record(f *fence, describe func() timeline.Entry) {
	d, t := s.dev, s.dev.system.timeline
	write := func(start, end uint64) {
		clock := d.clock.Load() // read when the device was opened
		track := timeline.Track{Device: d.index, DeviceName: d.owner.String(), Stream: s.id}
		if d.system.process.Capabilities().Simulated {
			track.DeviceName += ", simulated"
		}
		e := describe()
		e.Start = clock.Time.Add(clock.Duration(int64(start - clock.Ticks)))
		e.Length = clock.Duration(int64(end - start))
		t.writer.Write(track, e)
	}
	pass := func() {
		if f.finished() {
			start, end := f.times()
			t.queue.Add(func() { write(start, end) })
		}
	}
	d.system.chores.add(mem.Place{}, pass, f)
}

// makeRoomOnTimeline precedes work that may add an entry.
func (s *System) makeRoomOnTimeline(limit Limit) error {
	if s.timeline == nil {
		return nil
	}
	s.chores.run()
	if s.timeline.queue.Backlog() < maxTimelineBacklog {
		return nil
	}
	return s.awaitTimeline(limit, s.timeline.queue.Add(func() {}))
}

func (s *System) awaitTimeline(limit Limit, done <-chan struct{}) error {
	return s.awaitHost(limit, hostWait{stage: "waiting for the writer of hsa.WithTimeline", progress: s.timeline.queue.Progress}, done)
}

func (s *System) closeTimeline() error {
	t := s.timeline
	defer t.queue.Stop()
	var writeErr error
	done := t.queue.Add(func() { writeErr = t.writer.Close() })
	if err := s.awaitTimeline(InPassing, done); err != nil {
		return err
	}
	return writeErr
}
