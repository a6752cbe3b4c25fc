// Package gfx is the one table of what differs between GPU targets, for the
// stack. A [Target] is a chip, and a [Family] is the chips that are driven
// alike. The simulator keeps a table of its own, so that a slip here shows.
//
// Callers must not change what this package returns.
package gfx

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Target is a processor as LLVM names it: a chip, or a generic processor.
type Target struct {
	Name    string  // "gfx90a"
	Version int     // KFD's gfx_target_version, or 0 for a generic processor
	Mach    uint8   // LLVM's EF_AMDGPU_MACH
	Generic string  // the generic processor whose code it runs, if any
	Family  *Family // nil if the stack must not make a queue on it

	// The modes that are part of its target id.
	SRAMECC, XNACK bool
	// GenericNeedsECCOff is set when generic code is wrong with sramecc on. A load of
	// half a register then clears the other half, which that code expects to be kept
	// (LLVM, d16PreservesUnusedBits).
	GenericNeedsECCOff bool

	// VGPRFile is the bytes of vector registers that a compute unit saves.
	VGPRFile int
	// OldVGPRFile, if not 0, is the smaller figure that older kernels demand.
	OldVGPRFile int
	// LargeLDS is set when a compute unit saves the topology's lds_size_in_kb,
	// and not 64 KiB.
	LargeLDS bool
	// TrapsOff is set when Linux runs the chip's queues with traps off
	// (kfd_dbg_has_cwsr_workaround).
	TrapsOff bool
	// PaddedSDMA is set when each SDMA submission must have at least 256 bytes.
	PaddedSDMA bool
	// NoSDMA is set when ROCr makes no SDMA queue on the chip.
	NoSDMA bool
	// NeedsLLVM23 marks a processor that LLVM 22 lacks.
	NeedsLLVM23 bool
	// Preview marks a chip that never shipped, and has no device code.
	Preview bool
	// APU marks a chip that is always part of a CPU. See [IsAPU].
	APU bool
}

// MI300A is the PCI device id of the one APU whose target cards have too.
const MI300A = 0x74a0

// IsAPU reports whether a GPU shares the CPU's memory. It goes by the chip and
// its PCI device id, since only an open render node would say.
func IsAPU(chip Versioned, device uint64) bool {
	t := ByVersion(chip.Version())
	return t != nil && t.APU || device == MI300A
}

// CanPartition reports whether a card of that chip can appear as several GPUs.
func CanPartition(chip Versioned) bool {
	const first = 90400
	return major(chip.Version()) == major(first) && chip.Version() >= first
}

// Known reports whether the stack can make a queue on the chip. t may be nil.
func (t *Target) Known() bool { return t != nil && t.Family != nil }

// Supported reports whether gokfd can dispatch to the chip. t may be nil.
func (t *Target) Supported() bool { return t.Known() && !t.Preview }

// code returns the most general processor whose code the chip runs in all its modes.
func (t *Target) code() *Target {
	if t.GenericNeedsECCOff {
		return t
	}
	return ByName(cmp.Or(t.Generic, t.Name))
}

// CodeTargets returns the fewest processors whose code runs on every supported chip.
func CodeTargets() (names []string) {
	for i := range targets {
		chip := &targets[i]
		if chip.Supported() && !slices.Contains(names, chip.code().Name) {
			names = append(names, chip.code().Name)
		}
	}
	return names
}

// ByName returns the processor with a name such as "gfx1100", or nil.
func ByName(name string) *Target {
	return find(func(t *Target) bool { return t.Name == name })
}

// ByMach returns the processor with an EF_AMDGPU_MACH number, or nil.
func ByMach(mach uint8) *Target {
	return find(func(t *Target) bool { return t.Mach == mach })
}

// ByVersion returns the chip with a gfx_target_version, or nil.
func ByVersion(version int) *Target {
	if version == 0 {
		return nil
	}
	return find(func(t *Target) bool { return t.Version == version })
}

func find(matches func(*Target) bool) *Target {
	for i := range targets {
		if matches(&targets[i]) {
			return &targets[i]
		}
	}
	return nil
}

// Versioned is a topology.Target.
type Versioned interface{ Version() int }

// Of returns the row by which the stack drives a GPU, or nil if it must not.
// override is what HSA_OVERRIDE_GFX_VERSION makes the GPU pass as, or zero.
//
// An override can introduce a chip that the table lacks, which then borrows the
// override's row, name included. It never changes how a listed chip is driven.
func Of(chip, override Versioned) *Target {
	if t := ByVersion(chip.Version()); t != nil {
		if !t.Known() {
			return nil
		}
		return t
	}
	model := ByVersion(override.Version())
	if !model.Known() || major(model.Version) != major(chip.Version()) {
		return nil
	}
	// A chip is as foreign as the listed ones that differ from it only in the step.
	sibling := find(func(t *Target) bool { return t.Version/100 == chip.Version()/100 })
	if sibling != nil && !sibling.Known() {
		return nil
	}
	// What the kernel does follows the real chip, and these are its defaults.
	borrowed := *model
	borrowed.VGPRFile, borrowed.OldVGPRFile = smallVGPRFile, 0
	borrowed.TrapsOff = false
	return &borrowed
}

func major(version int) int { return version / 10000 }

// SupportedNames lists the supported chips for a person. Several that differ only
// in the last figure are a range: "gfx900 to gfx90c, gfx942, gfx950, …".
func SupportedNames() string {
	var runs []string
	var first *Target
	for i := range targets {
		t := &targets[i]
		switch {
		case !t.Supported():
		case first != nil && first.Version/100 == t.Version/100:
			runs[len(runs)-1] = first.Name + " to " + t.Name
		default:
			first = t
			runs = append(runs, t.Name)
		}
	}
	return strings.Join(runs[:len(runs)-1], ", ") + " and " + runs[len(runs)-1]
}

// Model returns the chip that one which has no row had best pass as, or nil:
// the first that differs from it only in the step, or else the first of its generation.
func Model(chip Versioned) *Target {
	for _, scale := range []int{100, 10000} {
		t := find(func(t *Target) bool { return t.Supported() && t.Version/scale == chip.Version()/scale })
		if t != nil && Of(chip, Version(t.Version)) != nil {
			return t
		}
	}
	return nil
}

// Donor returns an earlier chip all of whose code the chip runs unchanged, or nil.
// Libraries are often built for that one alone. gfx904 and gfx906 have none, since
// they give gfx900's v_mad_mix another meaning, and each gfx11 has its own errata
// or registers. t may be nil.
func (t *Target) Donor() *Target {
	if t == nil {
		return nil
	}
	hasSiblings := t.Generic == generic101 || t.Generic == generic103 || t.Generic == generic9 && t.APU
	first := Model(Version(t.Version))
	if !hasSiblings || first == t {
		return nil
	}
	return first
}

// Resembles reports whether two chips are near enough for one to try the other's code.
// Those of one generation may not be: gfx117x gives gfx1100's opcodes other meanings.
func (t *Target) Resembles(other *Target) bool {
	return t.Family == other.Family || t.Generic != "" && t.Generic == other.Generic
}

// Override returns the value of HSA_OVERRIDE_GFX_VERSION that names the chip.
func (t *Target) Override() string {
	return fmt.Sprintf("%d.%d.%d", major(t.Version), t.Version/100%100, t.Version%100)
}

// A Version is a gfx_target_version.
type Version int

// Version implements [Versioned].
func (v Version) Version() int { return int(v) }
