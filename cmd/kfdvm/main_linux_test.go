package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/vm"
	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// These make the test program run main, or floodUntilSignal.
const (
	beKFDVM         = "KFDVM_TEST_MAIN"
	beFloodingGuest = "KFDVM_TEST_FLOOD"
)

func TestMain(m *testing.M) {
	if os.Getenv(beFloodingGuest) != "" {
		floodUntilSignal()
	}
	if os.Getenv(beKFDVM) != "" {
		main()
	}
	os.Exit(m.Run())
}

func kfdvm(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), beKFDVM+"=1")
	return cmd
}

// wantEnd runs a command, and demands a status and some words of its output.
func wantEnd(t *testing.T, cmd *exec.Cmd, status int, words ...string) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		t.Errorf("%v, want status %d:\n%s", err, status, output)
	}
	for _, word := range words {
		if !strings.Contains(string(output), word) {
			t.Errorf("the output lacks %q:\n%s", word, output)
		}
	}
}

func TestWrongCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"":                         "no command to run",
		"-gpu gfx942 true":         `unknown profile "gfx942"; -gpu takes gfx90a`,
		"-vram 3000 true":          "power of two",
		"-vram 1 true":             "from 256 to 65536",
		"-vram 4294967296 true":    "-vram is in MiB",
		"-trace 4 true":            "-trace must be",
		"-trace -1 true":           "-trace must be",
		"-gpu gfx90a,gfx1100 true": "cannot share a guest",
		"-gpu gfx90a -sleep true":  "cannot go to sleep",
		"-memory 1 true":           "-memory must be",
		"-hang 0 true":             "-hang must be",
		"-write /dev/null true":    "not a directory",
		"-write /dev true":         "a /dev of its own",
		"-write /proc/self true":   "a /proc of its own",
		"-listen socket true":      "not both",
		"-listen socket -kernel k": "takes no -kernel",
		"-listen socket -gpu none": "needs a GPU",
	} {
		t.Run(line, func(t *testing.T) { wantEnd(t, kfdvm(t, strings.Fields(line)...), 2, want) })
	}
}

// A standIn is a kernel that has every module built in, and a script for its QEMU.
type standIn struct {
	dir   string
	flags []string
}

func newStandIn(t *testing.T, deviceHelp, guest string) standIn {
	if runtime.GOARCH != "amd64" {
		t.Skip("kfdvm boots guests only on amd64")
	}
	dir := t.TempDir()
	qemu := fmt.Sprintf("#!/bin/sh\ncase $1 in\n-version) echo 'QEMU emulator version 7.2.0' ;;\n-device) echo %q ;;\n*) echo $$ >%q; %s ;;\nesac\n",
		deviceHelp, filepath.Join(dir, "pid"), guest)
	syscall.ForkLock.RLock() // a child of a parallel test must not hold the script open
	defer syscall.ForkLock.RUnlock()
	for name, text := range map[string]string{
		"qemu": qemu, "vmlinux": "\x7fELF", "modules.builtin": "virtio_pci.ko virtio_console.ko 9pnet_virtio.ko 9p.ko overlay.ko amdgpu.ko",
	} {
		simtest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	return standIn{dir, []string{"-qemu", filepath.Join(dir, "qemu"), "-kernel", filepath.Join(dir, "vmlinux"), "-modules", dir}}
}

func (s standIn) command(t *testing.T, flags ...string) *exec.Cmd {
	return kfdvm(t, append(append(s.flags, flags...), "true")...)
}

// pid waits for the stand-in's QEMU to start.
func (s standIn) pid(t *testing.T) (pid int) {
	await(t, "QEMU to start", func() bool {
		text, _ := os.ReadFile(filepath.Join(s.dir, "pid")) // it may not be there yet
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for", what)
		}
	}
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	await(t, fmt.Sprint("the end of process ", pid), func() bool {
		state, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(state), ") Z ")
	})
}

const hasVFIOUser = "socket=<SocketAddress>"

func TestGuestFailuresAreExplained(t *testing.T) {
	for name, c := range map[string]struct {
		guest string
		want  []string
	}{
		"panic":    {"echo 'RIP: here'; echo 'Kernel panic - not syncing: Fatal exception'", []string{"panicked while booting: Fatal exception", "RIP: here"}},
		"hang":     {"echo 'last words'; exec sleep 600", []string{"hung while booting", "-hang", "last words"}},
		"QEMU":     {"echo 'no such machine' >&2; exit 3", []string{"QEMU failed", "exit status 3", "no such machine"}},
		"KVM":      {"echo 'KVM internal error' >&2; exec sleep 600", []string{"KVM stopped the guest", "-emulate"}},
		"poweroff": {"echo 'Power down'", []string{"the guest stopped while booting", "Power down"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStandIn(t, hasVFIOUser, c.guest)
			wantEnd(t, s.command(t, "-hang", "1s"), 1, c.want...)
			awaitEnd(t, s.pid(t))
		})
	}
}

func TestWhatCannotBootIsExplained(t *testing.T) {
	s := newStandIn(t, hasVFIOUser, "exit 0")
	wantEnd(t, newStandIn(t, "not found", "exit 0").command(t), 1, "too old", "7.2.0", "10.1")
	wantEnd(t, s.command(t, "-qemu", filepath.Join(s.dir, "none")), 1, "cannot run QEMU", "-qemu")
	wantEnd(t, s.command(t, "-kernel", filepath.Join(s.dir, "qemu")), 1, "is no Linux kernel")
	wantEnd(t, s.command(t, "-modules", t.TempDir()), 1, "is not a kernel's lib/modules/RELEASE")
	wantEnd(t, s.command(t, "-modules", ""), 1, "with -modules")
	wantEnd(t, s.command(t, "-modules", filepath.Join(s.dir, "none")), 1, "is not a kernel's lib/modules/RELEASE")
	wantEnd(t, s.command(t, "-kernel", filepath.Join(s.dir, "none")), 1, "read the kernel", "no such file")
	wantEnd(t, s.command(t, "-kernel", s.dir), 1, "read the kernel", "is a directory")

	simtest.Must(t, os.WriteFile(filepath.Join(s.dir, "modules.builtin"), nil, 0o644))
	wantEnd(t, s.command(t), 1, "needs the module virtio_pci")
	simtest.Must(t, os.WriteFile(filepath.Join(s.dir, "virtio_pci.ko.xz"), []byte("junk"), 0o644))
	wantEnd(t, s.command(t), 1, "read "+filepath.Join(s.dir, "virtio_pci.ko.xz"))
}

// A guest is root, and could mount a share anew, so only QEMU can hold it back.
func TestQEMUKeepsTheGuestIn(t *testing.T) {
	s := newStandIn(t, hasVFIOUser, `printf '%s\n' "$@"`)
	output, _ := s.command(t, "-v", "-write", s.dir).CombinedOutput() // this guest stops at once
	for _, want := range []string{
		`(?m)^-nodefaults$`,
		`(?m)^-nic\nnone$`,
		`(?m)^local,id=root,path=/,.*,readonly=on$`,
		`(?m)^local,id=writable0,path=/.+,multidevs=remap$`,
	} {
		if !regexp.MustCompile(want).Match(output) {
			t.Errorf("QEMU's arguments do not match %s:\n%s", want, output)
		}
	}
}

func TestSignalDuringTheBootEndsQEMU(t *testing.T) {
	for sig, status := range map[syscall.Signal]int{syscall.SIGTERM: 128 + 15, syscall.SIGKILL: -1} {
		s := newStandIn(t, hasVFIOUser, "exec sleep 600")
		cmd, temporary := s.command(t, "-gpu", "gfx1100,gfx1100", "-sleep"), t.TempDir()
		cmd.Env = append(cmd.Env, "TMPDIR="+temporary)
		simtest.Must(t, cmd.Start())
		pid := s.pid(t)
		simtest.Must(t, cmd.Process.Signal(sig))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status {
			t.Errorf("after %v: %v, want status %d", sig, err, status)
		}
		awaitEnd(t, pid)
		left, err := os.ReadDir(temporary)
		if err != nil || len(left) > 0 {
			t.Errorf("%v left %v behind (%v)", sig, left, err)
		}
	}
}

func TestQEMUGetsTheDevicesFilesAsDescriptors(t *testing.T) {
	const describe = `for path in $(echo "$@" | grep -o '\(path":"\|file=\)[^" ]*' | grep -o '/.*'); do
		if [ -S $path ]; then echo socket $(readlink $path); else head -c 4 $path; echo; fi
	done`
	cmd := newStandIn(t, hasVFIOUser, describe).command(t, "-gpu", "gfx1100,gfx1100", "-sleep")
	wantEnd(t, cmd, 1, "/gpu (deleted)\n  socket ", "/gpu.1 (deleted)\n  SSDT")
}

func TestQEMUCannotReadTheKernelsFiles(t *testing.T) {
	if !vm.CanConfine() {
		t.Skip("this kernel lacks Landlock")
	}
	dir := t.TempDir()
	script := fmt.Sprintf(`cat /proc/%d/comm || echo refused; cd %q; mkdir a b; echo moved >a/file; ln a/file b/file; cat b/file`, os.Getpid(), dir)
	wantEnd(t, newStandIn(t, hasVFIOUser, script).command(t), 1, "refused\n  moved")
}

func TestUnconfinedServesAWrapperThatNeedsMore(t *testing.T) {
	if !vm.CanConfine() {
		t.Skip("this kernel lacks Landlock")
	}
	s := newStandIn(t, hasVFIOUser, "grep -q Name /proc/self/status || exit 3; echo 'Power down'")
	wantEnd(t, s.command(t), 1, "exit status 3", "try -unconfined")
	wantEnd(t, s.command(t, "-unconfined"), 1, "the guest stopped while booting", "Power down")
}

// floodUntilSignal plays a guest whose command writes more than a pipe holds, and dies of a signal.
func floodUntilSignal() {
	const portFD = 4
	host := wire.NewConn(os.NewFile(portFD, "port"))
	err := host.Send(wire.Started)
	for range 16 {
		err = errors.Join(err, host.Send(wire.Stdout, make([]byte, wire.MaxData)...))
	}
	m, receiveErr := host.Receive()
	if errors.Join(err, receiveErr) != nil || host.Send(wire.Exit, 128+m.Data[0]) != nil {
		os.Exit(1)
	}
	time.Sleep(time.Hour)
}

func TestSignalEndsARunWhoseOutputIsStalled(t *testing.T) {
	t.Parallel()
	s := newStandIn(t, hasVFIOUser, fmt.Sprintf("%s=1 exec %q", beFloodingGuest, os.Args[0]))
	cmd := s.command(t, "-gpu", "none")
	stalled, output, err := os.Pipe()
	simtest.Must(t, err)
	defer stalled.Close()
	cmd.Stdout, cmd.Stderr = output, output
	simtest.Must(t, errors.Join(cmd.Start(), output.Close()))
	_, err = stalled.Read(make([]byte, 1))
	simtest.Must(t, errors.Join(err, cmd.Process.Signal(syscall.SIGTERM)))
	awaitEnd(t, cmd.Process.Pid)
	simtest.WantError(t, cmd.Wait(), nil, "exit status 143")
}

// startListening returns the line of arguments for QEMU.
func startListening(t *testing.T, cmd *exec.Cmd) string {
	output, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	simtest.Must(t, cmd.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	simtest.Must(t, err)
	return line
}

func TestListenPrintsArgumentsForAShell(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "it's")
	cmd := kfdvm(t, "-gpu", "gfx90a", "-listen", socket)
	line := startListening(t, cmd)
	words, err := exec.Command("sh", "-c", `printf '%s\n' `+line).Output()
	simtest.Must(t, err)
	for _, want := range []string{"\nq35,memory-backend=ram\n", "\n-device\n{", socket} {
		if !strings.Contains(string(words), want) {
			t.Errorf("the arguments lack %q:\n%s", want, words)
		}
	}
	wantEnd(t, kfdvm(t, "-listen", socket), 1, socket, "remove it")
	wantEnd(t, kfdvm(t, "-listen", filepath.Dir(socket)), 1, "is not a socket; choose another path")
	_, err = os.Stat(socket + ".firmware/amdgpu/aldebaran_mec.bin")
	simtest.Must(t, errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()))
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket is still there")
	}
}

func TestFirmwareStaysInItsDirectory(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	files := map[string][]byte{"amdgpu/mec.bin": {1}}
	simtest.Must(t, os.Symlink(elsewhere, filepath.Join(dir, "amdgpu")))
	if writeFirmware(dir, files) == nil {
		t.Error("a link out of the directory was followed")
	}
	simtest.Must(t, os.Remove(filepath.Join(dir, "amdgpu")))
	simtest.Must(t, writeFirmware(dir, files))
	simtest.Must(t, writeFirmware(dir, files)) // as a second server does
}
