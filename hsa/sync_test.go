package hsa_test

import (
	"context"
	"testing"

	"github.com/gokfd/gokfd/internal/simhook"
)

func TestDeviceSyncCoversAWaitForAnotherGPU(t *testing.T) {
	r := simRig(t, "gfx1100,gfx1100")
	other := rigOn(t, r.rt, 1)
	open := other.block(other.s)
	r.ok(r.s.Wait(other.record(other.s)))
	r.fails(r.dev.Sync(r.soon()), context.DeadlineExceeded)
	r.ok(r.s.Close())
	r.fails(r.dev.Sync(r.soon()), context.DeadlineExceeded)
	open()
	r.ok(r.dev.Sync(r.ctx))
}

func TestDeviceSyncCoversAStagedCopy(t *testing.T) {
	r := simRig(t, "gfx1100,gfx1100-smallbar")
	other := rigOn(t, r.rt, 1)
	src, dst := r.holding([]uint32{42}), other.holding([]uint32{0})
	other.ok(other.s.Sync(r.ctx))

	resume := r.pauseEngines(simhook.Engine{GPU: 1})
	r.ok(dst.CopyFrom(r.s, src))
	r.fails(r.dev.Sync(r.soon()), context.DeadlineExceeded)
	resume()
	r.ok(r.dev.Sync(r.ctx))
	other.holds(other.s, dst, []uint32{42})
}

func TestStagedCopyDoesNotWaitForTheStream(t *testing.T) {
	r := simRig(t, "gfx1100-smallbar,gfx1100-smallbar")
	other := rigOn(t, r.rt, 1)
	const n = 9<<18 + 1 // more than twice the chunks that it has
	src, dst := r.holding(ramp(n)), other.alloc(n)
	open := r.block(r.s)
	r.ok(dst.CopyFrom(r.s, src))
	open()
	r.ok(r.s.Sync(r.ctx))
	other.holds(other.s, dst, ramp(n))
}
