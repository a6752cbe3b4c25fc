package corpus

import "strings"

// A Build is one way to compile a program for a GPU.
type Build struct {
	Target string
	Level  string // "O0" or "O3"
	Wave64 bool   // on a target whose default is 32 lanes
	Clang  bool   // by clang-22, not hipRTC
}

// Targets has one processor of each family.
var Targets = []string{"gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"}

// Matrix returns every family at both levels, and each generation of RDNA in wave64.
func Matrix() []Build {
	var builds []Build
	for _, target := range Targets {
		clang := target == "gfx950" // which this hipRTC does not know
		builds = append(builds, Build{Target: target, Level: "O3", Clang: clang}, Build{Target: target, Level: "O0", Clang: clang})
	}
	for _, target := range []string{"gfx1030", "gfx1100", "gfx1201"} {
		builds = append(builds, Build{Target: target, Level: "O3", Wave64: true})
	}
	return builds
}

// Wave returns the number of lanes in a wave.
func (b Build) Wave() int {
	if b.Wave64 || strings.HasPrefix(b.Target, "gfx9") {
		return 64
	}
	return 32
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
	return name
}
