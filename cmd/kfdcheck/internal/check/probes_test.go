package check

import (
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// onOldestKernel returns a rig on a simulated Linux 6.1.
func onOldestKernel(t *testing.T, profile string) (*rig, *simtest.Machine) {
	m := simtest.New(t, sim.Config{KFDMinor: 11}, profile)
	w := &worker{target: Target{Device: -1, Limit: time.Minute}}
	r := &rig{worker: w, ctx: t.Context(), driver: m}
	t.Cleanup(func() { simtest.Must(t, r.tidy()) })
	return r, m
}

// The simulator objects to a download on gfx90a's first engine.
func TestSDMAProbeKeepsOffTheEngineThatOnlyUploads(t *testing.T) {
	r, _ := onOldestKernel(t, "gfx90a")
	simtest.Must(t, probeSDMA(r))
}

func TestFaultProbeNamesAKernelThatReportsNone(t *testing.T) {
	r, m := onOldestKernel(t, "gfx1100")
	m.Expected = []string{"silent-fault"}
	simtest.WantError(t, probeGPUFault(r), nil, "report no memory fault on gfx1100")
}

// A gfx1030's traps are reported all the same, by its trap handler.
func TestRuntimeEnableProbeBlamesOnlyTheDriver(t *testing.T) {
	r, _ := onOldestKernel(t, "gfx1030")
	simtest.WantError(t, probeRuntimeEnable(r), nil, "the driver passes no trap on, because the kernel is older than Linux 6.5")
}

// undying is a Driver that refuses the first DESTROY_QUEUE.
type undying struct {
	ioctl.Driver
	refused *bool
}

func (d undying) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if req == ioctl.AMDKFD_IOC_DESTROY_QUEUE && !*d.refused {
		*d.refused = true
		return syscall.EINVAL
	}
	return d.Driver.Ioctl(fd, req, arg)
}

func TestQueueProbeFailsIfTheQueueCannotBeDestroyed(t *testing.T) {
	r, m := onOldestKernel(t, "gfx1100")
	r.driver = undying{m, new(bool)}
	simtest.WantError(t, probeQueue(r), syscall.EINVAL, "DESTROY_QUEUE")
}
