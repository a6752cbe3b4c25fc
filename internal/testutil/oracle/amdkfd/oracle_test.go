//go:build oracle && linux

package amdkfd

import (
	_ "embed"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gokfd/gokfd/internal/testutil/oracle/qemu"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/trace"
)

var update = flag.Bool("update", false, "rewrite testdata/amdkfd with what the real kernels answer")

const guestPackage = "./internal/testutil/oracle/amdkfd/guest"

//go:embed guest/run.sh
var guestScript string

// results holds the files that the guest left.
type results map[string]string

// TestOracleScriptEndsWithoutTheDevice needs no kernel: its guest program fails
// as the real one does on Linux 7.3.
func TestOracleScriptEndsWithoutTheDevice(t *testing.T) {
	const guest = "guest() { echo 'open /dev/kfd: invalid argument' >&2; return 1; }\n"
	const stop = "guest table >table\n" // what follows is not for this machine
	script, _, found := strings.Cut(guestScript, stop)
	if !found {
		t.Fatalf("the script no longer has %q", stop)
	}
	cmd := exec.Command("sh", "-c", guest+script+"echo it goes on")
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err == nil {
		t.Errorf("the script did not fail: %s", out)
	}
	if reason, err := os.ReadFile(filepath.Join(cmd.Dir, "unreachable")); !strings.Contains(string(reason), "invalid argument") {
		t.Errorf("it left the reason %q (%v)", reason, err)
	}
}

// TestOracleRealKernel boots each kernel that can do without a GPU, for all that we ask of it then.
func TestOracleRealKernel(t *testing.T) {
	programs := qemu.Build(t, guestPackage, "./cmd/kfdinfo", "./cmd/kfdcheck", "./cmd/kfdtrace")
	for _, series := range []string{"6.12", "6.1"} {
		t.Run(series, func(t *testing.T) {
			t.Parallel()
			r := runWithoutGPU(t, programs, series)
			if reason, ok := r["unreachable"]; ok {
				t.Fatalf("these tests need a kernel that opens /dev/kfd with no GPU, and Linux %s does not: %s", strings.TrimSpace(r["release"]), reason)
			}
			t.Run("table", func(t *testing.T) { checkTable(t, "amdkfd/"+series+".txt", r["table"]) })
			t.Run("no GPU", r.checkNoGPU)
			t.Run("kfdtrace", r.checkTracer)
			t.Run("kfdtrace -p", r.checkAttach)
			if t.Log("Linux", r["release"]); t.Failed() {
				t.Log(r["console"])
			}
		})
	}
}

// runWithoutGPU returns the files that the script leaves and, as "console", what it prints.
func runWithoutGPU(t *testing.T, programs qemu.Programs, series string) results {
	dir := t.TempDir()
	cmd := programs.Command(t, series, "-gpu", "none", "-write", dir, "--", "sh", "-c", guestScript)
	cmd.Dir = dir
	console, runErr := cmd.CombinedOutput()
	r := results{"console": string(console)}
	entries, err := os.ReadDir(dir)
	simtest.Must(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		simtest.Must(t, err)
		r[entry.Name()] = string(data)
	}
	if runErr != nil && r["unreachable"] == "" {
		t.Fatalf("kfdvm: %v\n%s", runErr, console)
	}
	return r
}

func checkTable(t *testing.T, name, table string) {
	if *update {
		if err := os.WriteFile(filepath.Join(testenv.Root(t), "testdata", name), []byte(table), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want := string(testenv.Testdata(t, name))
	if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(table, "\n")); diff != "" {
		t.Errorf("this kernel does not answer as the simulator does (-testdata/%s +kernel):\n%s\n"+
			"If the kernel or the table has changed, run this test with -update, then correct the simulator.", name, diff)
	}
}

// match requires a file to hold the patterns, in order.
func (r results) match(t *testing.T, name string, patterns ...string) {
	t.Helper()
	if !regexp.MustCompile("(?s)" + strings.Join(patterns, ".*")).MatchString(r[name]) {
		t.Errorf("%s lacks %q:\n%s", name, patterns, r[name])
	}
}

func (r results) checkNoGPU(t *testing.T) {
	r.match(t, "open", "ErrNoGPU=true ErrNoHardware=true")
	r.match(t, "kfdinfo", `0 GPUs: Linux amdkfd, KFD 1\.1[17]`, "has no GPU node", "status 77")
	r.match(t, "kfdinfo.json", `"type": "CPU"`, `"cause": "no_gpu_node"`, "status 77")
	r.match(t, "kfdcheck", "nothing was tested", "status 77")
}

func (r results) trace(t *testing.T, name string) *trace.Trace {
	t.Helper()
	tr, err := trace.Read(strings.NewReader(r[name]))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return tr
}

// checkTracer requires that eBPF and the recorder saw the same bytes.
func (r results) checkTracer(t *testing.T) {
	r.match(t, "summary", "WAIT_EVENTS", "events lost: 0")
	captured := r.trace(t, "ebpf")
	if captured.Header.Source != "ebpf" {
		t.Errorf("kfdtrace fell back on %s", captured.Header.Source)
	}
	outside := captured.Records
	var pids []int
	for i, rec := range outside {
		if rec.Errno == "ERESTARTSYS" { // the kernel turns it into EINTR after the tracepoint
			outside[i].Errno = "EINTR"
		}
		pids = append(pids, rec.PID)
	}
	var inside []trace.Record
	for _, pid := range slices.Compact(pids) {
		inside = append(inside, r.trace(t, fmt.Sprint("recorder.", pid)).Records...)
	}
	if len(inside) < 50 {
		t.Errorf("only %d records", len(inside))
	}
	if diff := cmp.Diff(inside, outside, cmpopts.IgnoreFields(trace.Record{}, "Time", "Duration", "TID")); diff != "" {
		t.Errorf("-recorder +eBPF:\n%s", diff)
	}
	t.Logf("%d records", len(inside))
}

func (r results) checkAttach(t *testing.T) {
	r.match(t, "attached",
		`mmap\(fd=\d+ addr=0x\w+ size=0x8000 offset=0x8000000000000000\) = ok`,
		`WAIT_EVENTS\([^\n]* timeout=0xffffffff event_id\[0\]=1\) = unfinished`,
		"status 0")
}
