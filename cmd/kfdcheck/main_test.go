package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"encoding/xml"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/cmd/kfdcheck/internal/check"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/trace"
)

const asCommandEnv = "KFDCHECK_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	check.Work()
	if os.Getenv(asCommandEnv) != "" {
		main()
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0") // or each child takes a second to exit
	os.Exit(m.Run())
}

func kfdcheck(args ...string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = run(args, &out, &errs)
	return out.String(), errs.String(), status
}

func decode(t *testing.T, text string) *check.Report {
	t.Helper()
	dec := json.NewDecoder(strings.NewReader(text))
	dec.DisallowUnknownFields()
	report := new(check.Report)
	if err := dec.Decode(report); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return report
}

// results runs with JSON output, and checks the exit status.
func results(t *testing.T, want int, args ...string) *check.Report {
	t.Helper()
	stdout, stderr, status := kfdcheck(append(args, "-format", "json")...)
	if status != want {
		t.Fatalf("%v: exit status %d, want %d\n%s", args, status, want, stderr)
	}
	return decode(t, stdout)
}

func names(r *check.Report, status check.Status) (list []string) {
	for _, res := range r.Results {
		if res.Status == status {
			list = append(list, res.Probe)
		}
	}
	return list
}

func TestEveryProfilePasses(t *testing.T) {
	for _, profile := range simtest.Profiles() {
		t.Run(profile, func(t *testing.T) {
			r := results(t, cli.OK, "-sim", profile, "-timeout", "1m")
			var skipped []string
			switch {
			case strings.Contains(profile, "-freebsd"):
				skipped = strings.Fields("wait-thread userptr kill munmap fork exec preempt many-events dmabuf svm memory-event runtime-enable event-mmap")
			case profile == "gfx1151-early":
				skipped = []string{"preempt"}
			case profile == "gfx1035":
				skipped = []string{"runtime-enable"}
			case profile == "gfx1013":
				skipped = []string{"runtime-enable", "sdma"}
			}
			if diff := cmp.Diff(skipped, names(r, check.Skip)); diff != "" || !r.Simulated || len(r.Results) < 49 {
				t.Errorf("%d results, simulated = %v, skipped:\n%s", len(r.Results), r.Simulated, diff)
			}
		})
	}
}

func TestOnFreeBSDWhatGokfdDoesWithoutRunsLast(t *testing.T) {
	for profile, mode := range map[string]string{"gfx1103-freebsd": "bounce", "gfx1151-freebsd": "direct"} {
		r := results(t, cli.OK, "-sim", profile, "-timeout", "1m")
		passed := names(r, check.Pass)
		if diff := cmp.Diff([]string{"queue-update", "trap-handler", "events", "interrupt", "sdma"}, passed[len(passed)-5:]); diff != "" {
			t.Error(diff)
		}
		if res := find(r, "ioctl-mode"); res.Note != mode {
			t.Errorf("%s is said to be in mode %q", profile, res.Note)
		}
		if res := find(r, "threads"); res.Defect == nil || res.Defect.Name != "thread-leader" || !strings.Contains(res.Note, "stops ROCr") {
			t.Errorf("%s: the threads probe gives %+v", profile, res)
		}
	}
}

func find(r *check.Report, probe string) check.Result {
	return r.Results[slices.IndexFunc(r.Results, func(res check.Result) bool { return res.Probe == probe })]
}

func TestRunTakesPrerequisitesAndCountRepeats(t *testing.T) {
	r := results(t, cli.OK, "-sim", "gfx1100,gfx90a", "-device", "1", "-run", "^rend", "-count", "2")
	if diff := cmp.Diff([]string{"topology", "gpu", "render", "topology", "gpu", "render"}, names(r, check.Pass)); diff != "" {
		t.Error(diff)
	}
	if r.Results[5].Round != 2 || !strings.HasPrefix(r.GPU, "gfx90a") || !strings.HasPrefix(r.Results[1].Note, "gfx90a") {
		t.Errorf("round %d on %s, where the probe saw %s", r.Results[5].Round, r.GPU, r.Results[1].Note)
	}
}

func TestHarmfulProbes(t *testing.T) {
	t.Parallel()
	for _, profile := range []string{"gfx1100", "gfx1103-freebsd-repaired"} {
		if r := results(t, cli.OK, "-sim", profile, "-harmful", "-run", "gpu-fault", "-timeout", "1m"); !strings.Contains(find(r, "gpu-fault").Note, "memory fault") {
			t.Errorf("on %s: %+v", profile, find(r, "gpu-fault"))
		}
	}
	r := results(t, cli.Failure, "-sim", "gfx1103-freebsd", "-harmful", "-run", "userptr|gpu-fault|^event|memory-event|thread|exec|kill")
	got := map[string]string{}
	for _, probe := range names(r, check.Fail) {
		if got[probe] = "no defect named"; find(r, probe).Defect != nil {
			got[probe] = find(r, probe).Defect.Name
		}
	}
	want := map[string]string{
		"userptr": "no-userptr", "memory-event": "idr-overflow", "event-mmap": "event-page-mmap",
		"wait-thread": "thread-leader", "exec": "exec-keeps-record", "kill": "no-exit-cleanup",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	if res := find(r, "gpu-fault"); res.Note != "needs memory-event, which failed" {
		t.Errorf("with no event to hear of it, a fault gives %+v", res)
	}
	if v := find(r, "event-mmap").Failure.Violations; len(v) == 0 || !strings.HasPrefix(v[0], "freebsd-panic") {
		t.Errorf("the simulator said %q", v)
	}
}

func TestEveryFormatTellsTheSameStory(t *testing.T) {
	for format, wants := range map[string][]string{
		"text":  {"simulated", "\nvm                 FAIL", "needs vm, which failed", "the first failure is vm"},
		"tap":   {"TAP version 13\n", "simulated", "\nnot ok 7 - vm\n  ---\n", "\nok 8 - gtt # SKIP needs vm", "\n1..8\n"},
		"junit": {`<testsuite name="kfdcheck.simulated" tests="8" failures="1" errors="0" skipped="1"`, "<failure message="},
		"json":  {`"version": 1`, `"simulated": true`, `"status": "fail"`},
	} {
		stdout, _, status := kfdcheck("-sim", "gfx1103-freebsd", "-fault", "stubbed-vm", "-run", "^gtt$", "-format", format)
		details := []string{"ACQUIRE_VM", "drm_fd=", "gpu_id=0x", "ENOSYS", "stubbed in the port", "address space is acquired", "kfd_process_device_init_vm"}
		for _, want := range append(wants, details...) {
			if !strings.Contains(stdout, want) || status != cli.Failure {
				t.Errorf("%s: exit status %d, and want %q in:\n%s", format, status, want, stdout)
			}
		}
		if format == "junit" {
			if err := xml.Unmarshal([]byte(stdout), new(struct{})); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestNoGPUExits77InEveryFormat(t *testing.T) {
	t.Setenv("HIP_VISIBLE_DEVICES", "") // so that a machine with a GPU has none either
	for format, want := range map[string]string{"text": "nothing was tested", "tap": "\n1..0 # SKIP ", "junit": "<skipped", "json": `"no_gpu"`} {
		for _, profile := range []string{"", "gfx1100"} {
			if stdout, _, status := kfdcheck("-sim", profile, "-format", format); status != cli.NoGPU || !strings.Contains(stdout, want) {
				t.Errorf("%s, -sim %q: exit status %d, and want %q in:\n%s", format, profile, status, want, stdout)
			}
		}
	}
}

func TestBadCommandLines(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "no", "such")
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"sdma", cli.Usage, "-run chooses"},
		{"-format yaml", cli.Usage, "text, tap, junit and json"},
		{"-count 0", cli.Usage, "at least 1"},
		{"-timeout -1s", cli.Usage, "negative"},
		{"-run (", cli.Usage, "missing closing"},
		{"-sim gfx7", cli.Usage, "gfx1100"},
		{"-fault crash", cli.Usage, "add -sim"},
		{"-sim gfx1100 -fault typo", cli.Usage, "-fault list"},
		{"-sim gfx1100 -device 1", cli.Failure, "kfdinfo lists"},
		{"-sim gfx1100 -run typo", cli.Usage, "-list"},
		{"-sim gfx1100 -run gpu-fault", cli.Usage, "only with -harmful"},
		{"-sim gfx1103-freebsd -run memory-event", cli.Usage, "only with -harmful"},
		{"-sim gfx1103-freebsd -run event-mmap", cli.Usage, "only with -harmful"},
		{"-sim gfx1100 -run ioctl-mode", cli.Usage, "only on FreeBSD"},
		{"-sim gfx1100 -run peers", cli.Usage, "only with two linked GPUs"},
		{"-list -run typo", cli.Usage, "selects no probe"},
		{"-sim gfx1100 -log MISSING", cli.Failure, "-log"},
		{"-sim gfx1100 -report MISSING", cli.Failure, "cannot be written"},
		{"-sim gfx1100 -report .", cli.Failure, "directory"},
	} {
		args := strings.Fields(c.args)
		if i := slices.Index(args, "MISSING"); i >= 0 {
			args[i] = missing
		}
		if stdout, stderr, status := kfdcheck(args...); status != c.status || !strings.Contains(stderr, c.want) || stdout != "" {
			t.Errorf("kfdcheck %s: exit status %d, want %d and %q in:\n%s%s", c.args, status, c.status, c.want, stderr, stdout)
		}
	}
}

func TestListsAreNotEmpty(t *testing.T) {
	probes, _, _ := kfdcheck("-list")
	faults, _, _ := kfdcheck("-fault", "list")
	if !strings.Contains(probes, "doorbell ") || !strings.Contains(faults, "dead-doorbell\n") {
		t.Errorf("the probes are:\n%s\nThe faults are:\n%s", probes, faults)
	}
}

func TestBugReport(t *testing.T) {
	dir := t.TempDir()
	fresh := filepath.Join(dir, "report.zip")
	results(t, cli.Failure, "-sim", "gfx1103-freebsd", "-fault", "mes-timeout", "-report", fresh)
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the directory holds %v", left)
	}
	for _, path := range []string{fresh, filepath.Join(testenv.Root(t), "testdata", "kfdcheck", "report-v1.zip")} {
		z, err := zip.OpenReader(path)
		if err != nil {
			t.Fatal(err)
		}
		defer z.Close()
		part := func(name string) string {
			data, err := fs.ReadFile(z, name)
			if err != nil {
				t.Fatalf("%s: %v", path, err)
			}
			return string(data)
		}
		if r := decode(t, part("results.json")); r.Version != 1 || r.FirstFailure().Failure.Call.Errno != "ETIMEDOUT" {
			t.Errorf("%s: version %d, first failure %+v", path, r.Version, r.FirstFailure())
		}
		if text := part("results.txt") + part("versions.txt"); !strings.Contains(text, "first failure is queue") || !strings.Contains(text, "\ngo go1.") {
			t.Errorf("%s:\n%s", path, text)
		}
		snapshot, err := topology.ParseSnapshot("topology.txtar", strings.NewReader(part("topology.txtar")))
		if err != nil {
			t.Fatal(err)
		}
		if sys, err := topology.Discover(snapshot, nil); err != nil || sys.GPUs[0].Target.String() != "gfx1103" {
			t.Errorf("%s: the topology gives %v, %v", path, sys.GPUs, err)
		}
		tr, err := trace.Read(strings.NewReader(part("trace.jsonl")))
		if err != nil {
			t.Fatal(err)
		}
		// The process that failed was followed by another, which is here too.
		failed := slices.IndexFunc(tr.Records, func(r trace.Record) bool { return r.Errno == "ETIMEDOUT" })
		if failed < 0 || tr.Records[failed].Name() != "CREATE_QUEUE" || tr.Records[len(tr.Records)-1].PID == tr.Records[failed].PID {
			t.Errorf("%s: the failure is record %d of %d", path, failed, len(tr.Records))
		}
	}
}

func TestGOKFDTraceHoldsEveryChildsCallsOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	t.Setenv("GOKFD_TRACE", path)
	results(t, cli.Failure, "-sim", "gfx1100", "-fault", "stopped-clock", "-run", "^(clock|vm)$")
	data, _ := os.ReadFile(path)
	tr, err := trace.Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	calls := map[string]int{}
	for _, r := range tr.Records {
		calls[r.Name()]++
	}
	if calls["GET_CLOCK_COUNTERS"] != 2 || calls["ACQUIRE_VM"] != 1 {
		t.Errorf("the trace has %v", calls)
	}
}

// The hung ioctl holds the run inside the events probe until the signal comes.
func TestEndingTheRunInsideAProbe(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	t.Parallel()
	for sig, lastLine := range map[os.Signal]string{os.Kill: "start events\n", os.Interrupt: "; interrupted\n"} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			log := filepath.Join(t.TempDir(), "log")
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-sim", "gfx1100", "-fault", "hung-ioctl", "-run", "events", "-log", log, "-timeout", "1m")
			cmd.Env = append(os.Environ(), asCommandEnv+"=1")
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			read := func() string { data, _ := os.ReadFile(log); return string(data) }
			for start := time.Now(); !strings.Contains(read(), "start events") && time.Since(start) < time.Minute; {
				time.Sleep(10 * time.Millisecond)
			}
			if err := cmd.Process.Signal(sig); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); err == nil || !strings.HasSuffix(read(), lastLine) {
				t.Errorf("the run ended with %v, and its log is:\n%s", err, read())
			}
		})
	}
}
