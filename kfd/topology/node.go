package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
)

// A Node is a NUMA node of the CPU, a GPU, or one partition of a GPU.
//
// Nodes come from [Read] or [Discover]. The zero value is not usable, since the
// methods read further files of the node's tree. They are safe for concurrent use.
type Node struct {
	// ID is the node's number in the tree. Ioctls take GPUID instead.
	ID int
	// Err says why the node could not be read: a device cgroup denies it, or
	// its text is damaged. The other fields may then be incomplete.
	Err error
	// Properties is the node's properties file.
	Properties Properties
	// ComputeUnits counts a GPU's active CUs over all XCCs, or a CPU's threads.
	ComputeUnits int

	// The rest is zero for a CPU.

	GPUID         uint32 // KFD's number for the GPU; 0 in a snapshot that lacks it
	Target        Target // the real chip, whatever override is in force
	XCCs          int    // compute dies, at least 1
	ShaderEngines int    // over all XCCs
	VRAM          uint64 // bytes; on an APU, its share of system memory
	LargeBAR      bool   // the CPU can reach all of VRAM
	RenderMinor   int    // see [Node.RenderNode]
	PCI           PCIAddress
	UniqueID      uint64 // a serial number, or 0; see [Node.UUID]
	Capability    Capability

	tree  fs.FS
	banks []Bank // of a GPU, which are read with it
}

// IsGPU reports whether the node is a GPU. One that cannot be read counts as
// a GPU, since the kernel never withholds a CPU.
func (n *Node) IsGPU() bool {
	return n.Properties.Uint("simd_count") > 0 || n.Err != nil && n.Properties.Uint("cpu_cores_count") == 0
}

// RenderNode returns the path of the GPU's DRM device: /dev/dri/renderD128.
func (n *Node) RenderNode() string { return "/dev/dri/renderD" + strconv.Itoa(n.RenderMinor) }

// UUID returns the name by which a device filter can select the GPU: "GPU-"
// and 16 hex digits, or "GPU-XX" if it has no serial number.
func (n *Node) UUID() string {
	if n.UniqueID == 0 {
		return "GPU-XX"
	}
	return fmt.Sprintf("GPU-%016x", n.UniqueID)
}

// SRAMECC reports whether the GPU runs with error correction on its on-chip memory,
// which is the "sramecc" feature of a target id.
func (n *Node) SRAMECC() bool { return n.Capability&CapSRAMECC != 0 }

// CodeName reads the kernel's name for the node. It is a code name at best, and
// empty for a CPU or where a snapshot lacks it.
func (n *Node) CodeName() string { return readName(n.tree, n.path("name")) }

func (n *Node) path(name string) string { return "nodes/" + strconv.Itoa(n.ID) + "/" + name }

// A PCIAddress locates a GPU. For a partition of a card, Function holds the
// partition's number, as it does in AMD's tools.
type PCIAddress struct{ Domain, Bus, Device, Function int }

// String returns the usual form: "0000:04:00.0".
func (a PCIAddress) String() string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", a.Domain, a.Bus, a.Device, a.Function)
}

// Read parses the tree whose root holds the directory "nodes", and returns the nodes
// in the order of their numbers. If one node cannot be read, its Err field says why,
// and the other nodes are still returned.
func Read(tree fs.FS) ([]*Node, error) {
	// The generation changes when a GPU comes, goes or is repartitioned. A
	// capture may have none, which reads as empty both times.
	const tries = 5
	before, _ := readText(tree, "generation_id")
	for range tries {
		ids, err := numberedEntries(tree, "nodes")
		if err != nil {
			return nil, err
		}
		nodes := make([]*Node, len(ids))
		for i, id := range ids {
			nodes[i] = &Node{ID: id, tree: tree}
			nodes[i].Err = nodes[i].read()
		}
		after, _ := readText(tree, "generation_id")
		if after == before {
			return nodes, nil
		}
		before = after
	}
	return nil, fmt.Errorf("the KFD topology changed during each of %d readings; try again once the GPUs have settled", tries)
}

// numberedEntries lists the entries of dir whose names are numbers, sorted.
func numberedEntries(tree fs.FS, dir string) ([]int, error) {
	entries, err := fs.ReadDir(tree, dir)
	if err != nil {
		return nil, err
	}
	ids := make([]int, 0, len(entries))
	for _, e := range entries {
		if id, err := strconv.Atoi(e.Name()); err == nil && id >= 0 && strconv.Itoa(id) == e.Name() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

func (n *Node) read() error {
	p, err := readProperties(n.tree, n.path("properties"))
	n.Properties = p
	if err != nil {
		return err
	}
	if _, ok := p.Lookup("simd_count"); !ok {
		return damaged(n.tree, n.path("properties"), max(len(p), 1), "simd_count is missing; was the file cut short?")
	}
	if !n.IsGPU() {
		n.ComputeUnits = p.Int("cpu_cores_count")
		return nil
	}
	if p.Uint("simd_per_cu") == 0 {
		return damaged(n.tree, n.path("properties"), max(len(p), 1), "simd_per_cu is 0 or missing on a GPU; was the file cut short?")
	}
	n.derive()
	if n.GPUID, err = readNumber(n.tree, n.path("gpu_id")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	n.banks, err = n.Banks()
	for _, b := range n.banks {
		if b.Heap == HeapPublicVRAM || b.Heap == HeapPrivateVRAM {
			n.VRAM += b.Size
		}
	}
	n.LargeBAR = n.VRAM > 0 && !slices.ContainsFunc(n.banks, func(b Bank) bool { return b.Heap == HeapPrivateVRAM })
	return err
}

// derive works out a GPU's figures from its properties.
func (n *Node) derive() {
	p := n.Properties
	if n.Target = targetOf(p.Int("gfx_target_version")); n.Target == (Target{}) {
		n.Target = targetOfDevice(p.Uint("device_id"))
	}
	n.ComputeUnits = p.Int("simd_count") / p.Int("simd_per_cu")
	n.XCCs = max(p.Int("num_xcc"), 1)
	n.ShaderEngines = p.Int("array_count") / max(p.Int("simd_arrays_per_engine"), 1)
	n.RenderMinor = p.Int("drm_render_minor")
	location := p.Int("location_id")
	n.PCI = PCIAddress{Domain: p.Int("domain"), Bus: location >> 8 & 0xff, Device: location >> 3 & 0x1f, Function: location & 7}
	n.UniqueID = p.Uint("unique_id")
	n.Capability = Capability(p.Uint("capability"))
}
