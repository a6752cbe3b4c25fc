//go:build oracle

package tensile

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

// targets has those of our targets for which rocBLAS 5.5.1 has assembly.
var targets = []struct {
	name    string
	kernels int
}{
	{"gfx1030", 4551},
	{"gfx1100", 4844},
	{"gfx90a", 14075},
	{"gfx1101", 3642},
	{"gfx1102", 2120},
	{"gfx900", 2239},
	{"gfx906", 5102},
	{"gfx908", 9420},
}

// oldTargets are those of them that ROCm has dropped.
var oldTargets = []string{"gfx900", "gfx906", "gfx908"}

var only = flag.String("kernels", "", "run just the kernels whose names contain this")

// sampleSize returns how many kernels of each kind a target's sample has.
func sampleSize(target string) int {
	if slices.Contains(oldTargets, target) {
		return 3
	}
	return 12
}

func TestOracleTensileProducts(t *testing.T) {
	t.Setenv("GOKFD_GUARD", "1") // so that any access past a matrix faults
	catalog := readCatalog(t)
	for _, target := range targets {
		t.Run(target.name, func(t *testing.T) {
			code, err := os.ReadFile(suite.Path(t, libraryDir+"TensileLibrary_"+target.name+".co"))
			simtest.Must(t, err)
			object, err := loader.Parse(code)
			simtest.Must(t, err)
			if len(object.Kernels) != target.kernels {
				t.Fatalf("the library has %d kernels, want %d", len(object.Kernels), target.kernels)
			}
			g := &gpu{profile: target.name, code: code}
			defer func() { simtest.Must(t, g.close()) }()

			kinds := byKind(object.Kernels)
			var total suite.Report
			for _, kind := range slices.Sorted(maps.Keys(kinds)) {
				t.Run(kind, func(t *testing.T) {
					names := kinds[kind]
					if !suite.Whole(t) {
						names = suite.Spread(names, sampleSize(target.name))
					}
					report := g.tryAll(t, catalog, names)
					report.Check(t, len(names))
					total.Merge(report)
				})
			}
			t.Log("in all:", total)
		})
	}
}

// kindOf finds the part of a kernel's name that gives its types, such as "HHS_BH".
var kindOf = regexp.MustCompile(`^(?:Cijk_A[a-zC]+_B[a-zC]+_)?(.*?)_MT`)

func byKind(kernels []loader.Kernel) map[string][]string {
	kinds := make(map[string][]string)
	for _, k := range kernels {
		if strings.Contains(k.Name, *only) {
			kind := kindOf.FindStringSubmatch(k.Name)[1]
			kinds[kind] = append(kinds[kind], k.Name)
		}
	}
	return kinds
}

// A gpu is a simulated device with a library loaded. It is opened on first use,
// and again after a fault.
type gpu struct {
	profile string
	code    []byte

	config  sim.Config
	driver  *sim.Driver
	runtime *hsa.Runtime
	device  *hsa.Device
	module  *hsa.Module
	stream  *hsa.Stream
}

func (g *gpu) open(t *testing.T) {
	var err error
	g.config.Sanitize = os.Getenv("GOKFD_TEST_SANITIZE") == "1"
	g.driver, err = g.config.New(g.profile)
	simtest.Must(t, err)
	g.runtime, err = hsa.Open(hsa.WithDriver(g.driver))
	simtest.Must(t, err)
	g.device, err = g.runtime.DefaultDevice()
	simtest.Must(t, err)
	g.module, err = g.device.Load(g.code)
	simtest.Must(t, err)
	g.stream, err = g.device.NewStream()
	simtest.Must(t, err)
}

// close returns the simulator's objections too.
func (g *gpu) close() error {
	if g.runtime == nil {
		return nil
	}
	err := errors.Join(g.runtime.Close(), g.driver.Close())
	for _, v := range g.driver.Violations() {
		err = errors.Join(err, fmt.Errorf("the simulator objects: %v", v))
	}
	g.runtime = nil
	return err
}

func (g *gpu) tryAll(t *testing.T, c catalog, names []string) (report suite.Report) {
	start := suite.OwnCPUTime()
	for _, name := range names {
		s, err := c.solution(name)
		simtest.Must(t, err)
		p := newProblem(s)
		if err := g.try(t, p); err != nil {
			report.Add(name, suite.Failed, fmt.Sprintf("%v: %v", p, err))
		} else {
			report.Add(name, suite.Passed, "")
		}
	}
	report.CPU = suite.OwnCPUTime() - start
	return report
}

func (g *gpu) try(t *testing.T, p *problem) error {
	// The f64 kernels zero registers by loading from far beyond the LDS, and some
	// with fractional loads mask lanes by storing there. That is defined on
	// hardware, and by default the simulator calls it a mistake.
	masksStores := strings.Contains(p.Name, "_FL1_") && (strings.Contains(p.Name, "_MT128x80x16_") || slices.Contains(oldTargets, g.profile))
	hardwareOnly := p.ProblemType.AType == "Double" || masksStores
	if g.config.HardwareOnly != hardwareOnly {
		simtest.Must(t, g.close())
		g.config.HardwareOnly = hardwareOnly
	}
	if g.runtime == nil {
		g.open(t)
	}
	result, err := g.run(t.Context(), p)
	if err != nil || len(g.driver.Violations()) > 0 {
		return errors.Join(err, g.close())
	}
	return p.check(result)
}
