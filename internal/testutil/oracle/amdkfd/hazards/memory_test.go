//go:build oracle && linux

package hazards

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// pinned returns a ramp in the process's own pages.
func (r *rig) pinned(words int) (*hsa.Buffer[uint32], []byte) {
	r.Helper()
	pages, err := unix.Mmap(-1, 0, 4*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	r.ok(err)
	b, err := hsa.Pin[uint32](r.dev, pages)
	r.ok(err)
	copy(b.Data(), ramp(words, 1, 0))
	return b, pages
}

// outrunRestores runs a call that empties VRAM or GTT. The kernel goes on until
// nothing is left, while KFD brings a process back 100 ms after each eviction. An
// emulated processor wins that race only if it is not shared with KFD's worker.
func (r *rig) outrunRestores(evict func()) {
	r.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r.ok(unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 60}, 0))
	evict()
	r.ok(unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL}, 0))
}

func TestEviction(t *testing.T) {
	r := newRig(t)
	evictions := r.watchEvictions()
	for _, control := range []string{"amdgpu_evict_vram", "amdgpu_evict_gtt"} {
		data := r.holding(1 << 18)
		own, _ := r.pinned(4096)
		open := r.block()
		r.outrunRestores(func() { r.read(r.debugFile(0, control)) })
		open()
		r.ok(r.use(data))
		r.ok(r.use(own))
	}
	if events := evictions(); !slices.Contains(events, forMemory) {
		t.Errorf("the kernel did not evict this process; it reports %q", events)
	}
}

// The kernel stops a process's queues when its pinned pages change, and then
// maps the new ones.
func TestPinnedPagesMove(t *testing.T) {
	r := newRig(t)
	own, pages := r.pinned(4096)
	r.ok(r.use(own))
	r.ok(unix.Madvise(pages, unix.MADV_DONTNEED))
	copy(own.Data(), ramp(own.Len(), 1, 0))
	r.ok(r.use(own))

	r.ok(os.WriteFile("/proc/sys/vm/compact_memory", []byte("1"), 0))
	worksInNewProcess(t)
	copy(own.Data(), ramp(own.Len(), 1, 0))
	r.ok(r.use(own))
	r.ok(own.Free())
	r.ok(r.dev.Sync(r.ctx))
	r.ok(unix.Munmap(pages))
	r.works()
}

// fill takes all the memory of a kind, in ever smaller pieces, and returns a
// function that frees it.
func (r *rig) fill(alloc func(*hsa.Device, int) (*hsa.Buffer[byte], error), smallest int) (total int, free func()) {
	r.Helper()
	var taken []*hsa.Buffer[byte]
	for size := 256 << 20; size >= smallest; {
		b, err := alloc(r.dev, size)
		if err != nil {
			simtest.WantError(r, err, hsa.ErrOutOfMemory)
			size /= 4
			continue
		}
		taken = append(taken, b)
		total += size
	}
	return total, func() {
		for _, b := range taken {
			r.ok(b.Free())
		}
	}
}

func TestExhaustedVRAM(t *testing.T) {
	r := newRig(t)
	r.works()
	data := r.holding(4096)
	promised, _, err := r.dev.Memory()
	r.ok(err)
	total, free := r.fill(hsa.Alloc[byte], 4<<20)
	t.Logf("%d MiB were said to be free, and %d were", promised>>20, total>>20)
	if total < int(promised)-16<<20 {
		t.Error("Device.Memory promises too much")
	}
	r.ok(r.use(data))
	free()
	r.stream = r.newStream(hsa.WithCUMask(3))
	r.works()
}

func TestExhaustedHostMemory(t *testing.T) {
	r := newRig(t)
	r.works()
	data := r.holding(4096)
	total, free := r.fill(hsa.AllocHost[byte], 4<<20)
	t.Logf("the driver gave %d MiB", total>>20)
	if err := r.use(data); !errors.Is(err, hsa.ErrOutOfMemory) {
		r.ok(err)
	}
	free()
	r.stream = r.newStream(hsa.WithCUMask(3))
	r.works()
}

const hogBytes = 128 << 20

// hog holds memory, and runs a kernel that never ends.
func hog(r *rig) {
	_, err := hsa.Alloc[byte](r.dev, hogBytes)
	r.ok(err)
	r.block()
}

func TestKilledProcess(t *testing.T) {
	r := newRig(t)
	r.works()
	data := r.holding(4096)
	available := func() uint64 {
		bytes, err := r.dev.KFD().AvailableMemory()
		r.ok(err)
		return bytes
	}
	before := available()
	victim := startChild(t, "hog")
	if during := available(); during > before-hogBytes {
		t.Errorf("the child's memory does not show: %d bytes were free, and now %d are", before, during)
	}
	r.works()
	r.ok(victim.Process.Kill())
	simtest.WantError(t, victim.Wait(), nil, "killed")
	r.await("the child's memory", func() bool { return available() > before-hogBytes/2 })
	r.ok(r.use(data))
	worksInNewProcess(t)
}
