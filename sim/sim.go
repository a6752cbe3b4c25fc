// Package sim simulates AMD GPUs, and their driver, in this process. The driver is
// KFD, the Kernel Fusion Driver, and the GPUs run real machine code. To use it, pass
// the result of [New] to hsa.WithDriver or kfd.Open. A profile, such as "gfx1100",
// names the GPU to simulate.
//
// The simulator is strict on purpose. It refuses every call that Linux refuses. When
// a program does something that hardware would answer with a hang or a wrong result,
// it records a [Violation].
package sim

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// Config holds the options of a simulated machine. The zero value is ready.
type Config struct {
	// Seed, if not 0, picks a timing that is legal but likely to expose mistakes.
	// Packets are fetched before their doorbell rings or are completed late, queues
	// pause, interrupts are lost or repeated, and calls are interrupted. With 0 none of
	// that happens.
	Seed uint64
	// Null completes packets at once, unchecked, and runs no kernel or copy. Use it to
	// measure a program's cost on the CPU.
	Null bool
	// KFDMinor, if not 0, replaces the profile's minor version of KFD: 11 is
	// Linux 6.1, 17 (the default) is Linux 6.12, and 23 is Linux 7.3.
	KFDMinor uint32
	// EarlyKernel applies the rules of Linux releases from before January 2026. Chiefly,
	// they demand other sizes for the buffers of a new queue.
	EarlyKernel bool
	// HardwareOnly turns off the checks that are only gokfd's own policy, for a
	// client that drives queues in its own way.
	HardwareOnly bool
	// Sanitize also reports a kernel's own mistakes, as the violations
	// "out-of-bounds", "lds-race", "uninitialized" and "missing-wait". The kernel
	// runs on after one, and each is reported once.
	Sanitize bool
	// Fault, if not empty, names a way in which to break the simulated driver, such
	// as "no-vram", so that a test can see how a program copes. The command
	// "kfdcheck -fault list" prints the names. Some hang or kill the calling process.
	Fault string

	_ [0]func() // not comparable, so that a field of any type can be added
}

// A Violation is a mistake that the simulator has found. A real driver would not
// report it.
type Violation struct {
	Name   string // the kind, such as "missing-release"; docs/reference/simulator.md lists them
	Detail string // what happened, for a person
}

// String returns the name and the detail.
func (v Violation) String() string { return v.Name + ": " + v.Detail }

// driver lets Driver embed the interface without exporting a field.
type driver = ioctl.Driver

// A Driver is an [ioctl.Driver] for one process on a simulated machine. It comes
// from [New], and the zero value is not usable. The caller closes it, after any
// runtime that uses it. It is safe for concurrent use.
type Driver struct {
	driver
	host    fs.FS
	machine *machine.Machine
	close   func()
}

// New returns a machine with one GPU for each profile name. A name may also be
// a list with commas. The caller should [Driver.Close] it.
func New(profiles ...string) (*Driver, error) { return Config{}.New(profiles...) }

// New is like the function [New], with c's options.
func (c Config) New(profiles ...string) (*Driver, error) {
	if len(profiles) == 0 {
		return nil, fmt.Errorf("a simulated machine needs a profile: one of %s", strings.Join(Profiles(), ", "))
	}
	list := strings.Join(profiles, ",")
	if c.KFDMinor == 0 && !strings.Contains(list, "-freebsd") {
		c.KFDMinor = simhook.DefaultMinor
	}
	fault, err := simfault.New(c.Fault)
	if err != nil {
		return nil, err
	}
	desc, err := profile.Build(profile.Options{Early: c.EarlyKernel, Minor: c.KFDMinor}, fault.Profiles(strings.Split(list, ","))...)
	if err != nil {
		return nil, err
	}
	m, err := machine.New(machine.Config{
		Description: desc, Minor: desc.Minor, Early: desc.Early, Null: c.Null, Seed: c.Seed, Sanitize: c.Sanitize,
	})
	if err != nil {
		return nil, err
	}
	rules := machine.Policy
	if c.HardwareOnly {
		rules = machine.Hardware
	}
	s := &system{machine: m, desc: desc}
	if c.Fault != "" {
		s.fault = &fault
	}
	if fault.Tune != nil {
		m.Tune(fault.Tune)
	}
	p, err := s.newProcess(rules, false)
	if err != nil {
		m.Close()
		return nil, err
	}
	d := &Driver{driver: p.driver, host: m.Host(desc.Host), machine: m}
	if desc.FreeBSD {
		d.host = p.driver.Host()
	}
	d.close = sync.OnceFunc(func() {
		p.linux.Exit() // first, since it ends the waits that may hold the personality's thread
		p.stop()
		m.Close()
	})
	return d, nil
}

// Profiles lists the names that [New] takes.
func Profiles() []string { return profile.Names() }

// Host implements [ioctl.Driver] with the few files of the simulated machine
// that describe its GPUs.
func (d *Driver) Host() fs.FS { return d.host }

// Violations lists what the simulator has objected to, oldest first.
func (d *Driver) Violations() []Violation {
	var list []Violation
	for _, v := range d.machine.Violations() {
		list = append(list, Violation(v))
	}
	return list
}

// Close acts as the end of the process: running kernels stop, simulated memory
// is unmapped, and whatever was still allocated becomes a "leak" violation.
// Close the runtime first. The error is always nil.
func (d *Driver) Close() error {
	d.close()
	return nil
}
