package work

import (
	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/internal/hostcall"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/loader"
)

// The headers of a dispatch. The second is for one that may read what the host, a
// copy or another GPU has written.
const (
	agentAcquire  = aql.Header(aql.TypeDispatch) | aql.Ordered | aql.AcquireAgent | aql.ReleaseAgent
	systemAcquire = aql.Header(aql.TypeDispatch) | aql.Ordered | aql.AcquireSystem | aql.ReleaseAgent
)

// servedArguments are the hidden arguments behind which the host must put
// something: for printf, assert and malloc.
const servedArguments = loader.HiddenHostcallBuffer | loader.HiddenHeap | loader.HiddenPrintfBuffer

// A Kernel is an entry point of loaded code, with all that a launch needs worked
// out beforehand.
type Kernel struct {
	Args kernarg.Layout
	Info *loader.Kernel

	needs    needs
	formats  *hostcall.Formats
	object   uint64     // the descriptor's address
	private  uint32     // scratch bytes for each work-item
	lds      uint32     // static bytes for each workgroup
	ldsLimit uint64     // the device's
	header   aql.Header // unless a system-scope acquire is due
	quick    bool       // a launch takes nothing but a packet and simple arguments
}

// NewKernel prepares a kernel of the code object whose image is at base, in code.
func (d *Device) NewKernel(info *loader.Kernel, code *mem.Allocation, base uint64, formats *hostcall.Formats) Kernel {
	k := Kernel{
		Args:     kernarg.NewLayout(info),
		Info:     info,
		formats:  formats,
		object:   base + info.DescriptorOffset,
		private:  info.Descriptor.PrivateSegmentSize,
		lds:      info.Descriptor.GroupSegmentSize,
		ldsLimit: d.lds,
		header:   agentAcquire,
	}
	if info.DynamicStack {
		k.private = max(k.private, uint32(d.system.config.StackSize))
	}
	if d.chip.Family.SystemAcquire {
		k.header = systemAcquire
	}
	k.needs.code = code
	k.needs.laneBytes, k.needs.lanes = int(k.private), int(info.WavefrontSize)
	k.needs.waveBytes = k.needs.laneBytes * k.needs.lanes
	k.needs.hostcalls = k.takes(loader.HiddenHostcallBuffer)
	k.quick = k.Args.Simple && !k.takes(servedArguments) && d.system.timeline == nil
	return k
}

// String returns the kernel's name, demangled.
func (k *Kernel) String() string { return loader.Demangle(k.Info.Name) }

// takes reports whether the kernel lists any of some hidden arguments.
func (k *Kernel) takes(hidden loader.Hidden) bool { return k.Info.Hidden&hidden != 0 }

// writePacket writes all but the packet's first four bytes, in order. It names no signal.
func (k *Kernel) writePacket(p *aql.Dispatch, g *kernarg.Grid, args uint64) {
	g.Size.Put(&p.Workgroup)
	p.Grid[0] = g.Groups.X * g.Size.X()
	p.Grid[1] = g.Groups.Y * g.Size.Y()
	p.Grid[2] = g.Groups.Z * g.Size.Z()
	p.PrivateSegmentSize = k.private
	p.GroupSegmentSize = k.lds + g.LDS
	p.KernelObject = k.object
	p.Kernarg = args
	p.Reserved1 = 0
	p.Signal = 0
}

// hiddenArgs returns the hidden arguments that are the same for every queue.
func (d *Device) hiddenArgs() loader.HiddenArgs {
	lds, scratch := d.gpu.Apertures()
	return loader.HiddenArgs{SharedBase: uint32(lds >> 32), PrivateBase: uint32(scratch >> 32)}
}
