package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

func mustRead(t testing.TB, tree fs.FS) []*Node {
	t.Helper()
	nodes, err := Read(tree)
	if err != nil {
		t.Fatal(err)
	}
	return nodes
}

func TestDerivedFigures(t *testing.T) {
	tree := topotest.New(90010).Set(1, "simd_count", 416).Set(1, "simd_per_cu", 4).Set(1, "cu_per_simd_array", 14).
		Set(1, "local_mem_size", 0).Set(1, "location_id", 0xe30a).Set(1, "domain", 0x10).Set(1, "capability", 746037888).
		Set(1, "from_the_future", "1,2\tthree")
	tree["nodes/1/mem_banks/1/properties"] = "heap_type 2\nsize_in_bytes 4096\n"
	n := mustRead(t, tree.FS())[1]
	want := &Node{
		ID: 1, ComputeUnits: 104, GPUID: 4001, Target: Target{9, 0, 10}, XCCs: 1, ShaderEngines: 2, VRAM: 1<<30 + 4096,
		RenderMinor: 128, PCI: PCIAddress{0x10, 0xe3, 1, 2}, UniqueID: 0xabcd0100000000ef, Capability: 746037888,
	}
	if diff := cmp.Diff(want, n, cmpopts.IgnoreUnexported(Node{}), cmpopts.IgnoreFields(Node{}, "Properties")); diff != "" {
		t.Error(diff)
	}
	got := fmt.Sprint(n.Target, n.PCI, n.SRAMECC(), n.Properties[len(n.Properties)-1], " ", n.UUID())
	if want := "gfx90a 0010:e3:01.2 true {from_the_future 1,2 three} GPU-abcd0100000000ef"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOldKernelNamesTargetByPCIID(t *testing.T) {
	for device, want := range map[int]string{0x6860: "gfx900", 0x67df: "gfx803", 0x73bf: "gfx1030", 0x1234: "unknown"} {
		tree := topotest.New(0).Set(1, "gfx_target_version", nil).Set(1, "device_id", device)
		if got := mustRead(t, tree.FS())[1].Target.String(); got != want {
			t.Errorf("device %#x is %s, want %s", device, got, want)
		}
	}
}

func TestNodesSortByNumber(t *testing.T) {
	tree := topotest.New(slices.Repeat([]int{110000}, 12)...)
	tree["nodes/02/properties"], tree["nodes/.DS_Store"] = "", ""
	nodes := mustRead(t, tree.FS())
	for i := range 13 {
		if len(nodes) != 13 || nodes[i].ID != i {
			t.Fatalf("%d nodes, and node %d is at %d", len(nodes), nodes[i].ID, i)
		}
	}
}

func TestDamageNamesFileAndLine(t *testing.T) {
	const properties = "nodes/1/properties"
	for _, c := range []struct{ file, text, want string }{
		{properties, "simd_per_cu 2\n\nsimd_count 6x4\n", `nodes/1/properties:3: simd_count is "6x4", not an unsigned 32-bit decimal`},
		{properties, "simd_count -1\n", `nodes/1/properties:1: simd_count is "-1"`},
		{properties, "simd_count 4294967296\n", `nodes/1/properties:1: simd_count is "4294967296"`},
		{properties, "simd_count 2\nunique_id 18446744073709551616\n", "nodes/1/properties:2: unique_id is"},
		{properties, "simd_count\n", "nodes/1/properties:1: simd_count has no value"},
		{properties, "simd_count 2\nsimd_count 4\n", "nodes/1/properties:2: simd_count appears twice"},
		{properties, "simd_count 2\nsimd_per_cu 0\n", "nodes/1/properties:2: simd_per_cu is 0 or missing"},
		{properties, "", "nodes/1/properties:1: simd_count is missing"},
		{properties, "new \x1b[2J\n", `nodes/1/properties:1: new is "\x1b[2J", which is not plain text`},
		{properties, "\x1b[2J 1\n", `nodes/1/properties:1: "\x1b[2J" is not a property name`},
		{properties, strings.Repeat("\n", 70_000), "nodes/1/properties:1: the file is larger than"},
		{"nodes/1/gpu_id", "\n0xd3a1\n", `nodes/1/gpu_id:2: "0xd3a1" is not`},
		{"nodes/1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 1e9\n", "nodes/1/mem_banks/0/properties:2: size_in_bytes is"},
		{"nodes/1/mem_banks/0/properties", "heap_type 1\n", "nodes/1/mem_banks/0/properties:1: size_in_bytes is missing"},
	} {
		tree := topotest.New(110000, 110000)
		tree[c.file] = c.text
		sys, err := Discover(topotest.Machine{Tree: tree}, nil)
		if err != nil || len(sys.GPUs) != 1 || len(sys.Hidden) != 1 {
			t.Errorf("%.40q cost the other GPU: %v", c.text, err)
			continue
		}
		var syntax *SyntaxError
		if h := sys.Hidden[0]; !errors.As(h.Err, &syntax) || !strings.HasPrefix(h.Reason, c.want) {
			t.Errorf("%.40q: got %q, want %q", c.text, h.Reason, c.want)
		}
	}
}

// watched calls a function on each Open.
type watched struct {
	fs.FS
	open func(name string) fs.FS
}

func (w watched) Open(name string) (fs.File, error) {
	if other := w.open(name); other != nil {
		return other.Open(name)
	}
	return w.FS.Open(name)
}

func TestReadStartsOverWhenTheGenerationChanges(t *testing.T) {
	repartitioned := topotest.New(90402, 90402)
	repartitioned["generation_id"] = "2\n"
	var now fs.FS
	nodes := mustRead(t, watched{topotest.New(90402).FS(), func(name string) fs.FS {
		if name == "nodes/1/gpu_id" {
			now = repartitioned.FS()
		}
		return now
	}})
	if len(nodes) != 3 {
		t.Errorf("got %d nodes, want the 3 of the new generation", len(nodes))
	}

	opens := 0
	_, err := Read(watched{nil, func(string) fs.FS {
		opens++
		repartitioned["generation_id"] = fmt.Sprint(opens)
		return repartitioned.FS()
	}})
	if err == nil {
		t.Error("a topology that never settles gave no error")
	}
}

func TestFilesOpened(t *testing.T) {
	declared := 0
	count := func(gpus int, use func(*Node)) (opens int) {
		tree := topotest.New(slices.Repeat([]int{110000}, gpus)...)
		tree.Set(1, "caches_count", declared)
		for i := range 100 {
			level, kind := max(1, i-96), 9
			if i < 2 {
				kind = 10 // instructions
			}
			tree[fmt.Sprintf("nodes/1/caches/%d/properties", i)] = fmt.Sprintf("level %d\nsize %d\ntype %d\n", level, i, kind)
		}
		use(mustRead(t, watched{tree.FS(), func(string) fs.FS { opens++; return nil }})[1])
		return opens
	}
	for _, gpus := range []int{1, 640} {
		if got, want := count(gpus, func(*Node) {}), 4+4*gpus; got != want {
			t.Errorf("reading %d GPUs opens %d files, want %d", gpus, got, want)
		}
	}
	for _, declared = range []int{0, 99, 100, 101, 1 << 30} {
		var sizes []uint64
		opens := count(1, func(n *Node) {
			caches, _ := n.DataCaches()
			for _, c := range caches {
				sizes = append(sizes, c.Size>>10)
			}
		})
		if want := []uint64{2, 98, 99}; !slices.Equal(sizes, want) || opens > 17 {
			t.Errorf("caches_count %d: DataCaches gave %v KiB, with %d opens; want %v with at most 17", declared, sizes, opens, want)
		}
	}
}

func TestLinks(t *testing.T) {
	tree := topotest.New(90010, 90010).Link("p2p_links", 1, 2, 2, 40, 0).Link("io_links", 1, 2, 11, 15, 50000)
	tree["nodes/1/io_links/0/properties"] = "type 2\nnode_to 0\nflags 13\n"
	links, err := mustRead(t, tree.FS())[1].Links()
	var got []string
	for _, l := range links {
		got = append(got, fmt.Sprint(l.To, l.Type, l.Indirect, l.Atomics(), l.Flags.Names()))
	}
	want := []string{"0 PCIe false false [enabled no_atomics_32 no_atomics_64]", "2 xGMI false true [enabled]", "2 PCIe true true [enabled]"}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestProductName(t *testing.T) {
	const device = "sys/class/drm/renderD128/device/"
	m := topotest.Machine{Tree: topotest.New(100304).Set(1, "device_id", 0x743f), Root: topotest.Tree{
		"usr/share/libdrm/amdgpu.ids": "1.0.0\n743F,\tC1,\tRX 6500 XT\n743F,\tC7,\tRX 6400\n",
		"usr/share/misc/pci.ids":      "#\n1001  Other\n\t0001  Wrong\n1002  AMD\n\t0001  Navi\n1003  Next\n\t0002  Wrong\n",
		device + "revision":           "0xc7\n",
		device + "product_name":       "From\x1b[1m the\nEEPROM\u202e\n",
		"proc/cpuinfo":                "processor\t: 0\nmodel\t\t: 1\nmodel name\t: AMD EPYC  7763\n",
	}}
	check := func(node int, want string) {
		t.Helper()
		if got := mustRead(t, m.Topology())[node].ProductName(m); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check(0, "AMD EPYC 7763")
	check(1, "RX 6400")
	m.Root[device+"revision"] = "0xff\n"
	check(1, "From?[1m the EEPROM?")
	delete(m.Root, device+"product_name")
	check(1, "AMD Radeon RX 6400/6500 series")
	m.Tree.Set(1, "device_id", 0x66af)
	check(1, "AMD Radeon VII")
	m.Tree.Set(1, "device_id", 1)
	check(1, "Navi")
	m.Tree.Set(1, "device_id", 2)
	check(1, "gfx1034")
	m.Root = nil
	check(0, "CPU")
	check(1, "gfx1034")
}

func TestCapturedMachines(t *testing.T) {
	type gpu struct {
		Node int
		Name string
		CUs  int
		VRAM uint64
	}
	run := func(first, last int, name string, cus int, vram uint64) (gpus []gpu) {
		for n := first; n <= last; n++ {
			gpus = append(gpus, gpu{n, name, cus, vram})
		}
		return gpus
	}
	mi308x := run(2, 33, "gfx942", 20, 51539607552)
	for i := 3; i < len(mi308x); i += 4 {
		mi308x[i].VRAM = 51522830336
	}
	for name, want := range map[string]struct {
		cpus int
		gpus []gpu
	}{
		"phoenix-780m":            {1, []gpu{{1, "gfx1103", 12, 31433977856}}},
		"vangogh-no-cpu-node":     {0, []gpu{{1, "gfx1033", 8, 8589934592}}},
		"vega10-old-kernel":       {1, []gpu{{1, "gfx900", 64, 17163091968}}},
		"three-radeons":           {1, []gpu{{1, "gfx906", 60, 17163091968}, {2, "gfx1102", 28, 8573157376}, {3, "gfx1032", 32, 8573157376}}},
		"assembled-apu-dgpu":      {1, []gpu{{1, "gfx1103", 12, 31433977856}, {2, "gfx1201", 64, 17095983104}}},
		"mi210-xgmi":              {2, run(2, 9, "gfx90a", 104, 0)},
		"assembled-mi300x-mi350x": {1, []gpu{{1, "gfx942", 304, 206141652992}, {2, "gfx950", 256, 309220868096}}},
		"mi300x-cpx":              {2, run(2, 64, "gfx942", 38, 0)},
		"mi308x-cpx":              {2, mi308x},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := ReadSnapshot(topotest.Captured(t, name))
			if err != nil {
				t.Fatal(err)
			}
			sys, err := Discover(s, nil)
			var got []gpu
			for _, g := range sys.GPUs {
				got = append(got, gpu{g.ID, g.Target.String(), g.ComputeUnits, g.VRAM})
			}
			if diff := cmp.Diff(want.gpus, got); diff != "" || err != nil || len(sys.CPUs) != want.cpus {
				t.Errorf("%d CPUs, error %v\n%s", len(sys.CPUs), err, diff)
			}
		})
	}
}
