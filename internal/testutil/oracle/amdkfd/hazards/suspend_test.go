//go:build oracle && linux

package hazards

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// suspend takes every device through suspend and resume. The processor stays on.
// It returns the process's evictions meanwhile.
func (r *rig) suspend() (events []eviction) {
	r.Helper()
	_ = os.WriteFile("/sys/module/suspend/parameters/pm_test_delay", []byte("1"), 0) // it is only shorter
	r.ok(os.WriteFile("/sys/power/pm_test", []byte("devices"), 0))

	// Linux 6.1 refuses to suspend if it meets a restore while it empties VRAM. With
	// one GPU at a time, that happens before any device stops, and it can try again.
	mayRefuse := r.minor() == linux61
	if mayRefuse {
		r.ok(os.WriteFile("/sys/power/pm_async", []byte("0"), 0))
	}
	evictions := r.watchEvictions()
	r.await("a suspend", func() bool {
		var err error
		r.outrunRestores(func() { err = os.WriteFile("/sys/power/state", []byte("mem"), 0) })
		events = append(events, evictions()...)
		if mayRefuse && errors.Is(err, unix.EBUSY) {
			r.Log(err)
			return false
		}
		r.ok(err)
		return true
	})
	return events
}

func TestSystemSuspend(t *testing.T) {
	r := newRig(t)
	first, second := r.holding(1<<18), r.holding(1<<18)
	if r.minor() > linux61 { // which suspends only once: then tasks wait for the host's files, and cannot be frozen
		r.suspend()
	}
	r.ok(r.use(first))

	open := r.block()
	events := r.suspend()
	open()
	worksInNewProcess(t)
	if r.minor() == linux61 && lostARestore(events) {
		simtest.WantError(t, r.stream.Sync(r.soon()), context.DeadlineExceeded)
		r.abandon()
		t.Skipf("a new process works, but this kernel has evicted the old one for good: %q", events)
	}
	r.ok(r.use(second))
	r.stream = r.newStream(hsa.WithCUMask(3))
	r.works()
}

// lostARestore recognises a bug of Linux 6.1. Before a suspend, amdgpu_device_prepare
// empties VRAM, which evicts the process and plans its restore for 100 ms
// later. If kfd_suspend_all_processes comes sooner, it cancels that restore, and
// evicts the process once more. The resume undoes only one of the two evictions.
func lostARestore(events []eviction) bool {
	i := slices.Index(events, forSuspend)
	return i > 0 && events[i-1] == forMemory
}
