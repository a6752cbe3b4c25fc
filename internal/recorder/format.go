package recorder

import (
	"encoding/binary"
	"errors"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Version is the version of the trace format: a [Header], then one [Line] for
// each call, each a JSON object on a line of its own. A process that joins a
// trace repeats the header. New fields and calls leave the version alone.
const Version = 1

// A Header says where a trace was made.
type Header struct {
	Version   int    `json:"kfdtrace"`
	Source    string `json:"source"` // "recorder", "ebpf" or "ptrace"
	OS        string `json:"os"`
	Arch      string `json:"arch"`
	Driver    string `json:"driver,omitempty"`
	Simulated bool   `json:"simulated,omitempty"`
}

// A Line is the stored form of a trace.Record, which documents the fields.
// Bytes are in hexadecimal, and so are the numbers that JSON readers would
// round.
type Line struct {
	Call       string `json:"call"`
	Name       string `json:"name,omitempty"`
	Errno      string `json:"errno,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
	Time       int64  `json:"time_ns"`
	Duration   int64  `json:"duration_ns,omitempty"`
	PID        int    `json:"pid,omitempty"`
	TID        int    `json:"tid,omitempty"`
	FD         int    `json:"fd"`
	Path       string `json:"path,omitempty"`
	Request    string `json:"request,omitempty"`
	In         string `json:"in,omitempty"`
	Out        string `json:"out,omitempty"`
	ArrayIn    string `json:"array_in,omitempty"`
	ArrayOut   string `json:"array_out,omitempty"`
	Addr       string `json:"addr,omitempty"`
	Size       uint64 `json:"size,omitempty"`
	Offset     string `json:"offset,omitempty"`
	Lost       uint64 `json:"lost,omitempty"`
}

// A trace keeps at most this much of an ioctl's argument and of its array.
const (
	MaxArgs  = 512
	MaxArray = 4096
)

// An Array describes the memory that an ioctl's argument points to.
type Array struct {
	Request ioctl.Request
	Pointer int // offset in the argument of the 64-bit address
	Count   int // offset of the 32-bit number of elements
	Bits    int // size of an element
}

// Arrays lists the arrays that a trace keeps.
var Arrays = [...]Array{
	{ioctl.AMDKFD_IOC_WAIT_EVENTS, 0, 8, 48 * 8},
	{ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, 0, 8, 56 * 8},
	{ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, 8, 16, 32},
	{ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, 8, 16, 32},
	{ioctl.AMDKFD_IOC_SET_CU_MASK, 8, 4, 1},
	{ioctl.DRM_IOCTL_AMDGPU_INFO, 0, 8, 8},
}

// ArrayOf returns the place of the array that args points to, if any.
func ArrayOf(req ioctl.Request, args []byte) (addr uintptr, size int) {
	for _, a := range Arrays {
		if a.Request == req && len(args) == req.Size() {
			bytes := uint64(binary.LittleEndian.Uint32(args[a.Count:])) * uint64(a.Bits) / 8
			return uintptr(binary.LittleEndian.Uint64(args[a.Pointer:])), int(min(bytes, MaxArray))
		}
	}
	return 0, 0
}

// ErrnoName returns the name of an error, "EINVAL", or "" for nil. Numbers
// differ between systems, so a trace holds names.
func ErrnoName(err error) string {
	var errno syscall.Errno
	switch {
	case err == nil:
		return ""
	case !errors.As(err, &errno):
		return err.Error()
	}
	// Linux keeps these to itself, but a tracer sees them and KFD leaks one.
	switch errno {
	case 512:
		return "ERESTARTSYS"
	case 524:
		return "ENOTSUPP"
	}
	// These have two names each, and FreeBSD prefers the other.
	switch errno {
	case syscall.EAGAIN:
		return "EAGAIN"
	case syscall.EOPNOTSUPP:
		return "ENOTSUP"
	}
	if name := errnoName(errno); name != "" {
		return name
	}
	return errno.Error()
}
