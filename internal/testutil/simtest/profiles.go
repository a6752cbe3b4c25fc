package simtest

import (
	"os"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim"
)

// usual has a chip of each kind that the stack or the simulator tells apart.
var usual = strings.Fields(`gfx900 gfx906 gfx908 gfx90a gfx90c gfx942 gfx950 gfx1010 gfx1013 gfx1030 gfx1034
	gfx1100 gfx1101 gfx1102 gfx1103 gfx1151 gfx1170 gfx1200 gfx1201`)

// Profiles returns the profiles for a test that is too slow for them all: the
// usual chips and every variant, or with GOKFD_TEST_PROFILES=all, [AllProfiles].
func Profiles() []string {
	if os.Getenv("GOKFD_TEST_PROFILES") == "all" {
		return AllProfiles()
	}
	return slices.DeleteFunc(sim.Profiles(), func(name string) bool {
		return !strings.Contains(name, "-") && !slices.Contains(usual, name)
	})
}

// AllProfiles returns those of [sim.Profiles], and each that FreeBSD's driver takes
// under that driver.
func AllProfiles() []string {
	all := sim.Profiles()
	for _, name := range sim.Profiles() {
		takes := len(name) == len("gfx1100") && "gfx1100" <= name && name <= "gfx1153"
		if takes && !slices.Contains(all, name+"-freebsd") {
			all = append(all, name+"-freebsd")
		}
	}
	return all
}
