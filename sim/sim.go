// Package sim is a simulated KFD driver with simulated GPUs, which run real
// machine code. It is there to say no: it refuses what Linux refuses, and what
// hardware would answer with a hang or a wrong result it records as a [Violation].
package sim

import (
	"errors"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Config holds the options of a simulated machine. The zero value is ready.
type Config struct {
	// Seed, if not 0, picks a hostile but legal timing: packets fetched before
	// their doorbell or completed late, pauses, lost and repeated interrupts,
	// and interrupted calls. With 0 none of that happens.
	Seed uint64
	// Null completes packets at once, unchecked, and runs no kernel or copy.
	// It is the device for measuring host cost.
	Null bool
	// KFDMinor, if not 0, replaces the profile's minor version of KFD.
	KFDMinor uint32
	// EarlyKernel applies the queue rules of kernels before January 2026.
	EarlyKernel bool
	// HardwareOnly turns off the checks that are only gokfd's own policy, for a
	// client that drives queues in its own way.
	HardwareOnly bool
}

// A Violation is a mistake that the kernel would let pass.
type Violation struct {
	Name   string // the kind, such as "missing-release"; docs/simulator.md lists them
	Detail string
}

func (v Violation) String() string { return v.Name + ": " + v.Detail }

// driver lets Driver embed the interface without exporting a field.
type driver = ioctl.Driver

// A Driver is an [ioctl.Driver] for one process on a simulated machine.
type Driver struct{ driver }

// New returns a machine with one GPU for each profile name. A name may also be
// a list with commas.
func New(profiles ...string) (*Driver, error) { return Config{}.New(profiles...) }

// New is like the function [New], with c's options.
func (c Config) New(profiles ...string) (*Driver, error) {
	return nil, errors.New("the simulator is not written yet")
}

// Profiles lists the names that [New] takes.
func Profiles() []string { return nil }

// Violations lists what the simulator has objected to, oldest first.
func (d *Driver) Violations() []Violation { return nil }

// Close acts as the end of the process. Whatever is still allocated becomes a
// "leak" violation, and all simulated memory is unmapped.
func (d *Driver) Close() error { return nil }
