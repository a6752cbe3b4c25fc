package loader

import (
	"fmt"
	"strings"
)

// A Feature is the setting of an optional mode of a processor.
type Feature uint8

// The settings of a [Feature].
const (
	Any Feature = iota // code runs either way; a GPU lacks the mode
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
	Processor string // "gfx90a"; for code also "gfx11-generic"
	SRAMECC   Feature
	XNACK     Feature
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

// Generic returns the generic processor whose code t's processor can run,
// such as "gfx11-generic", or "" if there is none.
func (t Target) Generic() string {
	for i := range processors {
		if p := &processors[i]; p.name == t.Processor {
			return p.generic
		}
	}
	return ""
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
	for i := range processors {
		if p := &processors[i]; p.mach == mach {
			t.Processor = p.name
			return t
		}
	}
	t.Processor = fmt.Sprintf("unknown-%#x", mach)
	return t
}

// The generic processors.
const (
	generic9   = "gfx9-generic"
	generic94  = "gfx9-4-generic"
	generic101 = "gfx10-1-generic"
	generic103 = "gfx10-3-generic"
	generic11  = "gfx11-generic"
	generic12  = "gfx12-generic"
)

// processors holds LLVM's EF_AMDGPU_MACH numbers. Those that gokfd cannot
// drive are here so that errors can name them.
var processors = [...]struct {
	name    string
	mach    uint8
	generic string
}{
	{"gfx700", 0x22, ""},
	{"gfx701", 0x23, ""},
	{"gfx702", 0x24, ""},
	{"gfx703", 0x25, ""},
	{"gfx704", 0x26, ""},
	{"gfx705", 0x3b, ""},
	{"gfx801", 0x28, ""},
	{"gfx802", 0x29, ""},
	{"gfx803", 0x2a, ""},
	{"gfx805", 0x3c, ""},
	{"gfx810", 0x2b, ""},
	{"gfx900", 0x2c, generic9},
	{"gfx902", 0x2d, generic9},
	{"gfx904", 0x2e, generic9},
	{"gfx906", 0x2f, generic9},
	{"gfx909", 0x31, generic9},
	{"gfx90c", 0x32, generic9},
	{"gfx908", 0x30, ""},
	{"gfx90a", 0x3f, ""},
	{"gfx940", 0x40, ""},
	{"gfx941", 0x4b, ""},
	{"gfx942", 0x4c, generic94},
	{"gfx950", 0x4f, generic94},
	{"gfx1010", 0x33, generic101},
	{"gfx1011", 0x34, generic101},
	{"gfx1012", 0x35, generic101},
	{"gfx1013", 0x42, generic101},
	{"gfx1030", 0x36, generic103},
	{"gfx1031", 0x37, generic103},
	{"gfx1032", 0x38, generic103},
	{"gfx1033", 0x39, generic103},
	{"gfx1034", 0x3e, generic103},
	{"gfx1035", 0x3d, generic103},
	{"gfx1036", 0x45, generic103},
	{"gfx1100", 0x41, generic11},
	{"gfx1101", 0x46, generic11},
	{"gfx1102", 0x47, generic11},
	{"gfx1103", 0x44, generic11},
	{"gfx1150", 0x43, generic11},
	{"gfx1151", 0x4a, generic11},
	{"gfx1152", 0x55, generic11},
	{"gfx1153", 0x58, generic11},
	{"gfx1200", 0x48, generic12},
	{"gfx1201", 0x4e, generic12},
	{"gfx1250", 0x49, ""},
	{"gfx1251", 0x5a, ""},
	{generic9, 0x51, ""},
	{generic94, 0x5f, ""},
	{generic101, 0x52, ""},
	{generic103, 0x53, ""},
	{generic11, 0x54, ""},
	{generic12, 0x59, ""},
}
