// Package profile describes simulated machines. It builds one from named
// profiles, or from the topology of a real machine, and gives both the figures
// that a simulated kernel needs and the sysfs tree that its clients read.
//
// A profile is a file in data/, named after it. Each line is a key and its
// value, and "#" starts a comment line. A key is one of KFD's node properties,
// or one of these:
//
//	like NAME            start from another profile, whose caches any new ones replace
//	product TEXT         as in libdrm's amdgpu.ids
//	pci_revision N       which, with device_id, selects that name
//	drm_family N         AMDGPU_FAMILY_*
//	drm_revision_base N  added to the ASIC revision to give external_rev
//	gc_version N         of that block, 110003 for 11.0.3; likewise sdma_version and nbio_version
//	clock_khz N          the rate of timestamps, if not 100 MHz
//	vram N               bytes; likewise vram_width in bits, and vram_mhz
//	xgmi_bandwidth N     MB/s to each other GPU of the same profile
//	xgmi_pair_links N    how many such links join a hive of just two, if not 1
//	kfd_minor N          the KFD version, if not 1.17
//	cache LEVEL data|instruction KIB LINE CUS   one for each CUS compute units
//	apu, small_bar, no_atomics, no_svm, early, freebsd, repaired  quirks, with no value
//	large_vgprs          an RDNA SIMD has 1536 vector registers
//	retry                Linux lets the chip retry after a page fault, so XNACK starts on
//
// Every gfx11 profile also exists as NAME-freebsd.
//
// Serial numbers, PCI addresses, memory clocks and sensors are made up, and the last
// figure of nbio_version has not been confirmed on a real device.
package profile

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

//go:embed data/*.txt
var data embed.FS

// A profile is one parsed data file.
type profile struct {
	name, product string
	numbers       map[string]uint64 // properties, and the other numeric keys
	quirks        map[string]bool
	caches        []cache
	cachesAreOwn  bool // and not those of the profile that it is like
}

type cache struct {
	level, kib, line, sharedBy uint64
	instruction                bool
}

var (
	quirkKeys  = []string{"apu", "small_bar", "no_atomics", "large_vgprs", "retry", "early", "freebsd", "repaired"}
	numberKeys = []string{
		"pci_revision", "drm_family", "drm_revision_base", "clock_khz", "vram", "vram_width", "vram_mhz",
		"xgmi_bandwidth", "xgmi_pair_links", "kfd_minor", "gc_version", "sdma_version", "nbio_version",
	}
)

// Names lists the profiles, older generations first.
func Names() []string {
	entries, _ := fs.ReadDir(data, "data") // embedded
	var names []string
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".txt"))
	}
	digits := func(name string) int { target, _, _ := strings.Cut(name, "-"); return len(target) }
	slices.Sort(names)
	slices.SortStableFunc(names, func(a, b string) int { return digits(a) - digits(b) })
	return names
}

// ErrUnknown is the error for a name that is not a profile.
var ErrUnknown = errors.New("unknown simulator profile")

func load(name string) (*profile, error) {
	p := &profile{name: name, quirks: map[string]bool{}, numbers: map[string]uint64{
		"clock_khz": defaultClockKHz, "kfd_minor": DefaultMinor, "vendor_id": vendorAMD, "num_gws": 64,
	}}
	return p, p.include(name)
}

// read returns a profile's text. One for FreeBSD that has no file is that of gfx1103,
// with another chip.
func read(name string) ([]byte, error) {
	text, err := data.ReadFile("data/" + name + ".txt")
	chip, isFreeBSD := strings.CutSuffix(name, "-freebsd")
	if err == nil || !isFreeBSD || !strings.HasPrefix(chip, "gfx11") || !slices.Contains(Names(), chip) {
		return text, err
	}
	text, err = read("gfx1103-freebsd")
	return bytes.Replace(text, []byte("like gfx1103"), []byte("like "+chip), 1), err
}

func (p *profile) include(name string) error {
	text, err := read(name)
	if err != nil {
		return fmt.Errorf("%w %q; the profiles are %s", ErrUnknown, name, strings.Join(Names(), ", "))
	}
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, value, _ := strings.Cut(line, " ")
		if err := p.set(key, value); err != nil {
			return fmt.Errorf("profile %s, line %d: %w", name, i+1, err)
		}
	}
	return nil
}

func (p *profile) set(key, value string) (err error) {
	switch {
	case key == "like":
		err = p.include(value)
		p.cachesAreOwn = false
	case key == "no_svm":
		const svm = 1 << 27
		p.numbers["capability"] &^= svm
	case key == "product":
		p.product = value
	case key == "cache":
		var c cache
		var kind string
		if _, err := fmt.Sscan(value, &c.level, &kind, &c.kib, &c.line, &c.sharedBy); err != nil || c.sharedBy == 0 {
			return errors.New("want cache LEVEL data|instruction KIB LINE CUS")
		}
		c.instruction = kind == "instruction"
		if !p.cachesAreOwn {
			p.caches, p.cachesAreOwn = nil, true
		}
		p.caches = append(p.caches, c)
	case slices.Contains(quirkKeys, key):
		p.quirks[key] = true
	case slices.Contains(numberKeys, key), slices.Contains(commonKeys, key), slices.Contains(gpuKeys, key):
		p.numbers[key], err = strconv.ParseUint(value, 0, 64)
	default:
		return fmt.Errorf("unknown key %q", key)
	}
	return err
}
