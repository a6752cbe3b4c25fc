package kfd

import (
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Clock relates the GPU's timestamps to the host's time. It is a sample, which
// [GPU.Clock] takes.
type Clock struct {
	Hertz uint64    // ticks a second
	Ticks uint64    // the GPU's counter
	Time  time.Time // when it was read
}

// Duration converts a difference of two timestamps to a time. c.Hertz must not be 0.
func (c Clock) Duration(ticks int64) time.Duration {
	hz := int64(c.Hertz)
	return time.Duration(ticks/hz)*time.Second + time.Duration(ticks%hz)*time.Second/time.Duration(hz)
}

// Clock samples the counter behind the timestamps of packets.
func (g *GPU) Clock() (Clock, error) {
	if g.isNil() {
		return Clock{}, errNilGPU
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	var info ioctl.DRMAMDGPUInfoDevice
	query := ioctl.DRMAMDGPUInfo{ReturnPointer: pinned(&pin, &info), ReturnSize: uint32(unsafe.Sizeof(info)), Query: ioctl.AMDGPU_INFO_DEV_INFO}
	if err := ioctl.Call(g.p.driver, g.space.renderFD, ioctl.DRM_IOCTL_AMDGPU_INFO, &query); err != nil {
		return Clock{}, err
	}
	if info.GPUCounterFreq == 0 {
		return Clock{}, fmt.Errorf("the driver gives no rate for the timestamps of %v", g.node)
	}
	args := ioctl.GetClockCountersArgs{GPUID: g.node.GPUID}
	err := call(g.p, ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS, &args)
	return Clock{Hertz: uint64(info.GPUCounterFreq) * 1000, Ticks: args.GPUClockCounter, Time: time.Now()}, err
}
