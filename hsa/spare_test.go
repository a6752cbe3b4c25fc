package hsa_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// trap stops the rig's device, on a queue that nothing holds up.
func (r *rig) trap() {
	r.Helper()
	s := r.stream(hsa.WithPriority(hsa.HighPriority))
	r.ok(s.Launch(r.kernel("trap"), oneItem))
	r.fault(s.Sync(r.ctx), hsa.Trap)
}

func TestWaitThatIsNotYetQueuedSparesItsDevice(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	doomed := simRig(t, "gfx1100,gfx1100")
	r := rigOn(t, doomed.rt, 1)
	doomed.block(doomed.s)
	e := doomed.record(doomed.s)
	open, closed := r.stream(), r.stream()
	r.ok(open.Wait(e))
	r.ok(closed.Wait(e))
	r.ok(closed.Close())
	doomed.trap()

	r.roundTrip()
	r.fault(open.Launch(r.kernel("bounded"), oneItem), hsa.Trap, "a stream of GPU 1", "never finish", "GPU 0")
	r.fault(open.Sync(r.ctx), hsa.Trap)
	r.fault(r.dev.Sync(r.ctx), hsa.Trap)
	r.ok(r.dev.Sync(r.ctx))
	r.ok(r.dev.Err())
}

func TestWaitThatIsQueuedStopsItsDevice(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	for name, next := range map[string]func(r *rig){
		"launch": func(r *rig) { r.ok(r.s.Launch(r.kernel("bounded"), oneItem)) },
		"copy":   func(r *rig) { r.holding(ramp(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			doomed := simRig(t, "gfx1100,gfx1100")
			r := rigOn(t, doomed.rt, 1)
			doomed.block(doomed.s)
			r.ok(r.s.Wait(doomed.record(doomed.s)))
			next(r)
			doomed.trap()
			r.fault(r.s.Sync(r.ctx), hsa.Trap)
			r.fault(r.dev.Err(), hsa.Trap, "GPU 1 (gfx1100) waits for work that will never finish")
		})
	}
}

// The copy is from GPU 0 to GPU 1, and the device that fails has its part still to do.
func TestStagedCopySparesItsHelpers(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	for home := range 3 {
		for failing := range 3 {
			if failing == 2 && home != 2 { // it has no part
				continue
			}
			t.Run(fmt.Sprintf("stream on %d, fault on %d", home, failing), func(t *testing.T) {
				first := simRig(t, "gfx1100-smallbar,gfx1100-smallbar,gfx1100-smallbar")
				rigs := []*rig{first, rigOn(t, first.rt, 1), rigOn(t, first.rt, 2)}
				const n = 5 << 18 // so that a chunk is used twice
				src, dst := rigs[0].alloc(n), rigs[1].alloc(n)
				doomed, s := rigs[failing], rigs[home].s
				doomed.roundTrip() // which makes its SDMA queues
				doomed.block(doomed.s)
				first.pauseEngines(simhook.Engine{GPU: failing}, simhook.Engine{GPU: failing, Number: 1})
				first.ok(dst.CopyFrom(s, src))
				doomed.trap()
				for i, r := range rigs {
					if i != home && i != failing {
						r.roundTrip()
						r.ok(r.dev.Sync(r.ctx))
					}
				}
				first.fault(s.Sync(first.ctx), hsa.Trap)
			})
		}
	}
}

func TestStagingOutlivesTheCopyIntoIt(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	source := simRig(t, "gfx1100-smallbar,gfx1100-smallbar")
	doomed := rigOn(t, source.rt, 1)
	src, dst := source.alloc(1<<18), doomed.alloc(1<<18)
	source.roundTrip()           // which makes its SDMA queues
	source.ok(doomed.dev.Trim()) // so that the chunk has a slab to itself
	resume := source.pauseCopies()
	source.ok(dst.CopyFrom(doomed.s, src))
	doomed.trap()
	source.ok(doomed.dev.Trim())
	source.fails(source.dev.Sync(source.soon()), context.DeadlineExceeded)
	resume()
	source.ok(source.dev.Sync(source.ctx))
}

func TestShortageTakesBackWhatAFailedPeerKept(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	doomed := simRig(t, "gfx1100,gfx1034")
	r := rigOn(t, doomed.rt, 1)
	const most = 3 << 30 // of 4 GiB
	big, err := hsa.Alloc[byte](r.dev, most)
	r.ok(err)
	r.ok(big.Share(doomed.dev))
	r.ok(doomed.s.Launch(doomed.kernel("trap"), oneItem))
	r.ok(big.Free())
	_, err = hsa.Alloc[byte](r.dev, most)
	r.ok(err)
	r.fault(r.rt.Close(), hsa.Trap) // which nobody has been told of
}

func TestSyncDoesNotAwaitAFailedPeersText(t *testing.T) {
	simtest.NeedsKFD(t, 13, "trap reports")
	doomed := simRig(t, "gfx1100,gfx1100")
	r := rigOn(t, doomed.rt, 1)
	k := doomed.kernelOf("module/print-opencl.bundle", "count")
	doomed.block(doomed.s)
	doomed.ok(doomed.s.Launch(k, oneItem))
	r.ok(r.stream().Wait(doomed.record(doomed.s)))
	doomed.trap()
	r.fault(r.dev.Sync(r.ctx), hsa.Trap)
	r.ok(r.dev.Sync(r.ctx))
}

// The kernel keeps only the last report, so the first GPU's has no address.
func TestTwoFaultsBeforeAWait(t *testing.T) {
	simtest.NeedsKFD(t, 13, "fault reports on gfx11")
	first := simRig(t, "gfx1100,gfx1100")
	rigs := []*rig{first, rigOn(t, first.rt, 1)}
	for _, r := range rigs {
		r.ok(r.s.Launch(r.kernel("store"), oneItem, hsa.Address(1<<30), 8))
		time.Sleep(50 * time.Millisecond)
	}
	for _, r := range rigs {
		err := r.s.Sync(r.ctx)
		r.fault(err, hsa.MemoryFault)
		if strings.Contains(err.Error(), "null pointer") {
			t.Error(err)
		}
	}
}

func TestStallNamesTheGPUThatItWaitsFor(t *testing.T) {
	slow := simRig(t, "gfx1100,gfx1100")
	r := rigOn(t, slow.rt, 1)
	slow.block(slow.s)
	r.ok(r.s.Wait(slow.record(slow.s)))
	r.ok(r.alloc(4).Upload(r.s, ramp(4)))
	r.fails(r.s.Sync(r.soon()), context.DeadlineExceeded, "GPU 1 (gfx1100) waits for work of GPU 0", "SDMA queue of GPU 1")
}

func TestHopelessAllocWaitsForNoFree(t *testing.T) {
	r := simRig(t, "gfx1100", hsa.WithStallTimeout(time.Hour))
	r.block(r.s)
	r.ok(r.alloc(1).Free())
	for _, alloc := range []func(*hsa.Device, int) (*hsa.Buffer[byte], error){hsa.Alloc[byte], hsa.AllocHost[byte]} {
		r.fails(r.returns("Alloc", func() error {
			_, err := alloc(r.dev, 4<<40)
			return err
		}), hsa.ErrOutOfMemory)
	}
}
