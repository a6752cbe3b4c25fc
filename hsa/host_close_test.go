package hsa_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

func TestCloseAfterAFaultWaitsForARunningCall(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	r := simRig(t, "gfx1100")
	data := r.hostBuffer(ramp(64)).Data()
	running, faulted := make(chan struct{}), make(chan struct{})
	var returned atomic.Bool
	r.ok(r.s.Call(func() {
		close(running)
		<-faulted
		time.Sleep(50 * time.Millisecond) // for Close to unmap the buffer, if it would
		clear(data)
		returned.Store(true)
	}))
	<-running
	r.trap()
	close(faulted)
	r.ok(r.rt.Close())
	if !returned.Load() {
		t.Error("Close returned before the function")
	}
}

func TestFreeAfterAFaultWaitsForARunningCall(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	for name, queuesGone := range map[string]bool{"with the queues there": false, "with the queues gone": true} {
		t.Run(name, func(t *testing.T) {
			const size = 256 << 20 // more than all else, and never touched
			r := simRig(t, "gfx1100")
			b, err := hsa.AllocHost[byte](r.dev, size)
			r.ok(err)
			outlivesTrim := func() bool {
				r.ok(r.dev.Trim())
				return r.sim.Control.Counters().GTTBytes >= size
			}
			running, resume := make(chan struct{}), make(chan struct{})
			r.ok(r.s.Call(func() {
				close(running)
				<-resume
			}))
			<-running
			r.trap()
			if queuesGone {
				r.ok(r.dev.Trim())
			}
			r.ok(b.Free())
			if !outlivesTrim() {
				t.Error("the buffer is gone while the function runs")
			}
			close(resume)
			for outlivesTrim() {
				r.ok(r.ctx.Err())
				time.Sleep(time.Millisecond)
			}
		})
	}
}

func TestCloseDropsWorkOnceNoCallCanSignal(t *testing.T) {
	r := simRig(t, "gfx1100")
	event, _ := r.rt.NewHostEvent()
	r.ok(r.s.Call(func() { time.Sleep(20 * time.Millisecond) }))
	r.ok(r.s.Wait(event))
	r.fails(r.rt.Close(), nil, "never signalled")
}
