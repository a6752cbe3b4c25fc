// Command kfdtrace is strace for the AMD KFD driver: it shows, saves and
// compares the calls that a process makes on /dev/kfd and the render nodes.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/trace"
)

const synopsis = `Usage: kfdtrace [-json] [-o FILE] [-summary] [-buffer MIB] [-ptrace] (-- COMMAND... | -p PID)
       kfdtrace show [-json] [-summary] FILE
       kfdtrace diff [-all] A B

Trace, show and compare the calls of a process to the AMD KFD driver.

The first form follows any process and its children, and exits with the status
of COMMAND. It uses eBPF on Linux as root, or with CAP_BPF and CAP_PERFMON, as
-p must. Otherwise, and on FreeBSD, it uses ptrace, which is slower. On every
system a gokfd program can also save its own trace in $GOKFD_TRACE.

show prints a saved trace. diff lines up two, and shows where they diverge; it
exits 0 if they agree, 1 if they do not, and 2 if it cannot compare them.`

const examples = `  kfdtrace -- rocminfo
  sudo kfdtrace -o linux.trace -p 4242
  GOKFD_TRACE=freebsd.trace vecadd
  kfdtrace show freebsd.trace
  kfdtrace diff linux.trace freebsd.trace`

type command struct {
	*cli.Command
	json, summary, all bool
	ptrace             bool
	output             string
	pid, buffer        int
}

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) (status int) {
	c := &command{Command: cli.New("kfdtrace", synopsis, examples, stdout, stderr)}
	defer c.Finish(&status)
	c.BoolVar(&c.json, "json", false, "print lines of JSON, the form that show and diff read")
	c.StringVar(&c.output, "o", "", "save the trace in `FILE`, as JSON, and print only the summary")
	c.BoolVar(&c.summary, "summary", false, "print only the summary")
	c.IntVar(&c.pid, "p", 0, "trace the running process `PID` until it exits or you interrupt")
	c.IntVar(&c.buffer, "buffer", 16, "size of eBPF's event buffer in `MIB`; raise it if events are lost")
	c.BoolVar(&c.ptrace, "ptrace", false, "use ptrace even where eBPF is allowed")
	c.BoolVar(&c.all, "all", false, "make diff show every difference")
	if status, done := c.ParseArgs(args); done {
		return status
	}

	// After "--", show and diff are programs like any other.
	verb, rest := c.Arg(0), len(args)-c.NArg()
	if (verb != "show" && verb != "diff") || (rest > 0 && args[rest-1] == "--") {
		verb = "tracing"
	} else if status, done := c.ParseArgs(c.Args()[1:]); done {
		return status
	}
	if name := c.strayFlag(verb); name != "" {
		return c.Misuse("-%s does not go with %s", name, verb)
	}
	if c.json && c.summary {
		return c.Misuse("give -json or -summary, not both")
	}
	switch verb {
	case "show":
		return c.show()
	case "diff":
		return c.diff()
	}
	return c.capture()
}

// strayFlag returns the name of a given flag that has no meaning for verb.
func (c *command) strayFlag(verb string) (name string) {
	allowed := map[string][]string{
		"tracing": {"json", "o", "summary", "p", "buffer", "ptrace"},
		"show":    {"json", "summary"},
		"diff":    {"all"},
	}[verb]
	c.Visit(func(f *flag.Flag) {
		if !slices.Contains(allowed, f.Name) {
			name = f.Name
		}
	})
	return name
}

// load reads a saved trace.
func (c *command) load(name string) (*trace.Trace, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	t, err := trace.Read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if t.Truncated {
		fmt.Fprintf(c.Stderr, "kfdtrace: %s was cut off or damaged, as by a crash; the records that are not whole are left out\n", name)
	}
	return t, nil
}
