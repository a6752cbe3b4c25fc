package profile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gokfd/gokfd/internal/memfs"
)

// Values from kfd_sysfs.h and kfd_crat.h.
const (
	heapSystem, heapPublic, heapPrivate = 0, 1, 2

	linkPCIe, linkXGMI = 2, 11

	linkEnabled     = 1
	linkNonCoherent = 2
	linkNoAtomics   = 4 | 8
	linkNoPeerDMA   = 16

	weightPCIe, weightXGMI = 20, 15

	cacheData, cacheInstruction, cacheGPU = 1, 2, 8
)

// The keys of a node's properties, in the order of node_show in kfd_topology.c.
var (
	commonKeys = strings.Fields(`cpu_cores_count simd_count mem_banks_count caches_count io_links_count
		p2p_links_count cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws
		wave_front_size array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu
		gfx_target_version vendor_id device_id location_id domain drm_render_minor hive_id num_sdma_engines
		num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues cwsr_size ctl_stack_size`)
	gpuKeys = strings.Fields(`max_engine_clk_fcompute local_mem_size fw_version capability debug_prop
		sdma_fw_version unique_id num_xcc`)
)

// A record is a properties file.
type record []pair

type pair struct{ key, value string }

// recordOf pairs the space-separated keys with values.
func recordOf(keys string, values ...uint64) record {
	r := make(record, 0, len(values)+1)
	for key := range strings.FieldsSeq(keys) {
		r = append(r, pair{key, strconv.FormatUint(values[len(r)], 10)})
	}
	return r
}

func (r record) index(key string) int {
	return slices.IndexFunc(r, func(p pair) bool { return p.key == key })
}

// get returns a value, or 0 if it is missing or not a number.
func (r record) get(key string) (v uint64) {
	if i := r.index(key); i >= 0 {
		v, _ = strconv.ParseUint(r[i].value, 10, 64)
	}
	return v
}

func (r *record) set(key string, v uint64) {
	if i := r.index(key); i >= 0 {
		(*r)[i].value = strconv.FormatUint(v, 10)
	} else {
		*r = append(*r, pair{key, strconv.FormatUint(v, 10)})
	}
}

func (r record) String() string {
	var b strings.Builder
	b.Grow(32 * len(r))
	for _, p := range r {
		b.WriteString(p.key)
		b.WriteByte(' ')
		b.WriteString(p.value)
		b.WriteByte('\n')
	}
	return b.String()
}

// A node is one directory of the topology.
type node struct {
	gpuID                            uint32
	name                             string
	props                            record
	banks, caches, ioLinks, p2pLinks []record
	chip                             *profile // the source of what a topology does not say
}

func (n *node) isGPU() bool { return n.props.get("simd_count") > 0 }

// parts returns the node's lists by the names of their directories.
func (n *node) parts() map[string]*[]record {
	return map[string]*[]record{"mem_banks": &n.banks, "caches": &n.caches, "io_links": &n.ioLinks, "p2p_links": &n.p2pLinks}
}

// write sets the node's counts and adds its files to tree.
func (n *node) write(tree *memfs.FS, dir string) {
	for name, list := range n.parts() {
		if n.props.index(name+"_count") >= 0 { // an old kernel has no p2p_links
			n.props.set(name+"_count", uint64(len(*list)))
		}
		for i, r := range *list {
			tree.Add(dir+name+"/"+strconv.Itoa(i)+"/properties", r.String())
		}
	}
	tree.Add(dir+"gpu_id", strconv.FormatUint(uint64(n.gpuID), 10)+"\n")
	tree.Add(dir+"name", n.name+"\n")
	tree.Add(dir+"properties", n.props.String())
}

// cpuNode returns a CPU that is the same whatever machine simulates it.
func cpuNode() *node {
	n := new(node)
	for _, key := range commonKeys {
		if !isSaveAreaKey(key) {
			n.props.set(key, 0)
		}
	}
	n.props.set("cpu_cores_count", 16)
	n.props.set("max_engine_clk_ccompute", cpuMHz)
	n.banks = []record{systemBank()}
	return n
}

const cpuMHz = 4000

func isSaveAreaKey(key string) bool { return key == "cwsr_size" || key == "ctl_stack_size" }

func systemBank() record { return bank(heapSystem, 128<<30, 64, 4800) }

func bank(heap, size, width, mhz uint64) record {
	return recordOf("heap_type size_in_bytes flags width mem_clk_max", heap, size, 0, width, mhz)
}

func link(kind uint64, from, to int, weight, bandwidth, flags uint64) record {
	return recordOf(`type version_major version_minor node_from node_to weight min_latency max_latency min_bandwidth
		max_bandwidth recommended_transfer_size recommended_sdma_engine_id_mask flags`,
		kind, 0, 0, uint64(from), uint64(to), weight, 0, 0, 0, bandwidth, 0, 0, flags)
}

// attach links GPU node i to the CPU, node 0. As in kfd_crat.c, the way back
// exists only with a large BAR.
func attach(nodes []*node, i int, flags uint64) {
	const bandwidth = 32000 // PCIe 4.0 x16
	gpu, cpu := nodes[i], nodes[0]
	gpu.ioLinks = slices.Insert(gpu.ioLinks, 0, link(linkPCIe, i, 0, weightPCIe, bandwidth, flags))
	if gpu.banks[0].get("heap_type") == heapPublic {
		cpu.ioLinks = append(cpu.ioLinks, link(linkPCIe, 0, i, weightPCIe, bandwidth, flags|linkNonCoherent))
	}
}

// gpuID returns an id for the i-th GPU that cannot pass for an index.
func gpuID(i int) uint32 { return uint32(0xd3a1-1+i*0x2f1d)%0xffff + 1 }
