package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Source is a machine to look at. Every [ioctl.Driver] is one. For the machine on
// which the program runs, use [ioctl.System].
type Source interface {
	// Topology returns the KFD topology tree.
	Topology() fs.FS
	// Host returns the machine's root directory, or nil if there is none.
	Host() fs.FS
}

// A System is what one process sees of a machine.
type System struct {
	Nodes    []*Node   // every node, by number
	CPUs     []*Node   // the nodes that are not GPUs; no filter hides them
	GPUs     []*GPU    // the GPUs that a HIP program would see, in its order
	Hidden   []*Hidden // the other GPUs, by node number
	Settings []Setting // the variables that applied
}

// A GPU is a node that the process can see.
type GPU struct {
	*Node
	// Override is the target that HSA_OVERRIDE_GFX_VERSION, or the form of that variable
	// for one node, puts in place of the real target. It is zero if there is no
	// override.
	Override Target
	// OverrideBy is the variable that set Override.
	OverrideBy string
	// Unsupported says why gokfd cannot dispatch to the GPU. It is nil if it can.
	Unsupported error
}

// CodeTarget returns the target whose code objects the GPU loads: the override if
// there is one. The sizes of buffers that the kernel checks still follow the real
// target, [Node.Target].
func (g *GPU) CodeTarget() Target {
	if g.Override != (Target{}) {
		return g.Override
	}
	return g.Target
}

// Supported reports whether gokfd can dispatch to the GPU.
func (g *GPU) Supported() bool { return g.Unsupported == nil }

// String names the GPU's target, and its override too if there is one.
func (g *GPU) String() string {
	if g.CodeTarget() != g.Target {
		return fmt.Sprintf("%v (as %v by %s)", g.Target, g.Override, g.OverrideBy)
	}
	return g.Target.String()
}

// A Hidden is a GPU that the process cannot see.
type Hidden struct {
	*Node
	Cause  Cause
	Reason string // one line for a person
}

// Discover lists the GPUs that the process can see. lookupEnv is
// [os.LookupEnv], or nil to apply no variable.
//
// The steps are those of ROCr and HIP, and each step numbers anew, from 0, the GPUs
// that the step before it left:
//
//  1. GPUs in node order, less those that the process was not given.
//  2. ROCR_VISIBLE_DEVICES.
//  3. GPUs older than gfx9, of an unknown target, or with an override from
//     another generation are dropped.
//  4. HIP_VISIBLE_DEVICES, or CUDA_VISIBLE_DEVICES if that is unset.
//
// If no GPU is left the error is a [*Diagnosis]. The System is never nil, and
// holds whatever was found.
func Discover(src Source, lookupEnv func(name string) (string, bool)) (*System, error) {
	if lookupEnv == nil {
		lookupEnv = func(string) (string, bool) { return "", false }
	}
	d := discovery{System: new(System), src: src, host: src.Host(), lookupEnv: lookupEnv}
	var err error
	if d.Nodes, err = Read(src.Topology()); err != nil {
		return d.System, d.diagnoseTree(err)
	}
	d.admit()
	d.apply(rocrVisible, rocrFilter)
	d.dropUnknown()
	for _, name := range []string{hipVisible, cudaVisible} {
		// HIP takes an empty value for a filter, but a pair of quotes for none.
		if value, ok := lookupEnv(name); ok && (value == "" || unquote(value) != "") {
			d.apply(name, hipFilter)
			break
		}
	}
	slices.SortFunc(d.Hidden, func(a, b *Hidden) int { return a.ID - b.ID })
	if len(d.GPUs) == 0 {
		return d.System, d.diagnose()
	}
	return d.System, nil
}

// discovery is the state of one call to Discover.
type discovery struct {
	*System
	src       Source
	host      fs.FS
	lookupEnv func(string) (string, bool)
}

func (d *discovery) hide(n *Node, cause Cause, format string, args ...any) {
	d.Hidden = append(d.Hidden, &Hidden{n, cause, fmt.Sprintf(format, args...)})
}

// admit is step 1. It also reads the overrides, whose numbers count the nodes
// that it admits.
func (d *discovery) admit() {
	var malformed []Setting
	for _, n := range d.Nodes {
		switch {
		case !n.IsGPU():
			d.CPUs = append(d.CPUs, n)
		case errors.Is(n.Err, fs.ErrPermission):
			d.hide(n, CauseNotGranted, "the device cgroup of this container or job denies it")
		case n.Err != nil:
			d.hide(n, CauseUnreadable, "%v", n.Err)
		case d.host != nil && missing(d.host, n.RenderNode()[1:]):
			d.hide(n, CauseNotGranted, "%s does not exist; a container needs --device %[1]s", n.RenderNode())
		default:
			g := &GPU{Node: n}
			if s, ok := d.override(g, len(d.CPUs)+len(d.GPUs)); !ok {
				malformed = append(malformed, s)
			}
			d.GPUs = append(d.GPUs, g)
		}
	}
	if len(malformed) > 0 { // ROCr does not start at all
		for _, g := range d.GPUs {
			d.hide(g.Node, CauseOverride, "%v is not MAJOR.MINOR.STEP in decimal, such as 10.3.0 for gfx1030; correct or unset it", malformed[0])
		}
		d.GPUs = nil
	}
}

// override gives g the override for its position, and reports whether the
// value is well formed. An empty value counts as unset.
func (d *discovery) override(g *GPU, position int) (Setting, bool) {
	for _, name := range []string{gfxOverride + "_" + strconv.Itoa(position), gfxOverride} {
		value, set := d.lookupEnv(name)
		if !set || value == "" {
			continue
		}
		s := Setting{Name: name, Value: value}
		if !slices.Contains(d.Settings, s) {
			d.Settings = append(d.Settings, s)
		}
		target, ok := parseOverride(value)
		if target != (Target{}) {
			g.Override, g.OverrideBy = target, name
		}
		return s, ok
	}
	return Setting{}, true
}

// apply is step 2 or 4.
func (d *discovery) apply(name string, f filter) {
	value, ok := d.lookupEnv(name)
	if !ok {
		return
	}
	picked, note := f(value, d.GPUs)
	s := Setting{name, value, note}
	d.Settings = append(d.Settings, s)
	kept := make([]*GPU, len(picked))
	for i, index := range picked {
		kept[i], d.GPUs[index] = d.GPUs[index], nil
	}
	for _, g := range d.GPUs {
		if g != nil {
			d.hide(g.Node, CauseFiltered, "not selected by %v", s)
		}
	}
	d.GPUs = kept
}

// dropUnknown is step 3.
func (d *discovery) dropUnknown() {
	d.GPUs = slices.DeleteFunc(d.GPUs, func(g *GPU) bool {
		overridden := g.Override != Target{}
		_, hasCapability := g.Properties.Lookup("capability")
		switch {
		case g.Target == Target{}:
			d.hide(g.Node, CauseUnsupported, "the kernel names no target for PCI device %#04x; a newer kernel will", g.Properties.Uint("device_id"))
		case g.Target.Major < 9:
			d.hide(g.Node, CauseUnsupported, "%v is too old: gokfd supports %s", g.Target, gfx.SupportedNames())
		case hasCapability && g.Capability.DoorbellType() == 1:
			d.hide(g.Node, CauseUnsupported, "%v reports the doorbell type of GPUs before gfx9", g.Target)
		case overridden && g.Override.Major != g.Target.Major:
			d.hide(g.Node, CauseOverride, "%s makes a %v pass as %v, whose code it cannot run; unset it", d.setting(g.OverrideBy), g.Target, g.Override)
		case overridden && !g.Override.known():
			d.hide(g.Node, CauseOverride, "%s makes a %v pass as %v, which is not a known target; correct or unset it", d.setting(g.OverrideBy), g.Target, g.Override)
		case !g.CodeTarget().known():
			d.hide(g.Node, CauseUnsupported, "%v is not a known target: gokfd supports %s; %s", g.Target, gfx.SupportedNames(), adviceFor(g.Target))
		default:
			g.Unsupported = d.unsupported(g)
			return false
		}
		return true
	})
}

// adviceFor says how to use a chip that gokfd has never heard of.
func adviceFor(t Target) string {
	const advice = "look for a newer release"
	model := gfx.Model(t)
	if model == nil {
		return advice
	}
	return fmt.Sprintf("%s, or try %s=%s, which runs code for %s on it", advice, gfxOverride, model.Override(), model.Name)
}

func (d *discovery) setting(name string) Setting {
	value, _ := d.lookupEnv(name)
	return Setting{Name: name, Value: value}
}

func (d *discovery) unsupported(g *GPU) error {
	if !g.CodeTarget().Supported() || !gfx.Of(g.Target, g.Override).Supported() {
		return &Diagnosis{Cause: CauseUnsupported, Message: fmt.Sprintf("gokfd cannot dispatch to %v: it supports %s", g, gfx.SupportedNames())}
	}
	// Such a node has no memory of its own, and addresses the process's through the CPU's IOMMU.
	if g.Properties.Uint("cpu_cores_count") > 0 && g.Target.Major == 9 && g.Target.Minor == 0 {
		const advice = "boot with amdgpu.ignore_crat=1, or use Linux 6.6 or later"
		return &Diagnosis{Cause: CauseUnsupported, Message: fmt.Sprintf("gokfd cannot dispatch to %v while the kernel drives it through IOMMUv2: %s", g, advice)}
	}
	if c := capabilities(d.src); c.OnlyMajor != 0 && c.OnlyMajor != g.Target.Major {
		return &Diagnosis{Cause: CauseUnsupported, Message: fmt.Sprintf("gokfd cannot dispatch to %v: %s drives only gfx%d", g, c.Name, c.OnlyMajor)}
	}
	return nil
}

// capabilities returns those of a Source that is a driver.
func capabilities(src Source) ioctl.Capabilities {
	if d, ok := src.(ioctl.Driver); ok {
		return d.Capabilities()
	}
	return ioctl.Capabilities{}
}

// missing reports whether name is known not to exist.
func missing(host fs.FS, name string) bool {
	_, err := fs.Stat(host, name)
	return errors.Is(err, fs.ErrNotExist)
}
