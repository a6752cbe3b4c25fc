package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gokfd/gokfd/kfd/topology"
)

// Verbose prints the default view, and then all that is known of each node.
func (r *Report) Verbose(w io.Writer) error {
	if err := r.summary(w, len(r.Hidden)); err != nil {
		return err
	}
	for i, g := range r.GPUs {
		fmt.Fprintf(w, "\nGPU %d, node %d: %s\n", i, g.ID, r.product(g.Node))
		field(w, "Target", "%v", g)
		field(w, "Target id", "%s", r.targetID(g))
		r.gpuFields(w, g.Node)
		r.nodeFields(w, g.Node)
	}
	for _, h := range r.Hidden {
		if h.Err == nil {
			fmt.Fprintf(w, "\nHidden GPU, node %d: %s\n", h.ID, r.product(h.Node))
			field(w, "Target", "%v", h.Target)
			r.gpuFields(w, h.Node)
			r.nodeFields(w, h.Node)
		}
	}
	for _, n := range r.CPUs {
		fmt.Fprintf(w, "\nCPU, node %d: %s\n", n.ID, r.product(n))
		field(w, "Compute", "%d threads, %d MHz", n.ComputeUnits, n.Properties.Uint("max_engine_clk_ccompute"))
		r.nodeFields(w, n)
	}
	return nil
}

func field(w io.Writer, label, format string, args ...any) {
	fmt.Fprintf(w, "  %-13s ", label)
	fmt.Fprintf(w, format, args...)
	fmt.Fprintln(w)
}

// list prints n items as a field of as many lines as it takes. appendItem
// appends the text of one.
func list(w io.Writer, label string, n int, appendItem func(text []byte, i int) []byte) {
	const width = 84
	var line, item []byte
	for i := range n {
		item = appendItem(item[:0], i)
		if i < n-1 {
			item = append(item, ',')
		}
		if len(line) > 0 && len(line)+len(item) >= width {
			field(w, label, "%s", line)
			label, line = "", line[:0]
		}
		if len(line) > 0 {
			line = append(line, ' ')
		}
		line = append(line, item...)
	}
	if len(line) > 0 {
		field(w, label, "%s", line)
	}
}

func (r *Report) gpuFields(w io.Writer, n *topology.Node) {
	p := n.Properties.Uint
	field(w, "Device", "%04x:%04x at %v, ASIC revision %d, %s", p("vendor_id"), p("device_id"), n.PCI, n.Capability.ASICRevision(), n.RenderNode())
	field(w, "Identity", "%s, gpu_id %d, kernel's name %q", n.UUID(), n.GPUID, n.CodeName())
	r.usageFields(w, n)
	field(w, "Compute", "%d CUs of %d SIMDs, %d shader %s, %d %s, %d MHz", n.ComputeUnits, p("simd_per_cu"),
		n.ShaderEngines, plural(n.ShaderEngines, "engine"), n.XCCs, plural(n.XCCs, "XCC"), p("max_engine_clk_fcompute"))
	field(w, "Waves", "%d lanes, %d a SIMD, %d KiB of LDS a workgroup", p("wave_front_size"), p("max_waves_per_simd"), p("lds_size_in_kb"))
	field(w, "Queues", "%d compute; SDMA engines: %d, and %d for xGMI, with %d queues each",
		p("num_cp_queues"), p("num_sdma_engines"), p("num_sdma_xgmi_engines"), p("num_sdma_queues_per_engine"))
	field(w, "Firmware", "command processor %d, SDMA %d", p("fw_version"), p("sdma_fw_version"))
	names := append(n.Capability.Names(),
		fmt.Sprintf("doorbell type %d", n.Capability.DoorbellType()), fmt.Sprintf("%d watch points", n.Capability.WatchPoints()))
	list(w, "Capabilities", len(names), func(text []byte, i int) []byte { return append(text, names[i]...) })
}

func (r *Report) nodeFields(w io.Writer, n *topology.Node) {
	for _, b := range read(r, n.Banks) {
		field(w, "Memory", "%s %v (%d bytes), %d bits wide, %d MHz", size(b.Size), b.Heap, b.Size, b.Properties.Uint("width"), b.Properties.Uint("mem_clk_max"))
	}
	var caches grouping
	for i, c := range read(r, n.Caches) {
		text := fmt.Sprintf("L%d %s, %s", c.Level, cacheKind(c), size(c.Size))
		if c.LineSize != 0 {
			text += fmt.Sprintf(", %d-byte lines", c.LineSize)
		}
		caches.add(text, i)
	}
	for _, text := range caches.texts {
		field(w, "Cache", "%d x %s", len(caches.numbers[text]), text)
	}
	var links grouping
	for _, l := range read(r, n.Links) {
		text := fmt.Sprintf(": %v, %d %s, %s GB/s, weight %d", l.Type, hops(l), plural(hops(l), "hop"), bandwidth(l), l.Weight)
		links.add(strings.Join(append([]string{text}, l.Flags.Names()...), ", "), l.To)
	}
	for _, line := range links.lines("to node") {
		field(w, "Link", "%s", line)
	}
	list(w, "Properties", len(n.Properties), func(text []byte, i int) []byte {
		text = append(text, n.Properties[i].Name...)
		text = append(text, ' ')
		return append(text, n.Properties[i].Value...)
	})
}

func cacheKind(c topology.Cache) string {
	switch {
	case c.Data && c.Instruction:
		return "unified"
	case c.Instruction:
		return "instruction"
	}
	return "data"
}
