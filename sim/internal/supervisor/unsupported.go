//go:build !linux || !(amd64 || arm64)

package supervisor

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"

	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/sim/internal/machine"
)

var errUnsupported = fmt.Errorf("%w: a simulated /dev/kfd takes seccomp on linux/amd64 or linux/arm64, and this is %s/%s; gokfd's own commands have -sim instead",
	errors.ErrUnsupported, runtime.GOOS, runtime.GOARCH)

// A Supervisor cannot be made on this system.
type Supervisor struct{}

// Start fails on this system.
func Start(machine.Config, *exec.Cmd) (*Supervisor, error) { return nil, errUnsupported }

// StartBroken fails on this system.
func StartBroken(machine.Config, simfault.Fault, *exec.Cmd) (*Supervisor, error) {
	return nil, errUnsupported
}

// Wait fails on this system.
func (*Supervisor) Wait() error { return errUnsupported }

// Control is never reached, since Start fails.
func (s *Supervisor) Control() simhook.Control { return nil }
