package simpci_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/sim/simpci"
)

func TestBadConfig(t *testing.T) {
	profiles := strings.Fields
	for want, c := range map[string]simpci.Config{
		"one or two virtual GPUs, not 0":      {},
		"one or two virtual GPUs, not 3":      {Profiles: profiles("gfx90a gfx90a gfx90a")},
		`"gfx942"; the profiles are gfx90a, `: {Profiles: profiles("gfx942")},
		`"gfx1103-smallbar"`:                  {Profiles: profiles("gfx1103-smallbar")},
		"gfx90a and gfx1100 cannot share":     {Profiles: profiles("gfx90a gfx1100")},
		"gfx90a cannot go to sleep":           {Profiles: profiles("gfx90a"), RuntimePM: true},
		"cannot have 3072 MiB":                {Profiles: profiles("gfx90a"), VRAM: 3 << 30},
		"cannot have 128 MiB":                 {Profiles: profiles("gfx90a"), VRAM: 128 << 20},
		"cannot have 131072 MiB":              {Profiles: profiles("gfx90a"), VRAM: 128 << 30},
	} {
		if _, err := c.Listen(filepath.Join(t.TempDir(), "s")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
