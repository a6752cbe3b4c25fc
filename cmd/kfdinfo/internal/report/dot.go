package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gokfd/gokfd/kfd/topology"
)

// dotString quotes lines of text for Graphviz, to which a backslash starts an
// escape and an ampersand an entity.
func dotString(lines ...string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`).Replace(strings.Join(lines, "\n")) + `"`
}

// Dot prints a graph of the CPUs, the cards and their direct links.
func (r *Report) Dot(w io.Writer) error {
	fmt.Fprintf(w, "graph kfd {\n\tlabel=%s;\n\tnode [shape=box];\n", dotString(r.heading()))
	vertex := map[int]int{} // the node that stands for each node
	var drawn []*topology.Node
	draw := func(n *topology.Node, style string, label ...string) {
		vertex[n.ID], drawn = n.ID, append(drawn, n)
		fmt.Fprintf(w, "\tnode%d [label=%s, style=%s];\n", n.ID, dotString(label...), style)
	}
	for _, n := range r.CPUs {
		draw(n, "rounded", fmt.Sprintf("CPU node %d", n.ID), r.product(n), fmt.Sprintf("%d threads", n.ComputeUnits))
	}
	cards, ofNode := r.cards()
	for _, c := range cards {
		g := c.first
		draw(g.Node, "solid", fmt.Sprintf("%s %s: %s", plural(len(c.indices), "GPU"), ranges(c.indices), bothTargets(g)), r.product(g.Node), g.PCI.String())
	}
	for node, c := range ofNode {
		vertex[node] = cards[c].first.ID
	}
	for _, h := range r.Hidden {
		fmt.Fprintf(w, "\tnode%d [label=%s, style=dashed];\n", h.ID, dotString(fmt.Sprintf("hidden node %d: %v", h.ID, h.Target), string(h.Cause)))
	}
	joined := map[[2]int]bool{}
	for _, n := range drawn {
		for _, l := range read(r, n.Links) {
			to, ok := vertex[l.To]
			edge := [2]int{min(n.ID, to), max(n.ID, to)}
			if !ok || l.Indirect || to == n.ID || joined[edge] {
				continue
			}
			joined[edge] = true
			label, style := l.Type.String(), "solid"
			if l.MaxBandwidth != 0 {
				label += " " + bandwidth(l) + " GB/s"
			}
			if l.Type == topology.LinkXGMI {
				style = "bold"
			}
			fmt.Fprintf(w, "\tnode%d -- node%d [label=%s, style=%s];\n", edge[0], edge[1], dotString(label), style)
		}
	}
	fmt.Fprintln(w, "}")
	return nil
}
