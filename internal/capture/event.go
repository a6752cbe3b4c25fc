// Package capture turns the system calls that a tracer sees, through eBPF or
// ptrace, into the records of a trace.
package capture

import (
	"strings"
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Call is a system call, or several that are treated alike.
type Call uint32

// The calls that a tracer reports. Those from Close on tell which descriptors
// are the devices'.
const (
	Ioctl Call = iota
	Mmap       // of a file
	Open
	OpenAt
	Close
	CloseRange
	Dup
	Fcntl // one that duplicates
	Exec
)

// MaxPath is how much a tracer reads of the path that is opened.
const MaxPath = 64

// CloseRangeCloexec is the flag with which close_range closes nothing yet, on
// Linux and on FreeBSD.
const CloseRangeCloexec = 1 << 2

// An Event is the start or the end of a system call.
type Event struct {
	Time     time.Duration // since tracing began
	Lost     uint64        // events so far
	Thread   uint64        // unique across namespaces
	PID, TID int

	Call Call
	Args [6]uint64 // an ioctl's request is in the encoding of Linux
	// Data is an ioctl's argument or the path, and Array is what that argument
	// points to. They are nil if empty or unreadable.
	Data, Array []byte

	Exit   bool
	Result uint64
	Errno  string // the error's name, or "" for success
}

func (e *Event) fd(arg int) descriptor { return descriptor{e.PID, int(int32(e.Args[arg]))} }

// IsDevice reports whether a path names KFD or a render node, on either system.
func IsDevice(path string) bool {
	// FreeBSD also keeps the nodes of displays in /dev/drm, below 128.
	minor, inDRM := strings.CutPrefix(path, "/dev/drm/")
	if inDRM {
		return len(minor) == len("128") && minor >= "128"
	}
	return path == ioctl.KFDPath || strings.HasPrefix(path, ioctl.KFDPath+"/") || strings.HasPrefix(path, "/dev/dri/renderD")
}
