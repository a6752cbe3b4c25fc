// Command kfdgen compiles HIP or OpenCL kernels, and writes Go bindings with a
// typed method for each.
package main

import (
	"context"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/cmd/kfdgen/internal/bind"
	"github.com/gokfd/gokfd/internal/cli"
)

const (
	synopsis = `Usage: kfdgen [-targets T[,T...]] [-o FILE.go] NAME SOURCE... [-- COMPILER FLAGS]

Compiles kernels and writes typed Go bindings for them. Each SOURCE is HIP
(.hip, .cu, .cpp) or OpenCL C (.cl). FILE.go declares the type NAME, with a method
for each kernel, and the function LoadNAME. The compiled code goes into FILE.bundle
in the same directory, which FILE.go embeds. The Go package is $GOPACKAGE, or else
that of the other files in the directory.

kfdgen needs clang and lld, or hipcc. It uses ROCm's headers and device libraries
if it finds them; $ROCM_PATH and $HIP_DEVICE_LIB_PATH say where to look first.`
	examples = `  //go:generate go run github.com/gokfd/gokfd/cmd/kfdgen Kernels k.hip
  kfdgen -targets gfx1100,gfx942 -o kernels_gen.go Kernels a.hip b.hip -- -DTILE=16 -g
  kfdgen -join -skip '^debug_' Kernels util.cl reduce.cl`
)

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) (status int) {
	c := cli.New("kfdgen", synopsis, examples, stdout, stderr)
	defer c.Finish(&status)
	j := job{targets: everyGPU(), stderr: stderr}
	c.Func("targets", "compile for these `targets`, such as gfx1100, separated by commas (default: a set that covers every supported GPU but gfx1170 and gfx1171, which need gfx11-7-generic and clang 23)", j.setTargets)
	c.StringVar(&j.output, "o", "", "write the bindings to `FILE.go` (default: NAME_gen.go, in lower case)")
	c.StringVar(&j.compiler, "cc", "", "compile with this clang or hipcc `program` (default: the first found that knows the targets)")
	join := c.Bool("join", false, "join the sources into one text and compile that, as OpenCL does with a program's sources")
	c.Func("skip", "write no binding for the kernels and variables whose names match this `regexp`", func(pattern string) (err error) {
		j.skip, err = regexp.Compile(pattern)
		return err
	})
	if status, done := c.ParseArgs(args); done {
		return status
	}

	operands, flags := c.Args(), []string(nil)
	if i := slices.Index(operands, "--"); i >= 0 {
		operands, flags = operands[:i], operands[i+1:]
	}
	if len(operands) < 2 {
		return c.Misuse("give a name for the Go type, and at least one source file")
	}
	j.name = operands[0]
	if err := bind.CheckName(j.name); err != nil {
		return c.Misuse("%v", err)
	}
	if j.output == "" {
		j.output = strings.ToLower(j.name) + "_gen.go"
	}
	if err := checkOutputName(j.output); err != nil {
		return c.Misuse("%v", err)
	}
	if err := j.setUnits(operands[1:], flags, *join); err != nil {
		return c.Misuse("%v", err)
	}

	ctx, stop := c.Interruptible()
	defer stop()
	switch err := j.run(ctx); {
	case err != nil && ctx.Err() != nil:
		return c.Fail(cli.Failure, context.Cause(ctx))
	case err != nil:
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}
