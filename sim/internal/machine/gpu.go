package machine

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/sim/internal/profile"
)

// GPUInfo describes a GPU.
type GPUInfo = profile.GPU

// gpu is a device, which processes share.
type gpu struct {
	GPUInfo
	index   int
	version uint64 // gfx_target_version
	major   int
	cus     uint64 // over all XCCs, as are engines
	engines uint64
	xccs    uint64
	save    saveArea
	card    *card

	vramUsed    uint64
	vramRounded uint64 // with each object rounded up to a block
	listeners   []listener
	sdmaSlots   map[sdmaSlot]bool
}

const gpuPage = 4096

var cpuPage = uint64(os.Getpagesize())

func (g *gpu) String() string { return fmt.Sprintf("GPU %#x (%s)", g.ID, g.Target) }

// mi300 reports whether the GPU is a gfx94x or a gfx950.
func (g *gpu) mi300() bool { return g.major == 9 && g.version >= 90400 }

// earlyGFX9 reports whether the GPU is a Vega or a gfx908.
func (g *gpu) earlyGFX9() bool { return g.version/100 == 900 && g.version != 90010 }

// rdna1 reports whether the GPU is a gfx101x.
func (g *gpu) rdna1() bool { return g.version/100 == 1001 }

// ticks reads the GPU's fixed-rate counter.
func (m *Machine) ticks(g *gpu) uint64 {
	return uint64(time.Since(m.boot)) / uint64(1e6/g.ClockKHz)
}

// GPUs lists the GPUs in node order.
func (m *Machine) GPUs() []GPUInfo {
	var list []GPUInfo
	for _, g := range m.gpus {
		list = append(list, g.GPUInfo)
	}
	return list
}

// addDevices makes the GPUs, and finds the host's memory.
func (m *Machine) addDevices() error {
	desc := m.cfg.Description
	if desc == nil {
		var err error
		if desc, err = profile.Replay(m.cfg.Topology, nil); err != nil {
			return err
		}
	}
	m.cfg.Topology = desc.Topology
	for i, info := range desc.GPUs {
		p := info.Properties
		g := &gpu{
			GPUInfo:   info,
			index:     i,
			version:   p["gfx_target_version"],
			major:     int(p["gfx_target_version"] / 10000),
			cus:       p["simd_count"] / max(p["simd_per_cu"], 1),
			engines:   max(p["array_count"]/max(p["simd_arrays_per_engine"], 1), 1),
			xccs:      max(p["num_xcc"], 1),
			sdmaSlots: make(map[sdmaSlot]bool),
		}
		g.save = g.saveAreaSizes(m.cfg.Early)
		g.card = m.cardOf(g)
		m.gpus = append(m.gpus, g)
	}
	nodes, err := fs.ReadDir(desc.Topology, "nodes")
	m.nodes = len(nodes)
	for node := range nodes {
		if slices.ContainsFunc(m.gpus, func(g *gpu) bool { return g.Node == node }) {
			continue
		}
		bank, _ := fs.ReadFile(desc.Topology, fmt.Sprintf("nodes/%d/mem_banks/0/properties", node))
		_, size, _ := strings.Cut(string(bank), "size_in_bytes ")
		var n uint64
		if _, err := fmt.Sscan(size, &n); err == nil {
			m.ram += n
		}
	}
	return err
}

func (m *Machine) hidden(g *gpu) bool { return m.knobs.Hidden>>g.index&1 != 0 }

// Topology returns the topology tree as a process sees it.
func (m *Machine) Topology() fs.FS { return cgroupFS{m} }

// cgroupFS lets the files of a hidden GPU be opened, but not read.
type cgroupFS struct{ m *Machine }

func (c cgroupFS) Open(name string) (fs.File, error) {
	f, err := c.m.cfg.Topology.Open(name)
	if err != nil {
		return nil, err
	}
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for _, g := range c.m.gpus {
		if !c.m.hidden(g) || !strings.HasPrefix(name, fmt.Sprintf("nodes/%d/", g.Node)) {
			continue
		}
		if info, err := f.Stat(); err == nil && !info.IsDir() {
			return deniedFile{f, name}, nil
		}
	}
	return f, nil
}

type deniedFile struct {
	fs.File
	name string
}

func (f deniedFile) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: f.name, Err: syscall.EPERM}
}
