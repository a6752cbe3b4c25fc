package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// Replay makes a machine from the topology tree of a real one. host, which may
// be nil, supplies the GPUs' PCI revisions, product names and usage.
//
// Captures are often partial, and a kernel's tree never is. So Replay numbers
// the nodes without gaps, leaves out those that a cgroup denied, corrects the
// counts, and supplies a missing CPU, gpu_id, memory bank, link to the CPU or
// count of SDMA queues.
// What no topology says, such as the rate of timestamps, comes from the
// profile of the nearest target.
func Replay(tree, host fs.FS) (*Machine, error) {
	ids, err := numbered(tree, "nodes")
	if err != nil {
		return nil, fmt.Errorf("not a KFD topology: %w", err)
	}
	var nodes []*node
	renumbered := map[uint64]int{}
	for _, id := range ids {
		n, err := readNode(tree, "nodes/"+strconv.Itoa(id)+"/")
		if errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return nil, err
		}
		if len(nodes) == 0 && n.isGPU() {
			nodes, renumbered[0] = append(nodes, cpuNode()), 0
		}
		renumbered[uint64(id)] = len(nodes)
		nodes = append(nodes, n)
	}
	if len(nodes) == 0 {
		nodes = append(nodes, cpuNode())
	}
	for i, n := range nodes {
		n.ioLinks, n.p2pLinks = relink(n.ioLinks, i, renumbered), relink(n.p2pLinks, i, renumbered)
	}
	m := &Machine{Minor: DefaultMinor, Early: true}
	for i, n := range nodes {
		m.Early = m.Early && n.props.get("cwsr_size") == 0
		if err := complete(nodes, i, host); err != nil {
			return nil, err
		}
	}
	m.assemble(nodes)
	for _, g := range m.GPUs {
		g.Card.replay(host)
	}
	return m, nil
}

// relink renumbers links, and drops those that lead nowhere.
func relink(links []record, from int, renumbered map[uint64]int) (kept []record) {
	for _, l := range links {
		if to, ok := renumbered[l.get("node_to")]; ok && to != from {
			l.set("node_from", uint64(from))
			l.set("node_to", uint64(to))
			kept = append(kept, l)
		}
	}
	return kept
}

// complete supplies what the capture of node i lacks.
func complete(nodes []*node, i int, host fs.FS) (err error) {
	n := nodes[i]
	if !n.isGPU() {
		if len(n.banks) == 0 {
			n.banks = []record{systemBank()}
		}
		return nil
	}
	if n.props.get("simd_per_cu") == 0 {
		return fmt.Errorf("cannot replay node %d: simd_per_cu is 0 or missing", i)
	}
	if n.chip, err = nearest(n.props.get("gfx_target_version")); err != nil {
		return err
	}
	device := fmt.Sprintf("sys/class/drm/renderD%d/device/", n.props.get("drm_render_minor"))
	if name := readLine(host, device+"product_name"); name != "" || n.props.get("device_id") != n.chip.numbers["device_id"] {
		n.chip.product = name
	}
	if revision, err := strconv.ParseUint(readLine(host, device+"revision"), 0, 8); err == nil {
		n.chip.numbers["pci_revision"] = revision
	}
	// Early kernels did not print these; every GPU of their day had two of each.
	for _, key := range []string{"num_sdma_engines", "num_sdma_queues_per_engine"} {
		if n.props.index(key) < 0 {
			n.props.set(key, 2)
		}
	}
	clash := func(o *node) bool { return o != n && o.gpuID == n.gpuID }
	for try := i; n.gpuID == 0 || slices.ContainsFunc(nodes, clash); try++ {
		n.gpuID = gpuID(try)
	}
	if len(n.banks) == 0 { // a partition gets its share
		size := n.chip.numbers["vram"] / n.chip.numbers["num_xcc"] * max(n.props.get("num_xcc"), 1)
		n.banks = []record{bank(heapPublic, size, n.chip.numbers["vram_width"], n.chip.numbers["vram_mhz"])}
	}
	if !slices.ContainsFunc(n.ioLinks, func(l record) bool { return !nodes[l.get("node_to")].isGPU() }) {
		nodes[0].ioLinks = slices.DeleteFunc(nodes[0].ioLinks, func(l record) bool { return l.get("node_to") == uint64(i) })
		attach(nodes, i, linkEnabled)
	}
	return nil
}

// nearest returns the profile whose target is closest to version.
func nearest(version uint64) (*profile, error) {
	distance := func(p *profile) uint64 {
		v := p.numbers["gfx_target_version"]
		return max(v, version) - min(v, version)
	}
	var best *profile
	for _, name := range Names() {
		p, err := load(name)
		if err != nil {
			return nil, err
		}
		if best == nil || distance(p) < distance(best) {
			best = p
		}
	}
	if distance(best) != 0 { // the kernel's defaults
		best.quirks["apu"], best.quirks["large_vgprs"], best.quirks["retry"] = false, false, false
	}
	return best, nil
}

func readNode(tree fs.FS, dir string) (*node, error) {
	props, err := readRecord(tree, dir+"properties")
	if err != nil {
		return nil, err
	}
	n := &node{props: props, name: readLine(tree, dir+"name")}
	if id, err := strconv.ParseUint(readLine(tree, dir+"gpu_id"), 10, 16); err == nil {
		n.gpuID = uint32(id)
	}
	for name, list := range n.parts() {
		ids, _ := numbered(tree, dir+name) // a capture may lack the directory
		for _, id := range ids {
			r, err := readRecord(tree, dir+name+"/"+strconv.Itoa(id)+"/properties")
			if err == nil {
				*list = append(*list, r)
			} else if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return n, nil
}

func readRecord(tree fs.FS, name string) (record, error) {
	text, err := fs.ReadFile(tree, name)
	if err != nil {
		return nil, err
	}
	var r record
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		f := strings.Fields(line)
		if len(f) == 0 {
			continue
		}
		if len(f) != 2 || strings.Trim(f[1], "0123456789,") != "" {
			return nil, fmt.Errorf("%s:%d: want a key and an unsigned decimal, not %.60q", name, i+1, line)
		}
		r = append(r, pair{f[0], f[1]})
	}
	return r, nil
}

// readLine returns a file's text, or "" if there is none.
func readLine(fsys fs.FS, name string) string {
	if fsys == nil {
		return ""
	}
	text, _ := fs.ReadFile(fsys, name)
	return strings.TrimSpace(string(text))
}

// numbered lists the entries of dir whose names are numbers, in order.
func numbered(tree fs.FS, dir string) (ids []int, err error) {
	entries, err := fs.ReadDir(tree, dir)
	for _, e := range entries {
		if id, err := strconv.ParseUint(e.Name(), 10, 31); err == nil {
			ids = append(ids, int(id))
		}
	}
	slices.Sort(ids)
	return ids, err
}
