//go:build linux

// Command bench measures what gokfd, HIP and ROCr cost the host, side by side on
// one device, and prints the table of docs/reference/performance.md. Run it in the
// module's directory, after scripts/install-tools.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

const (
	synopsis = `Usage: go run ./bench [-null] [-rounds N] [-batches N] [-only MEASURE] [-base DIR]

Measures the host cost of gokfd, HIP and ROCr on this machine's GPU or, without
one, on kfdsim's null device. Then it times whole jobs on that GPU or, without
one, counts what they cost simulated ones.`
	examples = `  go run ./bench
  go run ./bench -only launch -rounds 21
  git worktree add ../before HEAD~1 && go run ./bench -base ../before`

	nullProfile = "gfx1100"
)

type options struct {
	rounds, batches int
	only            string
	base            string // another checkout
	dir             string // holds what was built
}

func main() { os.Exit(run()) }

func run() int {
	c := cli.New("bench", synopsis, examples, os.Stdout, os.Stderr)
	var o options
	c.IntVar(&o.rounds, "rounds", 9, "processes for each side of a measure, run in turn")
	c.IntVar(&o.batches, "batches", 101, "timed batches in each process")
	c.StringVar(&o.only, "only", "", "run one `MEASURE`: launch, bindings, streams, replay, wait, first, small, large, load, upload or gpu")
	c.StringVar(&o.dir, "built", "", "measure the programs in `DIR` on the device at hand (used under kfdsim)")
	c.StringVar(&o.base, "base", "", "compare with the checkout of gokfd in `DIR`, and not with ROCm")
	null := c.Bool("null", false, "use the null device even if there is a GPU")
	if status, done := c.ParseArgs(os.Args[1:]); done {
		return status
	}
	if o.rounds < 1 || o.batches < 1 || c.NArg() > 0 {
		return c.Misuse("-rounds and -batches must be positive, and there are no other arguments")
	}
	var err error
	if o.dir != "" {
		err = o.report()
	} else {
		err = buildAndRun(o, *null)
	}
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}

func buildAndRun(o options, null bool) (err error) {
	target, gpus := nullProfile, 0
	system, err := topology.Discover(ioctl.System(), os.LookupEnv)
	if null = null || errors.Is(err, topology.ErrNoHardware); !null {
		if err != nil {
			return fmt.Errorf("%w; -null uses the simulator", err)
		}
		target = system.GPUs[0].CodeTarget().String()
		gpus = min(len(system.GPUs), maxGPUs)
	}
	if o.dir, err = os.MkdirTemp("", "gokfd-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(o.dir)
	if o.only == "gpu" && o.base == "" {
		return reportJobs(o, target, gpus)
	}
	if err := build(o.dir, target); err != nil {
		return err
	}
	if o.base != "" {
		if err := buildBase(o.dir, o.base); err != nil {
			return err
		}
	}
	if !null {
		err = o.report()
	} else {
		err = reportUnderKFDSim(o)
	}
	if err != nil || o.only != "" || o.base != "" {
		return err
	}
	if err := reportInterpreter(os.Stdout, o); err != nil {
		return err
	}
	return reportJobs(o, target, gpus)
}

// reportJobs times the jobs on so many GPUs. With none, the simulator counts their costs.
func reportJobs(o options, target string, gpus int) error {
	if err := buildJobs(o.dir); err != nil {
		return err
	}
	if gpus == 0 {
		return reportCosts(os.Stdout, o.dir)
	}
	return reportJobTimes(os.Stdout, onThisMachine, o, target, gpus)
}

func (o options) report() error {
	if o.base != "" {
		return reportAgainstBase(os.Stdout, o)
	}
	return report(os.Stdout, o)
}

// reportUnderKFDSim runs this program again, so that all sides share one device.
func reportUnderKFDSim(o options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(o.dir, "kfdsim"), "-gpu", nullProfile, "-null", "--", self,
		"-built", o.dir, "-rounds", strconv.Itoa(o.rounds), "-batches", strconv.Itoa(o.batches), "-only", o.only, "-base", o.base)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
