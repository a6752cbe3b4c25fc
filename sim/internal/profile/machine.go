package profile

import (
	"fmt"
	"io/fs"
	"strconv"

	"github.com/gokfd/gokfd/internal/memfs"
)

// The minor versions of KFD in Linux 6.12, which is the default, and in Linux 7.3.
const (
	DefaultMinor = 17
	linux73Minor = 23
)

const (
	defaultClockKHz = 100_000
	vendorAMD       = 0x1002
)

// A Machine is a kernel and its GPUs.
type Machine struct {
	// Topology is the KFD topology tree. Every count in it is true, as ROCr demands.
	Topology fs.FS
	// Host holds the few files outside the topology that describe the GPUs, by
	// their paths from the root: empty stand-ins for dev/kfd and the render
	// nodes, and parts of sys/class/drm and sys/module/amdgpu.
	Host fs.FS

	GPUs     []GPU  // in node order
	Minor    uint32 // KFD's minor version
	Early    bool   // the kernel has the save-area rules of before January 2026
	FreeBSD  bool   // the kernel is FreeBSD's port
	Repaired bool   // that port has every known defect mended
}

// A GPU holds the figures that a kernel knows about one GPU node.
type GPU struct {
	Node        int
	ID          uint32 // gpu_id
	Target      string // "gfx1100"; may be empty if a replayed kernel did not say
	Product     string // may be empty in a replay
	RenderMinor int
	VRAM        uint64 // bytes
	APU         bool
	SmallBAR    bool
	NoAtomics   bool   // its link to the CPU carries no atomics
	LargeVGPRs  bool   // an RDNA SIMD has 1536 vector registers
	Retries     bool   // after a page fault, whatever a process asks for
	ClockKHz    uint32 // of timestamps

	// Card is the PCI device, which the partitions of one share.
	Card *Card

	// For AMDGPU_INFO_DEV_INFO.
	Family, ChipRevision, ExternalRevision, PCIRevision uint32

	// Blocks lists the hardware blocks whose versions programs look up.
	Blocks []Block

	// Peers lists the nodes whose VRAM this GPU can map.
	Peers []int
	// Properties holds the node's properties file.
	Properties map[string]uint64
}

// A Block is an entry of a GPU's discovery table.
type Block struct {
	Name    string
	ID      int    // as in amdgpu's soc15_hw_ip.h
	Version uint64 // in the form of gfx_target_version
}

// assemble makes a Machine of nodes, which are numbered by their place.
func (m *Machine) assemble(nodes []*node) *Machine {
	tree, host := memfs.New(), memfs.New()
	tree.Add("generation_id", strconv.Itoa(len(nodes))+"\n")
	tree.Add("system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 1\n")
	host.Add("dev/kfd", "")
	host.Add("sys/module/amdgpu/initstate", "live\n")
	for i, n := range nodes {
		n.write(tree, "nodes/"+strconv.Itoa(i)+"/")
		if !n.isGPU() {
			continue
		}
		g := describe(i, nodes)
		g.Card = m.cardOf(g, n.chip)
		m.GPUs = append(m.GPUs, g)
		render := "renderD" + strconv.Itoa(g.RenderMinor)
		device := "sys/class/drm/" + render + "/device/"
		host.Add("dev/dri/"+render, "")
		host.Add(device+"vendor", fmt.Sprintf("%#04x\n", g.Properties["vendor_id"]))
		host.Add(device+"device", fmt.Sprintf("%#04x\n", g.Properties["device_id"]))
		host.Add(device+"revision", fmt.Sprintf("%#02x\n", g.PCIRevision))
		if g.Product != "" {
			host.Add(device+"product_name", g.Product+"\n")
		}
	}
	m.Topology, m.Host = tree, host
	return m
}

// describe gathers the figures of GPU node i.
func describe(i int, nodes []*node) GPU {
	const revisionShift, revisionMask = 22, 0xf // in capability
	n := nodes[i]
	g := GPU{
		Node: i, ID: n.gpuID, Product: n.chip.product, RenderMinor: int(n.props.get("drm_render_minor")),
		APU: n.chip.quirks["apu"], ClockKHz: uint32(n.chip.numbers["clock_khz"]),
		LargeVGPRs: n.chip.quirks["large_vgprs"], Retries: n.chip.quirks["retry"],
		Family: uint32(n.chip.numbers["drm_family"]), PCIRevision: uint32(n.chip.numbers["pci_revision"]),
		ChipRevision: uint32(n.props.get("capability") >> revisionShift & revisionMask),
		Properties:   make(map[string]uint64, len(n.props)),
	}
	g.ExternalRevision = g.ChipRevision + uint32(n.chip.numbers["drm_revision_base"])
	g.Blocks = []Block{
		{"GC", 11, n.chip.numbers["gc_version"]},
		{"SDMA0", 42, n.chip.numbers["sdma_version"]},
		{"NBIF", 108, n.chip.numbers["nbio_version"]},
	}
	for _, p := range n.props {
		g.Properties[p.key] = n.props.get(p.key)
	}
	// Early kernels did not print the target. A chip's PCI ids are a block of 32.
	if own := n.chip.numbers; g.Properties["gfx_target_version"] == 0 && g.Properties["device_id"]/32 == own["device_id"]/32 {
		g.Properties["gfx_target_version"] = own["gfx_target_version"]
	}
	if v := g.Properties["gfx_target_version"]; v != 0 {
		g.Target = fmt.Sprintf("gfx%d%x%x", v/10000, v/100%100, v%100)
	}
	for _, bank := range n.banks {
		g.VRAM += bank.get("size_in_bytes")
		g.SmallBAR = g.SmallBAR || bank.get("heap_type") == heapPrivate
	}
	for _, links := range [][]record{n.ioLinks, n.p2pLinks} {
		for _, l := range links {
			if to, flags := int(l.get("node_to")), l.get("flags"); !nodes[to].isGPU() {
				g.NoAtomics = g.NoAtomics || flags&linkNoAtomics != 0
			} else if flags&linkNoPeerDMA == 0 {
				g.Peers = append(g.Peers, to)
			}
		}
	}
	return g
}
