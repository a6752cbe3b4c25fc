package linuxkpi_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/queue"
	hsasignal "github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
)

func (m *machine) holdings() string {
	c := m.control.Counters()
	return fmt.Sprintf("%d queues, %d events, %d buffers", c.Queues, c.Events, c.Buffers)
}

const (
	nothing       = "0 queues, 0 events, 0 buffers"
	onlyEventPage = "0 queues, 0 events, 1 buffers"
)

func TestReleaseLeavesOnlyTheEventPage(t *testing.T) {
	inBothModes(t, func(t *testing.T, config linuxkpi.Config) {
		m := boot(t, config, "gfx1103")
		g := acquire(t, m) // its Close, after the release, must still succeed
		newQueue(t, g)
		newQueue(t, g)
		must(g.NewEvent())
		if err := must(g.Alloc(4096, kfd.Device)).Free(); err != nil {
			t.Fatal(err)
		}
		if err := m.backend.Release(); err != nil {
			t.Error(err)
		}
		if got := m.holdings(); got != onlyEventPage {
			t.Errorf("the kernel holds %s", got)
		}
		if _, err := g.Alloc(4096, kfd.Host); !errors.Is(err, syscall.ECANCELED) {
			t.Errorf("Alloc after the release: %v", err)
		}
	})
}

// TestNothingIsHeldAfterAnyFailedStep fails each ioctl of a run in turn.
func TestNothingIsHeldAfterAnyFailedStep(t *testing.T) {
	for n, reached := 1, true; reached; n++ {
		m := bootUnchecked(t, linuxkpi.Config{Bounce: true}, freebsd.Options{}, "gfx1103")
		calls, failed := 0, ioctl.Request(0)
		m.tap.setIntercept(func(req ioctl.Request, _ unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno {
			if calls++; calls == n {
				failed = req
				return freebsd.ENOMEM
			}
			return kernel()
		})
		if p, err := kfd.Open(m); err == nil {
			if g, err := p.Acquire(p.System().GPUs[0]); err == nil {
				_, _ = queue.NewAQL(deadline(t), g, hsasignal.NewPool(g), queue.Config{Packets: 64})
			}
			m.tap.setIntercept(nil)
			if err := p.Close(); err != nil {
				t.Errorf("Close after call %d, %v, failed: %v", n, failed, err)
			}
		}
		if got := m.holdings(); got != nothing {
			t.Errorf("after call %d, %v, failed, the kernel holds %s", n, failed, got)
		}
		reached = failed != 0
		m.exit()
	}
}

func TestOpenAfterExecSaysWhy(t *testing.T) {
	m := bootUnchecked(t, linuxkpi.Config{}, freebsd.Options{}, "gfx1103")
	if runtime.GOOS != "linux" && runtime.GOOS != "freebsd" {
		t.Skip("the fake kernel cannot tell threads apart here")
	}
	// The kernel knows the process by a thread of the program that ran before.
	former := freebsd.New(m.kernel, freebsd.Options{})
	defer former.Stop()
	must(former.Open(ioctl.KFDPath))
	_, err := kfd.Open(m)
	if !errors.Is(err, syscall.EBADF) || !strings.Contains(err.Error(), "survives exec, so start this program as a child process") {
		t.Errorf("Open: %v", err)
	}

	// A port that serves every thread refuses only the second address space.
	m = bootUnchecked(t, linuxkpi.Config{}, freebsd.Options{}, "gfx1103")
	p := must(kfd.Open(m))
	defer p.Close()
	m.tap.setIntercept(func(ioctl.Request, unsafe.Pointer, func() freebsd.Errno) freebsd.Errno { return freebsd.EBUSY })
	_, err = p.Acquire(p.System().GPUs[0])
	if !errors.Is(err, syscall.EBUSY) || !strings.Contains(err.Error(), "survives exec") {
		t.Errorf("Acquire: %v", err)
	}
}

const victimEnv = "LINUXKPI_TEST_VICTIM"

// victim holds a queue until a signal comes, and prints what the kernel holds
// as it changes.
func victim(t *testing.T, mode string) {
	if mode == "own" {
		t.Setenv(freebsd.OwnSignalsEnv, "1")
	}
	own := make(chan os.Signal, 1)
	if mode == "own" {
		signal.Notify(own, os.Interrupt)
	}
	m := bootUnchecked(t, linuxkpi.Config{}, freebsd.Options{ReleaseOnSignal: true}, "gfx1103")
	newQueue(t, acquire(t, m))
	m.tap.setIntercept(func(_ ioctl.Request, _ unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno {
		time.Sleep(time.Millisecond) // for the writer to get ahead of the release
		defer func() { fmt.Fprintln(os.Stderr, m.holdings()) }()
		return kernel()
	})
	if mode == "socket" {
		r, w, _ := os.Pipe()
		r.Close()
		fmt.Fprintln(w) // SIGPIPE, of which a Go program does not die
		time.Sleep(50 * time.Millisecond)
	}
	fmt.Fprintln(os.Stderr, m.holdings())
	for mode == "head" {
		fmt.Println("more")
		time.Sleep(time.Millisecond)
	}
	select {
	case <-own:
		time.Sleep(50 * time.Millisecond) // for a release that should not come
		os.Exit(3)
	case <-time.After(time.Minute):
		os.Exit(4)
	}
}

func TestSignalsReleaseEverythingAndStillKill(t *testing.T) {
	if mode := os.Getenv(victimEnv); mode != "" {
		victim(t, mode)
	}
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	for _, c := range []struct {
		mode     string
		sig      syscall.Signal
		end      string
		released bool
	}{
		{"default", syscall.SIGINT, "signal: interrupt", true},
		{"default", syscall.SIGTERM, "signal: terminated", true},
		{"default", syscall.SIGQUIT, "exit status 2", true},
		{"default", syscall.SIGABRT, "exit status 2", true},
		{"default", syscall.SIGSEGV, "exit status 2", true},
		{"head", syscall.SIGPIPE, "signal: broken pipe", true},
		{"socket", syscall.SIGTERM, "signal: terminated", true},
		{"own", syscall.SIGINT, "exit status 3", false},
	} {
		t.Run(fmt.Sprint(c.mode, " ", c.sig), func(t *testing.T) {
			t.Parallel()
			if signal.Ignored(c.sig) && c.mode == "default" {
				t.Skip("the signal is ignored here, as in a background job")
			}
			cmd := exec.CommandContext(deadline(t), os.Args[0], "-test.run=^TestSignalsReleaseEverythingAndStillKill$")
			cmd.Env = append(os.Environ(), victimEnv+"="+c.mode, "GOTRACEBACK=single")
			out, head := bufio.NewReader(must(cmd.StderrPipe())), must(cmd.StdoutPipe())
			end := func() error { return cmd.Process.Signal(c.sig) }
			if c.mode == "head" {
				end = head.Close
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			first, _ := out.ReadString('\n')
			if err := end(); err != nil || !strings.HasPrefix(first, "1 queues") {
				t.Errorf("the victim said %q; signal: %v", first, err)
			}
			rest := string(must(io.ReadAll(out)))
			_ = cmd.Wait()
			if end := cmd.ProcessState.String(); end != c.end || strings.Contains(rest, nothing+"\n") != c.released {
				t.Errorf("the victim ended with %s, having said:\n%s", end, rest)
			}
		})
	}
}
