package hsa

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// timelineVersion is the version of what gokfd puts into the trace.
const timelineVersion = 1

// A timeline writes the Trace Event format of Chrome and Perfetto, in which a
// process is a device and a thread a stream.
type timeline struct {
	origin time.Time

	mu    sync.Mutex // guards the rest
	w     *bufio.Writer
	named map[[2]int]bool // devices and streams
	comma string
}

func newTimeline(w io.Writer) *timeline {
	t := &timeline{origin: time.Now(), w: bufio.NewWriter(w), named: make(map[[2]int]bool)}
	fmt.Fprintf(t.w, `{"otherData":{"format":"gokfd timeline","version":%d},"displayTimeUnit":"ns","traceEvents":[`, timelineVersion)
	return t
}

func (t *timeline) addKernel(s *Stream, f *fence, k *Kernel, g Grid) {
	s.dev.chores.add(func() {
		gx, gy, gz := g.groups()
		x, y, z := g.size()
		t.write(s, f, "kernel", k.String(), fmt.Sprintf(`"groups":[%d,%d,%d],"group_size":[%d,%d,%d],"lds":%d`, gx, gy, gz, x, y, z, g.lds()))
	}, f)
}

func (t *timeline) addCopy(s *Stream, f *fence, dst, src view) {
	place := func(v view) string {
		if v.alloc.host {
			return "host"
		}
		return fmt.Sprint("GPU ", v.alloc.dev.index)
	}
	s.dev.chores.add(func() {
		t.write(s, f, "copy", place(src)+" to "+place(dst), fmt.Sprintf(`"bytes":%d`, dst.size))
	}, f)
}

func (t *timeline) write(s *Stream, f *fence, category, name, args string) {
	d := s.dev
	clock, _ := d.clock() // read when the device was opened
	start, end := f.times()
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

	t.mu.Lock()
	defer t.mu.Unlock()
	if key := [2]int{d.index, s.id}; !t.named[key] {
		t.named[key] = true
		device, stream := d.String(), fmt.Sprint("stream ", s.id)
		if d.rt.Simulated() {
			device += ", simulated"
		}
		if s.id == 0 {
			stream = "runtime"
		}
		t.event(s, "M", "process_name", `"args":{"name":`+jsonString(device)+`}`)
		t.event(s, "M", "thread_name", `"args":{"name":`+jsonString(stream)+`}`)
	}
	t.event(s, "X", name, fmt.Sprintf(`"cat":%q,"ts":%.3f,"dur":%.3f,"args":{%s}`, category,
		micros(clock.Time.Sub(t.origin)+clock.Duration(int64(start-clock.Ticks))), micros(clock.Duration(int64(end-start))), args))
}

// event numbers from 1, since Perfetto takes 0 for the idle thread.
func (t *timeline) event(s *Stream, phase, name, rest string) {
	fmt.Fprintf(t.w, "%s\n{\"ph\":%q,\"name\":%s,\"pid\":%d,\"tid\":%d,%s}", t.comma, phase, jsonString(name), s.dev.index+1, s.id+1, rest)
	t.comma = ","
}

func (t *timeline) close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprint(t.w, "\n]}\n")
	if err := t.w.Flush(); err != nil {
		return fmt.Errorf("write the timeline: %w", err)
	}
	return nil
}

// jsonString spares every program the size and start-up of encoding/json.
func jsonString(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r < ' ' || r == '"' || r == '\\' {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}
