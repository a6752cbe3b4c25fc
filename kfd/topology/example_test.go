package topology_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

func ExampleDiscover() {
	machine := ioctl.System()
	sys, err := topology.Discover(machine, os.LookupEnv)
	switch {
	case errors.Is(err, topology.ErrNoHardware):
		fmt.Println("no GPU here; using the CPU")
	case err != nil:
		fmt.Println(err) // there is a GPU, and this says how to reach it
	}
	for i, g := range sys.GPUs {
		fmt.Println(i, g.ProductName(machine), g.VRAM)
	}
}

func Example() {
	machine, err := topology.ReadSnapshot("../../testdata/topology/snapshot-v1.txtar")
	if err != nil {
		log.Fatal(err)
	}
	env := func(name string) (string, bool) { return "1", name == "HIP_VISIBLE_DEVICES" }
	sys, err := topology.Discover(machine, env)
	if err != nil {
		log.Fatal(err)
	}
	for _, g := range sys.GPUs {
		fmt.Println(g.ProductName(machine), g.Target, g.ComputeUnits, g.RenderNode())
	}
	for _, h := range sys.Hidden {
		fmt.Println(h.Target, h.Reason)
	}
	// Output:
	// AMD Radeon RX 6400 gfx1034 12 /dev/dri/renderD132
	// gfx1103 not selected by HIP_VISIBLE_DEVICES="1"
}

func ExampleNode_Usage() {
	machine := ioctl.System()
	sys, _ := topology.Discover(machine, os.LookupEnv)
	for i, g := range sys.GPUs {
		u := g.Usage(machine)
		if u.MemoryUsed != nil {
			fmt.Println("GPU", i, "has", g.VRAM-*u.MemoryUsed, "bytes free")
		}
		switch {
		case u.Asleep:
			fmt.Println("GPU", i, "is asleep")
		case u.Watts != nil:
			fmt.Println("GPU", i, "draws", *u.Watts, "W")
		}
	}
}
