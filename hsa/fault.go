package hsa

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/trap"
	"github.com/gokfd/gokfd/internal/simcause"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A FaultKind says what stopped a device.
type FaultKind int

// The kinds of fault. After a MemoryFault or a Reset only a new process can use
// that GPU. After the others a new [Runtime] can.
const (
	MemoryFault FaultKind = iota + 1 // an access to memory that is not mapped
	Trap                             // a failed assert, a trap or an illegal instruction
	BadPacket                        // the GPU refused a packet
	Reset                            // the driver reset the GPU
	OtherFault                       // anything else, such as a kernel's damage to the printf buffer
)

func (k FaultKind) String() string {
	names := [...]string{MemoryFault: "memory fault", Trap: "trap", BadPacket: "bad packet", Reset: "reset", OtherFault: "other fault"}
	if k >= MemoryFault && k <= OtherFault {
		return names[k]
	}
	return fmt.Sprintf("FaultKind(%d)", int(k))
}

// A Fault has stopped a device. Every wait on the device ends with it, and so
// does all later work. Free and Close still work, and so do other devices,
// unless they were waiting for this one.
type Fault struct {
	Kind   FaultKind
	Device *Device
	// Addr is the page that a memory fault touched, and Near places it by the
	// nearest buffer: "0 bytes past the end of a 4096-byte buffer".
	Addr Address
	Near string
	// PC is the instruction at which a wave trapped, or 0 if that is not known, as
	// after a bad access on hardware. Function is the kernel or device function that
	// holds it, and Source its "FILE:LINE" if the code was built with -g.
	PC               Address
	Function, Source string
	// Kernels names the kernels not known to have finished, oldest first.
	Kernels []string
	// Err is the report from below: a [*kfd.MemoryFault], [*queue.Trap],
	// [*queue.BadPacket] or [*kfd.Reset], or for an OtherFault any error.
	Err error

	simulated simcause.Cause // what a simulator knows beyond that
}

func (f *Fault) Error() string {
	if f == nil {
		return "no fault"
	}
	report := fmt.Sprint(f.Err)
	if f.Near != "" {
		report += ", " + f.Near
	}
	doubtful := f.Kind == Trap || f.Kind == Reset
	text := fmt.Sprintf("fault on %v: %v", f.Device, f.simulated.Explain(report, doubtful))
	if f.Function != "" {
		text += "; in " + f.Function
	}
	if f.Source != "" {
		text += " at " + f.Source
	}
	if len(f.Kernels) > 0 {
		text += "; kernels in flight: " + strings.Join(f.Kernels, ", ")
	}
	return text
}

func (f *Fault) Unwrap() error {
	if f == nil {
		return nil
	}
	return f.Err
}

// Err returns what has stopped the device, if a call has noticed it yet. It is a
// [*Fault], or wraps that of a device that this one was waiting for.
func (d *Device) Err() error {
	if d.isNil() {
		return errNilDevice
	}
	return d.work.Err()
}

// Describe implements [work.Owner].
func (o owner) Describe(cause error, objects []uint64) error {
	d := o.Device
	f := &Fault{Kind: kindOf(cause), Device: d, Kernels: o.KernelNames(objects), Err: cause}
	f.simulated = simcause.Of(d.rt.process.Driver(), d.node.GPUID)
	if page, ok := errors.AsType[*kfd.MemoryFault](cause); ok && !page.AddrUnknown {
		f.Addr, f.Near = Address(page.Addr), d.locate(page.Addr)
	}
	pc := f.simulated.PC
	if leavesRecord(cause) && !f.simulated.Violation {
		pc = cmp.Or(trap.PC(d.KFD()), pc)
	}
	f.PC = Address(pc)
	f.Function, f.Source = sourceAt(d.modules.newestFirst(), pc)
	return f
}

// leavesRecord reports whether the trap handler records the PC for a cause. After
// any other, its record is of an earlier trap.
func leavesRecord(cause error) bool {
	t, ok := errors.AsType[*queue.Trap](cause)
	return ok && t.Code < ioctl.EC_QUEUE_WAVE_MEMORY_VIOLATION
}

func kindOf(cause error) FaultKind {
	switch {
	case is[*kfd.MemoryFault](cause):
		return MemoryFault
	case is[*kfd.Reset](cause):
		return Reset
	case is[*queue.Trap](cause):
		return Trap
	case is[*queue.BadPacket](cause):
		return BadPacket
	}
	return OtherFault
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// locate places the page of a fault by the nearest memory of the runtime.
func (d *Device) locate(page uint64) string {
	text, gpu := d.rt.work.Memory().Locate(page)
	if gpu == nil || gpu == d.work.Memory() {
		return text
	}
	return fmt.Sprintf("%s of %v", text, d.rt.work.OwnerOf(gpu))
}

// KernelNames implements [work.Owner].
func (o owner) KernelNames(objects []uint64) (names []string) {
	const most = 8
	d := o.Device
	modules := d.modules.newestFirst()
	for _, object := range objects {
		name := cmp.Or(kernelAt(modules, object), d.work.OwnKernelAt(object))
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
		if len(names) == most {
			break
		}
	}
	return names
}
