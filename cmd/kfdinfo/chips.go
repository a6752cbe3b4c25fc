package main

import (
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A chip is what ROCm's offload-arch says of a GPU.
type chip struct{ target, codeName, pciID string }

// namedChips has the code names that tool knows, each with one of its PCI ids.
// The tool is no longer made, so a new chip needs no row: its code name is its
// target.
var namedChips = []chip{
	{"gfx700", "SPECTRE", "1002:1304"},
	{"gfx701", "HAWAII", "1002:67A0"},
	{"gfx801", "CARRIZO", "1002:9870"},
	{"gfx802", "TONGA", "1002:6920"},
	{"gfx803", "FIJI", "1002:7300"},
	{"gfx803", "POLARIS10", "1002:67C0"},
	{"gfx803", "POLARIS11", "1002:67E0"},
	{"gfx803", "POLARIS12", "1002:6980"},
	{"gfx803", "VEGAM", "1002:694C"},
	{"gfx900", "VEGA10", "1002:6860"},
	{"gfx902", "RAVEN", "1002:15DD"},
	{"gfx904", "VEGA12", "1002:69A0"},
	{"gfx906", "VEGA20", "1002:66A0"},
	{"gfx908", "ARCTURUS", "1002:7388"},
	{"gfx90a", "ALDEBARAN", "1002:7408"},
	{"gfx90c", "RENOIR", "1002:15E7"},
	{"gfx1010", "NAVI10", "1002:7310"},
	{"gfx1011", "NAVI12", "1002:7360"},
	{"gfx1012", "NAVI14", "1002:7340"},
	{"gfx1013", "CYAN_SKILLFISH", "1002:13F9"},
	{"gfx1030", "SIENNA_CICHLID", "1002:73A0"},
	{"gfx1031", "NAVY_FLOUNDER", "1002:73C0"},
	{"gfx1032", "DIMGREY_CAVEFISH", "1002:73E0"},
	{"gfx1033", "VANGOGH", "1002:163F"},
	{"gfx1034", "BEIGE_GOBY", "1002:7420"},
	{"gfx1035", "YELLOW_CARP", "1002:164D"},
	{"gfx1100", "PLUM_BONITO", "1002:7448"},
	{"gfx1101", "WHEAT_NAS", "1002:747E"},
	{"gfx1102", "HOTPINK_BONEFISH", "1002:7480"},
	{"gfx1103", "PINK_SARDINE", "1002:15BF"},
	{"gfx1103", "PHOENIX", "1002:15BF"},
}

// lookUpChip finds a chip by its target or its code name, in any case.
func lookUpChip(name string) (chip, error) {
	for _, c := range namedChips {
		if strings.EqualFold(name, c.target) || strings.EqualFold(name, c.codeName) {
			return c, nil
		}
	}
	t := gfx.ByName(strings.ToLower(name))
	if t == nil {
		return chip{}, fmt.Errorf("%q is neither a target, such as gfx906, nor a code name, such as VEGA20", name)
	}
	return chip{t.Name, t.Name, "unknown"}, nil
}

// chipOf describes one of the machine's GPUs.
func chipOf(n *topology.Node) chip {
	target := n.Target.String()
	c := chip{target, target, fmt.Sprintf("%04X:%04X", n.Properties.Uint("vendor_id"), n.Properties.Uint("device_id"))}
	// The kernel's name tells apart the chips of one target, but from gfx11 on
	// it is "ip discovery".
	for _, name := range []string{n.CodeName(), target} {
		known, err := lookUpChip(name)
		if err == nil && known.target == target {
			c.codeName = known.codeName
			break
		}
	}
	return c
}
