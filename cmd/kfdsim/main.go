// Kfdsim runs an unmodified Linux program with a simulated /dev/kfd.
// See docs/reference/kfdsim.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/simexec"
)

const synopsis = `Usage: kfdsim [-gpu PROFILE[,PROFILE...]] [-topology FILE.txtar] [-kfd VERSION] [-null] [-sanitize] -- COMMAND...

Runs an unmodified Linux program with simulated AMD GPUs, and exits with its
status. If the program does something that hardware would answer with a hang or a
wrong result, kfdsim reports that on standard error as a violation. kfdsim needs
no root and no kernel module.`

const examples = `  kfdsim -- rocminfo
  kfdsim -gpu gfx942,gfx942 -strict -- ctest
  kfdsim -sanitize -- ./hip-program
  kfdsim -topology customer.txtar -- kfdinfo
  kfdsim -null -- ./launch-benchmark`

func main() {
	// One thread is always in a system call, waiting for the program, and the
	// scheduler is slow to notice that its share is free.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	// A message that nobody reads must neither end the command nor change the status.
	cli.SurviveClosedPipes()
	os.Exit(run(os.Args[1:]))
}

func run(args []string) (status int) {
	c := cli.New("kfdsim", synopsis, examples, os.Stdout, os.Stderr)
	defer c.Finish(&status)
	var cfg simexec.Config
	gpus := c.String("gpu", "gfx1100", "simulate one GPU for each `PROFILE` in a list with commas; the profiles are "+strings.Join(profiles(), ", "))
	snapshot := c.String("topology", "", "simulate the GPUs of the snapshot that kfdinfo -save wrote to `FILE.txtar`")
	strict := c.Bool("strict", false, "exit 1 if the command succeeds but there was a violation")
	c.Func("kfd", "the `VERSION` of the simulated Kernel Fusion Driver (KFD): 1.11 is Linux 6.1, 1.17 (the default) is 6.12, and 1.23 is 7.3", func(text string) (err error) {
		cfg.KFDMinor, err = parseVersion(text)
		return err
	})
	c.BoolVar(&cfg.Null, "null", false, "complete packets at once and run no kernel or copy, to measure host cost")
	c.BoolVar(&cfg.Sanitize, "sanitize", false, "also report kernels' own mistakes: out-of-bounds, lds-race, uninitialized and missing-wait; exit 1 after any violation")
	c.Func("fault", "break the driver in the way of this `NAME`, one of kfdcheck -fault list", func(name string) error {
		cfg.Fault = name
		_, err := simfault.New(name)
		return err
	})
	c.Uint64Var(&cfg.Seed, "seed", 0, "if not 0, `N` picks a timing of the GPU that is legal but likely to expose mistakes")
	if status, done := c.ParseArgs(args); done {
		return status
	}
	given := map[string]bool{}
	c.Visit(func(f *flag.Flag) { given[f.Name] = true })
	switch {
	case c.NArg() == 0:
		return c.Misuse("no command to run")
	case cfg.Null && cfg.Sanitize:
		return c.Misuse("-null runs no kernel, so -sanitize would check nothing")
	case given["gpu"] && given["topology"]:
		return c.Misuse("give -gpu or -topology, not both")
	case given["topology"]:
		var err error
		if cfg.Replay, err = topology.ReadSnapshot(*snapshot); err != nil {
			return c.Fail(cli.Failure, err)
		}
	default:
		for name := range strings.SplitSeq(*gpus, ",") {
			name = strings.TrimSpace(name)
			switch {
			case slices.Contains(profiles(), name):
			case slices.Contains(sim.Profiles(), name):
				return c.Misuse("%s is a FreeBSD driver, and kfdsim stands in only for Linux's; give it to -sim of kfdcheck, kfdinfo or vecadd, or break Linux's with -fault", name)
			default:
				return c.Misuse("unknown profile %q; -gpu takes %s", name, strings.Join(profiles(), ", "))
			}
			cfg.Profiles = append(cfg.Profiles, name)
		}
	}

	cmd := exec.Command(c.Arg(0), c.Args()[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // it is the user's own PATH, as in a shell
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	violations := &reporter{w: c.Stderr}
	cfg.OnViolation = violations.add
	cfg.OnMessage = func(line string) { fmt.Fprintf(c.Stderr, "kfdsim: kernel log: %s\n", line) }

	status, err := supervise(cfg, cmd)
	violations.summarize()
	switch {
	case err != nil:
		return c.Fail(failureStatus(err, cmd), err)
	case violations.count > 0 && (cfg.Sanitize || *strict && status == cli.OK):
		return cli.Failure
	}
	return status
}

// parseVersion returns the minor number of a KFD version.
func parseVersion(text string) (uint32, error) {
	const oldest = 11
	digits, ok := strings.CutPrefix(text, "1.")
	minor, err := strconv.ParseUint(digits, 10, 32)
	if !ok || err != nil || minor < oldest {
		return 0, errors.New("want a version of KFD from 1.11 on, such as 1.23 for Linux 7.3")
	}
	return uint32(minor), nil
}

// profiles lists those that a Linux program can use.
func profiles() []string {
	return slices.DeleteFunc(sim.Profiles(), func(name string) bool { return strings.Contains(name, "-freebsd") })
}

func failureStatus(err error, cmd *exec.Cmd) int {
	pathErr, _ := errors.AsType[*fs.PathError](err)
	switch {
	case !errors.Is(err, cmd.Err) && (pathErr == nil || pathErr.Path != cmd.Path):
		return cli.Failure
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return cli.NotFound
	}
	return cli.CannotExecute
}

// A reporter prints violations, up to a point: a mistake in a loop repeats.
type reporter struct {
	w     io.Writer
	count int
}

const maxReports = 50

func (r *reporter) add(v sim.Violation) {
	if r.count++; r.count <= maxReports {
		fmt.Fprintf(r.w, "kfdsim: violation: %v\n", v)
	}
}

func (r *reporter) summarize() {
	if r.count > maxReports {
		fmt.Fprintf(r.w, "kfdsim: %d more violations are not shown\n", r.count-maxReports)
	}
}
