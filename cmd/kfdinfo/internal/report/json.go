package report

import (
	"encoding/json"
	"io"
	"strconv"

	"github.com/gokfd/gokfd/kfd/topology"
)

// jsonVersion changes only if a field is removed or changes its meaning.
// docs/reference/kfdinfo.md describes each field.
const jsonVersion = 1

type document struct {
	Version     int        `json:"version"`
	Simulated   bool       `json:"simulated"`
	Driver      driver     `json:"driver"`
	Agents      []agent    `json:"agents"`
	Hidden      []agent    `json:"hidden"`
	Environment []setting  `json:"environment"`
	Diagnosis   *diagnosis `json:"diagnosis,omitempty"`
}

type driver struct {
	Name   string `json:"name,omitempty"`
	KFD    string `json:"kfd_version,omitempty"`
	AMDGPU string `json:"amdgpu_version,omitempty"`
	Kernel string `json:"kernel,omitempty"`
}

type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Note  string `json:"note,omitempty"`
}

type diagnosis struct {
	Cause   topology.Cause `json:"cause"`
	Message string         `json:"message"`
}

type agent struct {
	Node         int            `json:"node"`
	Type         string         `json:"type"`
	Name         string         `json:"name"`
	Cause        topology.Cause `json:"cause,omitempty"`
	Reason       string         `json:"reason,omitempty"`
	Product      string         `json:"product,omitempty"`
	ComputeUnits int            `json:"compute_units"`
	*visible
	*gpu
	Banks      []bank         `json:"memory_banks,omitempty"`
	Caches     []cache        `json:"caches,omitempty"`
	Links      []link         `json:"links,omitempty"`
	Properties map[string]any `json:"properties,omitempty"`
}

// visible holds the fields of a GPU that is not hidden.
type visible struct {
	Index     int    `json:"index"`
	Supported bool   `json:"supported"`
	Problem   string `json:"problem,omitempty"`
	Override  string `json:"override,omitempty"`
	TargetID  string `json:"target_id"`
}

// gpu holds the fields of a GPU whose node could be read.
type gpu struct {
	VRAM          uint64   `json:"vram_bytes"`
	PCI           string   `json:"pci"`
	UUID          string   `json:"uuid"`
	GPUID         uint32   `json:"gpu_id"`
	RenderNode    string   `json:"render_node"`
	APU           bool     `json:"apu"`
	LargeBAR      bool     `json:"large_bar"`
	XCCs          int      `json:"xccs"`
	ShaderEngines int      `json:"shader_engines"`
	WavefrontSize int      `json:"wavefront_size"`
	Capabilities  []string `json:"capabilities"`
	Usage         usage    `json:"usage,omitzero"`
}

type bank struct {
	Heap string `json:"heap"`
	Size uint64 `json:"size_bytes"`
}

type cache struct {
	Level    int    `json:"level"`
	Size     uint64 `json:"size_bytes"`
	LineSize int    `json:"line_bytes"`
}

type link struct {
	To        int      `json:"to_node"`
	Type      string   `json:"type"`
	Hops      int      `json:"hops"`
	Bandwidth int      `json:"bandwidth_mb_per_s"`
	Flags     []string `json:"flags"`
}

// JSON prints the report for a program.
func (r *Report) JSON(w io.Writer) error {
	doc := document{
		Version: jsonVersion, Simulated: r.simulated(),
		Driver: driver{r.driver(), r.kfdVersion(), r.Kernel.AMDGPU, r.Kernel.Release},
		Agents: []agent{}, Hidden: []agent{}, Environment: []setting{},
	}
	shown := map[int]bool{}
	for _, n := range r.CPUs {
		shown[n.ID] = true
	}
	for _, g := range r.GPUs {
		shown[g.ID] = true
	}
	for _, n := range r.CPUs {
		doc.Agents = append(doc.Agents, r.agent(n, shown))
	}
	for i, g := range r.GPUs {
		a := r.agent(g.Node, shown)
		a.visible = &visible{Index: i, Supported: g.Supported(), TargetID: r.targetID(g)}
		if err := r.problem(g); err != nil {
			a.Problem = err.Error()
		}
		if g.OverrideBy != "" {
			a.Override = g.Override.String()
		}
		doc.Agents = append(doc.Agents, a)
	}
	for _, h := range r.Hidden {
		a := r.agent(h.Node, nil)
		a.Cause, a.Reason = h.Cause, h.Reason
		doc.Hidden = append(doc.Hidden, a)
	}
	for _, s := range r.Settings {
		doc.Environment = append(doc.Environment, setting(s))
	}
	if d := r.Diagnosis; d != nil {
		doc.Diagnosis = &diagnosis{d.Cause, d.Message}
	}
	return encode(w, doc)
}

func encode(w io.Writer, v any) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(v)
}

// agent describes a node, with its links to the nodes in shown.
func (r *Report) agent(n *topology.Node, shown map[int]bool) agent {
	a := agent{Node: n.ID, Type: "GPU", Name: n.Target.String(), ComputeUnits: n.ComputeUnits}
	if !n.IsGPU() {
		a.Type, a.Name = "CPU", r.product(n)
	}
	if n.Err != nil {
		return a
	}
	a.Product = r.product(n)
	if n.IsGPU() {
		a.gpu = &gpu{
			n.VRAM, n.PCI.String(), n.UUID(), n.GPUID, n.RenderNode(), isAPU(n), n.LargeBAR,
			n.XCCs, n.ShaderEngines, n.Properties.Int("wave_front_size"), n.Capability.Names(), jsonUsage(r.usage(n)),
		}
	}
	for _, b := range read(r, n.Banks) {
		a.Banks = append(a.Banks, bank{b.Heap.String(), b.Size})
	}
	for _, c := range read(r, n.DataCaches) {
		a.Caches = append(a.Caches, cache{c.Level, c.Size, c.LineSize})
	}
	if shown != nil {
		for _, l := range read(r, n.Links) {
			if shown[l.To] {
				a.Links = append(a.Links, link{l.To, l.Type.String(), hops(l), l.MaxBandwidth, l.Flags.Names()})
			}
		}
	}
	a.Properties = make(map[string]any, len(n.Properties))
	for _, p := range n.Properties {
		a.Properties[p.Name] = p.Value
		if v, err := strconv.ParseUint(p.Value, 10, 64); err == nil {
			a.Properties[p.Name] = v
		}
	}
	return a
}
