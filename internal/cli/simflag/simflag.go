// Package simflag gives the -sim flag one meaning in every program that runs
// work on a GPU.
package simflag

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// Off is the value of -sim that asks for a real GPU.
const Off = "off"

// A Machine is the driver that -sim chose.
type Machine struct {
	system    ioctl.Driver
	simulator *sim.Driver // nil for the system's driver
}

// Open returns a simulated machine of the given profiles, or system if they are
// empty or [Off]. An error is a misuse of the flag.
func Open(profiles string, system ioctl.Driver) (Machine, error) {
	return OpenWith(sim.Config{}, profiles, system)
}

// OpenWith is [Open] with options for the simulator.
func OpenWith(c sim.Config, profiles string, system ioctl.Driver) (Machine, error) {
	if profiles == "" || profiles == Off {
		return Machine{system: system}, nil
	}
	d, err := c.New(profiles)
	if err != nil {
		return Machine{}, fmt.Errorf("-sim: %w", err)
	}
	return Machine{simulator: d}, nil
}

// Run runs the machine's one job. A simulator is closed afterwards, and all that
// it objected to is part of the error.
func (m Machine) Run(job func(ioctl.Driver) error) error {
	if m.simulator == nil {
		return job(m.system)
	}
	err := errors.Join(job(m.simulator), m.simulator.Close())
	for _, v := range m.simulator.Violations() {
		err = withViolation(err, v)
	}
	return err
}

// withViolation adds to an error what it does not yet say of a violation. One that
// stopped a kernel is in the fault already, but for the lines that place it.
func withViolation(err error, v sim.Violation) error {
	headline, place, _ := strings.Cut(v.Detail, "\n")
	switch {
	case err == nil || !strings.Contains(err.Error(), "the simulator stopped: "+v.Name+": "+headline):
		return errors.Join(err, fmt.Errorf("the simulator objects: %v", v))
	case place == "":
		return err
	}
	return errors.Join(err, errors.New(place))
}

// Suggest adds to the error of a real GPU a line that offers the simulator.
func Suggest(err error, profiles string) error {
	return fmt.Errorf("%w\n-sim %s runs on the simulator instead", err, profiles)
}
