//go:build oracle

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

// A bench runs kfdinfo and AMD's tools under kfdsim.
type bench struct {
	rocmtest.KFDSim
	kfdinfo, rocminfo string
}

// newBench uses the rocminfo that $GOKFD_ROCMINFO names, or else the PATH's.
func newBench(t testing.TB) bench {
	return bench{
		rocmtest.New(t), filepath.Join(rocmtest.Commands(t, "kfdinfo"), "kfdinfo"),
		testenv.Program(t, cmp.Or(os.Getenv("GOKFD_ROCMINFO"), "rocminfo")),
	}
}

// output returns what a program prints, which must exit with 0 or for want of a GPU.
func (b bench) output(t testing.TB, flags, env []string, args ...string) string {
	t.Helper()
	env = append([]string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin"}, env...) // rocminfo 5 runs lsmod
	r := b.Try(t, rocmtest.Command{Flags: flags, Env: env, Args: args})
	if r.Status != 0 && r.Status != 77 || len(r.Violations) > 0 {
		t.Fatalf("%q: exit status %d\n%s", args, r.Status, r.Stderr)
	}
	return string(r.Stdout)
}

// agree checks that kfdinfo prints each line of rocminfo's, to the byte and in
// its order, and no other agent.
func (b bench) agree(t *testing.T, flags, env []string) {
	t.Helper()
	theirs := b.output(t, flags, env, b.rocminfo)
	ours := b.output(t, flags, env, b.kfdinfo, "-format", "rocminfo")
	const agent = "\nAgent "
	if n := strings.Count(theirs, agent); n == 0 || n != strings.Count(ours, agent) {
		t.Fatalf("rocminfo lists %d agents, and kfdinfo %d", n, strings.Count(ours, agent))
	}
	rest, cpuName := rocminfoFields(ours), ""
	for _, want := range rocminfoFields(theirs)[1:] { // the first line is coloured
		i := slices.IndexFunc(rest, func(f rocminfoField) bool { return f.path == want.path })
		if i < 0 {
			t.Fatalf("kfdinfo lacks %s", want.path)
		}
		// rocminfo 5 has no name for this kind of pool, and prints none.
		unnamed := want.value == "GLOBAL; FLAGS:" && rest[i].value == "GLOBAL; FLAGS: EXTENDED FINE GRAINED"
		// libdrm gives the CPU's name to an APU that its list lacks.
		borrowed := strings.HasSuffix(want.path, "/Marketing Name:") && !strings.HasPrefix(want.path, "Agent 1/") && want.value == cpuName
		if want.path == "Agent 1/Marketing Name:" {
			cpuName = want.value
		}
		if rest[i].line != want.line && !unnamed && !borrowed {
			t.Errorf("%s\nrocminfo: %q\n kfdinfo: %q", want.path, want.line, rest[i].line)
		}
		rest = rest[i+1:]
	}
}

func TestOracleRocminfo(t *testing.T) {
	b := newBench(t)
	for _, gpus := range append(slices.DeleteFunc(simtest.Profiles(), func(p string) bool { return !rocmtest.Knows(p) }), "gfx90a,gfx90a,gfx1103") {
		t.Run(gpus, func(t *testing.T) { b.agree(t, []string{"-gpu", gpus}, nil) })
	}
	for _, c := range []struct{ gpus, env string }{
		{"gfx1034,gfx1030", "HSA_OVERRIDE_GFX_VERSION=10.3.1"},
		{"gfx1034,gfx1030", "HSA_OVERRIDE_GFX_VERSION=10.3.1 HSA_OVERRIDE_GFX_VERSION_2=10.3.2 ROCR_VISIBLE_DEVICES=1,0"},
		{"gfx1034", "HSA_OVERRIDE_GFX_VERSION=010.+3.0"},
		{"gfx1034", "HSA_OVERRIDE_GFX_VERSION=0.0.0"},
		{"gfx1034", "HSA_OVERRIDE_GFX_VERSION=10.9.9"},
		{"gfx942", "HSA_XNACK=1"},
		{"gfx1100", "HSA_FORCE_FINE_GRAIN_PCIE=1"},
	} {
		t.Run(c.env, func(t *testing.T) { b.agree(t, []string{"-gpu", c.gpus}, strings.Fields(c.env)) })
	}
}

// gpus returns a field of each GPU that kfdinfo shows.
func (b bench) gpus(t *testing.T, flags, env []string, field string) (values []string) {
	t.Helper()
	var doc struct{ Agents []map[string]any }
	if err := json.Unmarshal([]byte(b.output(t, flags, env, b.kfdinfo, "-json")), &doc); err != nil {
		t.Fatal(err)
	}
	for _, a := range doc.Agents {
		if a["type"] == "GPU" {
			values = append(values, fmt.Sprint(a[field]))
		}
	}
	return values
}

func TestOracleFilters(t *testing.T) {
	b, hip := newBench(t), rocmtest.Build(t, "testdata/kfdinfo/hip_devices.c")
	check := func(flags, all []string, c topotest.FilterCase) {
		t.Run(strings.Join(c.Env, " "), func(t *testing.T) {
			var want []string
			for _, i := range c.Want {
				want = append(want, all[i])
			}
			theirs, ours := strings.Fields(b.output(t, flags, c.Env, hip)), b.gpus(t, flags, c.Env, "pci")
			if !slices.Equal(theirs, want) || !slices.Equal(ours, want) {
				t.Errorf("HIP shows %v and kfdinfo %v; want %v", theirs, ours, want)
			}
			b.agree(t, flags, c.Env)
		})
	}
	const machine = "gfx1102,gfx1100,gfx1100,gfx1101,gfx1034"
	flags := []string{"-gpu", strings.TrimPrefix(machine, "gfx1102,")}
	all := b.gpus(t, flags, nil, "pci")
	for _, c := range topotest.FilterCases([4]string(b.gpus(t, flags, nil, "uuid"))) {
		check(flags, all, c)
	}

	// A GPU that nobody knows takes up an index of ROCr's, and none of HIP's.
	snapshot := strings.Replace(run("kfdinfo -save - -sim "+machine).stdout, "gfx_target_version 110002", "gfx_target_version 110009", 1)
	flags = []string{"-topology", topotest.File(t, snapshot)}
	all = b.gpus(t, flags, nil, "pci")
	check(flags, all, topotest.FilterCase{Env: []string{"ROCR_VISIBLE_DEVICES=0,1,3"}, Want: []int{0, 2}})
	check(flags, all, topotest.FilterCase{Env: []string{"HIP_VISIBLE_DEVICES=0,3"}, Want: []int{0, 3}})
}

func TestOracleAmdgpuArch(t *testing.T) {
	b := newBench(t)
	b.actsAs(t, "amdgpu-arch-22")
	b.actsAs(t, "offload-arch-22")
}

func (b bench) actsAs(t *testing.T, name string) {
	theirs, link := testenv.Program(t, name), filepath.Join(t.TempDir(), name)
	if err := os.Symlink(b.kfdinfo, link); err != nil {
		t.Fatal(err)
	}
	flags := []string{"-gpu", "gfx950,gfx90a,gfx1034"}
	for _, env := range [][]string{nil, {"ROCR_VISIBLE_DEVICES=1", "HIP_VISIBLE_DEVICES=", "HSA_OVERRIDE_GFX_VERSION=10.3.0"}} {
		if want, got := b.output(t, flags, env, theirs), b.output(t, flags, env, link); got != want || got == "" {
			t.Errorf("%q: LLVM's %s prints %q, and ours %q", env, name, want, got)
		}
	}
}

func TestOracleProcesses(t *testing.T) {
	b, holder := newBench(t), rocmtest.Build(t, "testdata/kfdinfo/hip_holder.c")
	out := b.output(t, []string{"-gpu", "gfx1034,gfx1100"}, []string{"KFDINFO=" + b.kfdinfo}, holder, `"$KFDINFO" -ps -json`)
	pid, text, _ := strings.Cut(out, "\n")
	var doc struct {
		Processes []struct {
			GPU, PID int
			VRAM     uint64 `json:"vram_bytes"`
			Queues   int    `json:"compute_queues"`
		}
	}
	if err := json.Unmarshal([]byte(text), &doc); err != nil || len(doc.Processes) == 0 {
		t.Fatal(err, out)
	}
	if p := doc.Processes[len(doc.Processes)-1]; p.GPU != 1 || fmt.Sprint(p.PID) != pid || p.VRAM>>30 != 1 || p.Queues == 0 {
		t.Errorf("want process %s on GPU 1, with 1 GiB and a queue; got\n%s", pid, text)
	}
}

// BenchmarkAgainstRocminfo times both programs from start to exit, in turns,
// within one run of kfdsim, and reports the medians.
func BenchmarkAgainstRocminfo(b *testing.B) {
	tools := newBench(b)
	self, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	for _, names := range [][]string{{"gfx1100"}, slices.Repeat([]string{"gfx942"}, 8)} {
		gpus := strings.Join(names, ",")
		for _, format := range []string{"text", "json", "rocminfo"} {
			b.Run(fmt.Sprintf("%dx%s/%s", len(names), names[0], format), func(b *testing.B) {
				var theirs, ours float64
				for b.Loop() {
					out := tools.output(b, []string{"-gpu", gpus}, []string{raceVariable + "=1"}, self, tools.rocminfo, tools.kfdinfo, "-format", format)
					if _, err := fmt.Sscan(out, &theirs, &ours); err != nil {
						b.Fatal(err, out)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(theirs, "rocminfo-ms")
				b.ReportMetric(ours, "kfdinfo-ms")
				b.ReportMetric(ours/theirs, "ratio")
			})
		}
	}
}

// With raceVariable set, the test binary is the benchmark's stopwatch. Its first
// argument is one command, and the rest are the other.
const raceVariable = "KFDINFO_TEST_RACE"

func init() {
	if os.Getenv(raceVariable) != "" {
		race()
		os.Exit(0)
	}
}

func race() {
	const rounds = 21
	var times [2][rounds]float64
	for round := range rounds {
		for i, args := range [][]string{os.Args[1:2], os.Args[2:]} {
			start := time.Now()
			if _, err := exec.Command(args[0], args[1:]...).Output(); err != nil {
				fmt.Fprintln(os.Stderr, args, err)
				os.Exit(1)
			}
			times[i][round] = time.Since(start).Seconds() * 1000
		}
	}
	for _, t := range times {
		fmt.Println(slices.Sorted(slices.Values(t[:]))[rounds/2])
	}
}
