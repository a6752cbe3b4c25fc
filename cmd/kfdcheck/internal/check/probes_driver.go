package check

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// The probes here make single calls, without package kfd.

func probeNode(r *rig) error {
	_, err := r.open(ioctl.KFDPath)
	if r.port != nil {
		r.note = r.port.NodePath(ioctl.KFDPath)
	}
	return err
}

func probeVersion(r *rig) error {
	const oldestMinor = 11
	fd, err := r.open(ioctl.KFDPath)
	if err != nil {
		return err
	}
	var v ioctl.GetVersionArgs
	if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_GET_VERSION, &v); err != nil {
		return err
	}
	r.notef("KFD %d.%d", v.MajorVersion, v.MinorVersion)
	switch limit := r.driver.Capabilities().MaxMinor; {
	case v.MajorVersion == 0 && v.MinorVersion == 0:
		return errors.New("the call succeeded and left version 0.0: the copy-out of its result is broken")
	case v.MajorVersion != 1 || v.MinorVersion < oldestMinor:
		return fmt.Errorf("the kernel has %s; gokfd needs 1.%d, which came with Linux 6.1", r.note, oldestMinor)
	case limit != 0 && v.MinorVersion > limit:
		r.notef("%s, taken as 1.%d", r.note, limit)
		r.defect = versionDefect
	}
	return nil
}

// probeIoctlMode asks for the version by its Linux number, which to FreeBSD
// says that nothing comes back. Only in direct mode does something.
func probeIoctlMode(r *rig) error {
	fd, err := r.open(ioctl.KFDPath)
	if err != nil {
		return err
	}
	v := new(ioctl.GetVersionArgs)
	var errno freebsd.Errno
	err = r.port.OnThread(func() {
		errno = r.port.Syscalls().Ioctl(fd, uint32(ioctl.AMDKFD_IOC_GET_VERSION), unsafe.Pointer(v))
	})
	switch {
	case err != nil:
		return err
	case errno != 0:
		r.notef("neither: the Linux number is refused (%v)", errno.Err())
	case v.MajorVersion == 0:
		r.note, r.defect = "bounce", bounceDefect
	default:
		r.note = "direct"
	}
	return nil
}

func probeThreads(r *rig) error {
	fd, err := r.open(ioctl.KFDPath)
	if err != nil {
		return err
	}
	var errs [4]error
	var locked, done sync.WaitGroup
	locked.Add(len(errs))
	for i := range errs {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait() // now no two share a thread
			errs[i] = ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_GET_VERSION, new(ioctl.GetVersionArgs))
		})
	}
	done.Wait()
	if err := errors.Join(errs[:]...); err != nil || r.port == nil {
		return err
	}
	// That went through the backend's one thread. This does not.
	cmd, _ := ioctl.AMDKFD_IOC_GET_VERSION.FreeBSD()
	switch errno := r.port.Syscalls().Ioctl(fd, cmd, unsafe.Pointer(new(ioctl.GetVersionArgs))); errno {
	case 0:
		r.note = "the driver serves every thread"
	case freebsd.EBADF:
		r.note, r.defect = "through gokfd's one ioctl thread; others get EBADF, which stops ROCr: it waits for events on a second thread, and serves each caller on its own", threadDefect
	default:
		r.notef("through gokfd's one ioctl thread; others get %q, which stops ROCr", errno.Err())
		r.defect = threadDefect
	}
	return nil
}

func probeTopology(r *rig) error {
	nodes, err := topology.Read(r.driver.Topology())
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(nodes, func(n *topology.Node) bool { return !n.IsGPU() }) {
		return fmt.Errorf("none of the %d nodes is a CPU that can be read", len(nodes))
	}
	r.notef("%d nodes", len(nodes))
	return nil
}

func probeGPU(r *rig) error {
	gpu, err := r.node()
	if err != nil {
		return err
	}
	if gpu.GPUID == 0 || gpu.ComputeUnits == 0 {
		return fmt.Errorf("node %d has gpu_id %d and %d compute units", gpu.ID, gpu.GPUID, gpu.ComputeUnits)
	}
	links, err := gpu.Links()
	r.notef("%v, node %d, gpu_id %#x, firmware %d", gpu, gpu.ID, gpu.GPUID, gpu.Properties.Uint("fw_version"))
	if len(links) > 0 && !slices.ContainsFunc(links, topology.Link.Atomics) {
		r.note += ", no PCIe atomics"
	}
	return err
}

// pin returns the address of *v, which stays valid for the rest of the probe.
func pin[T any](r *rig, v *T) uint64 {
	var pinner runtime.Pinner
	pinner.Pin(v)
	r.later(func() error { pinner.Unpin(); return nil })
	return uint64(uintptr(unsafe.Pointer(v)))
}

func probeRender(r *rig) error {
	gpu, err := r.node()
	if err != nil {
		return err
	}
	fd, err := r.open(gpu.RenderNode())
	if err != nil {
		return err
	}
	name := new([32]byte)
	v := ioctl.DRMVersion{Name: pin(r, name), NameLen: uint64(len(name))}
	if err := ioctl.Call(r.driver, fd, ioctl.DRM_IOCTL_VERSION, &v); err != nil {
		return err
	}
	if got := string(name[:min(v.NameLen, uint64(len(name)))]); got != "amdgpu" {
		return fmt.Errorf("%s belongs to the driver %q", gpu.RenderNode(), got)
	}
	r.notef("%s, amdgpu %d.%d", gpu.RenderNode(), v.VersionMajor, v.VersionMinor)
	return nil
}

func (r *rig) nodeAndKFD() (gpu *topology.GPU, fd int, err error) {
	if gpu, err = r.node(); err == nil {
		fd, err = r.open(ioctl.KFDPath)
	}
	return gpu, fd, err
}

func probeApertures(r *rig) error {
	const mostGPUs = 1024
	gpu, fd, err := r.nodeAndKFD()
	if err != nil {
		return err
	}
	var args ioctl.GetProcessAperturesNewArgs
	if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args); err != nil {
		return err
	}
	if args.NumOfNodes == 0 || args.NumOfNodes > mostGPUs {
		return fmt.Errorf("the process is said to have %d GPUs", args.NumOfNodes)
	}
	list := make([]ioctl.ProcessDeviceApertures, args.NumOfNodes)
	args.KFDProcessDeviceAperturesPtr = pin(r, &list[0])
	if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args); err != nil {
		return err
	}
	i := slices.IndexFunc(list, func(a ioctl.ProcessDeviceApertures) bool { return a.GPUID == gpu.GPUID })
	if i < 0 {
		return fmt.Errorf("gpu_id %#x is not in the list, which starts with %#x", gpu.GPUID, list[0].GPUID)
	}
	a := list[i]
	if a.GPUVMBase >= a.GPUVMLimit || a.LDSBase >= a.LDSLimit || a.ScratchBase >= a.ScratchLimit {
		return fmt.Errorf("an aperture is empty: %+x", a)
	}
	r.notef("addresses %#x to %#x", a.GPUVMBase, a.GPUVMLimit)
	return nil
}

func probeClock(r *rig) error {
	gpu, fd, err := r.nodeAndKFD()
	if err != nil {
		return err
	}
	// Opening the render node wakes a GPU that was powered down.
	if _, err := r.open(gpu.RenderNode()); err != nil {
		return err
	}
	var ticks [2]uint64
	for i := range ticks {
		time.Sleep(time.Millisecond)
		args := ioctl.GetClockCountersArgs{GPUID: gpu.GPUID}
		if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS, &args); err != nil {
			return err
		}
		ticks[i] = args.GPUClockCounter
	}
	if ticks[1] <= ticks[0] {
		return fmt.Errorf("the counter read %d, and a millisecond later %d", ticks[0], ticks[1])
	}
	return nil
}

func probeEventMmap(r *rig) error {
	const size, eventsOffset = 8 * ioctl.KFD_SIGNAL_EVENT_LIMIT, 2 << 62
	fd, err := r.open(ioctl.KFDPath)
	if err != nil {
		return err
	}
	// The kernel makes its own page for the first event that brings none.
	event := ioctl.CreateEventArgs{EventType: ioctl.KFD_IOC_EVENT_SIGNAL}
	if err := ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_CREATE_EVENT, &event); err != nil {
		return err
	}
	r.later(func() error {
		return ioctl.Call(r.driver, fd, ioctl.AMDKFD_IOC_DESTROY_EVENT, &ioctl.DestroyEventArgs{EventID: event.EventID})
	})
	addr, err := r.driver.Reserve(size)
	if err != nil {
		return err
	}
	r.later(func() error { return r.driver.Munmap(addr, size) })
	if err := r.driver.Mmap(addr, size, fd, eventsOffset); err != nil {
		return fmt.Errorf("mmap the event page: %w", err)
	}
	return nil
}
