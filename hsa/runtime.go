// Package hsa runs kernels on AMD GPUs, with no ROCm and no cgo. Its name is that of
// the Heterogeneous System Architecture, the standard that the GPUs' queues follow.
//
// A program calls [Open] for a [Runtime], and takes a [Device] from it. It then
// loads compiled code with [Device.Load], makes buffers with [Alloc], and queues
// copies and launches on a [Stream].
//
// # Terms
//
// HIP is AMD's counterpart of CUDA C++ and its runtime. This package uses AMD's
// words:
//
//   - A work-item is a thread, a workgroup is a thread block, and a wave is a warp.
//   - A compute unit (CU) is a streaming multiprocessor.
//   - LDS, the local data share, is shared memory. Scratch is local memory.
//   - A target such as gfx1100 is an instruction set, like a compute capability.
//   - SDMA (system DMA) engines are the copy engines, and xGMI is AMD's NVLink.
//   - A hardware queue is a ring of packets in AQL, the Architected Queuing Language. A
//     write to its doorbell tells the GPU of new packets.
//   - KFD, the Kernel Fusion Driver, is the compute half of the amdgpu driver.
//
// # Ownership and concurrency
//
// The Runtime owns everything that is made from it, and [Runtime.Close] releases all
// of that. Use a Free or Close method to release something sooner, because the
// garbage collector releases no GPU resource. The GPU never holds a pointer into the
// Go heap.
//
// All functions and methods are safe for concurrent use. Handles, such as a Stream
// or a [Buffer], must come from this package's functions. A method of a nil or zero
// handle does not panic. It returns an error that matches [ErrInvalid] or, if it has
// no error result, a placeholder such as nil.
//
// # Waiting and faults
//
// A call whose purpose is to wait, such as [Stream.Sync], takes a context. Other
// calls may have to wait too, for example for room in a full hardware queue. They
// give up with [ErrStalled] when the GPU makes no progress for the time that
// [WithStallTimeout] sets.
//
// A fault on a GPU is returned as a [*Fault]. It never ends the process.
package hsa

import (
	"errors"
	"slices"

	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A Runtime is a connection to the machine's GPUs. It owns everything that is made
// from it. It comes from [Open], whose caller closes it, and the zero value is not
// usable. It is safe for concurrent use.
type Runtime struct {
	process *kfd.Process
	gpus    []*topology.GPU
	work    *work.System
}

// Open connects to the driver and returns a runtime, which the caller must close. It
// leaves sleeping GPUs asleep until [Runtime.Device] is called. If there is no GPU
// to use, the error matches [ErrNoGPU] and says why.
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

// GPUs describes the visible GPUs, in the order of [Runtime.Device]. The caller must
// not change the result.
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

// Device returns the GPU with the given index, and wakes it if it is asleep. GPUs
// are numbered as in HIP, which obeys ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES,
// unless [WithVisibleDevices] renumbers them. Asking again returns the same Device.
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
// everything made from the runtime. Calls under way end with [ErrClosed]. If a GPU
// or an output writer stalls, its remaining work or text is dropped and the error is
// [ErrStalled]. If the driver refuses to release something, the next Close tries
// again. Closing a nil Runtime does nothing.
func (rt *Runtime) Close() error {
	if rt.isNil() { // deferred before the error of Open was checked
		return nil
	}
	return rt.work.Close(func(w *work.Device) error { return deviceOf(w.Owner()).destructModules() })
}
