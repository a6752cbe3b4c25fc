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

// The kinds of fault. After a MemoryFault or a Reset only a new process can use that
// GPU. After any other kind, it is enough to open a new [Runtime].
const (
	MemoryFault FaultKind = iota + 1 // an access to memory that is not mapped
	Trap                             // a failed assert, a trap or an illegal instruction
	BadPacket                        // the GPU refused a packet
	Reset                            // the driver reset the GPU
	OtherFault                       // anything else, such as a kernel's damage to the printf buffer
)

// String returns a name such as "memory fault".
func (k FaultKind) String() string {
	names := [...]string{MemoryFault: "memory fault", Trap: "trap", BadPacket: "bad packet", Reset: "reset", OtherFault: "other fault"}
	if k >= MemoryFault && k <= OtherFault {
		return names[k]
	}
	return fmt.Sprintf("FaultKind(%d)", int(k))
}

// A Fault is the error that has stopped a device. Every wait on the device returns
// it, and so does every later call that would queue work there. The Free and Close
// methods still work. So do other devices, unless they were waiting for this one.
type Fault struct {
	Kind   FaultKind // what happened
	Device *Device   // where it happened
	// Addr is the page that a memory fault touched, and Near says where that is from the
	// nearest buffer: "0 bytes past the end of a 4096-byte buffer".
	Addr Address
	Near string
	// PC, the program counter, is the address of the instruction at which a wave
	// trapped, or 0 if that is not known, as after a bad access on hardware. Function is
	// the kernel or device function that holds the instruction, and Source is its
	// "FILE:LINE" if the code was built with -g. A GPU keeps one such address for the
	// whole process, so if two runtimes trap at once, PC may be the other's.
	PC               Address
	Function, Source string
	// Kernels names the kernels not known to have finished, oldest first.
	Kernels []string
	// Err is the underlying error: a [*kfd.MemoryFault], [*queue.Trap],
	// [*queue.BadPacket] or [*kfd.Reset], or for an OtherFault any error.
	Err error

	simulated simcause.Cause // what a simulator knows beyond that
}

// Error describes the fault, with its place and the kernels in flight if known.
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

// Unwrap returns f.Err.
func (f *Fault) Unwrap() error {
	if f == nil {
		return nil
	}
	return f.Err
}

// Err returns the error that has stopped the device, or nil if no call has noticed
// one yet. The error is a [*Fault], or wraps the Fault of another device that this
// one was waiting for.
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
