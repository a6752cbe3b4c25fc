package trap_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/trap"
	"github.com/gokfd/gokfd/internal/testutil/lowtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

const kernels = "module/traps.bundle"

func TestTrapsBecomeErrors(t *testing.T) {
	queues := map[string]func(*lowtest.Rig, context.Context, pm4.Dispatch) error{"AQL": (*lowtest.Rig).RunAQL, "PM4": (*lowtest.Rig).RunPM4}
	for _, profile := range []string{"gfx900", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1151", "gfx1201"} {
		for kind, run := range queues {
			t.Run(profile+"/"+kind, func(t *testing.T) {
				r := lowtest.New(t, sim.Config{}, profile)
				simtest.Must(t, errors.Join(trap.Install(r.GPU), trap.Install(r.GPU)))
				out := r.Host(4)
				for kernel, code := range map[string]int{"other_trap": ioctl.EC_QUEUE_WAVE_TRAP, "illegal": ioctl.EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION} {
					err := run(r, t.Context(), r.Prepare(kernels, kernel, 64, out.Addr()))
					if got, ok := errors.AsType[*queue.Trap](err); !ok || got.Code != code || out.Bytes()[0] != 0 {
						t.Errorf("%s wrote %d, and gave %v; want exception %d", kernel, out.Bytes()[0], err, code)
					}
				}
				simtest.Must(t, run(r, t.Context(), r.Prepare(kernels, "debug_trap", 1, out.Addr(), 5)))
				if got := out.Bytes()[0]; got != 10 {
					t.Errorf("after a debug trap the kernel wrote %d, want 10", got)
				}
			})
		}
	}
}

func TestRefusals(t *testing.T) {
	old := lowtest.New(t, sim.Config{KFDMinor: 11}, "gfx90a")
	simtest.WantError(t, trap.Install(old.GPU), errors.ErrUnsupported, "Linux 6.5")

	closed := lowtest.New(t, sim.Config{}, "gfx90a")
	simtest.Must(t, errors.Join(closed.Signals.Close(), closed.GPU.Process().Close()))
	simtest.WantError(t, trap.Install(closed.GPU), kfd.ErrClosed)
}
