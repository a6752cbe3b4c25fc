package ptrace

import (
	"bytes"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A follower turns stops into events.
type follower struct {
	kernel  kernel
	start   time.Time
	events  chan<- *capture.Event
	entered map[int]*capture.Event // the traced call that each thread is in
	refused map[int]bool           // the processes that are known to hide their memory
}

// follow serves stops until the command ends, and returns its status.
func (f *follower) follow(command int) (status int, err error) {
	for {
		s, err := f.kernel.wait()
		if err != nil {
			return 0, fmt.Errorf("waiting for the command: %w", err)
		}
		f.report(s)
		if s.reason == ended {
			if s.tid == command {
				return s.status, nil
			}
			continue
		}
		err = f.kernel.resume(s)
		if err != nil && !wasKilled(err) {
			return 0, fmt.Errorf("resuming process %d: %w", s.pid, err)
		}
	}
}

// wasKilled reports whether a request failed because its thread has been killed
// since it stopped. The next waits tell of that.
func wasKilled(err error) bool { return errors.Is(err, syscall.ESRCH) }

func (f *follower) report(s stop) {
	e := &capture.Event{Time: time.Since(f.start), Thread: uint64(s.tid), PID: s.pid, TID: s.tid}
	entry := f.entered[s.tid]
	switch {
	case s.reason == entering:
		e.Call, e.Args = s.call, s.args
		if f.readArguments(s, e) {
			f.entered[s.tid] = e
			f.events <- e
		}
	case s.reason == returning && entry != nil:
		delete(f.entered, s.tid)
		e.Call, e.Args, e.Data = entry.Call, entry.Args, entry.Data
		e.Exit, e.Result, e.Errno = true, s.result, s.errno
		if e.Call == capture.Ioctl {
			f.readIoctl(s, e)
		}
		f.events <- e
	case s.reason == executed, s.reason == ended && s.tid == s.pid:
		// The process's descriptors are forgotten. The event is of no thread, so
		// that a call that was under way stays unfinished.
		delete(f.entered, s.tid)
		delete(f.refused, s.pid)
		f.events <- &capture.Event{Time: e.Time, PID: s.pid, Call: capture.Exec, Exit: true}
	case s.reason == ended:
		delete(f.entered, s.tid)
	}
}

// readArguments copies what a call points to, and reports whether the call may
// concern a GPU.
func (f *follower) readArguments(s stop, e *capture.Event) bool {
	switch e.Call {
	case capture.Open:
		e.Data = f.readPath(s, e.Args[0])
	case capture.OpenAt:
		e.Data = f.readPath(s, e.Args[1])
	case capture.Ioctl:
		group := byte(e.Args[1] >> 8)
		if group != 'K' && group != 'd' { // KFD's and DRM's
			return false
		}
		f.readIoctl(s, e)
	}
	return true
}

func (f *follower) readIoctl(s stop, e *capture.Event) {
	req := ioctl.Request(e.Args[1])
	e.Data = f.readAll(s, e.Args[2], min(req.Size(), recorder.MaxArgs))
	addr, size := recorder.ArrayOf(req, e.Data)
	e.Array = f.readAll(s, uint64(addr), size)
}

// readPath leaves the next page alone unless the path runs into it, since that
// page may hold a device's registers.
func (f *follower) readPath(s stop, addr uint64) []byte {
	path, _, whole := bytes.Cut(f.read(s, addr, min(capture.MaxPath, restOfPage(addr))), []byte{0})
	if !whole {
		path, _, _ = bytes.Cut(f.read(s, addr, capture.MaxPath), []byte{0})
	}
	return path
}

// reportRefusal marks one loss for a process that hides its memory, as Linux lets
// it do from a tracer without privileges. What it opens cannot be told.
func (f *follower) reportRefusal(s stop) {
	if !f.refused[s.pid] {
		f.refused[s.pid] = true
		f.events <- &capture.Event{Time: time.Since(f.start), PID: s.pid, Lost: 1}
	}
}

// readAll returns size bytes, or nil if there are none or some cannot be read.
func (f *follower) readAll(s stop, addr uint64, size int) []byte {
	b := f.read(s, addr, size)
	if size == 0 || len(b) < size {
		return nil
	}
	return b
}

// read returns size bytes, or those before the first page that cannot be read.
func (f *follower) read(s stop, addr uint64, size int) []byte {
	b := make([]byte, size)
	for done := 0; done < size; {
		at := addr + uint64(done)
		end := min(size, done+restOfPage(at))
		err := f.kernel.read(s, at, b[done:end])
		if errors.Is(err, syscall.EPERM) {
			f.reportRefusal(s)
		}
		if err != nil {
			return b[:done]
		}
		done = end
	}
	return b
}

// restOfPage returns how many bytes from addr on are sure to be in one page.
func restOfPage(addr uint64) int {
	const smallestPage = 4096
	return int(smallestPage - addr%smallestPage)
}
