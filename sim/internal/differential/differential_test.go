//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

var (
	printFacts  = flag.Bool("facts", false, "print every fact of both runtimes")
	wholeMatrix = flag.Bool("matrix", false, "run the corpus at -O0 and in wave64 too")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A comparison runs jobs through both runtimes.
type comparison struct {
	interpreter string
	allowed     table
}

func newComparison(t *testing.T) *comparison {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs/contributing/differential.md"))
	must(t, err)
	allowed, err := parseTable(string(page))
	must(t, err)
	return &comparison{rocmtest.Build(t, "testdata/rocm/interpreter.c"), allowed}
}

// unlisted runs a job on the GPUs of a list of profiles, and returns the
// differences that the table lacks.
func (c *comparison) unlisted(t *testing.T, gpus string, j job) []difference {
	hip := observe(t, "HIP", gpus, j, func(cfg machine.Config) (runtime, simhook.Control) { return startHIP(t, cfg, c.interpreter) })
	gokfd := observe(t, "gokfd", gpus, j, func(cfg machine.Config) (runtime, simhook.Control) { return startGokfd(t, cfg) })
	list := differences(hip, gokfd)
	t.Logf("%d facts of HIP's, %d differences", len(hip), len(list))
	list = slices.DeleteFunc(list, c.allowed.allows)
	for _, trait := range traits(t, gpus) {
		list = slices.DeleteFunc(list, func(d difference) bool {
			return c.allowed.allows(difference{trait + ": " + d.fact, d.hip, d.gokfd})
		})
	}
	return list
}

// traits returns the words with which a row of the table starts if it holds only for
// GPUs like the first of these.
func traits(t *testing.T, gpus string) (list []string) {
	const debugFirmware = 1 << 29
	desc, err := profile.Build(profile.Options{}, strings.Split(gpus, ",")...)
	must(t, err)
	g := desc.GPUs[0]
	if strings.HasPrefix(g.Target, "gfx90") && g.Target != "gfx90a" {
		list = append(list, "early gfx9")
	}
	if g.Properties["capability"]&debugFirmware == 0 {
		list = append(list, "old firmware")
	}
	return append(list, g.Target)
}

func observe(t *testing.T, who, gpus string, j job, start func(machine.Config) (runtime, simhook.Control)) facts {
	desc, err := profile.Build(profile.Options{}, strings.Split(gpus, ",")...)
	must(t, err)
	r := &run{t: t, witness: newWitness(desc.GPUs), devices: len(desc.GPUs)}
	r.rt, r.machine = start(machine.Config{
		Description: desc, Minor: desc.Minor, Early: desc.Early, Observer: r.witness.observer(),
		OnViolation: func(v machine.Violation) { t.Errorf("%s: violation %s: %s", who, v.Name, v.Detail) },
		OnMessage:   func(line string) { t.Logf("%s: kernel log: %s", who, line) },
	})
	j(r)
	r.settle()
	f := r.witness.facts()
	r.rt.close()
	if *printFacts {
		for _, name := range slices.Sorted(maps.Keys(f)) {
			t.Logf("%s: %s = %s", who, name, f[name])
		}
	}
	return f
}

func kernels(t *testing.T, gpus string) []byte {
	first, _, _ := strings.Cut(gpus, ",")
	code, err := os.ReadFile(rocmtest.Compile(t, first, "testdata/rocm/kernels.hip"))
	must(t, err)
	return code
}

func TestOracleDifferential(t *testing.T) {
	c := newComparison(t)
	var planned, finished atomic.Int32
	t.Cleanup(func() {
		if finished.Load() == planned.Load() && !t.Failed() { // and not a choice made with -run
			for _, pattern := range c.allowed.stale() {
				t.Errorf("a listed difference no longer occurs: %s", pattern)
			}
		}
	})
	test := func(name, gpus string, j func(t *testing.T) job) {
		planned.Add(1)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, d := range c.unlisted(t, gpus, j(t)) {
				t.Errorf("%s\n\tHIP:   %s\n\tgokfd: %s", d.fact, d.hip, d.gokfd)
			}
			finished.Add(1)
		})
	}

	for _, p := range simtest.Profiles() {
		if rocmtest.Knows(p) {
			test(p, p, func(t *testing.T) job { return oneGPU(kernels(t, p)) })
		}
	}
	for _, b := range corpus.Matrix() {
		if p, ok := rocmtest.Profile(b.Target); ok && (*wholeMatrix || b.Level == "O3" && !b.Wave64) {
			test("corpus-"+b.String(), p, func(t *testing.T) job { return corpusJob(corpusSuite(t, b)) })
		}
	}
	for _, pair := range []struct {
		profile string
		peers   bool
	}{{"gfx906", true}, {"gfx908", true}, {"gfx90a", true}, {"gfx942", true}, {"gfx1100", true}, {"gfx1100-smallbar", false}} {
		gpus := pair.profile + "," + pair.profile
		test("two-"+pair.profile, gpus, func(t *testing.T) job { return twoGPUs(kernels(t, gpus), pair.peers) })
	}
}

// TestOracleComparisonCanFail gives gokfd a job that differs from HIP's in ways
// that leave no trace in the results.
func TestOracleComparisonCanFail(t *testing.T) {
	c, code := newComparison(t), kernels(t, "gfx1100")
	got := c.unlisted(t, "gfx1100", func(r *run) {
		r.open(code)
		a, b := r.alloc("a", 0, size, false), r.alloc("b", 0, size, false)
		l := add(a, a, b)
		if _, ours := r.rt.(*gokfd); ours {
			l = add(a, b, a)
			l.lds = 16
		}
		r.launch(0, l)
	})
	want := []difference{
		{"launch 1 of vec_add: argument 1", "a", "b"},
		{"launch 1 of vec_add: argument 2", "b", "a"},
		{"launch 1 of vec_add: packet group_segment_size", "0", "0x10"},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(difference{})); diff != "" {
		t.Errorf("unlisted differences (-want +got):\n%s", diff)
	}
	if stale := c.allowed.stale(); !slices.Contains(stale, "`0x130005` in the row of `SDMA fence header`") {
		t.Errorf("a row that only gfx12 needs is not among the stale ones: %q", stale)
	}
}
