package modeltest

import (
	"os"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// onRealDriver has the programs use this machine's GPUs, or those of kfdvm.
var onRealDriver = os.Getenv("GOKFD_TEST_DEVICE") == "real"

// realMachine describes this machine. Some hazards need the simulator's controls.
func realMachine(t *testing.T) machine {
	m := machine{real: true, cannot: littleMemory | lateIndices | hostileTiming}
	rt := gputest.Open(t)
	var targets []string
	for i, gpu := range rt.GPUs() {
		targets = append(targets, gpu.Target.String())
		d, err := rt.Device(i)
		simtest.Must(t, err)
		link, err := d.KFD().HostLink()
		simtest.Must(t, err)
		if !link.Atomics() {
			m.cannot |= printing
		}
		if peek.TrapHandler(d.KFD()) == nil {
			m.cannot |= gpuFault
		}
	}
	simtest.Must(t, rt.Close())
	m.profiles = strings.Join(targets, ",")
	return m
}

// on moves a scenario to a real machine. Its fault is a trap, since the others
// would cost the process its GPU.
func (s scenario) on(m machine) scenario {
	m.sdmaOff = s.sdmaOff
	s.machine = m
	s.hazards &^= m.cannot
	s.fault = hsa.Trap
	s.hidesGPU = false
	s.island = s.island && s.has(gpuFault)
	s.twoFaults = s.twoFaults && s.has(gpuFault) && s.gpus() > 1
	return s
}
