//go:build unix

package check

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// pinning is a Driver that lets Pin try, even where the driver is known not to bear it.
type pinning struct{ ioctl.Driver }

func (d pinning) Capabilities() ioctl.Capabilities {
	c := d.Driver.Capabilities()
	c.NoUserPointers = false
	return c
}

// probeUserptr tries what ROCm does with host memory by default, and gokfd only to pin it.
func probeUserptr(r *rig) error {
	const size = 64 << 10 // whole pages of any size
	if r.driver.Capabilities().NoUserPointers && !r.target.Harmful {
		return skip("unsafe on this driver, so it runs only with -harmful")
	}
	if err := r.acquireOn(pinning{r.driver}); err != nil {
		return err
	}
	b, err := r.newBench()
	if err != nil {
		return err
	}
	pages, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return err
	}
	r.later(func() error { return syscall.Munmap(pages) })
	clear(pages)

	pinned, err := r.gpu.Pin(pages)
	if errors.Is(err, syscall.ENODEV) && r.port == nil {
		return skip("the kernel was built without user pointers, which gokfd does not need")
	}
	if refusal, ok := errors.AsType[*ioctl.Error](err); ok {
		return refusal // without Pin's advice, which is for a program and not for a driver
	}
	if err != nil {
		return err
	}
	r.later(pinned.Free)
	if err := b.launch("increment", pinned.Addr(), b.inAddr); err != nil {
		return err
	}
	return compare("the kernel completed", rawmem.Slice[uint32](uintptr(unsafe.Pointer(&pages[0])), items), patternPlus(1))
}
