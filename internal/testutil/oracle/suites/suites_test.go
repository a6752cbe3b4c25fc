//go:build oracle

package suites

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
)

const programs = "/usr/libexec/rocm/"

// Debian builds its libraries for these. ROCm itself has dropped the old ones. On gfx90c,
// Debian's HIP runs the code for gfx900.
var (
	currentGPUs = []string{"gfx1030", "gfx1100", "gfx90a"}
	oldGPUs     = []string{"gfx900", "gfx906", "gfx908", "gfx90c", "gfx1010"}
)

var chosenGPUs = flag.String("gpus", "", "run on this `list` of profiles, not on each suite's own")

// withOldGPUs returns the GPUs of a suite that also runs on the old ones. Its
// sample runs on one of them, so that CI stays short.
func withOldGPUs(t *testing.T, sampled string) []string {
	return slices.Concat(currentGPUs, choose(t, []string{sampled}, oldGPUs))
}

// onEachGPU is onGPUs for the current ones.
func onEachGPU(t *testing.T, test func(t *testing.T, c suite.Command)) { onGPUs(t, currentGPUs, test) }

// onGPUs runs a subtest for each GPU. It passes a command that lacks only the program.
func onGPUs(t *testing.T, gpus []string, test func(t *testing.T, c suite.Command)) {
	if *chosenGPUs != "" {
		gpus = strings.Split(*chosenGPUs, ",")
	}
	sim := rocmtest.New(t)
	for _, gpu := range gpus {
		t.Run(gpu, func(t *testing.T) {
			test(t, suite.Command{Sim: sim, Flags: []string{"-gpu", gpu}})
		})
	}
}

// choose returns what holds for this run: a sample's value, or the whole suite's.
func choose[T any](t *testing.T, sample, whole T) T {
	if suite.Whole(t) {
		return whole
	}
	return sample
}
