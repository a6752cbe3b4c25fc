package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxGPUs keeps render minors below 256, where libhsakmt stops.
const maxGPUs = 64

// Options changes the kernel that the profiles ask for.
type Options struct {
	// Early forces a kernel that prints no cwsr_size and no ctl_stack_size.
	Early bool
	// Minor, if not 0, replaces the profiles' minor version of KFD.
	Minor uint32
}

// Build makes a machine with one CPU and a GPU for each name. Its kernel is an
// early one if every profile's is, or if it is FreeBSD's stable port.
//
// No number can stand in for another: node, index, gpu_id and render minor
// less 128 all differ.
func Build(opts Options, names ...string) (*Machine, error) {
	switch {
	case len(names) == 0:
		return nil, errors.New("no simulator profile given; the profiles are " + strings.Join(Names(), ", "))
	case len(names) > maxGPUs:
		return nil, fmt.Errorf("%d simulator profiles given; the limit is %d GPUs", len(names), maxGPUs)
	}
	m := &Machine{Early: true}
	chips := make([]*profile, len(names))
	for i, name := range names {
		p, err := load(name)
		if err != nil {
			return nil, err
		}
		chips[i] = p
		m.Early = m.Early && p.quirks["early"]
		m.FreeBSD = m.FreeBSD || p.quirks["freebsd"]
		m.Repaired = m.Repaired || p.quirks["repaired"]
		m.Minor = max(m.Minor, uint32(p.numbers["kfd_minor"]))
	}
	m.Minor = cmp.Or(opts.Minor, m.Minor)
	m.Early = m.Early || m.FreeBSD && !m.Repaired || opts.Early || m.Minor < DefaultMinor

	nodes := []*node{cpuNode()}
	for i, p := range chips {
		nodes = append(nodes, p.node(i, m.Early))
		if m.Minor >= linux73Minor && !m.FreeBSD {
			nodes[i+1].addNewCapabilities()
		}
		place(nodes)
		flags := uint64(linkEnabled)
		if p.quirks["no_atomics"] {
			flags |= linkNoAtomics
		}
		attach(nodes, i+1, flags)
	}
	linkPeers(nodes, m.Minor)
	return m.assemble(nodes), nil
}

// node makes the i-th GPU of a machine.
func (p *profile) node(i int, early bool) *node {
	n := &node{gpuID: gpuID(i), name: "ip discovery", chip: p}
	for _, key := range slices.Concat(commonKeys, gpuKeys) {
		if !early || !isSaveAreaKey(key) {
			n.props.set(key, p.numbers[key])
		}
	}
	n.props.set("max_engine_clk_ccompute", cpuMHz)
	n.props.set("drm_render_minor", uint64(129+(1+2*i)%127))
	if id := p.numbers["unique_id"]; id != 0 {
		n.props.set("unique_id", id+uint64(i)*0x01_0101_0101)
	}
	firstSIMD := uint64(0x80001000 + i<<12)
	n.props.set("simd_id_base", firstSIMD)

	heap := uint64(heapPublic)
	if p.quirks["small_bar"] {
		heap = heapPrivate
	}
	n.banks = []record{bank(heap, p.numbers["vram"], p.numbers["vram_width"], p.numbers["vram_mhz"])}

	cus := p.numbers["simd_count"] / p.numbers["simd_per_cu"]
	for _, c := range p.caches {
		kind := uint64(cacheGPU | cacheData)
		if c.instruction {
			kind = cacheGPU | cacheInstruction
		}
		siblings := strings.Repeat("1,", int(c.sharedBy)) + strings.Repeat("0,", int(-c.sharedBy%32))
		for cu := uint64(0); cu < cus; cu += c.sharedBy {
			r := recordOf("processor_id_low level size cache_line_size cache_lines_per_tag association latency type",
				firstSIMD+cu, c.level, c.kib, c.line, 0, 0, 0, kind)
			n.caches = append(n.caches, append(r, pair{"sibling_map", siblings[:len(siblings)-1]}))
		}
	}
	return n
}

// addNewCapabilities shows the node as Linux 7.3 does. The bit of capability2
// for these GPUs depends on their SDMA firmware, and is left clear.
func (n *node) addNewCapabilities() {
	const perQueueReset = 1 << 31
	gc := n.chip.numbers["gc_version"]
	if 90403 <= gc && gc < 100000 || slices.Contains([]uint64{110000, 110002, 110003, 120000, 120001}, gc) {
		n.props.set("capability", n.props.get("capability")|perQueueReset)
	}
	at := slices.IndexFunc(n.props, func(p pair) bool { return p.key == "capability" })
	n.props = slices.Insert(n.props, at+1, pair{"capability2", "0"})
}

// place moves the last node to the next PCI bus that is free.
func place(nodes []*node) {
	last := nodes[len(nodes)-1]
	taken := func(n *node) bool { return n != last && n.props.get("location_id") == last.props.get("location_id") }
	for slices.ContainsFunc(nodes, taken) {
		last.props.set("location_id", (last.props.get("location_id")+0x300)&0xff00)
	}
}

// linkPeers joins like GPUs that have xGMI into a hive, and links each card
// through the CPU to every other card that has a large BAR.
func linkPeers(nodes []*node, minor uint32) {
	for i, from := range nodes {
		for j, to := range nodes {
			if i == j || i == 0 || j == 0 {
				continue
			}
			switch {
			case from.chip.numbers["xgmi_bandwidth"] != 0 && from.chip.name == to.chip.name:
				from.props.set("hive_id", ^from.chip.numbers["unique_id"])
				from.ioLinks = append(from.ioLinks, xgmiLink(nodes, i, j, minor))
			case !from.chip.quirks["apu"] && !to.chip.quirks["apu"] && !to.chip.quirks["small_bar"]:
				flags := from.ioLinks[0].get("flags") | to.ioLinks[0].get("flags") | linkNonCoherent
				from.p2pLinks = append(from.p2pLinks, link(linkPCIe, i, j, 2*weightPCIe, from.ioLinks[0].get("max_bandwidth"), flags))
			}
		}
	}
}
