//go:build oracle

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/vm"
	"github.com/gokfd/gokfd/internal/testutil/oracle/qemu"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

func TestOracleGuests(t *testing.T) {
	programs := qemu.Build(t, "./cmd/vecadd")
	for _, c := range []struct {
		name string
		run  func(*testing.T, qemu.Programs)
		inCI bool
	}{
		{"like a local command", likeALocalCommand, true},
		{"panic", guestPanics, true},
		{"hang", guestHangs, false},
		{"no such command", commandIsMissing, false},
		{"closed pipe", outputIsClosed, false},
		{"stalled pipe", outputIsStalled, false},
		{"host's proc", looksUnderItsProc, false},
		{"go test", runsGoTest, false},
		{"exact modules", loadsExactModules, false},
		{"listen", servesAnotherQEMU, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !c.inCI && !suite.Whole(t) {
				t.Skip("GOKFD_SUITES=all runs this")
			}
			t.Parallel()
			c.run(t, programs)
		})
	}
}

func withoutGPU(t *testing.T, programs qemu.Programs, args ...string) *exec.Cmd {
	return programs.Command(t, "6.1", append([]string{"-gpu", "none"}, args...)...)
}

func likeALocalCommand(t *testing.T, programs qemu.Programs) {
	const script = `
		cat
		echo "$WORD $1 $(cat kept) $(ls /sys/class/net)" >&2
		echo changed >kept && touch new && echo written >"$2/file"
		trap 'cat kept >&2; exit 42' USR1
		sleep 600 &
		echo ready
		wait`
	dir, writable := t.TempDir(), t.TempDir()
	simtest.Must(t, os.WriteFile(filepath.Join(dir, "kept"), []byte("original"), 0o644))
	input := make([]byte, 300_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input) // it never fails

	var stderr strings.Builder
	cmd := withoutGPU(t, programs, "-write", writable, "--", "sh", "-c", script, "sh", "two words", writable)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = dir, append(cmd.Env, "WORD=inherited"), bytes.NewReader(input), &stderr
	stdout, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	simtest.Must(t, cmd.Start())
	want := append(bytes.Clone(input), "ready\n"...)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(stdout, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the output is not the input: %v", err)
	}
	machines := children(cmd.Process.Pid)
	simtest.Must(t, cmd.Process.Signal(syscall.SIGUSR1))
	simtest.WantError(t, cmd.Wait(), nil, "exit status 42")

	if want := "inherited two words original lo\nchanged\n"; stderr.String() != want {
		t.Errorf("standard error is %q, want %q", &stderr, want)
	}
	wantFiles(t, dir, "kept", "original")
	wantFiles(t, writable, "file", "written\n")
	if len(machines) != 1 || syscall.Kill(machines[0], 0) == nil {
		t.Errorf("kfdvm's children were %v, and one QEMU should have ended", machines)
	}
}

func children(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is well formed
	for _, name := range lists {
		text, _ := os.ReadFile(name) // the thread may have ended
		var child int
		for r := bytes.NewReader(text); ; pids = append(pids, child) {
			if _, err := fmt.Fscan(r, &child); err != nil {
				break
			}
		}
	}
	return pids
}

// wantFiles demands that a directory hold just one file.
func wantFiles(t *testing.T, dir, name, content string) {
	t.Helper()
	entries, listErr := os.ReadDir(dir)
	got, err := os.ReadFile(filepath.Join(dir, name))
	if err := errors.Join(listErr, err); err != nil || len(entries) != 1 || string(got) != content {
		t.Errorf("%s has %v, and %s holds %q, not %q (%v)", dir, entries, name, got, content, err)
	}
}

func guestPanics(t *testing.T, programs qemu.Programs) {
	cmd := withoutGPU(t, programs, "sh", "-c", "echo c >/proc/sysrq-trigger")
	wantEnd(t, cmd, 1, "kernel panicked while", "sysrq triggered crash", "Call Trace")
}

// Nothing wakes a guest that goes to sleep.
func guestHangs(t *testing.T, programs qemu.Programs) {
	cmd := withoutGPU(t, programs, "-hang", "30s", "sh", "-c", "sleep 1; echo freeze >/sys/power/state")
	wantEnd(t, cmd, 1, "hung while running the command", "suspend entry")
}

func commandIsMissing(t *testing.T, programs qemu.Programs) {
	wantEnd(t, withoutGPU(t, programs, "no-such-command"), 127, "no-such-command")
}

func outputIsClosed(t *testing.T, programs qemu.Programs) {
	cmd := withoutGPU(t, programs, "yes")
	stdout, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	simtest.Must(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	simtest.Must(t, errors.Join(err, stdout.Close()))
	simtest.WantError(t, cmd.Wait(), nil, fmt.Sprint("exit status ", 128+int(syscall.SIGPIPE)))
}

func outputIsStalled(t *testing.T, programs qemu.Programs) {
	cmd := withoutGPU(t, programs, "yes")
	stdout, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	simtest.Must(t, cmd.Start())
	_, err = io.CopyN(io.Discard, stdout, 1<<20)
	time.Sleep(3 * time.Second) // for all that lies between to fill up
	simtest.Must(t, errors.Join(err, cmd.Process.Signal(syscall.SIGTERM)))
	simtest.WantError(t, cmd.Wait(), nil, fmt.Sprint("exit status ", 128+int(syscall.SIGTERM)))
}

func looksUnderItsProc(t *testing.T, programs qemu.Programs) {
	if !vm.CanConfine() {
		t.Skip("this kernel lacks Landlock")
	}
	const script = `cat /proc/1/fd/*/proc/$0/comm` // the guest's first process holds the share open
	wantEnd(t, withoutGPU(t, programs, "sh", "-c", script, fmt.Sprint(os.Getpid())), 1, "Permission denied")
}

func runsGoTest(t *testing.T, programs qemu.Programs) {
	kfdvm := programs.Path("kfdvm") + " " + strings.Join(qemu.Flags(t, "6.12"), " ")
	cmd := exec.CommandContext(t.Context(), "go", "test", "-v", "-exec", kfdvm, "-run", "^TestEventsOrderStreams$", "./hsa")
	cmd.Dir, cmd.Env = testenv.Root(t), append(os.Environ(), "GOKFD_TEST_DEVICE=real")
	wantEnd(t, cmd, 0, "running on simulated GPUs", "--- PASS: TestEventsOrderStreams")
}

func loadsExactModules(t *testing.T, programs qemu.Programs) {
	cmd := programs.Command(t, "6.12", "-exact", "-hang", "5m", "-strict", "sh", "-c", "vecadd -sim off && echo tainted $(cat /proc/sys/kernel/tainted)")
	wantEnd(t, cmd, 0, "ok (", "tainted 0\n")
}

// The other QEMU is that of a second kfdvm, which has no GPU and no firmware of its own.
func servesAnotherQEMU(t *testing.T, programs qemu.Programs) {
	dir := t.TempDir()
	socket, wrapper := filepath.Join(dir, "gpu"), filepath.Join(dir, "qemu")
	server := exec.CommandContext(t.Context(), programs.Path("kfdvm"), "-listen", socket)
	var advice strings.Builder
	server.Stderr = &advice
	_, devices, _ := strings.Cut(startListening(t, server), "hypervisor=off")
	script := fmt.Sprintf("#!/bin/sh\nexec %q \"$@\" %s", testenv.Tool(t, "guests/qemu"), devices)
	syscall.ForkLock.RLock() // as in newStandIn
	err := os.WriteFile(wrapper, []byte(script), 0o755)
	syscall.ForkLock.RUnlock()
	simtest.Must(t, err)

	const bind = `printf %s "$0" >/sys/module/firmware_class/parameters/path
		for vendor in $(grep -l 0x1002 /sys/bus/pci/devices/*/vendor); do
			basename "${vendor%/*}" >/sys/bus/pci/drivers/amdgpu/bind
		done
		vecadd -sim off`
	guest := programs.Command(t, "6.12", "-gpu", "none", "-qemu", wrapper, "-append", "amdgpu.ip_block_mask=0xf7", "sh", "-c", bind, socket+".firmware")
	wantEnd(t, guest, 0, "ok (")
	simtest.Must(t, errors.Join(server.Process.Signal(syscall.SIGINT), server.Wait()))
	if !strings.Contains(advice.String(), "ip_block_mask=0xf7") {
		t.Errorf("the advice lacks the parameter that the guest needed:\n%s", &advice)
	}
}
