// Package simexec runs an unmodified program with simulated AMD GPUs. The program
// may use gokfd or AMD's ROCm libraries. It sees a simulated /dev/kfd, the device of
// the Kernel Fusion Driver (KFD). It is the library behind the kfdsim command, and
// needs Linux 5.19 or later on amd64 or arm64, but no privilege.
package simexec

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
	"github.com/gokfd/gokfd/sim/internal/supervisor"
)

// Config describes the machine that a program sees. Exactly one of Profiles and
// Replay must be set.
type Config struct {
	// Profiles has a name from [sim.Profiles] for each GPU.
	Profiles []string
	// Replay, in the place of Profiles, is a machine whose topology is copied.
	Replay topology.Source
	// KFDMinor, Null, Seed and Sanitize are those of [sim.Config].
	KFDMinor uint32
	Null     bool
	Seed     uint64
	Sanitize bool
	// Fault names a way in which to break the simulated driver: see [sim.Config.Fault].
	Fault string
	// OnViolation, if set, is called for each violation, one at a time. Only
	// the rules of hardware apply, not those that gokfd sets itself.
	OnViolation func(sim.Violation)
	// OnMessage, if set, is called likewise for each line that a kernel would
	// log, such as the cause of a GPU fault.
	OnMessage func(string)
}

// A Session is a running command and its simulated machine, which [Session.Wait]
// releases. It comes from [Config.Start], and the zero value is not usable.
type Session struct{ s *supervisor.Supervisor }

func init() {
	simhook.OfSession = func(session any) simhook.Control { return session.(*Session).s.Control() }
}

// Start starts cmd, as cmd.Start does, on a new simulated machine that the command's
// descendants share. The caller must then call [Session.Wait]. Where the system
// cannot do it, the error matches [errors.ErrUnsupported].
//
// The command's environment gains KFDSIM, a list of the GPUs. It also gains
// HSA_USERPTR_FOR_PAGED_MEM=0, unless it has that variable already. ROCr, AMD's
// runtime, then allocates host memory that the simulator can map. In any other host
// memory, a kernel's atomic operations can race with the CPU's, and HIP loses printf
// output. With Sanitize, the environment also gains variables that make ROCr give
// each buffer pages of its own, with a gap after them.
func (c Config) Start(cmd *exec.Cmd) (*Session, error) {
	fault, err := simfault.New(c.Fault)
	if err != nil {
		return nil, err
	}
	if fault.MissesMove != 0 {
		return nil, fmt.Errorf("the fault %q needs a simulator in the program's own process, since munmap and fork go unseen from outside", c.Fault)
	}
	c.Profiles = fault.Profiles(c.Profiles)
	desc, err := c.describe()
	if err != nil {
		return nil, err
	}
	cfg := machine.Config{Description: desc, Minor: cmp.Or(c.KFDMinor, desc.Minor), Early: desc.Early, Null: c.Null, Seed: c.Seed, Sanitize: c.Sanitize, OnMessage: c.OnMessage}
	if c.OnViolation != nil {
		cfg.OnViolation = func(v machine.Violation) { c.OnViolation(sim.Violation{Name: v.Name, Detail: v.Detail}) }
	}
	targets := make([]string, len(desc.GPUs))
	for i, gpu := range desc.GPUs {
		targets[i] = gpu.Target
	}
	name := strings.Join(targets, ",")
	if name == "" {
		name = "none"
	}
	defaults, fixed := []string{"HSA_USERPTR_FOR_PAGED_MEM=0"}, []string{"KFDSIM=" + name}
	if c.Sanitize {
		defaults = append(defaults, "HSA_DISABLE_FRAGMENT_ALLOCATOR=1", "HSA_SVM_GUARD_PAGES=16")
		fixed = append(fixed, simnote.Variable+"=1")
	}
	cmd.Env = slices.Concat(defaults, cmd.Environ(), fixed) // of two values of a variable, the last counts
	s, err := supervisor.StartBroken(cfg, fault, cmd)
	if err != nil {
		return nil, err
	}
	return &Session{s}, nil
}

func (c Config) describe() (*profile.Machine, error) {
	if (c.Replay == nil) == (len(c.Profiles) == 0) {
		return nil, errors.New("a simulated machine needs either profiles or a topology to replay")
	}
	if c.Replay != nil {
		return profile.Replay(c.Replay.Topology(), c.Replay.Host())
	}
	desc, err := profile.Build(profile.Options{Minor: c.KFDMinor}, c.Profiles...)
	if err == nil && desc.FreeBSD {
		return nil, errors.New("a Linux program cannot use a FreeBSD profile; give that to a command's -sim")
	}
	return desc, err
}

// Wait waits for the command to exit. Call it exactly once, in place of the
// command's own Wait. It then kills the command's descendants that still use the
// machine. Other descendants live on, but can no longer open any file.
func (s *Session) Wait() error { return s.s.Wait() }
