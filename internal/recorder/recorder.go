// Package recorder writes the calls that pass through an [ioctl.Driver] as a
// trace, and defines the stored format. It keeps bytes as they are: package
// trace decodes them.
package recorder

import (
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// slowCall is how long a call runs before it is written down as unfinished,
// so that a program that hangs in the driver leaves the cause in its trace.
const slowCall = 500 * time.Millisecond

// New returns a Driver that records the calls of d in w. Each record is one
// Write, and writes never overlap.
func New(d ioctl.Driver, w io.Writer) (ioctl.Driver, error) {
	s, err := newSink(w, d)
	if err != nil {
		return nil, err
	}
	return &driver{d, s}, nil
}

// A sink is an open trace.
type sink struct {
	start time.Time
	pid   int

	mu sync.Mutex // guards w
	w  io.Writer  // nil once a write has failed
}

func newSink(w io.Writer, d ioctl.Driver) (*sink, error) {
	s := &sink{start: time.Now(), pid: os.Getpid(), w: w}
	caps := d.Capabilities()
	header := Header{
		Version: Version, Source: "recorder", OS: runtime.GOOS, Arch: runtime.GOARCH,
		Driver: caps.Name, Simulated: caps.Simulated,
	}
	_, err := w.Write(header.json())
	return s, err
}

// write needs s.mu. A full disk ends the trace, not the program.
func (s *sink) write(l *Line) {
	if s.w == nil {
		return
	}
	if _, err := s.w.Write(l.json()); err != nil {
		s.w = nil
		fmt.Fprintf(os.Stderr, "gokfd: the trace ends here: %v\n", err)
	}
}

// begin starts the clock of a call. The caller completes *l and passes the
// call's result to end, which returns it.
func (s *sink) begin(l *Line) (end func(error) error) {
	l.PID, l.Time = s.pid, int64(time.Since(s.start))
	early, done := *l, false
	early.Unfinished = true
	timer := time.AfterFunc(slowCall, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !done {
			s.write(&early)
		}
	})
	return func(err error) error {
		l.Duration, l.Errno = int64(time.Since(s.start))-l.Time, ErrnoName(err)
		timer.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		done = true
		s.write(l)
		return err
	}
}

type driver struct {
	ioctl.Driver
	sink *sink
}

func (d *driver) Open(path string) (int, error) {
	l := Line{Call: "open", Path: path, FD: -1}
	end := d.sink.begin(&l)
	fd, err := d.Driver.Open(path)
	if err == nil {
		l.FD = fd
	}
	return fd, end(err)
}

func (d *driver) CloseFD(fd int) error {
	end := d.sink.begin(&Line{Call: "close", FD: fd})
	return end(d.Driver.CloseFD(fd))
}

func (d *driver) Mmap(addr, size uintptr, fd int, offset uint64) error {
	end := d.sink.begin(&Line{
		Call: "mmap", FD: fd, Addr: fmt.Sprintf("%#x", addr), Size: uint64(size), Offset: fmt.Sprintf("%#x", offset),
	})
	return end(d.Driver.Mmap(addr, size, fd, offset))
}

func (d *driver) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	l := Line{Call: "ioctl", Name: req.String(), FD: fd, Request: fmt.Sprintf("%#08x", uint32(req))}
	l.In, l.ArrayIn = snapshot(req, arg)
	end := d.sink.begin(&l)
	err := d.Driver.Ioctl(fd, req, arg)
	l.Out, l.ArrayOut = snapshot(req, arg)
	return end(err)
}

// snapshot returns an ioctl's argument and its array as they are now.
func snapshot(req ioctl.Request, arg unsafe.Pointer) (args, array string) {
	defer runtime.KeepAlive(arg) // on the heap, since it escapes to the wrapped driver
	b := peek(uintptr(arg), min(req.Size(), MaxArgs))
	addr, size := ArrayOf(req, b)
	return hex.EncodeToString(b), hex.EncodeToString(peek(addr, size))
}

// peek copies memory, or returns nil if it cannot be read: a bad pointer must
// get EFAULT from the driver, whether or not we are recording.
//
//go:nocheckptr
//go:norace
func peek(addr uintptr, size int) []byte {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	b := make([]byte, size)
	for i := range b {
		b[i] = *(*byte)(rawmem.Pointer(addr + uintptr(i)))
	}
	return b
}
