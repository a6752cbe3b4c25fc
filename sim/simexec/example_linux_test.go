package simexec_test

import (
	"log"
	"os"
	"os/exec"

	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/simexec"
)

func Example() {
	cmd := exec.Command("grep", "gfx_target_version", "/sys/class/kfd/kfd/topology/nodes/1/properties")
	cmd.Stdout = os.Stdout
	session, err := simexec.Config{
		Profiles:    []string{"gfx942"},
		OnViolation: func(v sim.Violation) { log.Print(v) },
	}.Start(cmd)
	if err != nil {
		log.Fatal(err)
	}
	if err := session.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output: gfx_target_version 90402
}
