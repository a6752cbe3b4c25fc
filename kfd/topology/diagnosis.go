package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/plural"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Test for these errors with [errors.Is].
var (
	// ErrNoGPU matches every [Diagnosis]: there is no GPU that can be used.
	ErrNoGPU = errors.New("no usable AMD GPU")
	// ErrNoHardware matches a [Diagnosis] only on a machine with no sign of a
	// GPU: none in the topology, and no card bound to the amdgpu driver.
	ErrNoHardware = errors.New("no sign of an AMD GPU")
)

// A Cause is the kind of reason for which a GPU cannot be used. Later versions may
// add causes.
type Cause string

// Causes.
const (
	CauseNoDriver    Cause = "no_driver"   // there is no KFD topology
	CauseWSL         Cause = "wsl"         // Windows lends its GPU through /dev/dxg instead
	CauseNoGPUNode   Cause = "no_gpu_node" // KFD runs, and accepted no GPU
	CauseNoDevice    Cause = "no_device"   // KFD has a GPU, but a device file does not exist
	CausePermission  Cause = "permission"  // a device file's mode shuts the process out
	CauseNotGranted  Cause = "not_granted" // the container or job was not given the GPU
	CauseFiltered    Cause = "filtered"    // a *_VISIBLE_DEVICES variable hides it
	CauseOverride    Cause = "override"    // HSA_OVERRIDE_GFX_VERSION is wrong
	CauseUnsupported Cause = "unsupported" // the target is too old or too new
	CauseUnreadable  Cause = "unreadable"  // the topology is damaged or cannot be read
	CauseRefused     Cause = "refused"     // the kernel refused to open a device for another reason
)

// A Diagnosis says in one line why there is no GPU to use, and what to do.
type Diagnosis struct {
	Cause   Cause
	Message string
	Err     error // the error behind it, if any

	noHardware bool
}

// Error returns the message.
func (d *Diagnosis) Error() string { return d.Message }

// Unwrap returns the error behind the diagnosis, down to an errno.
func (d *Diagnosis) Unwrap() error { return d.Err }

// Is matches [ErrNoGPU] and, on a machine with no sign of a GPU, [ErrNoHardware].
func (d *Diagnosis) Is(target error) bool {
	return target == ErrNoGPU || target == ErrNoHardware && d.noHardware
}

const kernelLog = "`sudo dmesg | grep -iE 'kfd|amdgpu'`"

// diagnoseTree explains why there is no list of nodes.
func (d *discovery) diagnoseTree(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return &Diagnosis{Cause: CauseUnreadable, Message: "cannot read the KFD topology: " + err.Error(), Err: err}
	}
	diag := &Diagnosis{Cause: CauseNoDriver, Err: err, noHardware: true}
	switch bound := boundCard(d.host); {
	case runtime.GOOS != "linux" && runtime.GOOS != "freebsd" && d.src == Source(ioctl.System()):
		diag.Message = "no AMD GPU: KFD exists only on Linux and FreeBSD, not on " + runtime.GOOS
		diag.Err = errors.Join(err, errors.ErrUnsupported)
	case exists(d.host, "dev/dxg"):
		diag.Cause = CauseWSL
		diag.Message = "no AMD GPU: this is WSL, which has /dev/dxg and no KFD; gokfd needs native Linux"
	case isFreeBSD(d.src):
		diag.noHardware = bound == "" && !exists(d.host, "dev/kfd")
		diag.Message = "no AMD GPU: there is no KFD topology; it takes an amdgpu module built with KFD, which stock drm-kmod is not (see docs/freebsd.md)"
	case bound != "":
		diag.noHardware = false
		diag.Message = "amdgpu drives " + bound + ", but there is no KFD topology; use a kernel built with CONFIG_HSA_AMD"
	case exists(d.host, "dev/kfd"):
		diag.Message = "no AMD GPU: /dev/kfd exists, but its topology is not in /sys; mount sysfs in this container or chroot"
	default:
		diag.Message = "no AMD GPU: the amdgpu module is not loaded, so there is no /dev/kfd; if this machine has an AMD GPU, run `sudo modprobe amdgpu`"
	}
	return diag
}

// diagnose explains why none of the nodes is a visible GPU.
func (d *discovery) diagnose() error {
	if len(d.Hidden) == 0 {
		if card := boundCard(d.host); card != "" {
			return &Diagnosis{Cause: CauseNoGPUNode, Message: "amdgpu drives " + card +
				", but KFD did not accept it: it may be too old or too new for this kernel, or lack PCIe atomics; see " + kernelLog}
		}
		return &Diagnosis{Cause: CauseNoGPUNode, noHardware: true,
			Message: "no AMD GPU: the KFD topology has no GPU node; if the machine has one, see " + kernelLog}
	}
	// Blame the last step that hid a GPU, as undoing it brings one back.
	order := []Cause{CauseUnreadable, CauseNotGranted, CauseUnsupported, CauseOverride, CauseFiltered}
	h := slices.MaxFunc(d.Hidden, func(a, b *Hidden) int { return slices.Index(order, a.Cause) - slices.Index(order, b.Cause) })
	diag := &Diagnosis{Cause: h.Cause, Err: h.Err, Message: fmt.Sprintf("no usable GPU: node %d: %s", h.ID, h.Reason)}
	switch {
	case h.Cause == CauseFiltered:
		diag.Message = d.filterAdvice()
	case h.Cause == CauseNotGranted && d.host != nil && missing(d.host, "dev/kfd"):
		diag.Cause, diag.Err = CauseNoDevice, fs.ErrNotExist
		diag.Message = fmt.Sprintf("no usable GPU: KFD has %s, but /dev/kfd does not exist; %s", plural.Of(len(d.Hidden), "GPU"), passDevices)
	case h.Cause == CauseNotGranted && h.Err != nil:
		diag.Message += "; " + askForGPU
	}
	return diag
}

const (
	passDevices = "start the container with --device /dev/kfd --device /dev/dri"
	askForGPU   = passDevices + ", or ask the scheduler for a GPU"
)

// filterAdvice names the filters that left no GPU.
func (d *discovery) filterAdvice() string {
	var filters []string
	for _, s := range d.Settings {
		if strings.HasPrefix(s.Name, gfxOverride) {
			continue
		}
		text := s.String()
		if s.Value == "" {
			text += " (set and empty, which hides every GPU)"
		} else if s.Note != "" {
			text += " (" + s.Note + ")"
		}
		filters = append(filters, text)
	}
	msg := "no usable GPU: none is left by " + strings.Join(filters, " and ")
	if i := slices.IndexFunc(d.Hidden, func(h *Hidden) bool { return h.Cause == CauseUnsupported || h.Cause == CauseOverride }); i >= 0 {
		msg += fmt.Sprintf("; node %d does not count (%s)", d.Hidden[i].ID, d.Hidden[i].Reason)
	}
	if len(filters) > 1 {
		return msg + "; the second counts from 0 within what the first leaves, so set only one"
	}
	return msg + "; correct or unset it"
}

const (
	amdgpuDriverDir = "sys/bus/pci/drivers/amdgpu"
	amdgpuModuleDir = "sys/module/amdgpu"
)

// boundCard names a card that amdgpu drives, or returns "".
func boundCard(host fs.FS) string {
	if cards := boundCards(host); len(cards) > 0 {
		return "the card at " + cards[0]
	}
	// FreeBSD shows no PCI tree, and nobody loads the module without a card.
	if exists(host, amdgpuModuleDir) && !exists(host, "sys/bus/pci") {
		return "a card"
	}
	return ""
}

// boundCards lists the PCI addresses to which amdgpu is bound.
func boundCards(host fs.FS) (cards []string) {
	if host == nil {
		return nil
	}
	entries, _ := fs.ReadDir(host, amdgpuDriverDir) // no driver, no card
	for _, e := range entries {
		if name := e.Name(); strings.Count(name, ":") == 2 && strings.Trim(name, "0123456789abcdef:.") == "" {
			cards = append(cards, name)
		}
	}
	return cards
}

func exists(host fs.FS, name string) bool {
	if host == nil {
		return false
	}
	_, err := fs.Stat(host, name)
	return err == nil
}

// isFreeBSD reports whether advice should be FreeBSD's, as it should for the
// simulator of that kernel too.
func isFreeBSD(src Source) bool {
	if s, ok := src.(*Snapshot); ok {
		return s.freeBSD
	}
	return strings.Contains(capabilities(src).Name, "FreeBSD")
}
