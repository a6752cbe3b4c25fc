package report

import (
	"fmt"
	"io"
	"io/fs"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Targets prints the target to compile for, for each visible GPU.
func (r *Report) Targets(w io.Writer) error {
	for _, g := range r.GPUs {
		fmt.Fprintln(w, g.CodeTarget())
	}
	return nil
}

// TargetIDs is Targets with each target's features.
func (r *Report) TargetIDs(w io.Writer) error {
	for _, g := range r.GPUs {
		fmt.Fprintln(w, r.targetID(g))
	}
	return nil
}

// targetID returns a name such as gfx90a:sramecc+:xnack-.
func (r *Report) targetID(g *topology.GPU) string {
	sign := map[bool]string{true: "+", false: "-"}
	id := g.CodeTarget().String()
	target := gfx.ByVersion(g.CodeTarget().Version()) // never nil for a GPU that is visible
	if target.SRAMECC {
		id += ":sramecc" + sign[g.SRAMECC()]
	}
	if target.XNACK {
		id += ":xnack" + sign[r.Kernel.XNACK]
	}
	return id
}

// KernelTargets names every GPU whose node can be read, in node order, even one
// that cannot be used. env may hold overrides, or be nil.
func KernelTargets(src topology.Source, env Env) (targets []string) {
	sys, _ := topology.Discover(withoutHost{src}, env) // the hidden ones count too
	overridden := map[int]topology.Target{}
	for _, g := range sys.GPUs {
		overridden[g.ID] = g.CodeTarget()
	}
	for _, n := range sys.Nodes {
		target, ok := overridden[n.ID]
		if !ok {
			target = n.Target
		}
		if target != (topology.Target{}) {
			targets = append(targets, target.String())
		}
	}
	return targets
}

// withoutHost keeps discovery from looking for render nodes.
type withoutHost struct{ topology.Source }

func (withoutHost) Host() fs.FS { return nil }

func isAPU(n *topology.Node) bool { return gfx.IsAPU(n.Target, n.Properties.Uint("device_id")) }
