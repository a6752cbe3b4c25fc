package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
)

// sourceFlags choose the machine to describe.
type sourceFlags struct{ topology, sim *string }

func addSourceFlags(c *cli.Command) sourceFlags {
	return sourceFlags{
		c.String("topology", "", "describe the snapshot, topology directory or FreeBSD sysctl dump at `PATH`; - is standard input"),
		c.String("sim", "", "describe one simulated GPU for each `PROFILE` in a list with commas; the profiles are "+strings.Join(sim.Profiles(), " ")),
	}
}

// open returns nil and an exit status once it has reported a failure.
func (f sourceFlags) open(c *cli.Command, p process) (topology.Source, int) {
	var src topology.Source
	err := feature.CheckEnv()
	if err != nil {
		return nil, c.Fail(cli.Failure, err)
	}
	if *f.sim == "off" { // as in the other commands
		*f.sim = ""
	}
	switch {
	case *f.sim != "" && *f.topology != "":
		return nil, c.Misuse("give only one of -sim and -topology")
	case *f.sim != "":
		if src, err = sim.New(*f.sim); err != nil {
			return nil, c.Misuse("%v", err)
		}
	case *f.topology == "-":
		src, err = topology.ParseSnapshot("standard input", p.stdin)
	case *f.topology != "":
		src, err = topology.ReadSnapshot(*f.topology)
	default:
		src = p.machine
	}
	if err != nil {
		return nil, c.Fail(cli.Failure, err)
	}
	return src, cli.OK
}

// origin says where the figures come from, if not from a driver.
func (f sourceFlags) origin() string {
	switch *f.topology {
	case "":
		return ""
	case "-":
		return "snapshot"
	}
	return fmt.Sprintf("snapshot %q", filepath.Base(*f.topology))
}
