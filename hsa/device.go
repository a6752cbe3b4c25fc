package hsa

import (
	"context"
	"fmt"

	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/loader"
)

// A Device is one GPU. It comes from [Runtime.Device], and the zero value is not
// usable. The runtime owns it, so it needs no closing. It is safe for concurrent
// use.
type Device struct {
	rt      *Runtime
	index   int
	node    *topology.GPU
	target  loader.Target
	work    *work.Device
	modules moduleSet
}

func newDevice(rt *Runtime, index int, w *work.Device) *Device {
	node := rt.GPUs()[index]
	return &Device{rt: rt, index: index, node: node, target: targetOf(node, rt.process.XNACK()), work: w}
}

// targetOf adds its modes to the GPU's processor, which is the override's if any.
func targetOf(node *topology.GPU, xnack bool) loader.Target {
	chip := gfx.ByVersion(node.CodeTarget().Version()) // never nil for a GPU that opens
	t := loader.Target{Processor: chip.Name}
	mode := map[bool]loader.Feature{false: loader.Off, true: loader.On}
	if chip.SRAMECC {
		t.SRAMECC = mode[node.SRAMECC()]
	}
	if chip.XNACK {
		t.XNACK = mode[xnack]
	}
	return t
}

// owner is a device as package work sees it.
type owner struct{ *Device }

func deviceOf(o work.Owner) *Device { return o.(owner).Device }

var errNilDevice = invalid("the device is nil or was not made by Runtime.Device")

func (d *Device) isNil() bool { return d == nil || d.work == nil }

// enterEvenIfStopped is [Runtime.enter] for a call that works after a fault too.
func (d *Device) enterEvenIfStopped() error {
	if d.isNil() {
		return errNilDevice
	}
	return d.rt.work.Enter()
}

// enter is [Runtime.enter] for a call that needs the GPU to work.
func (d *Device) enter() error {
	if err := d.enterEvenIfStopped(); err != nil {
		return err
	}
	if err := d.work.Err(); err != nil {
		d.leave()
		return err
	}
	return nil
}

func (d *Device) leave() { d.rt.leave() }

// Info describes the device. The caller must not change the result.
func (d *Device) Info() *topology.GPU {
	if d.isNil() {
		return nil
	}
	return d.node
}

// Target returns what to compile for. Its String is a value for --offload-arch.
func (d *Device) Target() loader.Target {
	if d.isNil() {
		return loader.Target{}
	}
	return d.target
}

// ProductName returns the product's name, such as "AMD Radeon RX 7900 XTX".
func (d *Device) ProductName() string {
	if d.isNil() {
		return ""
	}
	return d.node.ProductName(d.rt.process.Driver())
}

// String returns the device's number and target: "GPU 0 (gfx1100)".
func (d *Device) String() string {
	if d.isNil() {
		return "no device"
	}
	return fmt.Sprintf("GPU %d (%v)", d.index, d.node)
}

// CanAccess reports whether the topology lets d reach the device memory of peer,
// over xGMI or PCIe. See [Buffer.Share].
func (d *Device) CanAccess(peer *Device) bool {
	if d.isNil() || peer.isNil() {
		return false
	}
	return d.work.Memory().CanAccess(peer.work.Memory())
}

// Memory returns the free and the total bytes of device memory. What the runtime
// keeps for reuse counts as free. What other programs hold, the desktop included,
// does not, and they may take more at any moment.
func (d *Device) Memory() (free, total uint64, err error) {
	if err := d.enterEvenIfStopped(); err != nil {
		return 0, 0, err
	}
	defer d.leave()
	free, err = d.work.AvailableMemory()
	if err != nil {
		return 0, 0, err
	}
	return min(free, d.node.VRAM), d.node.VRAM, nil
}

// Trim gives back to the driver what the runtime keeps for reuse: freed buffers, the
// staging buffers of copies, the scratch memory of idle queues, and the queues of
// closed streams. It waits only briefly for a busy queue, and otherwise keeps that
// queue. On a device that has faulted it gives back every queue, and also the freed
// memory that their unfinished work was holding.
func (d *Device) Trim() error {
	if err := d.enterEvenIfStopped(); err != nil {
		return err
	}
	defer d.leave()
	return d.work.Memory().Trim()
}

// Sync waits for all the work queued so far on the device's streams, open or
// closed. That includes the other devices' work that those streams wait for. If
// such a device has failed and this one has not, Sync reports that once.
func (d *Device) Sync(ctx context.Context) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	return d.work.Sync(work.Until(ctx))
}
