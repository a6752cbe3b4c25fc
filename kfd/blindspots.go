package kfd

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gokfd/gokfd/kfd/topology"
)

// BlindSpots lists, as phrases for a person, the failures that can stop a queue of
// type t on this GPU without the kernel reporting them. The list depends on the
// kernel and the machine. These are the causes to suspect when a queue stalls.
func (g *GPU) BlindSpots(t QueueType) []string {
	if g.isNil() {
		return nil
	}
	p := g.p
	if p.caps.NoFaultReports {
		return []string{"this driver reports no faults"}
	}
	var spots []string
	if p.k.minor < g.target.Family.FaultsSinceMinor {
		spots = append(spots, fmt.Sprintf("kernels before Linux 6.5 report no memory fault on %v", g.node.Target))
	}
	switch traps := p.k.traps.Load(); {
	case !t.isCompute():
	case !traps.reported && t == AQL && g.trapMemory() != nil: // the handler tells the queue itself
	case !traps.reported:
		spots = append(spots, "no trap or illegal instruction is reported, because "+traps.whyNot)
	case g.target.TrapsOff:
		spots = append(spots, fmt.Sprintf("Linux runs %v with traps off, so an illegal instruction may go unreported", g.node.Target))
	}
	if slices.ContainsFunc(p.system.Nodes, hiddenByCgroup) {
		spots = append(spots, "a reset of a GPU that the device cgroup hides stops this one too, unreported")
	}
	if p.reopened {
		spots = append(spots, "a reset between Close and the next Open goes unreported, and only a new process recovers")
	}
	return spots
}

func hiddenByCgroup(n *topology.Node) bool { return errors.Is(n.Err, fs.ErrPermission) }
