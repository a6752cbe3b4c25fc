package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// TestMain makes the test binary act as kfdsim or as a client, by its name.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "kfdsim":
		main()
	case "client":
		clients[os.Args[1]]()
	default:
		m.Run()
	}
}

// A shell runs scripts that have kfdsim and client on their PATH.
type shell struct{ bin, tmp string }

func newShell(t *testing.T) shell {
	t.Helper()
	sh := shell{t.TempDir(), t.TempDir()}
	for _, name := range []string{"kfdsim", "client"} {
		check(os.Symlink(must(os.Executable()), filepath.Join(sh.bin, name)))
	}
	if out, err := sh.command(t, "kfdsim -- true").CombinedOutput(); strings.Contains(string(out), "seccomp") {
		testenv.Missing(t, "this kernel cannot run kfdsim: %v: %s", err, out)
	}
	return sh
}

func (sh shell) command(t *testing.T, script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Env = []string{"PATH=" + sh.bin + ":" + os.Getenv("PATH"), "TMPDIR=" + sh.tmp, "GORACE=atexit_sleep_ms=0"}
	cmd.Env = append(cmd.Env, "KERNELS="+filepath.Join(testenv.Root(t), "testdata", "isa", "kernels.bundle"))
	cmd.Dir, cmd.WaitDelay = sh.bin, 10*time.Second
	return cmd
}

func (sh shell) wantNoLitter(t *testing.T) {
	t.Helper()
	if left := must(os.ReadDir(sh.tmp)); len(left) > 0 {
		t.Errorf("kfdsim left %v", left)
	}
}

func TestCommand(t *testing.T) {
	sh := newShell(t)
	for _, c := range []struct {
		name, script   string
		status         int
		stdout, stderr string // stderr is a pattern; without one there must be none
	}{
		{name: "default GPU", script: "kfdsim -- client list", stdout: "gfx1100\n"},
		{name: "several GPUs", script: "kfdsim -gpu gfx90a,gfx1201 client list", stdout: "gfx90a\ngfx1201\n"},
		{name: "KFD versions", script: "kfdsim client version; kfdsim -kfd 1.11 client version; kfdsim -kfd 1.23 client version", stdout: "1.17\n1.11\n1.23\n"},
		{name: "Linux 7.3", script: "kfdsim -kfd 1.23 -strict client linux73"},
		{name: "null", script: "kfdsim -null -- client list", stdout: "gfx1100\n"},
		{name: "environment", script: `kfdsim -gpu gfx942,gfx942 -- sh -c 'echo $KFDSIM'`, stdout: "gfx942,gfx942\n"},
		{name: "ROCr's memory", script: "V=HSA_USERPTR_FOR_PAGED_MEM; kfdsim env | sed -n s/^$V=//p; env $V=1 kfdsim env | sed -n s/^$V=//p", stdout: "0\n1\n"},
		{name: "streams", script: `echo in | kfdsim -- sh -c 'cat; echo err >&2; echo three >&3' 3>&1`, stdout: "in\nthree\n", stderr: "^err\n$"},
		{name: "status", script: "kfdsim -- sh -c 'exit 42'", status: 42},
		{name: "killed command", script: "kfdsim -- sh -c 'kill -KILL $$'", status: 128 + 9},
		{name: "ignored signal", script: `trap '' HUP; kfdsim -- sh -c 'kill -HUP $PPID $$; echo alive'`, stdout: "alive\n"},

		{name: "files", script: "kfdsim -- client files"},
		{name: "files of two GPUs", script: "kfdsim -gpu gfx1103,gfx1103 -- client files"},
		{name: "shell tools", script: `kfdsim -- sh -c 'test -c /dev/kfd && ls -lR /sys/class/kfd/kfd/topology/nodes/0 >/dev/null &&
			cp -r /sys/class/kfd/kfd/topology copy && grep gfx_target copy/nodes/1/properties'`, stdout: "gfx_target_version 110000\n"},
		{name: "a card's files", script: `kfdsim -gpu gfx1103,gfx1100 -- sh -c 'readlink /sys/class/drm/card1 /sys/class/drm/card1/device &&
			cat /sys/class/drm/card1/device/mem_info_vram_total /sys/class/drm/renderD132/device/hwmon/*/temp1_input /sys/bus/pci/devices/0000:03:00.0/power/runtime_status'`,
			stdout: "../../bus/pci/devices/0000:03:00.0/drm/card1\n../../../0000:03:00.0\n25753026560\n36000\nactive\n"},
		{name: "signal storm", script: "kfdsim -- client storm"},
		{name: "interrupted wait", script: "kfdsim -- client interrupt"},
		{name: "child process", script: "kfdsim -- client parent"},
		{name: "processes at once", script: "kfdsim -- sh -c 'client list & client list & client list; wait'", stdout: "gfx1100\ngfx1100\ngfx1100\n"},
		{name: "exec", script: "kfdsim -- client exec", stdout: "gfx1100\n"},
		{name: "a dma-buf in another process", script: "kfdsim -strict -- client export", stdout: "shared\n"},
		{name: "protected pages, and an SMI event", script: "kfdsim -strict -- client protect", stderr: "page fault .* write of .* protected"},
		{name: "refusals", script: "kfdsim -- client refusals"},
		{name: "violation", script: "kfdsim -- client violate", stderr: "^kfdsim: violation: [a-z-]+: "},
		{name: "strict violation", script: "kfdsim -strict -- client violate", status: 1, stderr: "^kfdsim: violation: "},
		{name: "a violation that the command cannot hear of", script: "kfdsim -- client deaf", status: 128 + 9, stderr: "(?s)^kfdsim: violation: .*killed the process"},
		{name: "gokfd points to a violation", script: "kfdsim -- client launch shared_array", stderr: `(?m)^fault on GPU 0 \(gfx1100\): the simulator stopped: see kfdsim's message`},
		{name: "gokfd reports a memory fault itself", script: "kfdsim -- client launch private_array", stderr: `(?m)^fault on GPU 0 \(gfx1100\): memory fault`},
		{name: "strict", script: "kfdsim -strict -- client list", stdout: "gfx1100\n"},

		{name: "sanitize", script: "kfdsim -sanitize -- sh -c 'client list; echo $HSA_DISABLE_FRAGMENT_ALLOCATOR'", stdout: "gfx1100\n1\n"},
		{name: "sanitize is strict", script: "kfdsim -sanitize -- client violate", status: 1, stderr: "^kfdsim: violation: "},

		{name: "nothing to sanitize", script: "kfdsim -null -sanitize true", status: 2, stderr: "would check nothing"},
		{name: "no command", script: "kfdsim -null", status: 2, stderr: "no command"},
		{name: "unknown profile", script: "kfdsim -gpu gfx1100,gfx1 true", status: 2, stderr: `"gfx1".*gfx942`},
		{name: "FreeBSD profile", script: "kfdsim -gpu gfx1103-freebsd true", status: 2, stderr: "is a FreeBSD driver.*-sim of kfdcheck"},
		{name: "a version of Linux", script: "kfdsim -kfd 7.3 true", status: 2, stderr: "1.23 for Linux 7.3"},
		{name: "too old a version", script: "kfdsim -kfd 1.0 true", status: 2, stderr: "from 1.11 on"},
		{name: "two machines", script: "kfdsim -gpu gfx942 -topology x true", status: 2, stderr: "not both"},
		{name: "missing snapshot", script: "kfdsim -topology none.txtar true", status: 1, stderr: "none.txtar"},
		{name: "damaged snapshot", script: "echo hello >bad.txtar; kfdsim -topology bad.txtar true", status: 1, stderr: "bad.txtar"},
		{name: "not on the PATH", script: "kfdsim no-such-program", status: 127, stderr: "no-such-program"},
		{name: "no such file", script: "kfdsim ./no-such-program", status: 127, stderr: "no-such-program"},
		{name: "not executable", script: ": >plain; kfdsim ./plain", status: 126, stderr: "permission denied"},
		{name: "no temporary directory", script: "TMPDIR=/no/such kfdsim ls /dev/dri", status: 1, stderr: "/no.*set TMPDIR"},
		{name: "nested", script: "kfdsim -- kfdsim -- true", status: 1, stderr: "already has a supervisor"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			cmd := sh.command(t, c.script)
			cmd.Stdout, cmd.Stderr = &stdout, &stderr
			if err := cmd.Run(); cmd.ProcessState.ExitCode() != c.status {
				t.Errorf("%v, want status %d", err, c.status)
			}
			if diff := cmp.Diff(c.stdout, stdout.String()); diff != "" {
				t.Errorf("standard output (-want +got):\n%s", diff)
			}
			if !regexp.MustCompile(c.stderr).MatchString(stderr.String()) || c.stderr == "" && stderr.Len() > 0 {
				t.Errorf("standard error does not match %q:\n%s", c.stderr, &stderr)
			}
			sh.wantNoLitter(t)
		})
	}
}

func TestNobodyReadsStandardError(t *testing.T) {
	sh := newShell(t)
	for args, want := range map[string]int{
		"-- sh -c 'client violate; exit 42'": 42,
		"-strict -- client violate":          1,
		"-- sh -c 'echo lost >&2'":           128 + int(syscall.SIGPIPE), // the command's own business
		"-gpu gfx1 true":                     2,
		"-topology none.txtar true":          1,
		"no-such-program":                    127,
	} {
		r, w, err := os.Pipe()
		check(err)
		r.Close()
		cmd := sh.command(t, "exec kfdsim "+args)
		cmd.Stderr = w
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("kfdsim %s: %v, want status %d", args, err, want)
		}
		w.Close()
		sh.wantNoLitter(t)
	}
}

// TestNothingSurvives ends kfdsim or its command while a descendant sleeps in
// the driver. The end of the output shows that all who held it are dead.
func TestNothingSurvives(t *testing.T) {
	for _, c := range []struct {
		name, command string
		signal        syscall.Signal // for kfdsim; without one, the command's input ends
		status        int
	}{
		{"terminated", "client hold", syscall.SIGTERM, 128 + 15},
		{"interrupted", "client hold", syscall.SIGINT, 128 + 2},
		{"killed", "client hold", syscall.SIGKILL, -1},
		{"killed with a grandchild", "sh -c 'client hold; :'", syscall.SIGKILL, -1},
		{"command ends first", "sh -c '(sleep 600; :) & client hold & read line; exit 3'", 0, 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			sh := newShell(t)
			cmd := sh.command(t, "exec kfdsim -- "+c.command)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from any terminal
			r, w, err := os.Pipe()
			check(err)
			defer r.Close()
			in := must(cmd.StdinPipe())
			cmd.Stdout, cmd.Stderr = w, os.Stderr
			check(cmd.Start())
			w.Close()
			check(r.SetDeadline(time.Now().Add(30 * time.Second)))
			out := bufio.NewReader(r)
			var pid int
			must(fmt.Fscanln(out, &pid))

			if c.signal != 0 {
				check(cmd.Process.Signal(c.signal))
			} else {
				in.Close()
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != c.status {
				t.Errorf("%v, want status %d", err, c.status)
			}
			if _, err := io.ReadAll(out); err != nil {
				t.Errorf("a descendant, perhaps %d, lives on: %v", pid, err)
			}
			if c.signal == syscall.SIGKILL {
				check(sh.command(t, "kfdsim -- client list").Run()) // the next run tidies up
			}
			sh.wantNoLitter(t)
		})
	}
}
