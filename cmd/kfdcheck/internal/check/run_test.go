package check

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/loader"
)

// Whole runs are tested through the command, in cmd/kfdcheck.

func TestPrerequisitesComeFirstUnderEverySetting(t *testing.T) {
	for i := range int(feature.All) + 1 {
		plan, err := Options{Target: Target{Harmful: true}}.plan(machine{port: true, features: feature.Set(i)})
		if err != nil {
			t.Fatal(err)
		}
		for i, p := range plan {
			for _, need := range p.needs {
				if !slices.Contains(plan[:i], findProbe(need)) {
					t.Errorf("with %v: %s runs before %s, which it needs", feature.Set(i), p.name, need)
				}
			}
			if _, ok := servedBy[p.call]; p.call != "" && !ok || len(p.look) == 0 {
				t.Errorf("%s points to no driver function", p.name)
			}
		}
	}
}

func TestWhatIsExpectedToPanicThePortRunsLast(t *testing.T) {
	plan, err := Options{Target: Target{Harmful: true}}.plan(machine{port: true})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"memory-event", "runtime-enable", "gpu-fault", "event-mmap"}
	var last []string
	for _, p := range plan[len(plan)-len(want):] {
		last = append(last, p.name)
	}
	if !slices.Equal(last, want) {
		t.Errorf("the plan ends with %v, want %v", last, want)
	}
}

func TestTablesNameOnlyWhatExists(t *testing.T) {
	for name := range stakes {
		if findProbe(name) == nil {
			t.Errorf("there is no probe %s, in which the runtimes have stakes", name)
		}
	}
	for _, p := range ladder {
		for _, fault := range p.faults {
			if !slices.Contains(Faults(), fault) {
				t.Errorf("there is no fault %s, for which %s runs", fault, p.name)
			}
		}
	}
}

// scripted climbs topology, gpu and render with gpu failing in the given rounds.
func scripted(t *testing.T, o Observer, rounds int, failing ...int) (*Report, error) {
	round := 0
	c := climb{report: &Report{Setting: Setting{Rounds: rounds}}, observers: []Observer{o}}
	c.execute = func(_ context.Context, p *probe, _ request) (Result, error) {
		if p.name == "topology" {
			round++
		}
		if p.name == "gpu" && slices.Contains(failing, round) {
			return Result{Status: Fail, Failure: &Failure{Error: "gone"}}, nil
		}
		return Result{Status: Pass}, nil
	}
	return c.report, c.run(t.Context(), []*probe{findProbe("topology"), findProbe("gpu"), findProbe("render")})
}

func TestOneBadRoundFailsTheRunAndIsCalledFlaky(t *testing.T) {
	var out strings.Builder
	r, err := scripted(t, &text{out: output{w: &out}}, 3, 2)
	if want := "7 passed, 1 failed, 1 skipped; the first failure is gpu; gpu is flaky (failed 1 of 3)\n"; err != nil || r.Status != Fail || !strings.Contains(out.String(), want) {
		t.Errorf("status %s, %v, and want %q in:\n%s", r.Status, err, want, &out)
	}
}

// climbAll climbs the whole plan, in which only the named probe skips itself.
func climbAll(t *testing.T, o Options, features feature.Set, skipping string) *Report {
	m := machine{port: true, features: features}
	plan, err := o.plan(m)
	if err != nil {
		t.Fatal(err)
	}
	c := climb{report: &Report{Setting: Setting{Rounds: 1}}, target: o.Target, machine: m}
	c.execute = func(_ context.Context, p *probe, _ request) (Result, error) {
		if p.name == skipping {
			return Result{Status: Skip}, nil
		}
		return Result{Status: Pass}, nil
	}
	err = c.run(t.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	return c.report
}

func TestASkipThatShowsNothingEarnsNothing(t *testing.T) {
	for skipping, want := range map[string]string{
		"svm":     "all",
		"kill":    "threads,events,faults,event-page,userptr,sdma",
		"runtime": "",
	} {
		r := climbAll(t, Options{}, feature.All, skipping)
		if r.Earned != want {
			t.Errorf("with %s skipped, %q is earned, want %q", skipping, r.Earned, want)
		}
	}
}

func TestFaultsAreEarnedOnlyByAKernelThatRanWithThem(t *testing.T) {
	o := Options{Target: Target{Harmful: true}}
	r := climbAll(t, o, feature.None, "")
	if r.Earned != "all" {
		t.Errorf("with gpu-fault, %q is earned", r.Earned)
	}
	o.Pattern = regexp.MustCompile("runtime|lds|scratch|queues|trap-handler")
	r = climbAll(t, o, feature.None, "")
	if r.Earned != "none" {
		t.Errorf("without gpu-fault, %q is earned", r.Earned)
	}
}

// childEnv makes a child of these tests misbehave before it serves.
const childEnv = "CHECK_TEST_CHILD"

func TestMain(m *testing.M) {
	switch os.Getenv(childEnv) {
	case "frozen":
		time.Sleep(time.Hour)
	case "panic":
		panic("in the driver")
	}
	Work()
	os.Exit(m.Run())
}

func TestALostChildCostsOneProbe(t *testing.T) {
	for mode, c := range map[string]struct {
		patience time.Duration
		want     string
	}{
		"frozen": {50 * time.Millisecond, "stopped answering"},
		"panic":  {time.Minute, "died (exit status 2):\npanic: in the driver"},
	} {
		w := &workers{target: Target{Profile: "gfx1100", Limit: time.Minute}, patience: c.patience}
		t.Setenv(childEnv, mode)
		if res, err := w.execute(t.Context(), ladder[0], request{Name: ladder[0].name}); err != nil || res.Status != Fail || !strings.Contains(res.Failure.Error, c.want) {
			t.Errorf("%s: %+v, %v", mode, res.Failure, err)
		}
		t.Setenv(childEnv, "")
		w.patience = time.Minute
		if res, err := w.execute(t.Context(), ladder[0], request{Name: ladder[0].name}); err != nil || res.Status != Pass {
			t.Errorf("after %s: %+v, %v", mode, res.Failure, err)
		}
		w.retire()
	}
}

func TestAMissingDeviceFileIsTheDriversFaultOnlyOnFreeBSD(t *testing.T) {
	for profile, want := range map[string]bool{"gfx1103": false, "gfx1103-freebsd": true} {
		d, simulated, err := Target{Profile: profile}.open()
		if err != nil {
			t.Fatal(err)
		}
		if got := driverIsToBlame(d, &topology.Diagnosis{Cause: topology.CauseNoDevice}); got != want {
			t.Errorf("%s: got %v", profile, got)
		}
		simulated.Close()
	}
}

// A disk keeps only what was synced.
type disk struct {
	written, synced string
	full            bool
}

func (d *disk) Sync() error { d.synced = d.written; return nil }

func (d *disk) Write(p []byte) (int, error) {
	if d.full {
		return 0, errors.New("no space")
	}
	d.written += string(p)
	return len(p), nil
}

func TestAProbesNameIsOnTheDiskBeforeItStarts(t *testing.T) {
	for _, name := range []string{"text", "tap", "junit", "json"} {
		d := new(disk)
		format, _ := NewFormat(name, d, d)
		c := climb{report: &Report{Setting: Setting{Rounds: 1}}, target: Target{Harmful: true}, observers: []Observer{format}}
		ran := 0
		c.execute = func(_ context.Context, p *probe, _ request) (Result, error) {
			if ran++; !strings.HasSuffix(strings.TrimSpace(d.synced), p.name) {
				t.Errorf("%s: a panic in %s would leave:\n%s", name, p.name, d.synced)
			}
			return Result{Status: Pass}, nil
		}
		if err := c.run(t.Context(), ladder); err != nil || ran != len(ladder) {
			t.Errorf("%s: %d probes ran, %v", name, ran, err)
		}
	}
}

func TestNoProbeRunsWithoutItsLog(t *testing.T) {
	if r, err := scripted(t, NewLog(&disk{full: true}), 1); err == nil || len(r.Results) != 0 {
		t.Errorf("%d probes ran, %v", len(r.Results), err)
	}
}

// A compiler that optimised the LDS or the scratch away would leave probes that test nothing.
func TestKernelsUseWhatTheyProbe(t *testing.T) {
	for _, processor := range gfx.CodeTargets() {
		objects, err := loader.Select(probeKernels, loader.Target{Processor: processor})
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"empty", "increment", "reverse", "spill", "linger"} {
			_, k, err := loader.FindKernel(objects, name)
			if err != nil {
				t.Fatal(err)
			}
			d := k.Descriptor
			if (d.GroupSegmentSize > 0) != (name == "reverse" || name == "linger") || (d.PrivateSegmentSize > 0) != (name == "spill") || k.MaxWorkgroupSize != group {
				t.Errorf("%s on %s: %d bytes of LDS, %d of scratch, groups of %d", name, processor, d.GroupSegmentSize, d.PrivateSegmentSize, k.MaxWorkgroupSize)
			}
		}
	}
}
