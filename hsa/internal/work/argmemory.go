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
	if d.cpuIsOnXGMI() || family.ArgsInVRAM || family.ArgsMayBeInVRAM {
		return d.vramSender()
	}
	return nil
}

// vramSender returns a copy to VRAM that no later packet overtakes.
func (d *Device) vramSender() func(dst, src []byte) {
	if d.cpuIsOnXGMI() { // which keeps stores in order
		return func(dst, src []byte) { copy(dst, src) }
	}
	return d.system.process.Driver().WriteVRAM
}

func (d *Device) cpuIsOnXGMI() bool {
	link, _ := d.hostLink() // one that cannot be read counts as PCIe
	return link.Type == topology.LinkXGMI
}

// sendBlock copies a block to VRAM, from a position in the ring.
func (a *argMemory) sendBlock(start, size uint64) {
	offset := start % argRingSize
	a.send(a.memory.Bytes()[offset:], a.bytes[offset:][:size])
}

// frozenArgsInVRAM allocates memory for a sequence's arguments, and returns how to
// write it. It waits for no GPU, since the host's memory will do too.
func (d *Device) frozenArgsInVRAM(size int) (args mem.View, send func(dst, src []byte), err error) {
	request := mem.Request{Size: size, Kind: kfd.DeviceMapped, Role: mem.Staging}
	args, err = d.allocFor(waiter{system: d.system, hasty: true}, request)
	return args, d.vramSender(), err
}

func (d *Device) frozenArgsOnHost(size int) (mem.View, error) {
	return d.AllocWithin(InPassing, mem.Request{Size: size, Kind: kfd.HostCached, Role: mem.Staging})
}
