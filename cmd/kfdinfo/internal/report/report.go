// Package report gathers what kfdinfo knows about a machine, and prints it in
// each of the command's formats. A format reads only the files that it shows.
package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// An Env looks up environment variables, as os.LookupEnv does.
type Env func(name string) (string, bool)

// WithoutHIP hides the variables that rocminfo does not heed.
func (e Env) WithoutHIP() Env {
	return e.only(func(name string) bool { return name != "HIP_VISIBLE_DEVICES" && name != "CUDA_VISIBLE_DEVICES" })
}

// OnlyOverrides hides every filter.
func (e Env) OnlyOverrides() Env {
	return e.only(func(name string) bool { return strings.HasPrefix(name, "HSA_OVERRIDE_GFX_VERSION") })
}

func (e Env) only(keep func(name string) bool) Env {
	return func(name string) (string, bool) {
		if !keep(name) {
			return "", false
		}
		return e(name)
	}
}

// A Report is one look at a machine.
type Report struct {
	*topology.System
	// Origin says where the figures come from, if not from a driver.
	Origin string
	// Diagnosis says why no GPU can be used, or is nil.
	Diagnosis *topology.Diagnosis
	// Kernel is set by AskKernel.
	Kernel topology.Kernel

	src      topology.Source
	env      Env
	denied   map[int]error      // by node: why its devices would not open
	products map[cardKey]string // a look-up may read a large file
	damage   []error

	sensors map[topology.PCIAddress]reading // by card
	now     time.Time                       // of the frame that is being made, if the report is watched
}

// New discovers the GPUs of src.
func New(src topology.Source, env Env) *Report {
	r := &Report{src: src, env: env, denied: map[int]error{}, products: map[cardKey]string{}, sensors: map[topology.PCIAddress]reading{}}
	var err error
	r.System, err = topology.Discover(src, env)
	errors.As(err, &r.Diagnosis)
	_, isSnapshot := src.(*topology.Snapshot)
	for _, n := range r.Nodes {
		var syntax *topology.SyntaxError
		if errors.As(n.Err, &syntax) {
			r.note(n.Err)
		} else if isSnapshot { // whether it is sound must not depend on the view
			read(r, n.Banks)
			read(r, n.Caches)
			read(r, n.Links)
		}
	}
	return r
}

// DoWithoutDevices makes the GPUs visible where the only trouble is that there are
// no device files, as in a container that is given sysfs to watch them.
func (r *Report) DoWithoutDevices() {
	if r.Diagnosis == nil || r.Diagnosis.Cause != topology.CauseNoDevice {
		return
	}
	sys, err := topology.Discover(withoutHost{r.src}, r.env)
	r.System, r.Diagnosis = sys, nil
	errors.As(err, &r.Diagnosis)
}

// AskKernel learns the driver's version, and whether the devices would open.
func (r *Report) AskKernel() {
	r.requestXNACK()
	r.Kernel = topology.ReadKernel(r.src)
	var err error
	for _, g := range r.GPUs {
		if err = r.Kernel.Err; err == nil {
			err = topology.CheckAccess(r.src, g.Node)
		}
		if err != nil {
			r.denied[g.ID] = err
		}
	}
	if len(r.denied) == len(r.GPUs) && err != nil {
		errors.As(err, &r.Diagnosis)
	}
}

// requestXNACK passes HSA_XNACK on, as ROCr does. The kernel may refuse.
func (r *Report) requestXNACK() {
	d, isDriver := r.src.(ioctl.Driver)
	value, _ := r.env("HSA_XNACK")
	if !isDriver || value != "0" && value != "1" || d.Capabilities().NoExitCleanup {
		return
	}
	if fd, err := d.Open(ioctl.KFDPath); err == nil {
		_ = ioctl.Call(d, fd, ioctl.AMDKFD_IOC_SET_XNACK_MODE, &ioctl.SetXnackModeArgs{XnackEnabled: int32(value[0] - '0')})
		_ = d.CloseFD(fd) // the mode outlasts the descriptor
	}
}

// Damage returns the first few faults found in the topology's files, or nil.
func (r *Report) Damage() error { return errors.Join(r.damage...) }

func (r *Report) note(err error) {
	const enough = 10
	same := func(e error) bool { return e.Error() == err.Error() }
	if err != nil && len(r.damage) < enough && !slices.ContainsFunc(r.damage, same) {
		r.damage = append(r.damage, err)
	}
}

// read calls one of a node's reading methods, and notes its error.
func read[T any](r *Report, method func() ([]T, error)) []T {
	list, err := method()
	r.note(err)
	return list
}

// A cardKey is the same for all partitions of a card, and for all CPUs.
type cardKey struct {
	pci    topology.PCIAddress
	device uint64
}

func cardOf(n *topology.Node) cardKey {
	key := cardKey{n.PCI, n.Properties.Uint("device_id")}
	if gfx.CanPartition(n.Target) {
		key.pci.Function = 0
	}
	return key
}

func (r *Report) product(n *topology.Node) string {
	key := cardOf(n)
	if _, ok := r.products[key]; !ok {
		r.products[key] = n.ProductName(r.src)
	}
	return r.products[key]
}

func (r *Report) simulated() bool {
	d, ok := r.src.(ioctl.Driver)
	return ok && d.Capabilities().Simulated
}

// driver names the kernel driver, or is empty for a snapshot.
func (r *Report) driver() string {
	if d, ok := r.src.(ioctl.Driver); ok {
		return d.Capabilities().Name
	}
	return ""
}

func (r *Report) kfdVersion() string {
	if r.Kernel.Major == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d", r.Kernel.Major, r.Kernel.Minor)
}

// problem says why gokfd cannot use a visible GPU, or returns nil.
func (r *Report) problem(g *topology.GPU) error {
	if g.Unsupported != nil {
		return g.Unsupported
	}
	return r.denied[g.ID]
}

// size returns a count of bytes as "24.0 GiB" or "32 KiB".
func size(bytes uint64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		switch one := uint64(1) << (30 - 10*i); {
		case bytes < one:
		case bytes%one == 0 && unit != "GiB":
			return fmt.Sprintf("%d %s", bytes/one, unit)
		default:
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(one), unit)
		}
	}
	return fmt.Sprintf("%d B", bytes)
}

// bandwidth returns a link's speed in GB/s, or "?".
func bandwidth(l topology.Link) string {
	if l.MaxBandwidth == 0 {
		return "?"
	}
	return strconv.FormatFloat(float64(l.MaxBandwidth/100)/10, 'f', -1, 64)
}

// hops counts the buses along a link, from the weight that kfd_crat.c gives it.
func hops(l topology.Link) int {
	const xgmiHop, pcieHop = 15, 20
	switch {
	case l.Type == topology.LinkXGMI && l.Weight > 0 && l.Weight%xgmiHop == 0:
		return l.Weight / xgmiHop
	case l.Type == topology.LinkXGMI, !l.Indirect:
		return 1 // from gfx942 on, a weight also counts the way within each card
	case l.Weight <= 2*pcieHop:
		return 2
	}
	return 3 // through two CPU sockets
}

// ranges returns sorted numbers as "0-3,7".
func ranges(numbers []int) string {
	var parts []string
	for i := 0; i < len(numbers); i++ {
		first := numbers[i]
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		part := strconv.Itoa(first)
		if numbers[i] != first {
			part += "-" + strconv.Itoa(numbers[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// plural returns noun, with an "s" unless n is 1.
func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}
