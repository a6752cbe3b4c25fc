package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/clitest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
)

var update = flag.Bool("update", false, "rewrite testdata/kfdinfo")

type result struct {
	stdout, stderr string
	status         int
}

// runOn runs a command line, which may start with NAME=VALUE words.
func runOn(machine topology.Source, stdin string, words ...string) result {
	i := slices.IndexFunc(words, func(w string) bool { return !strings.Contains(w, "=") })
	var stdout, stderr strings.Builder
	status := process{strings.NewReader(stdin), &stdout, &stderr, topotest.Env(words[:i]...), machine}.run(words[i:])
	return result{stdout.String(), stderr.String(), status}
}

// run runs a command line on a machine without a GPU.
func run(line string) result {
	return runOn(topotest.Machine{Tree: topotest.Tree{}}, "", strings.Fields(line)...)
}

// piped runs a command line on a snapshot.
func piped(snapshot, line string) result {
	return runOn(nil, snapshot, strings.Fields(line+" -topology -")...)
}

func (r result) want(t *testing.T, status int, stdout, stderr string) {
	t.Helper()
	if r.status != status || !regexp.MustCompile(stdout).MatchString(r.stdout) || !regexp.MustCompile(stderr).MatchString(r.stderr) {
		t.Errorf("got status %d, output:\n%.2000s\nerrors:\n%s\nwant %d, %q and %q", r.status, r.stdout, r.stderr, status, stdout, stderr)
	}
}

func TestViews(t *testing.T) {
	const machine = "HIP_VISIBLE_DEVICES=2,0,1,7 HSA_OVERRIDE_GFX_VERSION_3=10.3.0 kfdinfo -sim gfx90a,gfx90a,gfx1034,gfx1103 "
	for file, line := range map[string]string{
		"default.txt":  machine,
		"metrics.prom": "kfdinfo -sim gfx1103,gfx942 -format prometheus",
		"graph.dot":    machine + "-format dot",
		"verbose.txt":  "kfdinfo -sim gfx1201 -v",
		"rocminfo.txt": "kfdinfo -sim gfx942 -format rocminfo",
		"v1.json":      "HIP_VISIBLE_DEVICES=1,x HSA_OVERRIDE_GFX_VERSION_2=10.3.0 kfdinfo -sim gfx1103,gfx1034 -json",
	} {
		run(line).wantSample(t, file)
	}
}

// wantSample compares the output of a good run with a file in testdata/kfdinfo.
func (r result) wantSample(t *testing.T, file string) {
	t.Helper()
	r.want(t, cli.OK, "", "^$")
	if *update {
		if err := os.WriteFile(filepath.Join(testenv.Root(t), "testdata", "kfdinfo", file), []byte(r.stdout), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(string(testenv.Testdata(t, "kfdinfo/"+file)), r.stdout); diff != "" {
		t.Errorf("%s (go test -update rewrites it):\n%s", file, diff)
	}
}

// The values are those that rocminfo printed on a real RX 6400, in its order.
func TestRX6400(t *testing.T) {
	const (
		workgroup = "1024(0x400)||1024(0x400)|1024(0x400)|1024(0x400)|"
		grid      = "4294967295(0xffffffff)||4294967295(0xffffffff)|4294967295(0xffffffff)|4294967295(0xffffffff)|"
		vram      = " GRAINED|4177920(0x3fc000) KB|TRUE|4KB|2048KB|4KB|FALSE|"
		want      = "gfx1034|GPU-XX|AMD Radeon RX 6400|AMD|KERNEL_DISPATCH|BASE_PROFILE|NEAR|128(0x80)|64(0x40)|131072(0x20000)|MULTI|1|GPU|" +
			"|16(0x10) KB|1024(0x400) KB|16384(0x4000) KB|29759(0x743f)|0(0x0)|128(0x80)|2320|20224|1|12|2|1|2|4|FALSE|KERNEL_DISPATCH|" +
			"TRUE|32(0x20)|" + workgroup + "32(0x20)|1024(0x400)|" + grid + "32|129|34|None|" +
			"||GLOBAL; FLAGS: COARSE" + vram + "|GLOBAL; FLAGS: EXTENDED FINE" + vram + "|GROUP|64(0x40) KB|FALSE|0KB|0KB|0KB|FALSE|" +
			"||amdgcn-amd-amdhsa--gfx1034|HSA_MACHINE_MODEL_LARGE|HSA_PROFILE_BASE|NEAR|NEAR|TRUE|" + workgroup + grid + "32"
	)
	var got []string
	for _, f := range rocminfoFields(run("kfdinfo -sim gfx1034 -format rocminfo").stdout) {
		if strings.HasPrefix(f.path, "Agent 2/") && !strings.HasSuffix(f.path, "Memory Properties:") { // newer than that report
			got = append(got, f.value)
		}
	}
	if diff := cmp.Diff(strings.Split(want, "|"), got); diff != "" {
		t.Error(diff)
	}
}

type rocminfoField struct{ path, value, line string }

// rocminfoFields gives each line a path of the labels that it is indented under.
func rocminfoFields(text string) (fields []rocminfoField) {
	row := regexp.MustCompile(`^( *)([xyz] |[^:]*:+|.*)(.*)$`)
	var path []string
	for _, line := range strings.Split(text, "\n") {
		m := row.FindStringSubmatch(line)
		if label := strings.TrimSpace(m[2]); strings.Trim(label, "*=") != "" {
			path = append(path[:min(len(m[1])/2, len(path))], label)
			fields = append(fields, rocminfoField{strings.Join(path, "/"), strings.TrimSpace(m[3]), line})
		}
	}
	return fields
}

func TestEveryProfile(t *testing.T) {
	for _, name := range sim.Profiles() {
		var doc struct {
			Simulated bool
			Agents    []struct {
				Name      string
				Supported bool
			}
		}
		r := run("kfdinfo -json -sim " + name)
		if err := json.Unmarshal([]byte(r.stdout), &doc); err != nil || r.status != cli.OK {
			t.Fatalf("%s: %v, %s", name, err, r.stderr)
		}
		if target, _, _ := strings.Cut(name, "-"); !doc.Simulated || doc.Agents[1].Name != target || !doc.Agents[1].Supported {
			t.Errorf("%s: %+v", name, doc)
		}
	}
}

func TestCommandLines(t *testing.T) {
	const two = " -sim gfx90a,gfx1034"
	for _, c := range []struct {
		line           string
		status         int
		stdout, stderr string
	}{
		{"kfdinfo", 77, "^$", "^kfdinfo: no AMD GPU.*modprobe.*\n$"},
		{"kfdinfo -json", 77, `(?s)"agents": \[\],.*"cause": "no_driver"`, "modprobe"},
		{"kfdinfo -h", 0, "Examples:", "^$"},
		{"kfdinfo -targets" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
		{"HSA_OVERRIDE_GFX_VERSION=10.3.0 kfdinfo -targets" + two, 0, "^gfx1030\n$", "^$"},
		{"HIP_VISIBLE_DEVICES= kfdinfo" + two, 77, `Hidden: node 2 \(gfx1034\)`, `HIP_VISIBLE_DEVICES=""`},
		{"HIP_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=1 kfdinfo -format rocminfo" + two, 0, `(?s)Agent 2 .{0,60}Name: +gfx1034.*Node: +2 `, "^$"},
		{"kfdinfo -ps" + two, 0, "^GPU +TARGET +PID.*\n$", "^$"},
		{"kfdinfo -sim gfx1", 2, "^$", "gfx1100"},
		{"kfdinfo -format xml", 2, "^$", "xml"},
		{"kfdinfo -json -targets", 2, "^$", "-targets"},
		{"kfdinfo -json -format dot", 2, "^$", "only one"},
		{"kfdinfo -topology x" + two, 2, "^$", "only one"},
		{"kfdinfo -topology=", 2, "^$", "-topology is empty"},
		{"kfdinfo gpu.txtar", 2, "^$", "-topology"},
		{"kfdinfo -topology no/such", 1, "^$", "no/such"},
		{"kfdinfo -topology main.go", 1, "^$", "not a KFD topology"},
		{"kfdinfo -save no/such" + two, 1, "^$", "no/such"},

		{"kfdinfo -format prometheus", 77, "^$", "modprobe"},
		{"kfdinfo -watch", 77, "^$", "modprobe"},
		{"kfdinfo -watch -json", 2, "^$", "-watch does not go with -json"},
		{"kfdinfo -watch 2s", 2, "^$", "after -interval"},
		{"kfdinfo -watch -interval 0", 2, "^$", "at least 10ms"},
		{"kfdinfo -count 3", 2, "^$", "-count needs -watch"},
		{"kfdinfo -link x -v", 2, "^$", "no other flag"},

		{"/bin/rocminfo", 1, "NOT loaded", "modprobe"},
		{"ROCR_VISIBLE_DEVICES= rocminfo" + two, 0, `\*\*\* Done`, "ROCR_VISIBLE_DEVICES"},
		{"rocm_agent_enumerator", 0, "^$", "^$"},
		{"HIP_VISIBLE_DEVICES= rocm_agent_enumerator -t GPU" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
		{"HSA_OVERRIDE_GFX_VERSION=10.3.0 rocm_agent_enumerator" + two, 0, "^gfx90a\ngfx1030\n$", "^$"},
		{"rocm_agent_enumerator -name" + two, 0, `^gfx90a:sramecc\+:xnack-\ngfx1034\n$`, "^$"},
		{"HSA_XNACK=1 rocm_agent_enumerator -name" + two, 0, `^gfx90a:sramecc\+:xnack-\n`, "^$"}, // the gfx10 GPU forbids it
		{"HSA_XNACK=1 rocm_agent_enumerator -name -sim gfx90a", 0, `^gfx90a:sramecc\+:xnack\+\n$`, "^$"},
		{"rocminfo --unknown word" + two, 0, `\*\*\* Done`, "^$"},
		{"rocm_agent_enumerator --type gpu -t" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
		{"rocm_agent_enumerator -h", 0, "^Usage: rocm_agent_enumerator", "^$"},
		{"offload-arch", 1, "^$", "no AMD GPU"},
		{"offload-arch --only=nvptx" + two, 1, "^$", "only AMD"},
		{"offload-arch gfx906 -v", 0, "^gfx906 VEGA20 1002:66A0 amdgcn-amd-amdhsa\n$", "^$"},
		{"offload-arch -t sienna_cichlid", 0, "^gfx1030 amdgcn-amd-amdhsa\n$", "^$"},
		{"offload-arch -m gfx942 -n", 0, "^gfx942 gfx942 unknown\n$", "^$"},
		{"offload-arch gfx9999", 1, "^$", `"gfx9999" is neither`},
		{"offload-arch gfx906 gfx908", 2, "^$", "one name"},
		{"offload-arch gfx906 -c", 1, "^$", "does not go with"},
		{"offload-arch -f=" + two, 2, "^$", "-f is empty"},
		{"offload-arch -f nowhere", 1, "^$", "nowhere"},
		{"offload-arch -f main.go", 1, "^$", "main.go"},
		{"offload-arch -a -m -sim gfx1100,gfx942", 0, "^gfx1100 PLUM_BONITO\ngfx942 gfx942\n$", "^$"},
		{"x86_64-linux-gnu-offload-arch-22.exe" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
		{"amdgpu-arch19" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
		{"offload-arch -c" + two, 0, `^gfx90a:sramecc\+:xnack-\n$`, "^$"},
		{"offload-arch -n -t" + two, 0, "^gfx90a 1002:740F amdgcn-amd-amdhsa\n$", "^$"},
		{"offload-arch -v" + two, 0, `^gfx90a ALDEBARAN 1002:740F amdgcn-amd-amdhsa\ngfx1034 .*\n$`, "^$"},
		{"amdgpu-offload-arch", 1, "^$", "no AMD GPU"},
		{"amdgpu-offload-arch -a" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
		{"ROCR_VISIBLE_DEVICES=1 amdgpu-offload-arch" + two, 0, "^gfx1034\n$", "^$"},
		{"ROCR_VISIBLE_DEVICES= amdgpu-offload-arch" + two, 1, "^$", "ROCR_VISIBLE_DEVICES"},
		{"mygpu -d gfx900" + two, 0, "^gfx90a\n$", "^$"},
		{"mygpu -d gfx900", 0, "^gfx900\n$", "^$"},
		{"mygpu", 1, "^unknown\n$", "no AMD GPU"},
		{"mygpu -n ignored" + two, 0, "^90a\n$", "^$"},
		{"ROCR_VISIBLE_DEVICES=1 mygpu" + two, 0, "^gfx1034\n$", "^$"},
		{"mymcpu" + two, 0, "^ALDEBARAN\n$", "^$"},
		{"mymcpu -d vega", 0, "^vega\n$", "^$"},
		{"myarchgpu" + two, 0, "^amdgcn-gfx90a\n$", "^$"},
		{"myarchgpu -d gfx900", 0, "^amdgcn-gfx900\n$", "^$"},
		{"myarchgpu", 1, "^unknown-unknown\n$", "no AMD GPU"},
		{"amdgpu-arch", 1, "^$", "no AMD GPU"},
		{"HSA_OVERRIDE_GFX_VERSION=10.3.0 amdgpu-arch-22 --only=amdgpu" + two, 0, "^gfx90a\ngfx1034\n$", "^$"},
	} {
		t.Run(c.line, func(t *testing.T) { run(c.line).want(t, c.status, c.stdout, c.stderr) })
	}
	list := topotest.File(t, "# ours\ngfx906\ngfx90a:xnack-\n")
	runOn(topotest.Machine{}, "", "ROCM_TARGET_LST="+list, "rocm_agent_enumerator").want(t, 0, "^gfx906\ngfx90a\n$", "^$")
}

// spy notes what is asked of a driver, and can refuse to open anything.
type spy struct {
	ioctl.Driver
	refuse error
	calls  []string
}

func (s *spy) Open(path string) (int, error) {
	if s.calls = append(s.calls, path); s.refuse != nil {
		return -1, s.refuse
	}
	return s.Driver.Open(path)
}

func (s *spy) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	s.calls = append(s.calls, req.String())
	return s.Driver.Ioctl(fd, req, arg)
}

func newSpy(t *testing.T, refuse error) *spy {
	d, err := sim.New("gfx1100")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return &spy{Driver: d, refuse: refuse}
}

func TestNoGPUIsWoken(t *testing.T) {
	queries := []string{"/dev/kfd", ioctl.AMDKFD_IOC_GET_VERSION.String(), ioctl.AMDKFD_IOC_SET_XNACK_MODE.String()}
	for flag, want := range map[string][]string{"-v": queries, "-json": queries, "-format=rocminfo": queries, "-targets": nil, "-ps": nil, "-format=prometheus": nil} {
		d := newSpy(t, nil)
		runOn(d, "", "kfdinfo", flag).want(t, 0, "", "^$")
		if diff := cmp.Diff(want, d.calls); diff != "" {
			t.Errorf("%s:\n%s", flag, diff)
		}
	}
}

func TestListsGPUsThatItMayNotOpen(t *testing.T) {
	for errno, advice := range map[syscall.Errno]string{syscall.EACCES: "group", syscall.EPERM: "cgroup", syscall.ENOENT: "--device /dev/kfd"} {
		runOn(newSpy(t, errno), "", "kfdinfo").want(t, 77, "RX 7900 XTX", "open /dev/kfd: .*"+advice)
		runOn(newSpy(t, errno), "", "kfdinfo", "-save", "-").want(t, 0, "When it was saved: open /dev/kfd: .*"+advice, "^$")
		runOn(newSpy(t, errno), "", "kfdinfo", "-targets").want(t, 0, "^gfx1100\n$", "^$")
	}
}

func TestSaveAndReadBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gpu.txtar")
	direct := runOn(nil, "", "HIP_VISIBLE_DEVICES=0", "kfdinfo", "-sim", "gfx1034,gfx1103", "-format", "rocminfo", "-save", path)
	if diff := cmp.Diff(direct.stdout, runOn(nil, "", "kfdinfo", "-topology", path, "-format", "rocminfo").stdout); diff != "" {
		t.Error(diff)
	}
	piped(run("kfdinfo -save -").stdout, "kfdinfo").want(t, 77, "^$", "modprobe")
}

func TestDamageFailsEveryViewButCostsNoOtherGPU(t *testing.T) {
	for file, text := range map[string]string{"nodes/1/properties": "simd_count 6 4\n", "nodes/1/caches/7/properties": "size ten\n"} {
		tree := topotest.New(110000, 120001)
		tree[file] = text
		for _, view := range []string{"", "-v", "-json", "-targets", "-format dot", "-format rocminfo", "-format prometheus", "-watch"} {
			piped(tree.Text(), "kfdinfo "+view).want(t, 1, "gfx1201", `^kfdinfo: standard input:\d+: `+file+":1: .*\n$")
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const hostile = "\x1b]0;x\a\x9b2J\"]; evil [label=\"\\"
	tree := topotest.New(110000)
	maps.Copy(tree, topotest.Tree{
		"snapshot": "version 1\n", "end": "", "nodes/1/name": hostile, "host/dev/kfd": "", "host/dev/dri/renderD128": "",
		"host/sys/class/drm/renderD128/device/product_name": hostile, "host/proc/cpuinfo": "model name : " + hostile,
		"host/proc/sys/kernel/osrelease": hostile, "host/sys/module/amdgpu/version": hostile,
	})
	for _, view := range []string{"", "-v", "-json", "-format dot", "-format rocminfo", "-format prometheus", "-watch -count 1"} {
		r := piped(tree.Text(), "HIP_VISIBLE_DEVICES=0,\x1b[2J kfdinfo "+view)
		r.want(t, 0, `^[ -~\t\n]*evil[ -~\t\n]*$`, "^$")
		quoted := regexp.MustCompile(`"(\\.|[^"\\])*"`)
		if view == "-format dot" && strings.Contains(quoted.ReplaceAllString(r.stdout, ""), "evil") {
			t.Errorf("a name left its quotes:\n%s", r.stdout)
		}
	}
}

func TestProcesses(t *testing.T) {
	const proc = "sys/class/kfd/kfd/proc/"
	m := topotest.Machine{Tree: topotest.New(110000, 90010, 90010), Root: topotest.Tree{
		"dev/dri/renderD128": "", "dev/dri/renderD129": "", "proc/900/comm": "train\x1b\n",
		proc + "900/vram_4001": "0\n", proc + "900/vram_4002": "3221225472\n", proc + "900/vram_4003": "4096\n",
		proc + "900/queues/0/gpuid": "4002", proc + "900/queues/0/type": "0",
		proc + "900/queues/1/gpuid": "4002", proc + "900/queues/1/type": "4",
		proc + "900/queues/2/gpuid": "4002", // being destroyed
		proc + "1000/vram_4001":     "2097152\n",
		proc + "77/vram_4001":       "0\n",
	}}
	runOn(m, "", "kfdinfo", "-ps").want(t, 0, `^GPU.*\n0 +gfx1100 +1000 +\? +2 MiB +0 +0\n1 +gfx90a +900 +train\? +3.0 GiB +1 +1\n$`, "^$")
	runOn(m, "", "kfdinfo", "-ps", "-json").wantSample(t, "processes-v1.json")
	piped(m.Tree.Text(), "kfdinfo -ps").want(t, 1, "^$", "running Linux machine")
}

// onFreeBSD is a machine whose driver is FreeBSD's.
type onFreeBSD struct {
	ioctl.Driver
	machine topotest.Machine
}

func (m onFreeBSD) Topology() fs.FS                { return m.machine.Topology() }
func (m onFreeBSD) Host() fs.FS                    { return m.machine.Host() }
func (onFreeBSD) Capabilities() ioctl.Capabilities { return ioctl.Capabilities{Name: "FreeBSD amdkfd"} }

func TestProcessesOnFreeBSD(t *testing.T) {
	const proc = "sys/class/kfd/kfd/proc/"
	m := onFreeBSD{machine: topotest.Machine{Tree: topotest.New(110003), Root: topotest.Tree{
		"dev/dri/renderD128": "", "proc/100900/comm": "vecadd\n", "proc/100900/status": "Tgid:\t41\n",
		proc + "100900/vram_4001": "2097152\n", proc + "100200/vram_4001": "0\n", proc + "100200/queues/0/size": "",
	}}}
	runOn(m, "", "kfdinfo", "-ps").want(t, 0, `OTHER QUEUES +THREAD\n0 +gfx1103 +- +\(gone\) +0 B +0 +0 +1 +100200\n0 +gfx1103 +41 +vecadd +2 MiB +0 +0 +0 +100900\n$`, "^$")
	runOn(m, "", "kfdinfo", "-ps", "-json").want(t, 0, `(?s)"pid": 0,.*"thread": 100200,\s*"other_queues": 1.*"pid": 41`, "^$")
}

// partitioned returns cards of eight partitions. Each node has a link to every
// card of its group of eight.
func partitioned(nodes int) topotest.Tree {
	tree := topotest.New(slices.Repeat([]int{90402}, nodes)...)
	for i := range nodes {
		tree.Set(i+1, "location_id", (i/8+1)<<8|i%8).Set(i+1, "domain", 0)
		for peer := i &^ 63; peer < min(i|63, nodes); peer += 8 {
			tree.Link("io_links", i+1, peer+1, 11, 41, 64000)
		}
	}
	return tree
}

func TestPartitionsStayReadable(t *testing.T) {
	r := piped(partitioned(64).Text(), "kfdinfo")
	r.want(t, 0, `\n8-15 +xGMI/1/64 +\. +xGMI/1/64`, "^$")
	if lines := strings.Split(r.stdout, "\n"); len(lines) > 80 || slices.ContainsFunc(lines, func(l string) bool { return len(l) > 100 }) {
		t.Errorf("more than 80 lines or 100 columns:\n%s", r.stdout)
	}
	piped(partitioned(64).Text(), "ROCR_VISIBLE_DEVICES=9 kfdinfo").want(t, 0, `\nHidden: nodes 1-9,11-64 \(gfx942\): .*\n$`, "^$")
	piped(partitioned(192).Text(), "kfdinfo").want(t, 0, `\n184-191 +xGMI/1/64 to 7 cards\n$`, "^$")
}

func TestFullOutput(t *testing.T) {
	simulated := []string{"-sim", "gfx1100,gfx1100"}
	for name, lists := range map[string][][]string{
		"kfdinfo":               {simulated, append(simulated, "-json"), append(simulated, "-save", "-"), append(simulated, "-watch", "-count", "1")},
		"rocminfo":              {simulated},
		"rocm_agent_enumerator": {simulated, append(simulated, "-name")},
		"amdgpu-arch":           {simulated},
		"offload-arch":          {simulated, append(simulated, "-c")},
		"mygpu":                 {simulated},
	} {
		clitest.CheckFullOutput(t, func(args []string, stdout, stderr io.Writer) int {
			return process{nil, stdout, stderr, topotest.Env(), nil}.run(append([]string{name}, args...))
		}, lists...)
	}
}

// BenchmarkNodes shows how time grows: ns/node should stay level.
func BenchmarkNodes(b *testing.B) {
	for _, view := range []string{"-format=text", "-v", "-json", "-format=rocminfo", "-format=dot"} {
		for _, nodes := range []int{64, 640, 6400} {
			text := partitioned(nodes).Text()
			b.Run(fmt.Sprintf("%s/%d", view, nodes), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					p := process{strings.NewReader(text), io.Discard, os.Stderr, topotest.Env(), nil}
					if status := p.run([]string{"kfdinfo", view, "-topology", "-"}); status != cli.OK {
						b.Fatal(status)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*nodes), "ns/node")
			})
		}
	}
}

func TestManual(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs/reference/kfdinfo.md"))
	if err != nil {
		t.Fatal(err)
	}
	var keys []string
	for _, m := range regexp.MustCompile(`(?m)^ {2,6}"(\w+)":`).FindAllStringSubmatch(string(testenv.Testdata(t, "kfdinfo/v1.json")), -1) {
		keys = append(keys, m[1])
	}
	for _, usage := range usages(t, run("kfdinfo -json -sim gfx1100").stdout) {
		keys = slices.AppendSeq(keys, maps.Keys(usage))
	}
	variants := slices.DeleteFunc(sim.Profiles(), func(name string) bool { return !strings.Contains(name, "-") })
	for _, word := range append(keys, variants...) {
		if !strings.Contains(string(text), "`"+word+"`") {
			t.Errorf("docs/reference/kfdinfo.md does not describe %s", word)
		}
	}
}
