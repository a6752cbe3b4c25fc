//go:build linux || freebsd || darwin

package check

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// The probes here have the GPU use pages that the process mapped itself.

// ownSize is whole pages of any size.
const ownSize = 64 << 10

// ownPages are ordinary memory, which the GPU knows at gpuAddr.
type ownPages struct {
	*bench
	addr    uintptr
	gpuAddr uint64
}

func (r *rig) newOwnPages() (*ownPages, error) {
	b, err := r.newBench()
	if err != nil {
		return nil, err
	}
	addr, err := r.driver.Reserve(ownSize)
	if err != nil {
		return nil, err
	}
	r.later(func() error { return r.driver.Munmap(addr, ownSize) })
	p := &ownPages{bench: b, addr: addr, gpuAddr: uint64(addr)}
	return p, p.renew()
}

func (p *ownPages) bytes() []byte { return rawmem.Slice[byte](p.addr, ownSize) }

// renew unmaps the pages and maps fresh ones, in one step.
func (p *ownPages) renew() error {
	_, err := unix.MmapPtr(-1, 0, rawmem.Pointer(p.addr), ownSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)
	if err == nil {
		clear(p.bytes())
	}
	return err
}

// check has the CPU write the pages, and a kernel after it.
func (p *ownPages) check(when string) error {
	clear(p.bytes())
	if err := p.launch("increment", p.gpuAddr, p.inAddr); err != nil {
		return err
	}
	return compare(when+"the kernel completed", rawmem.Slice[uint32](p.addr, items), patternPlus(1))
}

// moving tells a simulator in this process what a kernel would see for itself.
func (p *ownPages) moving(how simhook.Move) {
	if p.simulated != nil {
		simhook.ProcessOf(p.driver).Moving(how)
	}
}

// pinPages returns pinned pages that a kernel has written.
func (r *rig) pinPages() (*ownPages, error) {
	p, err := r.newOwnPages()
	if err != nil {
		return nil, err
	}
	pinned, err := r.gpu.Pin(p.bytes())
	if errors.Is(err, syscall.ENODEV) && r.port == nil {
		r.defect = userptrDefect
		return nil, skip("the kernel was built without user pointers, which gokfd does not need")
	}
	if refusal, ok := errors.AsType[*ioctl.Error](err); ok {
		return nil, refusal // without Pin's advice, which is for a program and not for a driver
	}
	if err != nil {
		return nil, err
	}
	r.later(pinned.Free)
	p.gpuAddr = pinned.Addr()
	return p, p.check("")
}

// probeUserptr tries what ROCm does with host memory by default, and gokfd only to pin it.
func probeUserptr(r *rig) error {
	_, err := r.pinPages()
	return err
}

func probeMunmap(r *rig) error {
	p, err := r.pinPages()
	if err != nil {
		return err
	}
	p.moving(simhook.Munmap)
	if err := p.renew(); err != nil {
		return err
	}
	return p.check("new pages were mapped in the place of the pinned ones, and ")
}

// probeFork writes while a child shares the pages, which gives the parent copies.
func probeFork(r *rig) error {
	p, err := r.pinPages()
	if err != nil {
		return err
	}
	p.moving(simhook.Fork)
	end, err := forkSharing(p.bytes())
	if err != nil {
		return fmt.Errorf("fork: %w", err)
	}
	r.later(end)
	return p.check("the process forked and wrote to its pinned pages, and ")
}

// probeSVM registers pages as ROCr does a queue's context-save area.
func probeSVM(r *rig) error {
	const flags = ioctl.KFD_IOCTL_SVM_FLAG_HOST_ACCESS | ioctl.KFD_IOCTL_SVM_FLAG_GPU_EXEC | ioctl.KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED
	const sizeShift = 16 // in a request
	p, err := r.newOwnPages()
	if err != nil {
		return err
	}
	gpu := r.gpu.Info()
	if gpu.Capability&topology.CapSVM == 0 {
		return skip("the topology says that there is no SVM, and ROCr then does without it")
	}
	args := struct {
		ioctl.SVMArgs
		attributes [2]ioctl.SVMAttribute
	}{
		ioctl.SVMArgs{StartAddr: p.gpuAddr, Size: ownSize, Op: ioctl.KFD_IOCTL_SVM_OP_SET_ATTR, Nattr: 2},
		[...]ioctl.SVMAttribute{{Type: ioctl.KFD_IOCTL_SVM_ATTR_SET_FLAGS, Value: flags}, {Type: ioctl.KFD_IOCTL_SVM_ATTR_ACCESS, Value: gpu.GPUID}},
	}
	req := ioctl.AMDKFD_IOC_SVM + ioctl.Request(unsafe.Sizeof(args.attributes))<<sizeShift
	if err := callKFD(r, req, &args); err != nil {
		return err
	}
	return p.check("")
}
