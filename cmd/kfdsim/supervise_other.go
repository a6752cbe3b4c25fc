//go:build !linux

package main

import (
	"os/exec"

	"github.com/gokfd/gokfd/sim/simexec"
)

// supervise only fetches the reason why it cannot work here.
func supervise(cfg simexec.Config, cmd *exec.Cmd) (status int, err error) {
	_, err = cfg.Start(cmd)
	return 0, err
}
