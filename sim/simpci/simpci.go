// Package simpci serves simulated AMD GPUs as PCI devices to a virtual machine,
// whose own unmodified amdgpu driver drives them. It is the library behind the kfdvm
// command, and needs Linux, and QEMU 10.1 or later, which has vfio-user, the
// protocol for PCI devices on a socket.
//
// The driver is then real. The firmware, caches and shaders are still those of
// package [sim], and reach memory through the page tables that the guest wrote.
package simpci

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

const (
	maxGPUs     = 2
	defaultVRAM = 2 << 30
	minVRAM     = 256 << 20
	maxVRAM     = 64 << 30

	// A profile with this suffix shows the CPU only smallBAR bytes of its VRAM.
	smallBARSuffix = "-smallbar"
	smallBAR       = 256 << 20
)

// Config describes the GPUs of one guest.
type Config struct {
	// Profiles has a name from [Profiles] for each of one or two GPUs. They must be of
	// one generation, since the driver needs different parameters for each generation.
	Profiles []string
	// VRAM is each GPU's memory in bytes: a power of two from 256 MiB to 64 GiB,
	// or 0 for 2 GiB. The host spends memory only on what is used.
	VRAM uint64
	// RuntimePM lets an idle card go to sleep, from gfx11 on. Each GPU is then
	// behind a port that can be powered off, and that carries no PCIe atomics.
	RuntimePM bool

	// OnViolation, if set, is called for each violation of the rules of hardware, one at
	// a time. A violation by the guest's kernel is named "bad-kernel-input". The use of
	// a register or packet that the simulated device lacks is named "unmodelled".
	OnViolation func(sim.Violation)
	// OnMessage, if set, is called likewise for each line of the GPUs' log.
	OnMessage func(string)
	// Trace adds to that log: level 1 logs queues, 2 also packets, and 3 also registers.
	Trace int
}

// Profiles lists the GPUs that can be served. Those that end in "-smallbar" show the
// CPU only 256 MiB of their VRAM (device memory).
func Profiles() []string {
	var names []string
	for _, c := range chip.All {
		names = append(names, c.Target)
		if !c.APU {
			names = append(names, c.Target+smallBARSuffix)
		}
	}
	return names
}

// A gpu is one device of a server.
type gpu struct {
	chip          *chip.Chip
	vram, visible uint64
	socket        string
}

// A Server serves some GPUs, each to one guest at a time. When a guest
// disconnects, its GPU is powered on afresh for the next.
//
// It comes from [Config.Listen], whose caller closes it, and the zero value is not
// usable. It is safe for concurrent use.
type Server struct {
	gpus      []gpu
	acpiTable string // the path of the table that lets them sleep, or empty
	stop      func() error
}

// Listen serves the GPUs until [Server.Close]. The first has the Unix socket at
// the given path, and the second that path with ".1" added. With RuntimePM it
// also writes a file whose path has ".ssdt" added. None of them may exist.
//
// Where the system cannot do it, the error matches [errors.ErrUnsupported].
func (c Config) Listen(socket string) (*Server, error) {
	if socket == "" {
		return nil, errors.New("a virtual GPU needs the path of a socket")
	}
	gpus, err := c.gpus(socket)
	if err != nil {
		return nil, err
	}
	s := &Server{gpus: gpus}
	if c.RuntimePM {
		s.acpiTable = socket + ".ssdt"
	}
	if s.stop, err = s.start(c); err != nil {
		return nil, err
	}
	return s, nil
}

// Check returns the error that [Config.Listen] would give for c at any socket.
func (c Config) Check() error {
	_, err := c.gpus("")
	return err
}

func (c Config) gpus(socket string) ([]gpu, error) {
	vram := cmp.Or(c.VRAM, defaultVRAM)
	switch {
	case len(c.Profiles) == 0 || len(c.Profiles) > maxGPUs:
		return nil, fmt.Errorf("a guest takes one or two virtual GPUs, not %d", len(c.Profiles))
	case vram < minVRAM || vram > maxVRAM || vram&(vram-1) != 0:
		return nil, fmt.Errorf("a virtual GPU cannot have %d MiB of VRAM: that must be a power of two from %d to %d", vram>>20, minVRAM>>20, maxVRAM>>20)
	}
	var gpus []gpu
	for i, name := range c.Profiles {
		if !slices.Contains(Profiles(), name) {
			return nil, fmt.Errorf("no virtual GPU is named %q; the profiles are %s", name, strings.Join(Profiles(), ", "))
		}
		target, small := strings.CutSuffix(name, smallBARSuffix)
		g := gpu{chip: chip.Find(target), vram: vram, visible: vram, socket: socket}
		if small {
			g.visible = smallBAR
		}
		if i > 0 {
			g.socket = fmt.Sprintf("%s.%d", socket, i)
		}
		gpus = append(gpus, g)
		switch {
		case g.chip.Family != gpus[0].chip.Family:
			return nil, fmt.Errorf("%s and %s cannot share a guest, since amdgpu needs other parameters for each", c.Profiles[0], name)
		case c.RuntimePM && !g.chip.Sleeps:
			return nil, fmt.Errorf("%s cannot go to sleep; the GPUs from gfx11 on can", name)
		}
	}
	return gpus, nil
}

// Firmware returns the files that the guest needs, by their paths under
// /lib/firmware. They are stand-ins, with versions and no code.
func (s *Server) Firmware() map[string][]byte {
	files := make(map[string][]byte)
	for _, g := range s.gpus {
		maps.Copy(files, g.chip.Firmware())
	}
	return files
}

// ModuleParams returns the parameters that the guest must give to amdgpu, each as NAME=VALUE.
func (s *Server) ModuleParams() []string { return slices.Clone(s.gpus[0].chip.ModuleParams) }

// Close disconnects the guests, stops the GPUs, and removes the files that
// Listen made. No callback runs after it has returned.
func (s *Server) Close() error { return s.stop() }
