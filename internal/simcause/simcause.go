// Package simcause carries a simulator's account of a fault, which knows more
// than KFD's events can say, to the runtime that reports the fault.
package simcause

import (
	"strings"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Cause is why a simulated GPU last stopped a queue.
type Cause struct {
	// Text names the queue and, for a kernel, the instruction and its wave.
	Text string
	// PC is the address of that instruction, or 0.
	PC uint64
	// Violation is set if the simulator chose to stop, where hardware would
	// hang or run on. The kind of fault that the driver reported then means nothing.
	Violation bool
	// Running names the kernels that are executing now, and their lines.
	Running string
	// Untold is set under kfdsim, which prints what it knows and cannot tell the runtime.
	Untold bool
}

// Explain combines the cause with the text of the driver's report. A report is
// doubtful if the simulator also makes that kind when it stops for a violation.
func (c Cause) Explain(report string, doubtful bool) string {
	switch {
	case c.Untold && doubtful:
		return "the simulator stopped: see kfdsim's message on standard error (only if that names no violation, " + report + ")"
	case c.Text == "":
		return report
	case c.Violation:
		return "the simulator stopped: " + c.Text
	}
	return report + "; the simulator saw: " + c.Text
}

// A Source returns the cause for the GPU with that gpu_id.
type Source func(gpuID uint32) Cause

type key struct{}

// Attach makes s answer [Of] for d and for its wrappers.
func Attach(d ioctl.Driver, s Source) { d.Keep(key{}, func() any { return s }) }

// IsRealDriver reports whether a driver with that name is a kernel's own, given whether
// its GPUs are simulated. Under kfdvm it is.
func IsRealDriver(name string, simulated bool) bool {
	return !simulated || strings.Contains(name, "kfdvm")
}

// Of returns the cause for a GPU. It is empty for a real driver.
func Of(d ioctl.Driver, gpuID uint32) Cause {
	source, ok := d.Keep(key{}, func() any { return nil }).(Source)
	if !ok {
		return Cause{Untold: !IsRealDriver(d.Capabilities().Name, d.Capabilities().Simulated)}
	}
	return source(gpuID)
}
