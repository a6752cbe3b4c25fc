// Package trace reads, decodes, summarizes and compares traces of the calls that a
// process makes to AMD's Kernel Fusion Driver (KFD), the compute half of amdgpu.
//
// A trace comes from any gokfd program that runs with GOKFD_TRACE=FILE, or from any
// process through kfdtrace or [github.com/gokfd/gokfd/trace/ebpf]. It holds the
// bytes that crossed the system call, so a trace made on any system can be read on
// any other.
package trace

import (
	"fmt"
	"strings"
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Trace is the calls of a process and its children, in the order in which they
// returned. It is plain data, and needs no closing.
type Trace struct {
	Header  Header
	Records []Record
	// Truncated is set if part of the file was lost, as after a crash: at its
	// end, or where a Lost record stands.
	Truncated bool
}

// A Header says where a trace was made.
type Header struct {
	Source    string // "recorder", "ebpf" or "ptrace"
	OS, Arch  string // as GOOS and GOARCH
	Driver    string // the driver's description of itself, if known
	Simulated bool   // the driver is known to be a simulator
}

// String describes the origin of the trace in one line.
func (h Header) String() string {
	s := fmt.Sprintf("%s on %s/%s", h.Source, h.OS, h.Arch)
	if h.Driver != "" {
		s += ", " + h.Driver
	}
	if h.Simulated && !strings.Contains(strings.ToLower(s), "simulat") {
		s += ", simulated"
	}
	return s
}

// A Call is a kind of record. Later versions may add kinds.
type Call string

// The kinds of record.
const (
	Open  Call = "open"
	Close Call = "close"
	Ioctl Call = "ioctl"
	Mmap  Call = "mmap"
	Lost  Call = "lost" // no call: the tracer fell behind here, or the file is damaged
)

// A Record is one call on /dev/kfd or a render node.
type Record struct {
	Call Call
	// Time is when the call began, counted from the start of tracing.
	Time time.Duration
	// Duration is 0 if it is unknown. That happens, and In is then nil, when a tracer
	// saw only the call's return. It sees only that of a call that seccomp passed to a
	// supervisor such as kfdsim, and of one that was under way when tracing began.
	Duration time.Duration
	PID, TID int // the TID is 0 if unknown
	// FD is the descriptor that the call took or, for Open, returned.
	FD int
	// Errno is the name of the error, such as "EINVAL", or "" for success.
	Errno string
	// Unfinished is set if the call had not returned when the trace ended.
	Unfinished bool

	// Path is the device that Open was given.
	Path string

	// Request is an Ioctl's number, in the encoding of Linux on every system.
	Request ioctl.Request
	// In and Out hold the argument before and after the call.
	In, Out []byte
	// ArrayIn and ArrayOut hold up to 4 KiB of the array that the argument
	// points to: events, GPU ids, apertures, a CU mask, a DRM query's answer.
	ArrayIn, ArrayOut []byte

	// Addr, Size and Offset describe an Mmap.
	Addr, Size, Offset uint64

	// Lost is the number of events that are missing at a Lost record. Damage to
	// the file counts as one.
	Lost uint64
}

// Name returns the name of the call: "CREATE_QUEUE" or "mmap".
func (r *Record) Name() string {
	if r.Call == Ioctl {
		return r.Request.String()
	}
	return string(r.Call)
}

// String returns the call, its arguments and its results in one line:
//
//	CREATE_EVENT(fd=3 event_type=MEMORY auto_reset=0 node_id=0) = ok {event_id=0x40000000 ...}
func (r *Record) String() string {
	if r.Call == Lost {
		return fmt.Sprintf("%d events lost", r.Lost)
	}
	s := fmt.Sprintf("%s(%s) = %s", r.Name(), join(r.Args()), r.outcome())
	if results := r.Results(); len(results) > 0 {
		s += " {" + join(results) + "}"
	}
	return s
}

func (r *Record) outcome() string {
	switch {
	case r.Unfinished:
		return "unfinished"
	case r.Errno != "":
		return r.Errno
	}
	return "ok"
}

// A Field is a decoded argument or result. Names are those of the kernel's
// headers, with an index for the elements of an array.
type Field struct{ Name, Value string }

// Args returns what the caller passed. Padding appears only if it is not zero.
func (r *Record) Args() []Field { return export(r.inputs()) }

// Results returns what the driver gave back, and any argument that it changed.
func (r *Record) Results() []Field { return export(r.outputs()) }

func export(fields []field) []Field {
	var list []Field
	for _, f := range fields {
		list = append(list, Field{f.name, f.String()})
	}
	return list
}

func join(fields []Field) string {
	words := make([]string, len(fields))
	for i, f := range fields {
		words[i] = f.Name + "=" + f.Value
	}
	return strings.Join(words, " ")
}
