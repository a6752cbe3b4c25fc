// Command vecadd adds two vectors on an AMD GPU and checks every element.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
)

const (
	synopsis = `Usage: vecadd [-sim PROFILE|off] [-n N] [-device I] [-compile]

Adds two vectors on an AMD GPU and checks every element. On a machine with no
sign of a GPU it runs on the simulator, and says so.`
	examples = `  vecadd                     the first supported GPU, or else the simulator
  vecadd -sim off            a real GPU, or exit status 77
  vecadd -sim gfx942 -n 4096 a simulated MI300X
  vecadd -compile            compile the kernel with hipRTC first`

	fallbackProfile = "gfx1100"
)

func main() { os.Exit(run(os.Args[1:], ioctl.System(), os.Stdout, os.Stderr)) }

// run is the whole command, on a machine whose kernel is system.
func run(args []string, system ioctl.Driver, stdout, stderr io.Writer) int {
	c := cli.New("vecadd", synopsis, examples, stdout, stderr)
	j := job{out: stdout}
	profile := c.String("sim", "", "run on this simulator `PROFILE`, or never simulate (off)")
	c.IntVar(&j.n, "n", 1024, "the number of elements")
	c.IntVar(&j.device, "device", 0, "the GPU's `index` in kfdinfo (default: the first that is supported)")
	c.BoolVar(&j.compile, "compile", false, "compile the kernel with hipRTC instead of using the embedded code")
	if status, done := c.ParseArgs(args); done {
		return status
	}
	c.Visit(func(f *flag.Flag) { j.chosen = j.chosen || f.Name == "device" })
	switch {
	case c.NArg() > 0:
		return c.Misuse("unexpected argument %q", c.Arg(0))
	case j.n < 1 || j.n > math.MaxInt32-workgroup:
		return c.Misuse("-n must be from 1 to %d", math.MaxInt32-workgroup)
	case j.device < 0:
		return c.Misuse("-device must not be negative")
	}

	var err error
	if *profile == "" || *profile == "off" {
		err = j.run(system)
		switch absent := errors.Is(err, topology.ErrNoHardware); {
		case absent && *profile == "":
			fmt.Fprintln(stdout, "no AMD GPU on this machine: running on the simulator, not on hardware")
			*profile = fallbackProfile
		case err != nil && (absent || errors.Is(err, hsa.ErrNoGPU) && *profile == "off"):
			return c.Fail(cli.NoGPU, withHint(err))
		case err != nil:
			return c.Fail(cli.Failure, withHint(err))
		default:
			*profile = ""
		}
	}
	if *profile != "" {
		d, err := sim.New(*profile)
		if err != nil {
			return c.Misuse("-sim: %v", err)
		}
		if err := j.simulate(d); errors.Is(err, hsa.ErrNoGPU) {
			return c.Fail(cli.NoGPU, err)
		} else if err != nil {
			return c.Fail(cli.Failure, err)
		}
	}
	fmt.Fprintf(stdout, "ok (%d elements)\n", j.n)
	return cli.OK
}

func withHint(err error) error {
	return fmt.Errorf("%w\n-sim %s runs on the simulator instead", err, fallbackProfile)
}

// simulate runs the job, which also fails if the simulator objects.
func (j *job) simulate(d *sim.Driver) error {
	err := errors.Join(j.run(d), d.Close())
	for _, v := range d.Violations() {
		err = errors.Join(err, fmt.Errorf("the simulator objects: %v", v))
	}
	return err
}
