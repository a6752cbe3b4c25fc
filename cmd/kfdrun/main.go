// Command kfdrun runs one kernel of a compiled file on an AMD GPU, with files
// for its buffers, or lists the kernels that a file holds.
package main

import (
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/cli/deviceflag"
	"github.com/gokfd/gokfd/internal/cli/simflag"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

const (
	synopsis = `Usage: kfdrun [-sim PROFILE [-sanitize]] -grid X[,Y[,Z]] -block X[,Y[,Z]] [-lds BYTES] FILE KERNEL ARG...
       kfdrun -list [-json] [-target TARGET] FILE [PATTERN]

Runs one kernel. FILE is a code object, an offload bundle, or a program or
library built by hipcc. KERNEL is the kernel's C++ name or its linker name. If
several translation units define it, NAME@2 picks the second unit. Each ARG is
one of:

  in:PATH           a buffer that holds the file
  out:PATH:BYTES    a buffer of zeros, written to the file afterwards
  inout:PATH        a buffer that holds the file, and is written back
  i8:V ... i64:V    a signed integer, in decimal or with 0x
  u8:V ... u64:V    an unsigned integer; u64:0 is also a null pointer
  f32:V, f64:V      a float
  local:BYTES       OpenCL's __local pointer, to that much shared memory
  hex:BYTES         a struct passed by value, as two hex digits for each byte

Files are written only if the kernel succeeds. The kernel's printf goes to
standard output.

-list shows the file's kernels and variables. With a PATTERN, it shows only those
whose names match it as a regular expression or contain it as plain text.`
	examples = `  kfdrun -list k.hsaco
  kfdrun -list -json -target gfx1100 libk.so 'blur<(float|double)>'
  kfdrun -grid 4 -block 256 k.hsaco vec_add out:c.bin:4096 in:a.bin in:b.bin i32:1024
  kfdrun -sim gfx1100 -sanitize -grid 1 -block 256 k.hsaco reduce in:x.bin out:sum.bin:4
  kfdrun -sim gfx942 -grid 8,8 -block 16,16 libk.so 'ns::blur<float>' inout:image.bin f32:1.5`
)

func main() { os.Exit(run(os.Args[1:], ioctl.System(), os.Stdout, os.Stderr)) }

// run is the whole command, on a machine whose kernel is system.
func run(args []string, system ioctl.Driver, stdout, stderr io.Writer) (status int) {
	c := cli.New("kfdrun", synopsis, examples, stdout, stderr)
	defer c.Finish(&status)
	j := job{stdout: c.Stdout, stderr: stderr}
	list := c.Bool("list", false, "list the kernels and variables in FILE; needs no GPU")
	var shown listing
	c.Func("target", "with -list, show only code that runs on this `TARGET`, such as gfx1100", shown.setTarget)
	asJSON := c.Bool("json", false, "with -list, print JSON")
	profile := c.String("sim", "", "run on a simulated GPU of this `PROFILE`, such as gfx1100; kfdinfo -h lists the profiles")
	sanitize := c.Bool("sanitize", false, "with -sim, also report the kernel's own mistakes: out-of-bounds, lds-race, uninitialized and missing-wait")
	c.Var((*extent)(&j.groups), "grid", "the number of workgroups (thread blocks), as `X[,Y[,Z]]`")
	c.Var((*extent)(&j.size), "block", "the number of work-items (threads) in a workgroup, as `X[,Y[,Z]]`")
	c.Var((*offset)(&j.offset), "offset", "OpenCL's global offset in work-items, as `X[,Y[,Z]]`")
	c.IntVar(&j.lds, "lds", 0, "dynamic shared memory (LDS, the local data share) for each workgroup, in `bytes`")
	j.device = deviceflag.Add(c.FlagSet)
	c.IntVar(&j.stack, "stack", 1024, "`bytes` of stack for each work-item of a kernel that recurses or calls through pointers")
	c.DurationVar(&j.timeout, "timeout", 0, "give up on the kernel after this `duration` (default: never)")
	if status, done := c.ParseArgs(args); done {
		return status
	}

	if *list {
		return runList(c, &shown, *asJSON)
	}
	switch {
	case *asJSON || shown.target != nil:
		return c.Misuse("-json and -target go only with -list")
	case *sanitize && (*profile == "" || *profile == simflag.Off):
		return c.Misuse("-sanitize needs the simulator: add -sim PROFILE")
	case c.NArg() < 2:
		return c.Misuse("name a file and a kernel")
	case j.groups[0] == 0 || j.size[0] == 0:
		return c.Misuse("-grid and -block are needed, before the file")
	case j.lds < 0 || j.device.Index < 0 || j.timeout < 0 || j.stack < 1:
		return c.Misuse("-lds, -device and -timeout must not be negative, and -stack must be positive")
	}
	j.file, j.kernel = c.Arg(0), c.Arg(1)
	var err error
	if j.args, err = parseArgs(c.Args()[2:]); err != nil {
		return c.Misuse("%v", err)
	}

	if err := j.readInputs(); err != nil {
		return c.Fail(cli.Failure, err)
	}
	m, err := simflag.OpenWith(sim.Config{Sanitize: *sanitize}, *profile, system)
	if err != nil {
		return c.Misuse("%v", err)
	}
	err = m.Run(j.run)
	if err == nil {
		err = writeOutputs(j.args)
	}
	switch {
	case errors.Is(err, hsa.ErrNoGPU):
		return c.Fail(cli.NoGPU, simflag.Suggest(err, "PROFILE"))
	case err != nil:
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}

func runList(c *cli.Command, l *listing, asJSON bool) (status int) {
	if c.NArg() < 1 || c.NArg() > 2 || strings.HasPrefix(c.Arg(1), "-") {
		return c.Misuse("-list takes one file and perhaps a pattern, after the flags")
	}
	l.path = c.Arg(0)
	if c.NArg() == 2 {
		var err error
		if l.pattern, err = regexp.Compile(c.Arg(1)); err != nil {
			return c.Misuse("the pattern is a regular expression: %v", err)
		}
	}
	var f format = textFormat{}
	if asJSON {
		f = new(jsonFormat)
	}
	if err := l.print(c.Stdout, f); err != nil {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}
