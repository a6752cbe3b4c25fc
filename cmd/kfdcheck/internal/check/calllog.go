package check

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
)

// The names of the calls that are not ioctls.
const (
	openKFD      = "open kfd"
	openRender   = "open render node"
	mmapBuffer   = "mmap buffer"
	mmapDoorbell = "mmap kfd"
)

// A callLog is a Driver that remembers the last call of each name, so that the
// report of a failure can show the call behind it. No probe's verdict depends on it.
type callLog struct {
	ioctl.Driver

	mu    sync.Mutex // guards calls and what they point to
	calls []*call    // oldest first
}

// A call is one that a callLog holds.
type call struct {
	name string
	trace.Record
	err error
}

func (l *callLog) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = nil
}

// watch runs f as the call name. arg is the ioctl's argument, if it is one.
func (l *callLog) watch(name string, r trace.Record, arg []byte, f func() error) error {
	c := &call{name: name, Record: r}
	c.In, c.Unfinished = slices.Clone(arg), true
	l.mu.Lock()
	// Tidying up after a failure may repeat the call, and must not hide it.
	l.calls = slices.DeleteFunc(l.calls, func(old *call) bool { return old.name == name && !old.Unfinished && !old.failed() })
	l.calls = append(l.calls, c)
	l.mu.Unlock()
	err := f()
	l.mu.Lock()
	defer l.mu.Unlock()
	c.Out, c.err, c.Errno, c.Unfinished = slices.Clone(arg), err, recorder.ErrnoName(err), false
	return err
}

func (l *callLog) Open(path string) (fd int, err error) {
	name := openRender
	if path == ioctl.KFDPath {
		name = openKFD
	}
	err = l.watch(name, trace.Record{Call: trace.Open, Path: path}, nil, func() error {
		fd, err = l.Driver.Open(path)
		return err
	})
	return fd, err
}

func (l *callLog) Mmap(addr, size uintptr, fd int, offset uint64) error {
	name := mmapBuffer
	if onKFD(offset) {
		name = mmapDoorbell
	}
	r := trace.Record{Call: trace.Mmap, FD: fd, Addr: uint64(addr), Size: uint64(size), Offset: offset}
	return l.watch(name, r, nil, func() error { return l.Driver.Mmap(addr, size, fd, offset) })
}

// onKFD reports whether an mmap offset is that of the doorbells or the event
// page. KFD marks them in the top bits, which no buffer's offset reaches.
func onKFD(offset uint64) bool { return offset>>62 != 0 }

func (l *callLog) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	r := trace.Record{Call: trace.Ioctl, FD: fd, Request: req}
	name := req.String()
	if known, ok := req.Canonical(); ok {
		name = known.String()
	}
	return l.watch(name, r, unsafe.Slice((*byte)(arg), req.Size()), func() error { return l.Driver.Ioctl(fd, req, arg) })
}

// last returns a copy of the newest call that matches, or nil.
func (l *callLog) last(match func(*call) bool) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range slices.Backward(l.calls) {
		if match(c) {
			return new(*c)
		}
	}
	return nil
}

// culprit returns the call behind err: one that hangs, one that failed with
// it, or else the last with the given name. It may be nil.
func (l *callLog) culprit(err error, name string) *call {
	for _, match := range []func(*call) bool{
		func(c *call) bool { return c.Unfinished && errors.Is(err, errHung) },
		func(c *call) bool {
			failed, ok := errors.AsType[*ioctl.Error](err)
			return c.err != nil && errors.Is(err, c.err) && (!ok || c.Request == failed.Request)
		},
		func(c *call) bool { return c.name == name && !c.Unfinished },
	} {
		if c := l.last(match); c != nil {
			return c
		}
	}
	return nil
}

func (c *call) errno() syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](c.err)
	return errno
}

// failed reports whether the call failed in a way that is not simply retried.
func (c *call) failed() bool {
	return c.err != nil && c.errno() != syscall.EINTR && c.errno() != syscall.EAGAIN
}

func (c *call) describe() *Call {
	join := func(fields []trace.Field) string {
		var pairs []string
		for _, f := range fields {
			pairs = append(pairs, f.Name+"="+f.Value)
		}
		return strings.Join(pairs, " ")
	}
	d := &Call{Name: c.Name(), Args: join(c.Args()), Errno: c.Errno, Hung: c.Unfinished}
	if c.Call == trace.Ioctl && c.err == nil && !c.Unfinished {
		d.Results = join(c.Results())
	}
	return d
}
