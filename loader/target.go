package loader

import (
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/internal/gfx"
)

// A Feature is the setting of an optional mode of a processor.
type Feature uint8

// The settings of a [Feature].
const (
	Any Feature = iota // for code, it runs either way; for a GPU, the mode does not exist
	Off
	On
)

// String returns "any", "off" or "on".
func (f Feature) String() string { return enumName(f, "any", "off", "on") }

func enumName[T ~uint8](v T, names ...string) string {
	if int(v) < len(names) {
		return names[v]
	}
	return fmt.Sprintf("unknown(%d)", uint8(v))
}

// A Target describes a GPU, or the GPUs that some code was compiled for.
type Target struct {
	Processor string  // "gfx90a"; for code also "gfx11-generic"
	SRAMECC   Feature // error correction on on-chip memory
	XNACK     Feature // retrying an access after a page fault
}

// ParseTarget parses a target as --offload-arch takes it, such as "gfx1100"
// or "gfx90a:sramecc+:xnack-", with or without "amdgcn-amd-amdhsa--" in front.
// The processor need not be one that this package knows.
func ParseTarget(s string) (Target, error) {
	parts := strings.Split(strings.TrimPrefix(s, "amdgcn-amd-amdhsa--"), ":")
	t := Target{Processor: parts[0]}
	digits, ok := strings.CutPrefix(strings.TrimSuffix(t.Processor, "-generic"), "gfx")
	if !ok || digits == "" || len(digits) > 8 || strings.Trim(digits, "0123456789abcdef-") != "" {
		return Target{}, fmt.Errorf("target %.80q: want a processor such as gfx1100 or gfx90a:xnack-", s)
	}
	for _, part := range parts[1:] {
		var f *Feature
		switch part {
		case "sramecc+", "sramecc-":
			f = &t.SRAMECC
		case "xnack+", "xnack-":
			f = &t.XNACK
		}
		if f == nil || *f != Any {
			return Target{}, fmt.Errorf("target %.80q: the features are sramecc and xnack, each at most once and followed by + or -", s)
		}
		*f = Off
		if strings.HasSuffix(part, "+") {
			*f = On
		}
	}
	return t, nil
}

// String returns the target as --offload-arch takes it.
func (t Target) String() string {
	return t.Processor + t.SRAMECC.suffix(":sramecc") + t.XNACK.suffix(":xnack")
}

func (f Feature) suffix(name string) string {
	switch f {
	case Off:
		return name + "-"
	case On:
		return name + "+"
	}
	return ""
}

// Generic returns the generic processor whose code t can run, such as
// "gfx11-generic", or "" if there is none. A gfx906 has none while sramecc is on,
// because gfx9-generic code then gets 8-bit and 16-bit values wrong.
func (t Target) Generic() string {
	p := gfx.ByName(t.Processor)
	if p == nil || p.GenericNeedsECCOff && t.SRAMECC == On {
		return ""
	}
	return p.Generic
}

// RunsOn reports whether code compiled for t runs on the device.
func (t Target) RunsOn(device Target) bool { return t.fit(device) > 0 }

// fit is 0 for code that does not run on the device, and otherwise the higher
// the more closely the code was tailored to it.
func (t Target) fit(device Target) int {
	var score int
	switch t.Processor {
	case "":
		return 0
	case device.Processor:
		score = 4
	case device.Generic():
		score = 1
	default:
		return 0
	}
	for _, f := range [][2]Feature{{t.SRAMECC, device.SRAMECC}, {t.XNACK, device.XNACK}} {
		switch f[0] {
		case Any:
		case f[1]:
			score++
		default:
			return 0
		}
	}
	return score
}

// Fields of e_flags, from code object version 4 on (LLVM's AMDGPUUsage).
const (
	flagsMachMask     = 0xff
	flagsXNACKShift   = 8
	flagsSRAMECCShift = 10
	flagsGenericShift = 24
)

func targetFromFlags(flags uint32) Target {
	settings := [4]Feature{Any, Any, Off, On} // the first means unsupported
	t := Target{XNACK: settings[flags>>flagsXNACKShift&3], SRAMECC: settings[flags>>flagsSRAMECCShift&3]}
	mach := uint8(flags & flagsMachMask)
	if p := gfx.ByMach(mach); p != nil {
		t.Processor = p.Name
		return t
	}
	t.Processor = fmt.Sprintf("unknown-%#x", mach)
	return t
}
