//go:build oracle && linux

package amdkfd

import (
	"bufio"
	"flag"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/testutil/oracle/qemu"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

var only = flag.String("checks", "", "in each guest, run just the checks whose names match this regular expression")

// A check is a shell command that must succeed in a guest.
type check struct {
	name, command string
	want          string                            // a regular expression that its output must match
	verify        func(t *testing.T, output string) // if not nil, judges the output further
	provokes      bool                              // the GPU may report violations
}

// An ending is what came of a check.
type ending struct {
	output, fromKFDVM strings.Builder
	status            string
}

// endMark starts the line that has a check's exit status.
const endMark = "@ status "

// runChecks boots one guest for all the checks, and makes a subtest of each as it ends.
func runChecks(t *testing.T, programs qemu.Programs, series string, flags []string, checks ...check) {
	wanted := regexp.MustCompile(*only)
	checks = slices.DeleteFunc(checks, func(c check) bool { return !wanted.MatchString(c.name) })
	if len(checks) == 0 {
		t.Skip("-checks names none of this guest's")
	}
	var script strings.Builder
	for _, c := range checks {
		fmt.Fprintf(&script, "(%s) </dev/null\nstatus=$?\n[ $status = 0 ] || dmesg | tail -n 40\necho %s$status\n", c.command, endMark)
	}
	cmd := programs.Command(t, series, slices.Concat(flags, []string{"--", "sh", "-c", script.String()})...)
	output, err := cmd.StdoutPipe()
	simtest.Must(t, err)
	cmd.Stderr = cmd.Stdout
	simtest.Must(t, cmd.Start())
	defer finish(cmd)

	lines := bufio.NewReader(output)
	for _, c := range checks {
		e := readEnding(lines)
		if e.status == "" {
			t.Fatalf("the guest ended in the check %q:\n%s%s", c.name, &e.fromKFDVM, &e.output)
		}
		t.Run(c.name, func(t *testing.T) { c.judge(t, e) })
	}
}

// finish waits for kfdvm, or kills it, since the last check may leave the guest
// unable to end. Each check has had a status of its own.
func finish(cmd *exec.Cmd) {
	timer := time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() })
	defer timer.Stop()
	_ = cmd.Wait()
}

func readEnding(lines *bufio.Reader) *ending {
	e := new(ending)
	for {
		line, err := lines.ReadString('\n')
		text, status, isLast := strings.Cut(line, endMark)
		if strings.HasPrefix(text, "kfdvm: ") {
			e.fromKFDVM.WriteString(text)
		} else {
			e.output.WriteString(text)
		}
		if isLast || err != nil {
			e.status = strings.TrimSpace(status)
			return e
		}
	}
}

func (c check) judge(t *testing.T, e *ending) {
	output := e.output.String()
	if e.fromKFDVM.Len() > 0 && !c.provokes {
		t.Errorf("the GPU objects:\n%s", &e.fromKFDVM)
	}
	switch {
	case e.status != "0":
		t.Errorf("%s: status %s\n%s", c.command, e.status, output)
	case !regexp.MustCompile(c.want).MatchString(output):
		t.Errorf("%s: the output lacks %q:\n%s", c.command, c.want, output)
	case strings.HasPrefix(output, "=== RUN") && !strings.Contains(output, "--- PASS"):
		t.Skip(output)
	case c.verify != nil:
		c.verify(t, output)
	}
}
