package suite

import (
	"bytes"
	"context"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

var show = flag.Bool("show", false, "print the output of suites' programs as it comes")

// A Command is one run of a program of the Debian 13 system.
type Command struct {
	Sim   rocmtest.KFDSim // if empty, the program runs with no GPU, as a compiler does
	Flags []string        // kfdsim's, beside -strict: "-gpu", "gfx90a"
	Args  []string        // the program and its arguments
	Env   []string        // all of its environment, but for PATH, LC_ALL and a new HOME
	Dir   string          // a directory of that system, or from [TempDir]; if empty, its HOME

	// Patience is the CPU time that the program and kfdsim may use without
	// printing anything; 0 means five minutes. As CPU time, it holds on a busy
	// machine too. A program that sleeps gets ten times as long by the clock.
	Patience time.Duration
}

// A Result is what a command left.
type Result struct {
	Output string // standard output and error, and kfdsim's, in the order written
	Status int    // 1 or more after a violation; -1 if it stalled
	Stall  bool   // it was killed for outlasting its patience
	CPU    time.Duration
}

// Try runs the command, and fails the test only if it cannot start.
func (c Command) Try(t testing.TB) Result {
	t.Helper()
	home := TempDir(t)
	if c.Dir == "" {
		c.Dir = home
	}
	if c.Patience == 0 {
		c.Patience = 5 * time.Minute
	}
	args := slices.Concat([]string{enter(t), "env", "--chdir", c.Dir, "--"}, c.Args)
	if c.Sim != "" {
		sanitize := "-sanitize=" + strconv.FormatBool(os.Getenv("GOKFD_TEST_SANITIZE") == "1")
		args = slices.Concat([]string{string(c.Sim), "-strict", sanitize}, c.Flags, []string{"--"}, args)
	}
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	var out output
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "HOME=" + home, "GOKFD_TOOLS=" + testenv.ToolsDir()}, c.Env...)
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}

	stalled := make(chan bool)
	go func() {
		stall := awaitStall(ctx, cmd.Process.Pid, &out, c.Patience)
		kill()
		stalled <- stall
	}()
	_ = cmd.Wait() // the status tells
	kill()
	state := cmd.ProcessState
	return Result{Stall: <-stalled, Output: out.String(), Status: state.ExitCode(), CPU: state.UserTime() + state.SystemTime()}
}

// Run runs the command and returns its output. It fails the test unless the
// command succeeds with no violation.
func (c Command) Run(t testing.TB) string {
	t.Helper()
	r := c.Try(t)
	if r.Status != 0 {
		t.Fatalf("%s: exit status %d (stalled: %t)\n%s", strings.Join(c.Args, " "), r.Status, r.Stall, tail(r.Output))
	}
	return r.Output
}

// output collects what a command prints, while another goroutine watches it grow.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if *show {
		_, _ = os.Stdout.Write(p) // only for the watcher
	}
	return o.text.Write(p)
}

func (o *output) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Len()
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// tail shortens a long output to its end.
func tail(text string) string {
	const keep = 3000
	if len(text) <= keep {
		return text
	}
	return "..." + text[len(text)-keep:]
}
