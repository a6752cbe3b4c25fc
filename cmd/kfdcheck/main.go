// Kfdcheck tests an AMD KFD driver step by step, from opening its node to
// running kernels, and says which step is broken. See docs/reference/kfdcheck.md.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gokfd/gokfd/cmd/kfdcheck/internal/check"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/cli/outfile"
	"github.com/gokfd/gokfd/internal/cli/simflag"
	"github.com/gokfd/gokfd/internal/recorder"
)

const synopsis = `Usage: kfdcheck [-sim PROFILE] [-fault NAME] [-format text|tap|junit|json] [-report FILE.zip]

Runs a ladder of small probes on the GPU, from opening /dev/kfd to kernels on
several queues. Read the first failure: it gives the call, its arguments, the
errno and the driver functions to look at. The run ends by saying whether gokfd,
ROCr and HIP will run, and which setting of GOKFD_FEATURES it has earned.

Exit status: 0 no probe failed, 1 one did, 2 usage, 77 no GPU to test.`

const examples = `  kfdcheck -report kfdcheck.zip       test this machine, and pack a bug report
  kfdcheck -log /var/tmp/kfdcheck.log leave a trail that survives a kernel panic
  kfdcheck -run 'sdma|lds' -count 20  look for flakiness in two probes
  kfdcheck -harmful -run memory-event try a call that FreeBSD's port may not survive
  kfdcheck -sim gfx1103-freebsd -fault dead-doorbell
                                      see what a broken driver looks like`

func main() {
	check.Work()
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

func run(args []string, stdout, stderr io.Writer) (status int) {
	c := cli.New("kfdcheck", synopsis, examples, stdout, stderr)
	defer c.Finish(&status)
	var o check.Options
	c.StringVar(&o.Profile, "sim", "", "test a simulated GPU of this `PROFILE`, or several with commas")
	c.StringVar(&o.Fault, "fault", "", "break the simulated driver in the way of this `NAME`; \"list\" prints the names")
	c.IntVar(&o.Device, "device", -1, "the `index` of the GPU, as kfdinfo numbers them; -1 is the first that is supported")
	c.IntVar(&o.Rounds, "count", 1, "climb the ladder `n` times")
	c.BoolVar(&o.Harmful, "harmful", false, "also run the probes that may hang the GPU or panic the kernel")
	c.DurationVar(&o.Limit, "timeout", 0, fmt.Sprintf("the time `limit` of each probe (default %v, or %v with -sim)", check.RealLimit, check.SimulatedLimit))
	c.Func("run", "run the probes whose names match the regular expression `pattern`, and their prerequisites", func(s string) (err error) {
		o.Pattern, err = regexp.Compile(s)
		return err
	})
	list := c.Bool("list", false, "list the probes")
	format := c.String("format", "text", "the output `format`: text, tap, junit or json")
	logPath := c.String("log", "", "append each probe's name to `FILE`, and flush it to the disk, before the probe starts")
	reportPath := c.String("report", "", "write results, versions, topology and trace to a zip `FILE`, to attach to a bug")
	if status, done := c.ParseArgs(args); done {
		return status
	}
	switch {
	case c.NArg() > 0:
		return c.Misuse("unexpected argument %q; -run chooses probes", c.Arg(0))
	case o.Rounds < 1:
		return c.Misuse("-count must be at least 1")
	case o.Device < -1 || o.Limit < 0:
		return c.Misuse("-device and -timeout cannot be negative")
	case o.Fault == "list":
		_, err := fmt.Fprintln(c.Stdout, strings.Join(check.Faults(), "\n"))
		return statusOf(c, err)
	case *list:
		return statusOf(c, check.List(c.Stdout, o.Pattern))
	}
	report, err := climb(c, o, *format, *logPath, *reportPath)
	switch {
	case err != nil:
		return statusOf(c, err)
	case report.Status == check.NoGPU:
		return cli.NoGPU
	case report.Status == check.Fail:
		return cli.Failure
	}
	return cli.OK
}

func statusOf(c *cli.Command, err error) int {
	if _, ok := errors.AsType[check.UsageError](err); ok {
		return c.Misuse("%v", err)
	} else if err != nil {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}

// climb sets up the outputs and runs the probes.
func climb(c *cli.Command, o check.Options, format, logPath, reportPath string) (*check.Report, error) {
	if o.Profile == simflag.Off {
		o.Profile = ""
	}
	if o.Limit == 0 {
		if o.Limit = check.RealLimit; o.Profile != "" {
			o.Limit = check.SimulatedLimit
		}
	}
	output, err := check.NewFormat(format, c.Stdout, c.Stderr)
	if err != nil {
		return nil, err
	}
	if err := checkDistinct(logPath, reportPath); err != nil {
		return nil, err
	}
	ctx, stop := c.Interruptible()
	defer stop()
	if logPath != "" {
		f, err := createLog(logPath)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		o.Observers = append(o.Observers, check.NewLog(f))
	}
	o.Observers = append(o.Observers, output)
	if reportPath == "" {
		return check.Run(ctx, o)
	}
	bug, err := check.NewBugReport(reportPath, &o)
	if err != nil {
		return nil, err
	}
	defer bug.Close()
	report, err := check.Run(ctx, o)
	if bug.Written() {
		fmt.Fprintf(c.Stderr, "kfdcheck: wrote %s\n", reportPath)
	}
	return report, err
}

// checkDistinct refuses a command line on which one output would replace another.
func checkDistinct(logPath, reportPath string) error {
	err := outfile.Distinct(
		outfile.Name{By: "-log", Path: logPath},
		outfile.Name{By: "-report", Path: reportPath},
		outfile.Name{By: "the trace of -report", Path: check.TraceBeside(reportPath)},
		outfile.Name{By: recorder.Env, Path: recorder.Path()},
	)
	if err != nil {
		return check.UsageError(err.Error())
	}
	return nil
}

// createLog appends, so that the run after a panic keeps the cause of it.
func createLog(path string) (*os.File, error) {
	f, err := outfile.Open(path, os.O_APPEND)
	if err != nil {
		return nil, fmt.Errorf("-log: %w", err)
	}
	// A new file survives a panic only if its directory entry does.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every system can
		dir.Close()
	}
	return f, nil
}
