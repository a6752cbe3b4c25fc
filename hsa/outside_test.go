//go:build linux || freebsd || darwin

package hsa_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/sim"
)

func (r *rig) mmap(size int) []byte {
	r.Helper()
	pages, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	r.ok(err)
	return pages
}

func TestPin(t *testing.T) {
	r := simRig(t, "gfx1100-smallbar,gfx1201")
	r.checkPin(rigOn(t, r.rt, 1))
}

func TestPinOnAnyGPU(t *testing.T) {
	r := anyRig(t)
	r.checkPin(rigOn(t, r.rt, len(r.rt.GPUs())-1))
}

func (r *rig) checkPin(other *rig) {
	const start, n = 4100, 3000
	pages := r.mmap(start + 4*n + 4)
	b, err := hsa.Pin[uint32](r.dev, pages[start:][:4*n])
	r.ok(err)
	overlapping, err := hsa.Pin[uint32](r.dev, pages[start+4:][:4])
	r.ok(err)
	copy(pages[start:], rawmem.Bytes(ramp(n)))
	r.step(r.s, b, 3, 1)
	r.ok(exec.Command(os.Args[0], "-test.run=^$").Run())
	r.ok(other.s.Wait(r.record(r.s)))
	other.step(other.s, b, 5, 2)
	want := stepped(stepped(ramp(n), 3, 1), 5, 2)
	other.holds(other.s, b, want)
	r.holds(r.s, overlapping, want[1:2])
	if !slices.Equal(b.Data(), want) || &rawmem.Bytes(b.Data())[0] != &pages[start] || pages[start-1]|pages[start+4*n] != 0 {
		r.Error("the pages do not hold just the result")
	}
	r.ok(errors.Join(b.Free(), overlapping.Free()))
	r.fails(b.Free(), hsa.ErrClosed)
	r.ok(r.dev.Trim())
	pages[0] = 1 // they are still mapped

	_, err = hsa.Pin[uint32](r.dev, pages[1:5])
	r.fails(err, hsa.ErrInvalid, "misaligned for uint32")
	_, err = hsa.Pin[uint32](r.dev, pages[:5])
	r.fails(err, hsa.ErrInvalid, "5 bytes")
	_, err = hsa.Pin[byte](r.dev, make([]byte, 1<<16))
	r.fails(err, hsa.ErrInvalid, "Go's runtime")
	r.ok(syscall.Munmap(pages))
}

func TestUnmappingPinnedPagesIsOnlyAFault(t *testing.T) {
	simtest.NeedsKFD(t, 13, "fault reports on gfx11")
	r := simRig(t, "gfx1100")
	pages := r.mmap(1 << 20)
	b, err := hsa.Pin[uint32](r.dev, pages)
	r.ok(err)
	k := r.kernel("store")
	r.ok(syscall.Munmap(pages))
	r.ok(r.s.Launch(k, oneItem, b, 0))
	r.fault(r.s.Sync(r.ctx), hsa.MemoryFault, "inside a 1048576-byte buffer over pinned pages")
	r.ok(b.Free())
}

func TestExportAndImport(t *testing.T) {
	simtest.NeedsKFD(t, 12, "EXPORT_DMABUF")
	r := simRig(t, "gfx942,gfx942")
	r.checkExportAndImport(rigOn(t, r.rt, 1))
}

func TestExportAndImportOnAnyGPU(t *testing.T) {
	r := anyRig(t)
	if err := r.dev.KFD().Process().CheckExport(); err != nil {
		t.Skip(err)
	}
	r.checkExportAndImport(rigOn(t, r.rt, 0))
}

func (r *rig) checkExportAndImport(other *rig) {
	const n = 1000
	x, err := hsa.AllocExportable[uint32](r.dev, n)
	r.ok(err)
	r.ok(x.Upload(r.s, ramp(n)))
	r.ok(r.s.Sync(r.ctx))
	file, err := x.Export()
	r.ok(err)
	y, err := hsa.Import[uint32](other.dev, file)
	r.ok(err)
	r.ok(file.Close())
	other.holds(other.s, y, append(ramp(n), make([]uint32, os.Getpagesize()/4-n)...))

	want := ramp(n)
	for range 2 { // neither side may keep a stale cache
		other.step(other.s, y, 3, 1)
		other.ok(other.s.Sync(r.ctx))
		r.step(r.s, x, 5, 2)
		want = stepped(stepped(want, 3, 1), 5, 2)
		r.holds(r.s, x, want)
	}
	r.ok(x.Free())
	r.ok(r.dev.Trim())
	again, err := y.Export()
	r.ok(err)
	defer again.Close()
	r.ok(y.Free())
	z, err := hsa.Import[[n]uint32](r.dev, again)
	r.ok(err)
	words, err := hsa.View[uint32](z)
	r.ok(err)
	first, err := words.Slice(0, n)
	r.ok(err)
	r.holds(r.s, first, want)

	for _, b := range []*hsa.Buffer[uint32]{r.alloc(1), words, first} {
		_, err = b.Export()
		r.fails(err, hsa.ErrInvalid, "AllocExportable")
	}
	_, err = x.Export()
	r.fails(err, hsa.ErrClosed)
	_, err = hsa.Import[byte](r.dev, file)
	r.fails(err, hsa.ErrClosed)
	_, err = hsa.Import[byte](r.dev, os.Stdout)
	r.fails(err, hsa.ErrInvalid, "no dma-buf")
	_, err = hsa.AllocExportable[byte](r.dev, 0)
	r.fails(err, hsa.ErrInvalid, "at least one")
}

// Linux 6.12 calls an APU's memory GTT, so its import is host memory that the CPU does not map.
func TestImportOnAnAPU(t *testing.T) {
	simtest.NeedsKFD(t, 12, "EXPORT_DMABUF")
	r := simRig(t, "gfx1103")
	for _, n := range []int{os.Getpagesize() / 4, 1 << 20} {
		x, err := hsa.AllocExportable[uint32](r.dev, n)
		r.ok(err)
		file, err := x.Export()
		r.ok(err)
		y, err := hsa.Import[uint32](r.dev, file)
		r.ok(err)
		r.ok(file.Close())

		r.ok(y.Fill(r.s, 7))
		r.ok(y.Upload(r.s, ramp(n)))
		r.step(r.s, y, 3, 1)
		want := stepped(ramp(n), 3, 1)
		r.holds(r.s, y, want)
		r.holds(r.s, x, want)
	}
}

func TestImportNeedsPeerAccess(t *testing.T) {
	simtest.NeedsKFD(t, 12, "EXPORT_DMABUF")
	r := simRig(t, "gfx1100-smallbar,gfx1100-smallbar")
	x, err := hsa.AllocExportable[byte](r.dev, 1)
	r.ok(err)
	file, err := x.Export()
	r.ok(err)
	defer file.Close()
	_, err = hsa.Import[byte](rigOn(t, r.rt, 1).dev, file)
	r.fails(err, hsa.ErrNoPeerAccess, "another GPU")
}

func TestAnExportableThatNeverFitsWaitsForNoFree(t *testing.T) {
	simtest.NeedsKFD(t, 12, "EXPORT_DMABUF")
	r := simRig(t, "gfx1100", hsa.WithStallTimeout(5*time.Second))
	x := r.alloc(1)
	open := r.block(r.s)
	defer open()
	r.ok(x.Free())
	_, err := hsa.AllocExportable[byte](r.dev, 1<<40)
	r.fails(err, hsa.ErrOutOfMemory)
	if errors.Is(err, hsa.ErrStalled) {
		t.Errorf("it waited: %v", err)
	}
}

func TestExportOnAnOldKernel(t *testing.T) {
	r := rigWith(t, simtest.New(t, sim.Config{KFDMinor: 11}, "gfx1030"))
	_, err := hsa.AllocExportable[byte](r.dev, 1)
	r.fails(err, errors.ErrUnsupported, "Linux 6.4")
}
