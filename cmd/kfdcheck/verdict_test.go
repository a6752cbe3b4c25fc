package main

import (
	"strings"
	"testing"

	"github.com/gokfd/gokfd/cmd/kfdcheck/internal/check"
	"github.com/gokfd/gokfd/internal/cli"
)

const allRun = "gokfd: will run\nROCr:  will run\nHIP:   will run\nearned: GOKFD_FEATURES=all\n"

func TestTheRunEndsWithItsVerdictsAndItsSetting(t *testing.T) {
	const stable = "blocked by threads (thread-leader); not tried: memory-event, runtime-enable, wait-thread, userptr, svm\n"
	for _, c := range []struct{ features, args, want string }{
		{"", "-sim gfx1103-freebsd", "gokfd: will run\nROCr:  " + stable + "HIP:   " + stable + "earned: GOKFD_FEATURES=events,sdma\n"},
		{"", "-sim gfx1103-freebsd-repaired -harmful", " 0 failed, 0 skipped on a simulated GPU\n" + allRun},
		{"all", "-sim gfx1103-freebsd-repaired", " 0 failed, 0 skipped on a simulated GPU\n" + allRun},
		{"", "-sim gfx1100,gfx1100 -count 2", " 0 failed, 0 skipped on a simulated GPU\n" + allRun},
		// Nothing has shown that the port bears the gfx90a, until it is the one that is tested.
		{"all", "-sim gfx1103-freebsd-repaired,gfx90a", "=threads,events,faults,event-page,userptr,sdma,cleanup\n"},
		{"all", "-sim gfx1103-freebsd-repaired,gfx90a -device 1", allRun},
		{"", "-sim gfx1100 -fault lost-copies", "gokfd: will run with the setting below\nROCr:  blocked by sdma\nHIP:   blocked by sdma\n" +
			"earned: GOKFD_FEATURES=threads,events,faults,event-page,userptr,cleanup\n"},
		{"", "-sim gfx1100 -run ^vm$", "probes\nearned: no setting, until gokfd is known to run\n"},
	} {
		t.Setenv("GOKFD_FEATURES", c.features)
		if stdout, stderr, _ := kfdcheck(strings.Fields(c.args + " -timeout 1m")...); !strings.HasSuffix(stdout, c.want) {
			t.Errorf("GOKFD_FEATURES=%s kfdcheck %s: want the end\n%s\nin:\n%s%s", c.features, c.args, c.want, stdout, stderr)
		}
	}
}

func TestASettingThatThePortDoesNotBearIsNamed(t *testing.T) {
	for features, want := range map[string]bool{"all": true, "events,sdma": false} {
		t.Setenv("GOKFD_FEATURES", features)
		r := results(t, cli.Failure, "-sim", "gfx1103-freebsd", "-harmful", "-run", "^wait-thread$", "-timeout", "1m")
		hint := r.FirstFailure().Failure.Hint
		if strings.Contains(hint, `GOKFD_FEATURES has "threads"`) != want {
			t.Errorf("with %s, the hint is: %s", features, hint)
		}
	}
}

func TestAnUnknownFeatureStopsTheRun(t *testing.T) {
	t.Setenv("GOKFD_FEATURES", "event")
	if stdout, stderr, status := kfdcheck("-sim", "gfx1100"); status != cli.Failure || stdout != "" || !strings.Contains(stderr, "events, faults") {
		t.Errorf("exit status %d\n%s%s", status, stdout, stderr)
	}
}

func TestTheQueueProbeWarnsOfASmallSaveArea(t *testing.T) {
	for profile, want := range map[string]bool{"gfx1151-freebsd": true, "gfx1151": false} {
		res := find(results(t, cli.OK, "-sim", profile, "-run", "^queue$", "-timeout", "1m"), "queue")
		if strings.Contains(res.Note, "kfd_queue.c") != want || res.Status != check.Pass {
			t.Errorf("%s: %+v", profile, res)
		}
	}
}
