package work

import (
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Kernel arguments lie where HIP puts them: in VRAM, from which a kernel starts
// sooner, or else in host memory that the GPU caches. They also go there when VRAM
// is short.

// An ArgChoice overrides the place of launches' arguments, as HIP_FORCE_DEV_KERNARG does.
type ArgChoice int

// The choices.
const (
	ArgsByTarget ArgChoice = iota
	ArgsOnHost
	ArgsInVRAM // where HIP has a way
)

// An argMemory holds the arguments of a ring's packets.
type argMemory struct {
	memory *kfd.Memory
	addr   uint64
	// bytes is where arguments are put together. That is the memory itself on the
	// host, and for VRAM a buffer from which each block is sent in one piece.
	bytes []byte
	send  func(dst, src []byte) // nil on the host
}

func (d *Device) newArgMemory() (argMemory, error) {
	if send := d.argSender(); send != nil {
		m, err := d.memory.Raw(argRingSize, kfd.DeviceMapped)
		if err == nil {
			send(m.Bytes(), []byte{0}) // which takes the first page fault now, as HIP does
			return argMemory{memory: m, addr: m.Addr(), bytes: make([]byte, argRingSize), send: send}, nil
		}
		if !mem.IsShortage(err) {
			return argMemory{}, err
		}
	}
	m, err := d.memory.Raw(argRingSize, kfd.HostCached)
	if err != nil {
		return argMemory{}, err
	}
	return argMemory{memory: m, addr: m.Addr(), bytes: m.Bytes()}, nil
}

// argSender returns how a launch's arguments reach VRAM, or nil if they stay on the
// host. It follows HIP's setKernelArgImpl.
func (d *Device) argSender() func(dst, src []byte) {
	family, choice := d.chip.Family, d.system.config.Args
	wanted := choice == ArgsInVRAM || choice == ArgsByTarget && family.ArgsInVRAM
	if !wanted || !d.gpu.Info().LargeBAR {
		return nil
	}
	link, _ := d.hostLink() // one that cannot be read counts as PCIe
	switch {
	case link.Type == topology.LinkXGMI: // which keeps stores in order
		return func(dst, src []byte) { copy(dst, src) }
	case family.ArgsInVRAM || family.ArgsMayBeInVRAM:
		return d.system.process.Driver().WriteVRAM
	}
	return nil
}

// sendBlock copies a block to VRAM, from a position in the ring.
func (a *argMemory) sendBlock(start, size uint64) {
	offset := start % argRingSize
	a.send(a.memory.Bytes()[offset:], a.bytes[offset:][:size])
}

// placeFrozenArgs allocates memory for a sequence's arguments, and has write fill
// it in. Like HIP's graphs, it takes VRAM on every GPU with a large BAR.
func (d *Device) placeFrozenArgs(size int, write func(bytes []byte, addr uint64)) (mem.View, error) {
	defer d.epoch.number.Add(1) // the GPU may have cached what the memory held before
	request := mem.Request{Size: size, Kind: kfd.DeviceMapped, Role: mem.Staging}
	if d.gpu.Info().LargeBAR {
		view, err := d.allocFor(waiter{system: d.system, hasty: true}, request)
		if err == nil {
			bytes := make([]byte, size)
			write(bytes, view.Addr)
			d.system.process.Driver().WriteVRAM(view.Bytes(), bytes)
		}
		if !mem.IsShortage(err) {
			return view, err
		}
	}
	request.Kind = kfd.HostCached
	view, err := d.AllocWithin(InPassing, request)
	if err == nil {
		write(view.Bytes(), view.Addr)
	}
	return view, err
}
