package hsa_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/sim"
)

func TestAnEndlessSpinStillEnds(t *testing.T) {
	simtest.NeedsKFD(t, 13, "fault reports on gfx11")
	r := simRig(t, "gfx1100", hsa.WithSpin(math.MaxInt64))
	open := r.block(r.s)
	r.fails(r.s.Sync(r.soon()), context.DeadlineExceeded)
	time.AfterFunc(time.Millisecond, open)
	r.ok(r.s.Sync(r.ctx))

	r.ok(r.s.Launch(r.kernel("store"), oneItem, nil, 8))
	r.fault(r.s.Sync(r.ctx), hsa.MemoryFault)
}

func TestANegativeSpinIsRefused(t *testing.T) {
	_, err := hsa.Open(hsa.WithDriver(simtest.New(t, sim.Config{}, "gfx1100")), hsa.WithSpin(-1))
	simtest.WantError(t, err, hsa.ErrInvalid, "spin")
}
