//go:build oracle && linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
)

func TestOracleTracing(t *testing.T) {
	rocminfo, env := testenv.Program(t, "rocminfo"), rocmtest.Env(t)
	bin, dir := rocmtest.Commands(t, "kfdtrace", "kfdsim", "vecadd"), t.TempDir()
	kfdsim := filepath.Join(bin, "kfdsim")
	// captureBy traces a command into the named file, and returns the file's path.
	captureBy := func(t *testing.T, method, name string, status int, command ...string) string {
		t.Helper()
		name = filepath.Join(dir, name)
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "kfdtrace"), append([]string{fmt.Sprint("-ptrace=", method == "ptrace"), "-o", name, "--"}, command...)...)
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
			t.Fatal(err)
		}
		saved, _ := os.ReadFile(name) // empty if nothing could start
		if len(saved) > 0 && !strings.Contains(string(saved), `"source":"`+method) {
			if os.Getenv("CI") == "" {
				t.Skipf("%s is not allowed here", method)
			}
			t.Fatalf("%s was not used: %.100s", method, saved)
		}
		if got := cmd.ProcessState.ExitCode(); got != status {
			t.Fatalf("%q: status %d, want %d\n%s", command, got, status, out)
		}
		return name
	}
	capture := func(t *testing.T, name string, status int, command ...string) string {
		t.Helper()
		return captureBy(t, "ebpf", name, status, command...)
	}

	t.Run("rocminfo", func(t *testing.T) {
		first, second := capture(t, "first", 0, kfdsim, "--", rocminfo), capture(t, "second", 0, kfdsim, "--", rocminfo)
		expect(t, 0, `simulated.*GET_VERSION\(fd=\d+\) = ok \{major_version=1 .*query=DEV_INFO\) = ok \{device_id=0x744c.*ACQUIRE_VM.*`+
			`size=0x8000 gpu_id=0x\w+ flags=GTT\|UNCACHED\|COHERENT\|NO_SUBSTITUTE\|EXECUTABLE\|WRITABLE\) = ok[^\n]*\n[^\n]* mmap\([^\n]*size=0x8000.*`+
			`failed: 0, events lost: 0`, "show", first)
		expect(t, 0, "the traces agree", "diff", first, second)
		expect(t, 1, "first divergence", "diff", first, capture(t, "two", 0, kfdsim, "-gpu", "gfx1100,gfx1100", "--", rocminfo))
	})
	t.Run("recorder and eBPF agree", func(t *testing.T) {
		inside := filepath.Join(dir, "inside")
		outside := capture(t, "outside", 0, "env", "GOKFD_TRACE="+inside, kfdsim, "--", filepath.Join(bin, "vecadd"), "-sim", "off")
		expect(t, 0, "CREATE_QUEUE", "show", outside)
		expect(t, 0, "the traces agree", "diff", inside, outside)
	})
	t.Run("ptrace and eBPF agree", func(t *testing.T) {
		for name, command := range map[string][]string{
			"rocminfo": {kfdsim, "--", rocminfo},
			"HIP":      {kfdsim, "--", rocmtest.Build(t, "testdata/rocm/vecadd_hip.c"), rocmtest.Compile(t, "gfx1100", "testdata/rocm/kernels.hip")},
		} {
			stopped := captureBy(t, "ptrace", name+" by ptrace", 0, command...)
			expect(t, 0, `^# ptrace.*ACQUIRE_VM.* mmap\(`, "show", stopped)
			expect(t, 0, "the traces agree", "diff", capture(t, name+" by eBPF", 0, command...), stopped)
		}
	})
	t.Run("ptrace and the recorder see the same bytes", func(t *testing.T) {
		inside := filepath.Join(dir, "recorded")
		outside := captureBy(t, "ptrace", "stopped", 0, "env", "GOKFD_TRACE="+inside, kfdsim, "--", filepath.Join(bin, "vecadd"), "-sim", "off")
		expect(t, 0, "the traces agree", "diff", inside, outside)
		want := ioctlsOf(t, inside)
		if diff := cmp.Diff(want, ioctlsOf(t, outside)); diff != "" || len(want) < 20 {
			t.Errorf("of %d calls:\n%s", len(want), diff)
		}
	})
	t.Run("a closed pipe still waits for the command", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "kfdtrace"), "--", "sh", "-c", "sleep 0.2; touch finished")
		r, w, _ := os.Pipe()
		r.Close()
		defer w.Close()
		capture(t, "allowed", 0, "true")
		cmd.Dir, cmd.Stdout = dir, w
		_ = cmd.Run()
		if _, err := os.Stat(filepath.Join(dir, "finished")); err != nil || cmd.ProcessState.ExitCode() != 1 {
			t.Errorf("%v; %v", cmd.ProcessState, err)
		}
	})
	t.Run("one more allocation by ROCr", func(t *testing.T) {
		program := rocmtest.Build(t, "testdata/trace/allocate.c")
		plain := capture(t, "plain", 0, kfdsim, "--", program, "-1")
		for _, before := range []string{"0", "77", "200"} {
			more := capture(t, "more", 0, kfdsim, "--", program, before)
			expect(t, 1, `records\)\n(\n[^\n]* is only in B\n  B #[^\n]*\n){5}stderr:$`, "diff", "-all", plain, more)
		}
	})
	for _, method := range []string{"ebpf", "ptrace"} {
		t.Run("exit status by "+method, func(t *testing.T) {
			captureBy(t, method, "exit", 3, "sh", "-c", "exit 3")
			captureBy(t, method, "killed", 128+9, "sh", "-c", "kill -KILL $$")
			captureBy(t, method, "terminated", 128+15, "sh", "-c", "kill $PPID; exec sleep 60")
			expect(t, 0, "calls: 0", "show", captureBy(t, method, "hung up", 128+1, "sh", "-c", "kill -HUP $PPID; exec sleep 60"))
			captureBy(t, method, "missing", 1, filepath.Join(dir, "no such program"))
		})
	}
}

// ioctlsOf returns the bytes of a trace's ioctls, sorted. It leaves out waits,
// which may outlast the trace, and calls that the kernel restarts unseen.
func ioctlsOf(t *testing.T, name string) (calls []string) {
	t.Helper()
	saved, err := new(command).load(name)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range saved.Records {
		if r.Call == trace.Ioctl && r.Request != ioctl.AMDKFD_IOC_WAIT_EVENTS && r.Errno != "ERESTARTSYS" {
			calls = append(calls, fmt.Sprintf("%v %d %x %x %x %x %s", r.Request, r.FD, r.In, r.Out, r.ArrayIn, r.ArrayOut, r.Errno))
		}
	}
	slices.Sort(calls)
	return calls
}
