package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gokfd/gokfd/cmd/kfdinfo/internal/report"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/kfd/topology"
)

// rocminfo succeeds with no GPU to show, as the original does, so long as KFD
// is there and lets it in.
func (p process) rocminfo(_ string, args []string) (status int) {
	c := p.command("rocminfo", "Usage: rocminfo\n\nThis is kfdinfo, printing what rocminfo 6 prints.", "  rocminfo | grep gfx")
	defer c.Finish(&status)
	from := addSourceFlags(c)
	if status, done := parse(c, knownFlags(c, args)); done {
		return status
	}
	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	r := report.New(src, p.env.WithoutHIP())
	r.AskKernel()
	if status = show(c, r, (*report.Report).Rocminfo); status != cli.NoGPU {
		return status
	}
	switch r.Diagnosis.Cause {
	case topology.CauseNoGPUNode, topology.CauseFiltered, topology.CauseUnsupported, topology.CauseNotGranted:
		if r.Kernel.Err == nil {
			return cli.OK
		}
	}
	return cli.Failure
}

// agentEnumerator follows rocm_agent_enumerator of ROCm 6.3, the first that
// does not start its list with gfx000.
func (p process) agentEnumerator(self string, args []string) (status int) {
	c := p.command("rocm_agent_enumerator", `Usage: rocm_agent_enumerator [-name] [-t GPU]

This is kfdinfo, printing the target of each GPU. The file that ROCM_TARGET_LST
names, or else target.lst beside this link, takes the place of the machine.
Other arguments are ignored, as by the original.`,
		"  rocm_agent_enumerator -t GPU\n  rocm_agent_enumerator -name")
	defer c.Finish(&status)
	features := c.Bool("name", false, "add the target's features, as in gfx90a:sramecc+:xnack-")
	from := addSourceFlags(c)
	if status, done := parse(c, knownFlags(c, args)); done {
		return status
	}
	src, status := from.open(c, p)
	if src == nil {
		return status
	}
	if *features {
		r := report.New(src, p.env.WithoutHIP())
		r.AskKernel()
		r.Diagnosis = nil // no GPU is an empty list
		return show(c, r, (*report.Report).TargetIDs)
	}
	targets := p.listedTargets(self)
	if len(targets) == 0 {
		targets = report.KernelTargets(src, p.env.OnlyOverrides())
	}
	return printLines(c, targets)
}

// listedTargets reads target.lst, which names targets where no GPU can be seen.
func (p process) listedTargets(self string) (targets []string) {
	path, ok := p.env("ROCM_TARGET_LST")
	if !ok {
		if found, err := exec.LookPath(self); err == nil {
			self = found
		}
		path = filepath.Join(filepath.Dir(self), "target.lst")
	}
	text, _ := os.ReadFile(path) // it is optional
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, "gfx"); ok {
			if digits := len(rest) - len(strings.TrimLeft(rest, "0123456789abcdefABCDEF")); digits > 0 {
				targets = append(targets, "gfx"+rest[:digits])
			}
		}
	}
	return targets
}

// knownFlags leaves out the arguments that c has no flag for, as rocminfo and
// rocm_agent_enumerator ignore whatever they do not know.
func knownFlags(c *cli.Command, args []string) (known []string) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		f := c.Lookup(name)
		if !strings.HasPrefix(args[i], "-") || f == nil && name != "h" && name != "help" {
			continue
		}
		known = append(known, args[i])
		if f != nil && !isSwitch(f) && !hasValue && i+1 < len(args) {
			i++
			known = append(known, args[i])
		}
	}
	return known
}

func isSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

func printLines(c *cli.Command, lines []string) int {
	for _, line := range lines {
		fmt.Fprintln(c.Stdout, line)
	}
	return cli.OK
}
