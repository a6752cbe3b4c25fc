//go:build oracle && linux

package hazards

import (
	"context"
	"errors"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

func TestPageFault(t *testing.T) {
	const wild = 0x1234_5678_9000
	r := newRig(t)
	r.works()
	r.ok(r.launch(r.stream, "store", oneItem, hsa.Address(wild), 0))
	if r.minor() == linux61 && r.isGFX11() {
		simtest.WantError(t, r.stream.Sync(r.soon()), context.DeadlineExceeded, "report no memory fault")
		r.abandon()
	} else {
		err := r.stream.Sync(r.ctx)
		r.wantFault(err, hsa.MemoryFault)
		fault, _ := errors.AsType[*hsa.Fault](err)
		if fault.Addr != wild {
			t.Errorf("the fault is at %#x, not at %#x", fault.Addr, wild)
		}
		r.closeFailed()
	}
	worksInNewProcess(t)
}

func TestPageFaultSparesTheOtherGPU(t *testing.T) {
	r := newRig(t)
	other := rigOn(t, r.rt, 1)
	if r.minor() == linux61 && r.isGFX11() {
		t.Skip("this kernel reports no memory fault on gfx11")
	}
	data := other.holding(4096)
	r.ok(r.launch(r.stream, "store", oneItem, nil, 0))
	r.wantFault(r.stream.Sync(r.ctx), hsa.MemoryFault)
	r.ok(other.use(data))
	other.stream = other.newStream(hsa.WithCUMask(3)) // which needs a new queue
	other.works()
	r.closeFailed()
}

func TestTrap(t *testing.T) {
	r := newRig(t)
	if peek.TrapHandler(r.dev.KFD()) == nil {
		t.Skip("this kernel reports no traps")
	}
	r.ok(r.launch(r.stream, "trap", oneItem))
	r.wantFault(r.stream.Sync(r.ctx), hsa.Trap)
	r.closeFailed()
	newRig(t).works()
}

// abandon closes a runtime whose work never ends, which takes the stall limit.
func (r *rig) abandon() {
	r.Helper()
	simtest.WantError(r, r.rt.Close(), hsa.ErrStalled)
}
