package main

import (
	"cmp"
	"strings"

	"github.com/gokfd/gokfd/internal/cli"
)

// One script, of AOMP and hipfort, came before ROCm's offload-arch. It names the
// first GPU, in a way that depends on which of its three names it has.

// noChip is the script's word for a machine without a GPU.
const noChip = "unknown"

func (p process) mygpu(_ string, args []string) int {
	return p.nameFirstGPU("mygpu", args, func(c chip, numberOnly bool) string {
		if numberOnly {
			return strings.TrimPrefix(c.target, "gfx")
		}
		return c.target
	})
}

func (p process) mymcpu(_ string, args []string) int {
	return p.nameFirstGPU("mymcpu", args, func(c chip, _ bool) string { return c.codeName })
}

func (p process) myarchgpu(_ string, args []string) int {
	return p.nameFirstGPU("myarchgpu", args, func(c chip, _ bool) string {
		if c.target == noChip {
			return noChip + "-" + noChip
		}
		return "amdgcn-" + c.target
	})
}

func (p process) nameFirstGPU(name string, args []string, spell func(c chip, numberOnly bool) string) (status int) {
	c := p.command(name, "Usage: "+name+` [-n] [-d NAME]

This is kfdinfo, naming the first visible GPU: gfx906 as mygpu, VEGA20 as mymcpu,
and amdgcn-gfx906 as myarchgpu. Other arguments are ignored, as by the original.`, "  "+name+" -d gfx900")
	defer c.Finish(&status)
	fallback := c.String("d", "", "with no GPU, succeed and print `NAME` in the place of \""+noChip+"\"")
	numberOnly := c.Bool("n", false, "as mygpu, leave out \"gfx\"")
	from := addSourceFlags(c)
	if status, done := c.ParseArgs(knownFlags(c, args)); done {
		return status
	}
	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	nodes, err := p.firstVisibleGPU(src)
	if err == nil {
		return printLines(c, []string{spell(chipOf(nodes[0]), *numberOnly)})
	}
	word := cmp.Or(*fallback, noChip)
	printLines(c, []string{spell(chip{target: word, codeName: word}, *numberOnly)})
	if word == noChip {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}
