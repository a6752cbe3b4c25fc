package report

import (
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/gokfd/gokfd/kfd/topology"
)

// A sheet prints rocminfo's columns at some depth of indentation.
type sheet struct {
	w     io.Writer
	depth int
}

func (s sheet) deeper() sheet { return sheet{s.w, s.depth + 1} }

// bare prints a label and a value with no padding after it.
func (s sheet) bare(label, value string) {
	fmt.Fprintf(s.w, "%*s%-25s%s\n", 2*s.depth, "", label, value)
}

func (s sheet) title(text string)           { s.bare(text, "") }
func (s sheet) row(label string, value any) { s.bare(label, fmt.Sprintf("%-35v", value)) }

func (s sheet) banner(rule, text string) {
	s.title(rule)
	s.title(text)
	s.title(rule)
}

// limits prints a maximum, and the same again for each dimension.
func (s sheet) limits(label string, n uint64) {
	s.row(label+":", both(n))
	s.title(label + " per Dimension:")
	for _, axis := range []string{"x", "y", "z"} {
		s.deeper().row(axis, both(n))
	}
}

// both returns the low 32 bits of n in decimal and in hex.
func both(n uint64) string { return fmt.Sprintf("%d(%#[1]x) ", uint32(n)) }

func choose(b bool, yes, no string) string {
	if b {
		return yes
	}
	return no
}

// Limits that ROCr reports for every GPU.
const (
	maxWorkgroup = 1024
	maxGrid      = math.MaxUint32
	maxFBarriers = 32
)

// Rocminfo prints what rocminfo prints on the ROCr of ROCm 6.3, less its colour.
func (r *Report) Rocminfo(w io.Writer) error {
	if len(r.Nodes) == 0 {
		fmt.Fprintln(w, "ROCk module is NOT loaded, possibly no GPU devices")
		return nil
	}
	fmt.Fprintf(w, "ROCk module %sis loaded\n", choose(r.Kernel.AMDGPU != "", "version "+r.Kernel.AMDGPU+" ", ""))
	s := sheet{w: w}
	r.rocminfoSystem(s)
	s.banner("==========", "HSA Agents")

	// ROCr numbers the nodes that the process was given, without gaps.
	withheld := map[int]bool{}
	for _, h := range r.Hidden {
		withheld[h.ID] = h.Cause == topology.CauseNotGranted
	}
	number := map[int]int{}
	for _, n := range r.Nodes {
		if !withheld[n.ID] {
			number[n.ID] = len(number)
		}
	}
	agents := 0
	next := func() sheet {
		agents++
		s.banner("*******", "Agent "+strconv.Itoa(agents))
		return s.deeper()
	}
	for _, n := range r.CPUs {
		if n.ComputeUnits > 0 {
			r.rocminfoCPU(next(), n, number[n.ID])
		}
	}
	for _, g := range r.GPUs {
		r.rocminfoGPU(next(), g, number[g.ID])
	}
	s.title("*** Done ***")
	return nil
}

func (r *Report) rocminfoSystem(s sheet) {
	const firstWithDMABuf = 12
	s.banner("=====================", "HSA System Attributes")
	s.bare("Runtime Version:", "1.1")
	s.bare("Runtime Ext Version:", "1.6")
	s.bare("System Timestamp Freq.:", "1000.000000MHz")
	s.bare("Sig. Max Wait Duration:", fmt.Sprintf("%d (0x%[1]X) (timestamp count)", uint64(math.MaxUint64)))
	s.row("Machine Model:", "LARGE")
	s.row("System Endianness:", "LITTLE")
	s.bare("Mwaitx:", "DISABLED")
	s.bare("XNACK enabled:", choose(r.Kernel.XNACK, "YES", "NO"))
	if r.Kernel.Major != 0 {
		dmabuf := choose(r.Kernel.Minor >= firstWithDMABuf, "YES", "NO")
		s.bare("DMAbuf Support:", dmabuf)
		s.bare("VMM Support:", dmabuf) // which is all that it needs of the kernel
	}
	fmt.Fprintln(s.w)
}

// identity holds the rows in which a CPU and a GPU differ before their caches.
type identity struct {
	kind, name, uuid, vendor, feature, profile string
	queues, minQueue, maxQueue                 uint64
}

func (r *Report) rocminfoIdentity(s sheet, n *topology.Node, number int, id identity) {
	s.row("Name:", id.name)
	s.row("Uuid:", id.uuid)
	s.row("Marketing Name:", r.marketingName(n))
	s.row("Vendor Name:", id.vendor)
	s.row("Feature:", id.feature)
	s.row("Profile:", id.profile)
	s.row("Float Round Mode:", "NEAR")
	s.row("Max Queue Number:", both(id.queues))
	s.row("Queue Min Size:", both(id.minQueue))
	s.row("Queue Max Size:", both(id.maxQueue))
	s.row("Queue Type:", "MULTI")
	s.row("Node:", number)
	s.row("Device Type:", id.kind)
	s.title("Cache Info:")
}

// marketingName is never a target, since scripts count GPUs by the names that
// start with "gfx". AMD's libdrm has the same words for a product that it lacks.
func (r *Report) marketingName(n *topology.Node) string {
	name := r.product(n)
	if name == n.Target.String() {
		return "AMD Radeon Graphics"
	}
	return name
}

// rocminfoChip prints the rows that follow the caches.
func rocminfoChip(s sheet, n *topology.Node, number int, cacheLine, mhz uint64) {
	p := n.Properties.Uint
	s.row("Chip ID:", both(p("device_id")))
	s.row("ASIC Revision:", both(uint64(n.Capability.ASICRevision())))
	s.row("Cacheline Size:", both(cacheLine))
	s.row("Max Clock Freq. (MHz):", mhz)
	s.row("BDFID:", p("location_id"))
	s.row("Internal Node ID:", number)
	s.row("Compute Unit:", n.ComputeUnits)
	s.row("SIMDs per CU:", p("simd_per_cu"))
	s.row("Shader Engines:", n.ShaderEngines)
	s.row("Shader Arrs. per Eng.:", p("simd_arrays_per_engine"))
	s.row("WatchPts on Addr. Ranges:", n.Capability.WatchPoints())
}

const defaultCacheLine = 64

func (r *Report) rocminfoCPU(s sheet, n *topology.Node, number int) {
	r.rocminfoIdentity(s, n, number, identity{
		kind: "CPU", name: r.product(n), uuid: "CPU-XX", vendor: "CPU", feature: "None specified", profile: "FULL_PROFILE",
	})
	if bytes := r.cpuDataCache(); bytes != 0 {
		s.deeper().row("L1:", both(bytes)+"KB") // ROCr takes bytes for KiB
	}
	rocminfoChip(s, n, number, defaultCacheLine, n.Properties.Uint("max_engine_clk_ccompute"))
	s.bare("Memory Properties:", "")
	s.bare("Features:", "None")
	var bytes uint64
	for _, b := range read(r, n.Banks) {
		if bytes == 0 && b.Heap == topology.HeapSystem {
			bytes = b.Size
		}
	}
	var pools []pool
	for _, flags := range []string{"FINE GRAINED", "EXTENDED FINE GRAINED", "KERNARG, FINE GRAINED", "COARSE GRAINED"} {
		pools = append(pools, pool{"GLOBAL; FLAGS: " + flags, bytes, 4, 4, true})
	}
	rocminfoPools(s, pools)
	s.title("ISA Info:")
}

// cpuDataCache returns the size of a core's first-level data cache, or 0.
func (r *Report) cpuDataCache() uint64 {
	if r.src.Host() == nil {
		return 0
	}
	text, _ := fs.ReadFile(r.src.Host(), "sys/devices/system/cpu/cpu0/cache/index0/size") // often absent
	kib, _ := strconv.ParseUint(strings.TrimRight(string(text), "K\n"), 10, 32)
	return kib << 10
}

func (r *Report) rocminfoGPU(s sheet, g *topology.GPU, number int) {
	const firmwareMask, hasIOMMUv2 = 0x3ff, 1 << 1
	p := g.Properties.Uint
	r.rocminfoIdentity(s, g.Node, number, identity{
		kind: "GPU", name: g.CodeTarget().String(), uuid: g.UUID(), vendor: "AMD", feature: "KERNEL_DISPATCH",
		profile: choose(p("cpu_cores_count") > 0, "FULL_PROFILE", "BASE_PROFILE"), queues: 128, minQueue: 64, maxQueue: 128 << 10,
	})
	cacheLine := uint64(defaultCacheLine)
	for _, c := range read(r, g.DataCaches) {
		s.deeper().row(fmt.Sprintf("L%d:", c.Level), both(c.Size>>10)+"KB")
		if c.Level == 2 && c.LineSize != 0 {
			cacheLine = uint64(c.LineSize)
		}
	}
	rocminfoChip(s, g.Node, number, cacheLine, p("max_engine_clk_fcompute"))
	s.row("Coherent Host Access:", choose(g.Capability&topology.CapCoherentHostAccess != 0, "TRUE", "FALSE"))
	s.bare("Memory Properties:", choose(isAPU(g.Node), "APU", ""))
	s.bare("Features:", "KERNEL_DISPATCH ")
	s.row("Fast F16 Operation:", "TRUE")
	s.row("Wavefront Size:", both(p("wave_front_size")))
	s.limits("Workgroup Max Size", maxWorkgroup)
	waves := p("simd_per_cu") * p("max_waves_per_simd")
	s.row("Max Waves Per CU:", both(waves))
	s.row("Max Work-item Per CU:", both(waves*p("wave_front_size")))
	s.limits("Grid Max Size", maxGrid)
	s.row("Max fbarriers/Workgrp:", maxFBarriers)
	s.row("Packet Processor uCode::", p("fw_version")&firmwareMask)
	s.row("SDMA engine uCode::", p("sdma_fw_version")&firmwareMask)
	s.row("IOMMU Support::", choose(g.Capability&hasIOMMUv2 != 0, "V2", "None"))
	rocminfoPools(s, r.gpuPools(g))

	s.title("ISA Info:")
	s.deeper().title("ISA 1")
	s = s.deeper().deeper()
	s.row("Name:", "amdgcn-amd-amdhsa--"+r.targetID(g))
	s.row("Machine Models:", "HSA_MACHINE_MODEL_LARGE")
	s.row("Profiles:", "HSA_PROFILE_BASE ")
	s.row("Default Rounding Mode:", "NEAR")
	s.row("Default Rounding Mode:", "NEAR") // for the base profile
	s.row("Fast f16:", "TRUE")
	s.limits("Workgroup Max Size", maxWorkgroup)
	s.limits("Grid Max Size", maxGrid)
	s.row("FBarrier Max Size:", maxFBarriers)
}

// A pool is one of the views that ROCr offers of a memory bank.
type pool struct {
	segment              string
	bytes                uint64
	granule, recommended int // KiB
	shared               bool
}

// gpuPools follows GpuAgent::InitRegionList.
func (r *Report) gpuPools(g *topology.GPU) (pools []pool) {
	kinds := []string{"COARSE GRAINED"}
	if t := g.CodeTarget(); t.Major != 12 || t.Minor != 0 {
		kinds = append(kinds, "EXTENDED FINE GRAINED")
	}
	if force, _ := r.env("HSA_FORCE_FINE_GRAIN_PCIE"); force == "1" || g.Properties.Uint("hive_id") != 0 {
		kinds = append(kinds, "FINE GRAINED")
	}
	for _, b := range read(r, g.Banks) {
		for _, kind := range kinds {
			if b.Size != 0 && b.Heap != topology.HeapSystem {
				pools = append(pools, pool{"GLOBAL; FLAGS: " + kind, b.Size, 4, 2048, false})
			}
		}
	}
	return append(pools, pool{segment: "GROUP", bytes: g.Properties.Uint("lds_size_in_kb") << 10})
}

func rocminfoPools(s sheet, pools []pool) {
	s.title("Pool Info:")
	for i, p := range pools {
		s.deeper().title("Pool " + strconv.Itoa(i+1))
		s := s.deeper().deeper()
		s.row("Segment:", p.segment)
		s.row("Size:", both(p.bytes>>10)+"KB")
		s.row("Allocatable:", choose(p.granule != 0, "TRUE", "FALSE"))
		s.row("Alloc Granule:", strconv.Itoa(p.granule)+"KB")
		s.row("Alloc Recommended Granule:", strconv.Itoa(p.recommended)+"KB")
		s.row("Alloc Alignment:", strconv.Itoa(p.granule)+"KB")
		s.row("Accessible by all:", choose(p.shared, "TRUE", "FALSE"))
	}
}
