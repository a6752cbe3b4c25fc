// Package hsa runs kernels on AMD GPUs, with no ROCm and no cgo.
//
// [Open] a [Runtime], take a [Device], [Device.Load] compiled code, [Alloc]
// buffers, and queue copies and launches on a [Stream].
//
// Everything is safe for concurrent use. A call whose purpose is to wait takes
// a context. Others wait only in passing, as for room in a full ring, and give
// up with [ErrStalled] when the GPU makes no progress for a long time. A GPU's
// fault is a [*Fault], never the end of the process. The GPU never holds a
// pointer into the Go heap.
package hsa

import (
	"errors"
	"slices"

	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A Runtime is a connection to the machine's GPUs, and the owner of all that is
// made from it.
type Runtime struct {
	process *kfd.Process
	gpus    []*topology.GPU
	work    *work.System
}

// Open connects to the driver. It wakes no GPU: [Runtime.Device] does. With no
// GPU to use, the error matches [ErrNoGPU] and says why.
func Open(options ...Option) (*Runtime, error) {
	c, err := configure(options)
	if err != nil {
		return nil, err
	}
	process, err := kfd.Open(c.driver)
	if err != nil {
		return nil, err
	}
	c.NoSDMA = c.NoSDMA || process.Capabilities().NoSDMA
	rt := &Runtime{process: process, work: work.NewSystem(process, c.Config)}
	if rt.gpus, err = c.pick(process.System().GPUs); err != nil {
		return nil, errors.Join(err, rt.Close())
	}
	return rt, nil
}

var errNilRuntime = invalid("the runtime is nil or was not made by Open")

func (rt *Runtime) isNil() bool { return rt == nil || rt.work == nil }

// enter begins a call that Close must wait for.
func (rt *Runtime) enter() error {
	if rt.isNil() {
		return errNilRuntime
	}
	return rt.work.Enter()
}

func (rt *Runtime) leave() { rt.work.Leave() }

// GPUs describes the visible GPUs, in the order of [Runtime.Device].
func (rt *Runtime) GPUs() []*topology.GPU {
	if rt.isNil() {
		return nil
	}
	return rt.gpus
}

// Simulated reports whether the GPUs are the simulator's.
func (rt *Runtime) Simulated() bool { return !rt.isNil() && rt.process.Capabilities().Simulated }

// notes is nil unless the driver is a simulator that sanitizes.
func (rt *Runtime) notes() simnote.Listener { return rt.work.Memory().Notes() }

// Device returns a GPU, numbered as HIP does after ROCR_VISIBLE_DEVICES and
// HIP_VISIBLE_DEVICES, or by [WithVisibleDevices]. Asking again returns the same Device.
func (rt *Runtime) Device(index int) (*Device, error) {
	if err := rt.enter(); err != nil {
		return nil, err
	}
	defer rt.leave()
	gpus := rt.GPUs()
	if index < 0 || index >= len(gpus) {
		return nil, invalid("there is no device %d: devices are numbered from 0, as kfdinfo lists them, and the visible ones are %v", index, gpus)
	}
	if err := gpus[index].Unsupported; err != nil {
		return nil, err
	}
	opened, err := rt.work.Open(index, gpus[index], func(w *work.Device) work.Owner { return owner{newDevice(rt, index, w)} })
	if err != nil {
		return nil, err
	}
	return deviceOf(opened.Owner()), nil
}

// DefaultDevice returns the first GPU that gokfd supports.
func (rt *Runtime) DefaultDevice() (*Device, error) {
	return rt.Device(max(0, slices.IndexFunc(rt.GPUs(), (*topology.GPU).Supported)))
}

// Close lets queued work finish, runs the destructors of modules, and frees
// everything made from the runtime. Calls under way end with [ErrClosed]. If a
// GPU or a writer stalls, what is left for it is dropped and the error is
// [ErrStalled]. What the driver refuses to release is tried again by the next Close.
func (rt *Runtime) Close() error {
	if rt.isNil() { // deferred before the error of Open was checked
		return nil
	}
	return rt.work.Close(func(w *work.Device) error { return deviceOf(w.Owner()).destructModules() })
}
