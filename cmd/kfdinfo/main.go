// Kfdinfo lists AMD GPUs, and says why when one is missing or unusable. It
// needs no ROCm and wakes no GPU. See docs/reference/kfdinfo.md.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdinfo/internal/report"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/cli/outfile"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

const synopsis = `Usage: kfdinfo [-v] [-json | -format FORMAT | -targets | -ps] [-topology DIR|FILE | -sim PROFILE] [-save FILE]
       kfdinfo -watch [-interval TIME] [-count N]
       kfdinfo -link DIR

List AMD GPUs as a HIP program would see them, and say why any is hidden.

The exit status is 0 if there is a GPU to use, 77 if there is none, 1 after a
failure, and 2 for a wrong command line.

When kfdinfo is run under the name of one of AMD's tools, such as rocminfo, it
acts as that tool. -link creates those names.`

const examples = `  kfdinfo                             this machine's GPUs
  kfdinfo -watch                      their load, memory and processes, each second
  kfdinfo -format prometheus          the same for a metrics collector
  kfdinfo -sim gfx1103,gfx1201        two simulated GPUs
  kfdinfo -targets | sort -u          what to compile for
  kfdinfo -link ~/.local/bin          stand in for rocminfo and the like
  kfdinfo -save gpu.txtar             a snapshot for a bug report
  kfdinfo -v -topology gpu.txtar      everything in that snapshot
  kfdinfo -format dot | dot -Tsvg     a drawing of the links`

// A process is what a run may touch.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	env            report.Env
	machine        topology.Source
}

func main() { os.Exit(runAsProgram(ioctl.System())) }

func runAsProgram(machine topology.Source) int {
	cli.SurviveClosedPipes() // see output
	return process{os.Stdin, os.Stdout, os.Stderr, os.LookupEnv, machine}.run(os.Args)
}

// run acts as the tool that the command line means.
func (p process) run(args []string) int {
	t, path := p.identify(args)
	if t == nil {
		return p.kfdinfo(args[1:])
	}
	return t.run(p, path, args[1:])
}

// command starts a command that writes to the process's streams.
func (p process) command(name, synopsis, examples string) *cli.Command {
	return cli.New(name, synopsis, examples, &output{w: p.stdout}, p.stderr)
}

func (p process) kfdinfo(args []string) (status int) {
	out := &output{w: p.stdout}
	c := cli.New("kfdinfo", synopsis, examples, out, p.stderr)
	defer c.Finish(&status)
	var (
		verbose = c.Bool("v", false, "show everything: usage, caches, memory banks, firmware, capabilities, links")
		asJSON  = c.Bool("json", false, "the same as -format json")
		format  = c.String("format", "", "print as `FORMAT`: text (the default), json, prometheus, rocminfo or dot")
		targets = c.Bool("targets", false, "print each GPU's target, such as gfx1100, one on each line")
		ps      = c.Bool("ps", false, "list the processes that hold each GPU, as text or JSON")
		save    = c.String("save", "", "also write a snapshot without serial numbers to `FILE`; if FILE is -, print the snapshot and nothing else")
		link    = c.String("link", "", "put links to this program in `DIR`, named after the AMD tools that it can stand in for")
		watch   = addWatchFlags(c)
		from    = addSourceFlags(c)
	)
	if status, done := parse(c, args); done {
		return status
	}
	if *link != "" {
		return linkTools(c, *link)
	}
	view, err := chooseView(*format, *asJSON, *targets, *ps, *verbose)
	err = cmp.Or(watch.check(c), err)
	if err != nil {
		return c.Misuse("%v", err)
	}
	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	if *save != "" {
		if err := saveSnapshot(c, *save, src); err != nil {
			return c.Fail(cli.Failure, err)
		}
		if *save == "-" {
			return cli.OK
		}
	}
	env := p.env
	if *format == "rocminfo" {
		env = env.WithoutHIP()
	}
	r := report.New(src, env)
	r.Origin = from.origin()
	if *watch.on || *format == "prometheus" {
		r.DoWithoutDevices()
	}
	if *watch.on {
		return watch.run(c, r, out, p.screen)
	}
	if !*targets && !*ps && *format != "prometheus" { // they need only sysfs, and no permission
		r.AskKernel()
	}
	return show(c, r, view)
}

// A view prints a report.
type view func(*report.Report, io.Writer) error

func chooseView(format string, asJSON, targets, ps, verbose bool) (view, error) {
	if asJSON && format != "" && format != "json" {
		return nil, errors.New("give only one of -json and -format")
	} else if asJSON {
		format = "json"
	}
	text := format == "" || format == "text"
	switch {
	case targets && (format != "" || ps || verbose):
		return nil, errors.New("-targets does not go with -json, -format, -ps or -v")
	case targets:
		return (*report.Report).Targets, nil
	case ps && text:
		return (*report.Report).Processes, nil
	case ps && format == "json":
		return (*report.Report).ProcessesJSON, nil
	case ps:
		return nil, errors.New("-ps prints only text or JSON")
	case text && verbose:
		return (*report.Report).Verbose, nil
	case text:
		return (*report.Report).Text, nil
	case format == "json":
		return (*report.Report).JSON, nil
	case format == "rocminfo":
		return (*report.Report).Rocminfo, nil
	case format == "prometheus":
		return (*report.Report).Prometheus, nil
	case format == "dot":
		return (*report.Report).Dot, nil
	}
	return nil, fmt.Errorf("unknown format %q: use text, json, prometheus, rocminfo or dot", format)
}

// show prints a view and what went wrong, and returns the exit status.
func show(c *cli.Command, r *report.Report, v view) int {
	out := bufio.NewWriter(c.Stdout)
	err := cmp.Or(v(r, out), out.Flush())
	if err = errors.Join(r.Damage(), err); err != nil {
		return c.Fail(cli.Failure, err)
	}
	if r.Diagnosis != nil {
		return c.Fail(cli.NoGPU, r.Diagnosis)
	}
	return cli.OK
}

// parse is ParseArgs for a command that takes only flags, none of them empty.
func parse(c *cli.Command, args []string) (status int, done bool) {
	if status, done = c.ParseArgs(args); done {
		return status, true
	}
	if c.NArg() > 0 {
		hint := "a snapshot goes after -topology"
		_, err := time.ParseDuration(c.Arg(0))
		if err == nil {
			hint = "the time between frames goes after -interval"
		}
		return c.Misuse("unexpected argument %q; %s", c.Arg(0), hint), true
	}
	return refuseEmptyFlags(c)
}

func refuseEmptyFlags(c *cli.Command) (status int, done bool) {
	c.Visit(func(f *flag.Flag) {
		if !done && f.Value.String() == "" {
			status, done = c.Misuse("-%s is empty", f.Name), true
		}
	})
	return status, done
}

func saveSnapshot(c *cli.Command, path string, src topology.Source) error {
	var text bytes.Buffer // so that a failure leaves an old file alone
	if err := topology.WriteSnapshot(&text, src); err != nil {
		return fmt.Errorf("cannot save a snapshot: %w", err)
	}
	if path == "-" {
		_, err := c.Stdout.Write(text.Bytes())
		return err
	}
	return outfile.Write(outfile.File{Path: path, Data: text.Bytes()})
}
