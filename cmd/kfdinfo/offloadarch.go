package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/cmd/kfdinfo/internal/report"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Two programs have been called offload-arch. LLVM's, once amdgpu-arch, lists
// every GPU. That of ROCm 4 to 6, also called amdgpu-offload-arch, names only the
// first that is visible, and has flags of one letter.

func (p process) amdgpuArch(_ string, args []string) int {
	return p.printArch("amdgpu-arch", false, args)
}

func (p process) offloadArch(_ string, args []string) int {
	return p.printArch("offload-arch", false, args)
}

func (p process) amdgpuOffloadArch(_ string, args []string) int {
	return p.printArch("amdgpu-offload-arch", true, args)
}

const archSynopsis = `Usage: %[1]s [FLAG...] [TARGET | CODENAME]
       %[1]s -f FILE

This is kfdinfo, printing the targets of GPUs. With -c, -m, -n or -t, and as
amdgpu-offload-arch, it prints only the first that is visible. Given a target
or a code name, it describes that chip and not the machine.`

// printArch follows LLVM 22's tool, unless asROCm or one of ROCm's flags says otherwise.
func (p process) printArch(name string, asROCm bool, args []string) (status int) {
	c := p.command(name, fmt.Sprintf(archSynopsis, name), "  clang --offload-arch=$("+name+" | head -1) kernel.hip\n  "+name+" gfx906 -v")
	defer c.Finish(&status)
	only := c.String("only", "all", "list only the GPUs of `VENDOR`: all or amdgpu")
	c.Bool("verbose", false, "accepted and ignored")
	c.String("hip-api-version", "auto", "accepted and ignored")
	var (
		all      = c.Bool("a", false, "list every GPU, visible or not")
		features = c.Bool("c", false, "print the target with its features, and nothing else")
		file     = c.String("f", "", "print the targets that the program, library or code object in `FILE` is built for")
		verbose  = c.Bool("v", false, "the same as -a -m -n -t")
		from     = addSourceFlags(c)
		extra    columns
	)
	c.BoolVar(&extra.codeName, "m", false, "add the chip's code name")
	c.BoolVar(&extra.pciID, "n", false, "add the PCI id")
	c.BoolVar(&extra.triple, "t", false, "add clang's target triple")
	wanted, status, done := parseAroundName(c, args)
	if !done {
		status, done = refuseEmptyFlags(c)
	}
	if done {
		return status
	}
	if *verbose {
		*all, extra = true, columns{true, true, true}
	}
	switch {
	case *only != "all" && *only != "amdgpu":
		return c.Fail(cli.Failure, fmt.Errorf("-only=%s: this tool finds only AMD GPUs", *only))
	case *file != "":
		return printTargetsOfFile(c, *file)
	case wanted != "" && *features:
		return c.Fail(cli.Failure, fmt.Errorf("-c describes the machine's GPUs, and does not go with %q", wanted))
	case wanted != "":
		found, err := lookUpChip(wanted)
		if err != nil {
			return c.Fail(cli.Failure, err)
		}
		return printLines(c, []string{extra.line(found)})
	}

	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	if *features {
		return p.printFeatures(c, src, *all)
	}
	nodes, err := everyGPU(src)
	if (asROCm || extra != columns{}) && !*all {
		nodes, err = p.firstVisibleGPU(src)
	}
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	for _, n := range nodes {
		fmt.Fprintln(c.Stdout, extra.line(chipOf(n)))
	}
	return cli.OK
}

// parseAroundName parses flags that may have one other argument among them.
func parseAroundName(c *cli.Command, args []string) (name string, status int, done bool) {
	status, done = c.ParseArgs(args)
	if done || c.NArg() == 0 {
		return "", status, done
	}
	name = c.Arg(0)
	status, done = c.ParseArgs(c.Args()[1:])
	if !done && c.NArg() > 0 {
		return "", c.Misuse("give one name to look up, not %q and %q", name, c.Arg(0)), true
	}
	return name, status, done
}

// columns says what follows a target on its line.
type columns struct{ codeName, pciID, triple bool }

func (extra columns) line(c chip) string {
	words := []string{c.target}
	if extra.codeName {
		words = append(words, c.codeName)
	}
	if extra.pciID {
		words = append(words, c.pciID)
	}
	if extra.triple {
		words = append(words, "amdgcn-amd-amdhsa")
	}
	return strings.Join(words, " ")
}

func (p process) printFeatures(c *cli.Command, src topology.Source, all bool) int {
	r := report.New(src, p.env.WithoutHIP())
	r.AskKernel()
	if len(r.GPUs) == 0 {
		return c.Fail(cli.Failure, r.Diagnosis)
	}
	if !all {
		r.GPUs = r.GPUs[:1]
	}
	r.Diagnosis = nil // a GPU that would not open still has a target
	return show(c, r, (*report.Report).TargetIDs)
}

// everyGPU lists the GPUs whose target is known, even those that cannot be used.
func everyGPU(src topology.Source) (gpus []*topology.Node, err error) {
	sys, err := topology.Discover(src, nil)
	for _, n := range sys.Nodes {
		if n.Target != (topology.Target{}) {
			gpus = append(gpus, n)
		}
	}
	if len(gpus) == 0 {
		return nil, cmp.Or(err, errors.New("the kernel names no GPU's target"))
	}
	return gpus, nil
}

// firstVisibleGPU returns the GPU that ROCr would list first. If it would list
// none and no filter is the cause, a build can still use the first of all.
func (p process) firstVisibleGPU(src topology.Source) ([]*topology.Node, error) {
	sys, err := topology.Discover(src, p.env.WithoutHIP())
	if err == nil {
		return []*topology.Node{sys.GPUs[0].Node}, nil
	}
	diagnosis, ok := errors.AsType[*topology.Diagnosis](err)
	if ok && diagnosis.Cause == topology.CauseFiltered {
		return nil, err
	}
	nodes, err := everyGPU(src)
	return nodes[:min(len(nodes), 1)], err
}
