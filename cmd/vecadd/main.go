// Command vecadd adds two vectors on an AMD GPU and checks every element.
package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/cli/deviceflag"
	"github.com/gokfd/gokfd/internal/cli/simflag"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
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
func run(args []string, system ioctl.Driver, stdout, stderr io.Writer) (status int) {
	c := cli.New("vecadd", synopsis, examples, stdout, stderr)
	defer c.Finish(&status)
	j := job{out: c.Stdout}
	profile := c.String("sim", "", "run on a simulated GPU of this `PROFILE`, such as gfx1100; with off, never simulate")
	c.IntVar(&j.n, "n", 1024, "the number of elements")
	j.device = deviceflag.Add(c.FlagSet)
	c.BoolVar(&j.compile, "compile", false, "compile the kernel with hipRTC instead of using the embedded code")
	if status, done := c.ParseArgs(args); done {
		return status
	}
	switch {
	case c.NArg() > 0:
		return c.Misuse("unexpected argument %q", c.Arg(0))
	case j.n < 1 || j.n > math.MaxInt32-workgroup:
		return c.Misuse("-n must be from 1 to %d", math.MaxInt32-workgroup)
	case j.device.Index < 0:
		return c.Misuse("-device must not be negative")
	}

	if *profile == "" || *profile == simflag.Off {
		err := j.run(system)
		switch absent := errors.Is(err, topology.ErrNoHardware); {
		case absent && *profile == "":
			fmt.Fprintln(c.Stdout, "no AMD GPU on this machine: running on the simulator, not on hardware")
			*profile = fallbackProfile
		case err != nil && (absent || errors.Is(err, hsa.ErrNoGPU) && *profile == simflag.Off):
			return c.Fail(cli.NoGPU, simflag.Suggest(err, fallbackProfile))
		case err != nil:
			return c.Fail(cli.Failure, simflag.Suggest(err, fallbackProfile))
		default:
			*profile = ""
		}
	}
	if *profile != "" {
		m, err := simflag.Open(*profile, system)
		if err != nil {
			return c.Misuse("%v", err)
		}
		if err := m.Run(j.run); errors.Is(err, hsa.ErrNoGPU) {
			return c.Fail(cli.NoGPU, err)
		} else if err != nil {
			return c.Fail(cli.Failure, err)
		}
	}
	fmt.Fprintf(c.Stdout, "ok (%d elements)\n", j.n)
	return cli.OK
}
