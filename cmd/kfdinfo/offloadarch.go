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

// printArch follows LLVM 22's tool, unless asROCm or one of ROCm's flags says otherwise.
func (p process) printArch(name string, asROCm bool, args []string) (status int) {
	c := p.command(name, "Usage: "+name+" [FLAG...]\n\nThis is kfdinfo, printing the targets of GPUs. With -c, -m, -n or -t, and as\namdgpu-offload-arch, it prints only the first that is visible.",
		"  clang --offload-arch=$("+name+" | head -1) kernel.hip")
	defer c.Finish(&status)
	only := c.String("only", "all", "list only the GPUs of `VENDOR`: all or amdgpu")
	c.Bool("verbose", false, "accepted and ignored")
	c.String("hip-api-version", "auto", "accepted and ignored")
	var (
		all      = c.Bool("a", false, "list every GPU, visible or not")
		features = c.Bool("c", false, "print the target with its features, and nothing else")
		codeName = c.Bool("m", false, "add the kernel's name for the chip")
		pciID    = c.Bool("n", false, "add the PCI id")
		triple   = c.Bool("t", false, "add clang's target triple")
		verbose  = c.Bool("v", false, "the same as -a -m -n -t")
		from     = addSourceFlags(c)
	)
	if status, done := c.ParseArgs(args); done {
		return status
	}
	if c.NArg() > 0 {
		return c.Misuse("cannot look up %q: this tool describes only the machine's GPUs", c.Arg(0))
	}
	if *only != "all" && *only != "amdgpu" {
		return c.Fail(cli.Failure, fmt.Errorf("-only=%s: this tool finds only AMD GPUs", *only))
	}
	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	if *features {
		return p.printFeatures(c, src, *all || *verbose)
	}

	nodes, err := everyGPU(src)
	if (asROCm || *codeName || *pciID || *triple) && !*all && !*verbose {
		nodes, err = p.firstVisibleGPU(src)
	}
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	for _, n := range nodes {
		words := []string{n.Target.String()}
		if *codeName || *verbose {
			words = append(words, cmp.Or(strings.ReplaceAll(n.CodeName(), " ", "_"), "unknown"))
		}
		if *pciID || *verbose {
			words = append(words, fmt.Sprintf("%04X:%04X", n.Properties.Uint("vendor_id"), n.Properties.Uint("device_id")))
		}
		if *triple || *verbose {
			words = append(words, "amdgcn-amd-amdhsa")
		}
		fmt.Fprintln(c.Stdout, strings.Join(words, " "))
	}
	return cli.OK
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

// mygpu is the script that came before ROCm's offload-arch.
func (p process) mygpu(_ string, args []string) (status int) {
	c := p.command("mygpu", "Usage: mygpu [-d TARGET]\n\nThis is kfdinfo, printing the target of the first GPU.", "  mygpu -d gfx900")
	defer c.Finish(&status)
	fallback := c.String("d", "", "print `TARGET` if there is no GPU")
	from := addSourceFlags(c)
	if status, done := parse(c, args); done {
		return status
	}
	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	nodes, err := everyGPU(src)
	switch {
	case err == nil:
		return printLines(c, []string{nodes[0].Target.String()})
	case *fallback != "":
		return printLines(c, []string{*fallback})
	}
	return c.Fail(cli.Failure, err)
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
