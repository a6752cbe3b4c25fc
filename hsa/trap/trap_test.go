package trap_test

import (
	"context"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/trap"
	"github.com/gokfd/gokfd/internal/peek"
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

// Each queue hears only of its own traps, also one that takes the doorbell of another.
func TestTrapsThatTheDriverDoesNotPassOn(t *testing.T) {
	for profile, minor := range map[string]uint32{"gfx900": 11, "gfx90a": 11, "gfx1010": 11, "gfx1013": 17, "gfx1035": 17} {
		t.Run(profile, func(t *testing.T) {
			r := lowtest.New(t, sim.Config{KFDMinor: minor}, profile)
			bystander, err := queue.NewAQL(t.Context(), r.GPU, r.Signals, queue.Config{})
			simtest.Must(t, err)
			defer func() { simtest.Must(t, errors.Join(bystander.Err(), bystander.Close())) }()
			simtest.Must(t, trap.Install(r.GPU))
			if aql, pm4 := r.GPU.BlindSpots(kfd.AQL), r.GPU.BlindSpots(kfd.PM4); len(aql) != 0 || len(pm4) != 1 {
				t.Errorf("the blind spots are %q for AQL, and %q for PM4", aql, pm4)
			}

			out := r.Host(4)
			for kernel, code := range map[string]int{"builtin_trap": ioctl.EC_QUEUE_WAVE_ABORT, "illegal": ioctl.EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION} {
				err := r.RunAQL(t.Context(), r.Prepare(kernels, kernel, 64, out.Addr()))
				if got, ok := errors.AsType[*queue.Trap](err); !ok || got.Code != code || out.Bytes()[0] != 0 || trap.PC(r.GPU) == 0 {
					t.Errorf("%s wrote %d, and gave %v at %#x; want exception %d", kernel, out.Bytes()[0], err, trap.PC(r.GPU), code)
				}
			}
			simtest.Must(t, r.RunAQL(t.Context(), r.Prepare(kernels, "debug_trap", 1, out.Addr(), 5)))
			if got := out.Bytes()[0]; got != 10 {
				t.Errorf("after a debug trap the kernel wrote %d, want 10", got)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	old := lowtest.New(t, sim.Config{KFDMinor: 11}, "gfx1100")
	simtest.WantError(t, trap.Install(old.GPU), errors.ErrUnsupported, "Linux 6.5")

	closed := lowtest.New(t, sim.Config{}, "gfx90a")
	simtest.Must(t, errors.Join(closed.Signals.Close(), closed.GPU.Process().Close()))
	simtest.WantError(t, trap.Install(closed.GPU), kfd.ErrClosed)
}

func TestTableOfQueuesFollowsTheirLives(t *testing.T) {
	r := lowtest.New(t, sim.Config{}, "gfx1035")
	newQueue := func() *queue.AQL {
		q, err := queue.NewAQL(t.Context(), r.GPU, r.Signals, queue.Config{})
		simtest.Must(t, err)
		return q
	}
	earlier := newQueue()
	const codeSize = 256
	simtest.Must(t, r.GPU.SetTrapHandler(make([]byte, codeSize)))
	for _, q := range []*queue.AQL{earlier, newQueue()} {
		entry := peek.TrapHandler(r.GPU)[codeSize+8*q.KFD().DoorbellID():]
		if got := binary.LittleEndian.Uint64(entry); got != q.Addr() {
			t.Errorf("the table has %#x for the queue at %#x", got, q.Addr())
		}
		simtest.Must(t, q.Close())
		if got := binary.LittleEndian.Uint64(entry); got != 0 {
			t.Errorf("the table still has %#x for a closed queue", got)
		}
	}
}
