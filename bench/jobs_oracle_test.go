//go:build oracle && linux

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/simexec"
)

func TestOracleJobs(t *testing.T) {
	testenv.Tool(t, "rocm")
	dir := t.TempDir()
	t.Chdir(testenv.Root(t))
	if err := buildJobs(dir); err != nil {
		t.Fatal(err)
	}
	for _, profile := range costProfiles {
		t.Run(profile, func(t *testing.T) { checkCosts(t, dir, profile) })
	}
	t.Run("timed", func(t *testing.T) { checkTiming(t, dir) })
}

func checkCosts(t *testing.T, dir, profile string) {
	list, err := compareCosts(dir, profile)
	if err != nil {
		t.Fatal(err)
	}
	writeCosts(t.Output(), profile, list)
	for _, c := range list {
		for _, title := range c.excesses() {
			t.Errorf("%s: gokfd exceeds HIP in %s", c.title, title)
		}
		if c.hip.counts[0] == 0 || c.gokfd.counts[0]+c.gokfd.counts[1] == 0 {
			t.Errorf("%s: no packets were counted", c.title)
		}
	}
}

// checkTiming runs on the simulator what a real GPU would.
func checkTiming(t *testing.T, dir string) {
	start := func(cmd *exec.Cmd) (wait func() error, err error) {
		session, err := simexec.Config{Profiles: []string{"gfx1100", "gfx1100"}, Null: true}.Start(cmd)
		return session.Wait, err
	}
	var out strings.Builder
	if err := reportJobTimes(&out, start, options{dir: dir, rounds: 1}, "gfx1100", 2); err != nil {
		t.Fatal(err)
	}
	if rows := strings.Count(out.String(), "× HIP"); rows != len(jobs) {
		t.Errorf("%d rows for %d jobs:\n%s", rows, len(jobs), &out)
	}
}
