// Package simfault describes the ways in which a simulated driver can be
// broken, as a half-finished port is. The simulator applies them alike to a
// client in its own process and to one under kfdsim.
package simfault

import (
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Fault is the defect of one machine. The zero value is a sound driver.
type Fault struct {
	// Open, if set, may refuse a device node.
	Open func(path string) error
	// Ioctl, if set, serves every request.
	Ioctl func(Call) error
	// Mmap, if set, may answer in the driver's place, and then nothing is mapped.
	Mmap func(doorbells bool) (answered bool, err error)
	// Exit, if set, hears of the end of a [Call.Process].
	Exit func(process any)
	// Topology, if set, replaces the tree.
	Topology func(fs.FS) fs.FS
	// Tune, if set, edits the machine's knobs.
	Tune func(*simhook.Knobs)

	// NoExitCleanup keeps what a process held when it died.
	NoExitCleanup bool
	// ExecKeepsRecord answers EBADF to a program that an exec has started, if the
	// one before it had opened a device.
	ExecKeepsRecord bool
	// MissesMove is the way of replacing pinned pages that the GPU never hears of.
	MissesMove simhook.Move
	// MoreGPUs has the profiles that a machine of one GPU gains, so that the
	// fault can show.
	MoreGPUs []string
}

// A Call is an ioctl on its way to the sound driver.
type Call struct {
	Request ioctl.Request
	Arg     []byte
	// Process is the same for all calls of one process.
	Process any
	// OtherThread is set unless the caller is the thread that first opened KFD.
	OtherThread bool
	// Serve has the sound driver answer the request, with an argument.
	Serve func(arg []byte) error
	// Kill ends the calling process.
	Kill func()
	// Ended is closed when the machine stops. It may be nil.
	Ended <-chan struct{}
}

// Forward has the sound driver answer the call as it is.
func (c Call) Forward() error { return c.Serve(c.Arg) }

// Is reports whether the call is a request, whatever the size of its argument.
func (c Call) Is(req ioctl.Request) bool {
	known, _ := c.Request.Canonical()
	return known == req
}

// ArgOf returns a copy of the call's argument, with zeros for what a short one lacks.
func ArgOf[T any](c Call) (arg T) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&arg)), unsafe.Sizeof(arg)), c.Arg)
	return arg
}

// Names lists the faults, in the order of kfdcheck's ladder.
func Names() (names []string) {
	for _, e := range table() {
		names = append(names, e.name)
	}
	return names
}

// New returns the named fault, for one machine. "" names the sound driver.
func New(name string) (Fault, error) {
	if name == "" {
		return Fault{}, nil
	}
	faults := table()
	i := slices.IndexFunc(faults, func(e entry) bool { return e.name == name })
	if i < 0 {
		return Fault{}, fmt.Errorf("there is no fault %q; kfdcheck -fault list names them", name)
	}
	return faults[i].Fault, nil
}

// Profiles returns the GPUs of a machine that has the fault.
func (f Fault) Profiles(asked []string) []string {
	if len(asked) != 1 {
		return asked
	}
	return slices.Concat(asked, f.MoreGPUs)
}
