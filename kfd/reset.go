package kfd

import (
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A reset of any GPU stops the queues of every process on every GPU for good
// (kgd2kfd_pre_reset). The kernel sends the same event when it resets only a
// queue that has hung, and then the other GPUs go on. It sends that one only to
// the queue's owner. Where the event could be either, the state of the process's
// other queues tells which it was.

// A Reset is the error of a GPU that the driver has reset. Any process may have
// caused that, and a reset of one GPU stops the queues of all.
type Reset struct {
	ECC        bool // a memory (ECC) error caused it, not a hang
	MemoryLost bool // VRAM lost its content
	// Other is the GPU that was reset, if the kernel says that it was not this one.
	Other *topology.Node

	vague vagueness
}

// A vagueness is what an old kernel leaves open, since its event has no data.
type vagueness int

const (
	whichGPU vagueness = iota + 1
	resetOrBadPacket
)

// Error says which GPU was reset and why, as far as the kernel has told.
func (e *Reset) Error() string {
	const advice = "; dmesg has the details"
	cause := "a hang"
	if e.ECC {
		cause = "an ECC error"
	}
	switch {
	case e.vague == resetOrBadPacket:
		return "a GPU refused a packet or was reset, which this kernel reports alike" + advice
	case e.vague == whichGPU:
		return "this GPU or another was reset" + advice
	case e.Other != nil:
		return fmt.Sprintf("another GPU, the %v at %v, was reset after %s, and the kernel then stops the queues of every GPU%s",
			e.Other.Target, e.Other.PCI, cause, advice)
	case e.MemoryLost:
		return "the GPU was reset after " + cause + ", and its memory was lost" + advice
	}
	return "the GPU was reset after " + cause + advice
}

// recordReset takes in a hardware exception event.
func (p *Process) recordReset(hw *ioctl.HWExceptionData) {
	i := slices.IndexFunc(p.system.Nodes, func(n *topology.Node) bool { return n.GPUID == hw.GPUID })
	if i < 0 {
		p.k.failAll(&Reset{vague: whichGPU})
		return
	}
	node, ecc := p.system.Nodes[i], hw.ResetCause == ioctl.KFD_HW_EXCEPTION_ECC
	hadQueue := p.failCard(node, &Reset{ECC: ecc, MemoryLost: hw.MemoryLost != 0})
	elsewhere := &Reset{ECC: ecc, Other: node}
	if hadQueue {
		p.k.suspectedReset.Store(&suspicion{fault: elsewhere, grace: evictionGrace})
	} else {
		p.k.failAll(elsewhere)
	}
}

// recordBareException takes in a hardware exception event that came with no
// data. Before queue exceptions, a bad packet sets it too. That stops only a
// queue, so it ends this Process, and the next only if the queues have stopped.
func (p *Process) recordBareException() {
	if p.k.minor >= runtimeEnableMinor {
		p.k.failAll(&Reset{vague: whichGPU})
		return
	}
	reset := &Reset{vague: resetOrBadPacket}
	p.k.suspectedReset.Store(&suspicion{fault: reset})
	p.settleSuspicions()
	p.bareException.Store(reset)
}

// recordLostDoorbell takes in that the kernel has unmapped the GPU's doorbells,
// as Linux 7.3 does before it resets the whole card and sends the event.
func (g *GPU) recordLostDoorbell() {
	if g.Err() == nil {
		_ = g.p.PollFaults() // if the event is there, it knows the cause
	}
	g.p.failCard(g.node.Node, &Reset{MemoryLost: true})
	g.p.k.failAll(&Reset{Other: g.node.Node})
}

// failCard fails a GPU with its sibling partitions, whose reports overwrite each
// other. It reports whether the process has ever had a queue on any of them.
func (p *Process) failCard(gpu *topology.Node, err error) (hadQueue bool) {
	for _, n := range p.system.Nodes {
		if h := p.k.health[n.GPUID]; h != nil && sameCard(n, gpu) {
			h.fail(err)
			hadQueue = hadQueue || h.hadQueue.Load()
		}
	}
	return hadQueue
}

func sameCard(a, b *topology.Node) bool {
	return a.PCI.Domain == b.PCI.Domain && a.PCI.Bus == b.PCI.Bus && a.PCI.Device == b.PCI.Device
}

func (k *kept) failAll(err error) {
	for _, h := range k.health {
		h.fail(err)
	}
}
