package check

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
)

// The time limits of one probe. The real one outlasts the driver's own 9 s.
const (
	RealLimit      = 15 * time.Second
	SimulatedLimit = 3 * time.Second
)

// A Target is the driver and GPU to test. The supervisor sends it to the worker.
type Target struct {
	Profile string        // of the simulator, or "" for the real driver
	Fault   string        // how to break the simulator, or ""
	Device  int           // the GPU's index, or -1 for the first that is supported
	Harmful bool          // probes may harm the machine
	Limit   time.Duration // of one probe
	Trace   string        // a file to which the calls are appended, or ""
}

// open returns the driver, and the simulator under it if there is one.
func (t Target) open() (ioctl.Driver, *sim.Driver, error) {
	if t.Profile == "" {
		if t.Fault != "" {
			return nil, nil, UsageError("-fault breaks only a simulated driver: add -sim PROFILE")
		}
		return ioctl.System(), nil, nil
	}
	simulated, err := sim.Config{Fault: t.Fault}.New(t.Profile)
	if err != nil {
		return nil, nil, UsageError(err.Error())
	}
	return simulated, simulated, nil
}

// Faults lists the names that [Target.Fault] takes.
func Faults() []string { return simfault.Names() }

// A choice is the GPU to test, among those that the process sees.
type choice struct {
	*topology.GPU
	index int
	among []*topology.GPU
}

func (c choice) describe() string {
	s := fmt.Sprintf("%v (device %d, %d CUs, PCI %v)", c.GPU, c.index, c.ComputeUnits, c.PCI)
	if len(c.among) > 1 {
		s += fmt.Sprintf(", one of %d GPUs that -device chooses among", len(c.among))
	}
	return s
}

// pickGPU fails with a [*topology.Diagnosis], unless the index is wrong.
func (t Target) pickGPU(d ioctl.Driver) (choice, error) {
	sys, err := topology.Discover(d, os.LookupEnv)
	if err != nil {
		return choice{}, err
	}
	i := t.Device
	if i < 0 {
		i = max(0, slices.IndexFunc(sys.GPUs, (*topology.GPU).Supported))
	}
	if i >= len(sys.GPUs) {
		return choice{}, fmt.Errorf("-device %d: the last GPU is number %d; kfdinfo lists them", i, len(sys.GPUs)-1)
	}
	if gpu := sys.GPUs[i]; !gpu.Supported() {
		return choice{}, &topology.Diagnosis{Cause: topology.CauseUnsupported, Message: gpu.Unsupported.Error(), Err: gpu.Unsupported}
	}
	return choice{sys.GPUs[i], i, sys.GPUs}, nil
}

// driverIsToBlame tells a GPU that the driver lost, which the ladder should
// find, from one that is absent, hidden on purpose or unsupported.
func driverIsToBlame(d ioctl.Driver, diag *topology.Diagnosis) bool {
	lost := []topology.Cause{topology.CauseNoDriver, topology.CauseNoGPUNode, topology.CauseUnreadable}
	if freebsd.Of(d) != nil {
		// On Linux a missing device file means a container. Here the port made none.
		lost = append(lost, topology.CauseNoDevice, topology.CauseNotGranted)
	}
	return slices.Contains(lost, diag.Cause) && (d.Capabilities().Simulated || !errors.Is(diag, topology.ErrNoHardware))
}
