package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/clitest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// expect runs the command, and checks its status and that its standard output
// and error, in this order, match a pattern.
func expect(t *testing.T, status int, pattern string, args ...string) {
	t.Helper()
	var stdout, stderr strings.Builder
	got := run(args, &stdout, &stderr)
	if out := stdout.String() + "stderr:" + stderr.String(); got != status || !regexp.MustCompile("(?s)"+pattern).MatchString(out) {
		t.Errorf("kfdtrace %q: status %d, want %d and /%s/:\n%s", args, got, status, pattern, out)
	}
}

// sample copies the sample trace with some replacements, and returns its name.
func sample(t *testing.T, oldnew ...string) string {
	t.Helper()
	text := strings.NewReplacer(oldnew...).Replace(string(testenv.Testdata(t, "trace/rocminfo-v1.trace")))
	name := filepath.Join(t.TempDir(), "trace")
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestShow(t *testing.T) {
	name := sample(t)
	expect(t, 0, `^# ebpf on linux/amd64, simulated\n0\.\d{6} \d+ open\(path="/dev/kfd"\).*flags=GTT\|UNCACHED.*calls: 52.*stderr:$`, "show", name)
	expect(t, 0, `^# [^\n]*\n\ncall +count.*stderr:$`, "show", "-summary", name)
	expect(t, 0, `^\{"kfdtrace":1,.*"flags":"GTT\|UNCACHED.*\}\nstderr:.*calls: 52`, "-json", "show", name)
	expect(t, 1, `^stderr:kfdtrace: .*not a KFD trace`, "show", sample(t, "kfdtrace", "other"))
	expect(t, 1, `^stderr:kfdtrace: open missing`, "show", "missing")
}

func TestDiff(t *testing.T) {
	good := sample(t)
	bad := sample(t, `"name":"SET_MEMORY_POLICY"`, `"call":"lost","lost":2`, `"name":"SET_TRAP_HANDLER"`, `"errno":"ESRCH"`, `"name":"DESTROY_EVENT"`, `"errno":"EINVAL"`)
	expect(t, 0, `the traces agree\nstderr:$`, "diff", good, sample(t, "a1d3", "efbe"))
	expect(t, 0, `the traces agree\nstderr:$`, "diff", good, sample(t, "/dev/kfd", "/dev/kfd/0", "/dev/dri/renderD", "/dev/drm/"))
	expect(t, 1, `first divergence: SET_MEMORY_POLICY is only in A\n  A #19 SET_MEMORY_POLICY\(.*`+
		`first different answer from the driver: SET_TRAP_HANDLER: the result is ok in A, ESRCH in B\n.*`+
		`-all shows 3 more\nstderr:.*lost events`, "diff", good, bad)
	expect(t, 1, `DESTROY_EVENT: the result is ok in A, EINVAL in B`, "diff", "-all", good, bad)
	expect(t, 2, `^stderr:kfdtrace: open missing`, "diff", good, "missing")
}

func TestOnlyEBPFIsToldOfItsBuffer(t *testing.T) {
	const name, lost = `"name":"SET_MEMORY_POLICY"`, `"call":"lost","lost":1`
	expect(t, 1, `may mislead; trace again with a larger -buffer\n$`, "diff", sample(t), sample(t, name, lost))
	expect(t, 1, `may mislead\n$`, "diff", sample(t), sample(t, name, lost, `"ebpf"`, `"ptrace"`))
}

func TestMisuse(t *testing.T) {
	for _, args := range []string{"", "--", "-p 1 -- true", "-p -1", "-buffer 0 true", "-all true", "-ptrace -p 1", "show -ptrace x", "-json -summary true", "show", "show -o x y", "diff a", "diff -json a b"} {
		expect(t, 2, `^stderr:kfdtrace: .*-h`, strings.Fields(args)...)
	}
	expect(t, 1, `^stderr:kfdtrace: open missing.trace`, "-o", "missing/trace", "--", "diff")
}

func TestFullOutput(t *testing.T) {
	good, bad := sample(t), sample(t, `"name":"SET_TRAP_HANDLER"`, `"errno":"ESRCH"`)
	clitest.CheckFullOutput(t, run, []string{"diff", good, good}, []string{"diff", good, bad},
		[]string{"show", good}, []string{"show", "-json", good})
}

func TestADamagedTraceIsShownWithAWarning(t *testing.T) {
	holed := sample(t, `"name":"SET_MEMORY_POLICY"`, "\x00\x00")
	expect(t, 0, `1 events lost.*calls: 51.*stderr:.*cut off or damaged`, "show", holed)
	expect(t, 1, `SET_MEMORY_POLICY is only in A.*stderr:.*may mislead\n$`, "diff", sample(t), holed)
}

func TestTwoNamesForOneOutputAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GOKFD_TRACE", "trace")
	expect(t, 2, `-o and GOKFD_TRACE both write`, "-o", "./trace", "--", "true")
}
