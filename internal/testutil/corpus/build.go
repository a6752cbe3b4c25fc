package corpus

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/gfx"
)

// A Build is one way to compile a program for a GPU.
type Build struct {
	Target string
	Level  string // "O0" or "O3"
	Wave64 bool   // on a target whose default is 32 lanes
	Clang  bool   // by clang, not hipRTC
	// Generic builds, which only clang can make, are for the generic processor that covers Target.
	Generic bool
}

// Targets has one processor of each family.
var Targets = []string{"gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"}

// OldTargets has one processor of each family that ROCm has dropped.
var OldTargets = []string{"gfx900", "gfx908", "gfx1010"}

// Matrix returns the builds that the tests use by default: Targets at both levels,
// OldTargets optimised, RDNA2 to RDNA4 in wave64, RDNA3.5 and RDNA4 by clang
// too, which uses more of their instructions, and gfx1170, which only clang knows.
func Matrix() []Build {
	var builds []Build
	for _, target := range Targets {
		clang := target == "gfx950" // which this hipRTC does not know
		builds = append(builds, Build{Target: target, Level: "O3", Clang: clang}, Build{Target: target, Level: "O0", Clang: clang})
	}
	for _, target := range OldTargets {
		builds = append(builds, Build{Target: target, Level: "O3"})
	}
	for _, target := range []string{"gfx1030", "gfx1100", "gfx1201"} {
		builds = append(builds, Build{Target: target, Level: "O3", Wave64: true})
	}
	return append(builds, clangBuilds("O3", "gfx1151", "gfx1170", "gfx1201")...)
}

func clangBuilds(level string, targets ...string) (builds []Build) {
	for _, target := range targets {
		builds = append(builds, Build{Target: target, Level: level, Clang: true})
	}
	return builds
}

// WholeMatrix returns Matrix, the rest of OldTargets' builds, each other set of
// opcodes, and each generic processor's code on a late chip that it covers.
func WholeMatrix() []Build {
	builds := append(Matrix(), Build{Target: "gfx1010", Level: "O3", Wave64: true})
	for _, target := range OldTargets {
		builds = append(builds, Build{Target: target, Level: "O0"}, Build{Target: target, Level: "O3", Clang: true})
	}
	for _, target := range []string{"gfx904", "gfx906", "gfx1012", "gfx1013"} {
		builds = append(builds, Build{Target: target, Level: "O3"})
	}
	builds = append(builds, clangBuilds("O0", "gfx1170")...)
	builds = append(builds, clangBuilds("O3", "gfx1154")...)
	builds = append(builds, Build{Target: "gfx1170", Level: "O3", Clang: true, Wave64: true})
	// Not gfx906: gfx9-generic code loads halves of registers, which its SRAM ECC breaks.
	for _, target := range []string{"gfx90c", "gfx950", "gfx1012", "gfx1036", "gfx1154", "gfx1171", "gfx1201"} {
		builds = append(builds, Build{Target: target, Level: "O3", Generic: true})
	}
	return builds
}

// ParseBuild is the inverse of [Build.String].
func ParseBuild(name string) (Build, error) {
	parts := append(strings.Split(name, "-"), "")
	has := func(option string) bool { return slices.Contains(parts, option) }
	b := Build{Target: parts[0], Level: parts[1], Wave64: has("wave64"), Clang: has("clang"), Generic: has("generic")}
	if b.String() != name || !strings.HasPrefix(b.Level, "O") {
		return Build{}, fmt.Errorf("build %q is not of the form TARGET-LEVEL[-wave64][-clang|-generic], as in gfx1100-O3", name)
	}
	return b, nil
}

// processor returns what the compiler is asked to build for.
func (b Build) processor() (string, error) {
	if !b.Generic {
		return b.Target, nil
	}
	chip := gfx.ByName(b.Target)
	if chip == nil || chip.Generic == "" {
		return "", fmt.Errorf("no generic processor covers %s", b.Target)
	}
	return chip.Generic, nil
}

// Wave returns the number of lanes in a wave.
func (b Build) Wave() int {
	if b.Wave64 || strings.HasPrefix(b.Target, "gfx9") {
		return 64
	}
	return 32
}

// canRun reports whether a kernel of the corpus is valid in the build. Before
// RDNA4, ds_bpermute_b32 and so HIP's shuffles stay within each half of a wave64.
// Unoptimised, clang gets a 64-bit byte swap wrong on gfx11: see half_swap among the faults.
func (b Build) canRun(kernel string) bool {
	byClang := b.Clang || b.Generic
	if kernel == "bit_tricks" && byClang && b.Level == "O0" && strings.HasPrefix(b.Target, "gfx11") {
		return false
	}
	halves := b.Wave64 && (strings.HasPrefix(b.Target, "gfx10") || strings.HasPrefix(b.Target, "gfx11"))
	return !halves || !slices.Contains([]string{"reduce_waves", "scan_shuffle", "votes"}, kernel)
}

// String returns a name such as gfx1100-O3-wave64.
func (b Build) String() string {
	name := b.Target + "-" + b.Level
	if b.Wave64 {
		name += "-wave64"
	}
	if b.Clang {
		name += "-clang"
	}
	if b.Generic {
		name += "-generic"
	}
	return name
}
