package machine

import (
	"testing"

	"github.com/gokfd/gokfd/sim/internal/profile"
)

func TestWhichGPUsCacheCoherentHostMemory(t *testing.T) {
	for name, c := range map[string]struct {
		version, device uint64
		want            bool
	}{
		"gfx90a":  {version: 90010},
		"MI300X":  {version: 90402, device: 0x74a1},
		"MI300A":  {version: 90402, device: profile.MI300A, want: true},
		"gfx950":  {version: 90500, want: true},
		"gfx1100": {version: 110000},
		"gfx1201": {version: 120001, want: true},
	} {
		g := &gpu{version: c.version, major: int(c.version / 10000)}
		g.Properties = map[string]uint64{"device_id": c.device}
		v := &vm{gpu: g}
		if got := v.cacheable(&buffer{kind: gttMemory, flags: flagCoherent}); got != c.want {
			t.Errorf("%s caches it: %v, want %v", name, got, c.want)
		}
		if v.cacheable(&buffer{kind: gttMemory, flags: flagCoherent | flagUncached}) {
			t.Errorf("%s caches uncached memory", name)
		}
	}
}
