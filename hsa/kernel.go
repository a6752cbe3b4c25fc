package hsa

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/loader"
)

// A Kernel is an entry point of a [Module], ready to launch. It comes from
// [Module.Kernel] or [Module.Kernels], and the zero value is not usable. It needs no
// freeing, and can be launched until its module is freed. It is safe for concurrent
// use.
type Kernel struct {
	dev    *Device
	limits gridLimits
	work   work.Kernel

	unit    int   // see Unit
	refusal error // why no launch can run it, if Module.Kernels gave it all the same
}

// newKernel returns a kernel even with an error, which its launches then repeat.
func (m *Module) newKernel(object int, info *loader.Kernel) (*Kernel, error) {
	d := m.dev
	k := &Kernel{dev: d, work: d.work.NewKernel(info, m.memory.Alloc, m.bases[object], &m.formats[object])}
	k.unit = m.objects[object].Unit + 1
	if k.refusal = d.checkKernel(info); k.refusal != nil {
		return k, k.refusal // with limits of zero, which keep it off the short way
	}
	k.limits.lds = uint32(d.work.LDS()) - info.Descriptor.GroupSegmentSize
	k.limits.groupsYZ = cmp.Or(uint32(d.work.Chip().Family.MaxGroupsYZ), math.MaxUint32)
	if info.RequiredWorkgroupSize[0] == 0 {
		k.limits.anyItems = info.MaxWorkgroupSize
	}
	return k, nil
}

// checkKernel refuses a kernel that no launch on the device could run.
func (d *Device) checkKernel(info *loader.Kernel) error {
	name := func() string { return loader.Demangle(info.Name) }
	if static := uint64(info.Descriptor.GroupSegmentSize); static > d.work.LDS() {
		return invalid("kernel %v has %d bytes of static LDS, and the device's limit is %d", name(), static, d.work.LDS())
	}
	if info.KernargAlign > work.MaxArgAlign {
		return invalid("kernel %v wants its arguments aligned to %d bytes, and the runtime's limit is %d", name(), info.KernargAlign, work.MaxArgAlign)
	}
	for i, arg := range info.Args {
		isPointer := arg.Kind == loader.GlobalBuffer && arg.Size == 8 && arg.Offset%8 == 0
		isLocal := arg.Kind == loader.DynamicSharedPointer && arg.Size == 4 && arg.PointeeAlign&(arg.PointeeAlign-1) == 0
		if arg.Kind != loader.ByValue && !isPointer && !isLocal {
			return fmt.Errorf("%w: argument %d (counted from 0) of kernel %v is of OpenCL's kind %q; only buffers, values and __local pointers can be passed, not images, samplers, pipes or queues", errors.ErrUnsupported, i, name(), arg.Kind)
		}
	}
	return nil
}

func (k *Kernel) isNil() bool { return k == nil || k.dev == nil }

// Info describes the kernel's arguments, resources and limits. The caller must not
// change the result.
func (k *Kernel) Info() *loader.Kernel {
	if k.isNil() {
		return nil
	}
	return k.work.Info
}

// String returns the kernel's name, demangled.
func (k *Kernel) String() string {
	if k.isNil() {
		return "no kernel"
	}
	return k.work.String()
}
