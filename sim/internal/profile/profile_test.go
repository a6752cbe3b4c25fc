package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

func build(t *testing.T, names ...string) *Machine {
	t.Helper()
	m, err := Build(Options{}, names...)
	if err != nil {
		t.Fatal(err)
	}
	checkWhole(t, m)
	return m
}

// checkWhole checks what libhsakmt takes for granted in a kernel's tree.
func checkWhole(t *testing.T, m *Machine) {
	t.Helper()
	ids, _ := numbered(m.Topology, "nodes")
	for i := range ids {
		n, err := readNode(m.Topology, fmt.Sprintf("nodes/%d/", i))
		if err != nil {
			t.Fatal(err)
		}
		for name, list := range n.parts() {
			if n.props.index(name+"_count") >= 0 && n.props.get(name+"_count") != uint64(len(*list)) {
				t.Errorf("node %d has %d %s, and another count", i, len(*list), name)
			}
		}
		for _, l := range slices.Concat(n.ioLinks, n.p2pLinks) {
			if l.get("node_from") != uint64(i) || l.get("node_to") >= uint64(len(ids)) {
				t.Errorf("node %d has the link %v", i, l)
			}
		}
		if len(n.banks) == 0 || n.isGPU() && (i == 0 || len(n.ioLinks) == 0) || n.isGPU() != (n.gpuID != 0) {
			t.Errorf("node %d is incomplete: %+v", i, n)
		}
	}
	seen := map[string]bool{}
	for _, g := range m.GPUs {
		for _, id := range []string{fmt.Sprint("gpu_id ", g.ID), fmt.Sprint("minor ", g.RenderMinor), fmt.Sprint("location ", g.Properties["location_id"])} {
			if seen[id] || g.ID > 0xffff || g.RenderMinor > 255 {
				t.Errorf("node %d: %s is taken or out of range", g.Node, id)
			}
			seen[id] = true
		}
	}
}

func TestPublishedFigures(t *testing.T) {
	// PCI id, CUs, engines, arrays, XCCs, lanes, LDS, MHz, VRAM, SDMA engines and APU.
	for name, want := range map[string]string{
		"gfx900":  "687f 64 4 1 1 64 64 1630 8573157376 2+0 false",
		"gfx906":  "66af 60 4 1 1 64 64 1801 17163091968 2+0 false",
		"gfx908":  "738c 120 8 1 1 64 64 1502 34342961152 2+6 false",
		"gfx90c":  "1638 7 1 1 1 64 64 1900 4294967296 1+0 true",
		"gfx1010": "731f 40 2 2 1 32 64 2100 8573157376 2+0 false",
		"gfx90a":  "740f 104 8 1 1 64 64 1700 68702699520 2+3 false",
		"gfx942":  "74a1 304 4 1 8 64 64 2100 206141652992 2+14 false",
		"gfx950":  "75a0 256 4 1 8 64 160 2200 309220868096 2+14 false",
		"gfx1030": "73bf 80 4 2 1 32 64 2660 17163091968 4+0 false",
		"gfx1034": "743f 12 1 2 1 32 64 2320 4278190080 1+0 false",
		"gfx1100": "744c 96 6 2 1 32 64 2482 25753026560 2+0 false",
		"gfx1101": "747e 60 3 2 1 32 64 2124 17163091968 2+0 false",
		"gfx1102": "7480 32 2 2 1 32 64 1940 8573157376 2+0 false",
		"gfx1103": "15bf 12 1 2 1 32 64 2700 31433977856 1+0 true",
		"gfx1151": "1586 40 2 2 1 32 64 2900 118111600640 1+0 true",
		"gfx1200": "7590 32 2 2 1 32 64 2620 17095983104 2+0 false",
		"gfx1201": "7550 64 4 2 1 32 64 2400 17095983104 2+0 false",
	} {
		g := build(t, name).GPUs[0]
		p := g.Properties
		got := fmt.Sprintf("%x %d %d %d %d %d %d %d %d %d+%d %v", p["device_id"], p["simd_count"]/p["simd_per_cu"],
			p["array_count"]/p["simd_arrays_per_engine"]/p["num_xcc"], p["simd_arrays_per_engine"], p["num_xcc"], p["wave_front_size"],
			p["lds_size_in_kb"], p["max_engine_clk_fcompute"], g.VRAM, p["num_sdma_engines"], p["num_sdma_xgmi_engines"], g.APU)
		if got != want || g.Target != name {
			t.Errorf("%s: got %s %s, want %s", name, g.Target, got, want)
		}
	}
}

func TestQuirks(t *testing.T) {
	for _, name := range Names() {
		m := build(t, name)
		g := m.GPUs[0]
		_, late := g.Properties["cwsr_size"]
		freeBSD, repaired := strings.HasSuffix(name, "-freebsd"), strings.HasSuffix(name, "-freebsd-repaired")
		if late == m.Early || m.FreeBSD != (freeBSD || repaired) || m.Repaired != repaired || freeBSD && !m.Early || g.SmallBAR != strings.HasSuffix(name, "-smallbar") ||
			g.NoAtomics != (freeBSD || strings.HasSuffix(name, "-noatomics")) {
			t.Errorf("%s: %+v", name, m)
		}
	}
	if m, _ := Build(Options{Early: true}, "gfx1151"); !m.Early || m.GPUs[0].Properties["cwsr_size"] != 0 {
		t.Error("Options.Early had no effect")
	}
	if _, err := Build(Options{}, "gfx1100", "../profile"); !errors.Is(err, ErrUnknown) || !strings.Contains(err.Error(), "gfx90c, gfx942") {
		t.Errorf("an unknown profile gave %v", err)
	}
}

func TestAProfileThatIsLikeAnother(t *testing.T) {
	p, err := load("gfx1150-freebsd")
	if err != nil || !p.quirks["freebsd"] || p.numbers["capability"] != 0x2003a280 || len(p.caches) != 5 || p.caches[4].sharedBy != 16 {
		t.Errorf("got %+v, %v", p, err)
	}
	for _, name := range []string{"gfx1030-freebsd", "gfx1199-freebsd"} {
		if _, err := load(name); !errors.Is(err, ErrUnknown) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestPeers(t *testing.T) {
	m := build(t, "gfx90a", "gfx90a", "gfx1100-smallbar", "gfx1103")
	var peers [][]int
	for _, g := range m.GPUs {
		peers = append(peers, g.Peers)
	}
	if diff := cmp.Diff([][]int{{2}, {1}, {1, 2}, nil}, peers); diff != "" {
		t.Error(diff)
	}
	if hive := m.GPUs[0].Properties["hive_id"]; hive == 0 || hive != m.GPUs[1].Properties["hive_id"] || m.GPUs[2].Properties["hive_id"] != 0 {
		t.Error("the two gfx90a are not a hive of their own")
	}
	build(t, slices.Repeat([]string{"gfx1034"}, maxGPUs)...)
}

func TestReplayOfAWholeTreeChangesNothing(t *testing.T) {
	m := build(t, "gfx1151", "gfx1100-smallbar", "gfx1030-noatomics")
	for _, g := range m.GPUs {
		g.Card.replay(nil) // only a running machine shows its sensors
	}
	again, err := Replay(m.Topology, m.Host)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(m.GPUs, again.GPUs); diff != "" || again.Early {
		t.Errorf("early %v\n%s", again.Early, diff)
	}
}

func TestReplayKnowsAVegaByItsPCIID(t *testing.T) {
	for device, want := range map[int]string{0x6860: "gfx900", 0x67df: ""} {
		m, err := Replay(topotest.New(90000).Set(1, "gfx_target_version", 0).Set(1, "device_id", device).FS(), nil)
		if err != nil || m.GPUs[0].Target != want {
			t.Errorf("%#x gave %+v, %v", device, m, err)
		}
	}
}

func TestReplayCompletesPartialCaptures(t *testing.T) {
	for _, capture := range []string{"vangogh-no-cpu-node", "vega10-old-kernel", "three-radeons", "assembled-mi300x-mi350x", "mi210-xgmi", "mi300x-cpx"} {
		made := topotest.New(100303, 90010, 90010).Set(1, "caches_count", 9).Link("io_links", 1, 2, 11, 15, 0).Link("io_links", 1, 3, 11, 15, 0).Deny(2)
		for _, name := range []string{"0/gpu_id", "0/properties", "3/gpu_id", "3/mem_banks/0/properties", "3/io_links/0/properties"} {
			delete(made, "nodes/"+name)
		}
		topotest.Both(t, made, capture, func(t *testing.T, tree topotest.Tree) {
			m, err := Replay(tree.FS(), nil)
			if err != nil || len(m.GPUs) == 0 {
				t.Fatal(err)
			}
			checkWhole(t, m)
		})
	}
	if _, err := Replay(topotest.Tree{}.FS(), nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty tree gave %v", err)
	}
	if _, err := Replay(topotest.New(110000).Set(1, "simd_count", "6x").FS(), nil); err == nil || !strings.Contains(err.Error(), "nodes/1/properties:2") {
		t.Errorf("a damaged value gave %v", err)
	}
}
