package topology

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A Property is one line of a properties file.
type Property struct {
	Name  string
	Value string // an unsigned decimal, except for sibling_map and perhaps for future keys
}

// Properties holds a properties file in its own order, with every key kept.
type Properties []Property

// Lookup returns a numeric property, and whether there is one of that name.
// Keys come and go between kernels.
func (p Properties) Lookup(name string) (uint64, bool) {
	for _, prop := range p {
		if prop.Name == name {
			v, err := strconv.ParseUint(prop.Value, 10, 64)
			return v, err == nil
		}
	}
	return 0, false
}

// Uint returns a numeric property, or 0 if there is none of that name.
func (p Properties) Uint(name string) uint64 {
	v, _ := p.Lookup(name)
	return v
}

// Int is [Properties.Uint] for counts and other small values.
func (p Properties) Int(name string) int { return int(p.Uint(name)) }

// A SyntaxError reports damaged text in a topology or a snapshot.
type SyntaxError struct {
	File string // a path in the tree, or that of a snapshot
	Line int    // in File, from 1
	Msg  string

	within string // for a file inside a snapshot: "FILE:LINE: " of the snapshot
}

// Error gives the file, the line and the message.
func (e *SyntaxError) Error() string {
	return fmt.Sprintf("%s%s:%d: %s", e.within, e.File, e.Line, e.Msg)
}

// damaged returns the error for a line of a file in fsys.
func damaged(fsys fs.FS, file string, line int, msg string) error {
	e := &SyntaxError{File: file, Line: line, Msg: msg}
	if a, ok := fsys.(*archive); ok {
		e.within = fmt.Sprintf("%s:%d: ", a.name, a.firstLine(file)+line-1)
	}
	return e
}

const (
	// maxFileSize is the largest page that sysfs, which gives a file one
	// page, has on any system.
	maxFileSize = 64 << 10
	// maxProperties bounds the search for repeated keys. A node has about 40.
	maxProperties = 512

	byteOrderMark = "\ufeff"
)

// readText reads one small file. Unlike fs.ReadFile it spends no system call
// on the size, which sysfs does not know, and it stops at maxFileSize.
func readText(fsys fs.FS, name string) (string, error) {
	if a, ok := fsys.(*archive); ok { // its text needs no copy
		f := a.File(name)
		if f != nil && f.Err == nil && len(f.Text) <= maxFileSize {
			return strings.TrimPrefix(f.Text, byteOrderMark), nil
		}
	}
	f, err := fsys.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	buf := make([]byte, 0, 1024)
	for {
		n, err := f.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf) > maxFileSize:
			return "", damaged(fsys, name, 1, fmt.Sprintf("the file is larger than %d bytes, which no kernel writes", maxFileSize))
		case errors.Is(err, io.EOF):
			return strings.TrimPrefix(string(buf), byteOrderMark), nil
		case err != nil:
			return "", err
		}
		buf = slices.Grow(buf, 1)
	}
}

// readNumber reads a file that holds one 32-bit decimal.
func readNumber(fsys fs.FS, name string) (uint32, error) {
	text, err := readText(fsys, name)
	if err != nil {
		return 0, err
	}
	value := strings.TrimSpace(text)
	v, err := strconv.ParseUint(value, 10, 32)
	if err != nil {
		line := 1 + strings.Count(text[:strings.Index(text, value)], "\n")
		return 0, damaged(fsys, name, line, fmt.Sprintf("%.40q is not an unsigned 32-bit decimal", value))
	}
	return uint32(v), nil
}

// readProperties reads a properties file. With a [SyntaxError] for the first
// bad line it returns the good lines too.
func readProperties(fsys fs.FS, name string) (Properties, error) {
	text, err := readText(fsys, name)
	if err != nil {
		return nil, err
	}
	props := make(Properties, 0, min(strings.Count(text, "\n")+1, maxProperties))
	var seen keyFilter
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		p := Property{Name: line}
		if i := strings.IndexFunc(line, isBlank); i >= 0 {
			p = Property{line[:i], oneLine(line[i:])}
		}
		if fault := props.check(p, seen.add(p.Name)); fault == "" {
			props = append(props, p)
		} else if err == nil {
			err = damaged(fsys, name, number, fault)
		}
	}
	return props, err
}

// A keyFilter spares most keys the search for an earlier one of the same name.
type keyFilter [8 * maxProperties]bool

var keySeed = maphash.MakeSeed()

// add reports whether name may have been added before.
func (f *keyFilter) add(name string) (mayRepeat bool) {
	slot := &f[maphash.String(keySeed, name)%uint64(len(f))]
	mayRepeat, *slot = *slot, true
	return mayRepeat
}

// check says what is wrong with next as the line after p, if anything.
func (p Properties) check(next Property, mayRepeat bool) string {
	switch {
	case len(p) == maxProperties:
		return fmt.Sprintf("more than %d properties in one file", maxProperties)
	case !isKey(next.Name):
		return fmt.Sprintf("%.40q is not a property name", next.Name)
	case next.Value == "":
		return fmt.Sprintf("%.40s has no value", next.Name)
	case printable(next.Value) != next.Value:
		return fmt.Sprintf("%.40s is %.40q, which is not plain text", next.Name, next.Value)
	case mayRepeat && slices.ContainsFunc(p, func(q Property) bool { return q.Name == next.Name }):
		return fmt.Sprintf("%.40s appears twice", next.Name)
	case next.Name == "sibling_map" && strings.Trim(next.Value, "01,") != "":
		return fmt.Sprintf("sibling_map is %.40q, not a list of bits", next.Value)
	}
	if bits := keyBits(next.Name); bits != 0 {
		if _, err := strconv.ParseUint(next.Value, 10, bits); err != nil {
			return fmt.Sprintf("%s is %.40q, not an unsigned %d-bit decimal", next.Name, next.Value, bits)
		}
	}
	return ""
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' || r == '\u00a0' }

func isKey(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return r != '_' && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
	})
}

// keyBits returns the width with which kfd_topology.c prints a key, or 0 for a
// key that is not known, whose value may be anything.
func keyBits(name string) int {
	switch name {
	case "hive_id", "unique_id", "local_mem_size", "debug_prop", "size_in_bytes",
		"platform_oem", "platform_id", "platform_rev":
		return 64
	case "cpu_cores_count", "simd_count", "mem_banks_count", "caches_count", "io_links_count",
		"p2p_links_count", "cpu_core_id_base", "simd_id_base", "max_waves_per_simd", "lds_size_in_kb",
		"gds_size_in_kb", "num_gws", "wave_front_size", "array_count", "simd_arrays_per_engine",
		"cu_per_simd_array", "simd_per_cu", "max_slots_scratch_cu", "gfx_target_version", "vendor_id",
		"device_id", "location_id", "domain", "drm_render_minor", "num_sdma_engines",
		"num_sdma_xgmi_engines", "num_sdma_queues_per_engine", "num_cp_queues", "cwsr_size",
		"ctl_stack_size", "max_engine_clk_fcompute", "max_engine_clk_ccompute", "fw_version",
		"sdma_fw_version", "capability", "capability2", "num_xcc",
		// Memory banks.
		"heap_type", "flags", "width", "mem_clk_max",
		// Caches.
		"processor_id_low", "level", "size", "cache_line_size", "cache_lines_per_tag", "association",
		"latency", "type",
		// Links.
		"version_major", "version_minor", "node_from", "node_to", "weight", "min_latency", "max_latency",
		"min_bandwidth", "max_bandwidth", "recommended_transfer_size", "recommended_sdma_engine_id_mask":
		return 32
	}
	return 0
}

// oneLine trims s, and turns each run of white space inside it into one space.
func oneLine(s string) string {
	if s = strings.TrimSpace(s); !strings.ContainsFunc(s, unicode.IsSpace) {
		return s
	}
	return strings.Join(strings.Fields(s), " ")
}

// printable replaces what a terminal would take for a command, or not show.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, s)
}

// readName reads a file that holds a name for people. It returns one line of
// plain text, which is empty if fsys is nil or the file cannot be read.
func readName(fsys fs.FS, name string) string {
	if fsys == nil {
		return ""
	}
	text, _ := readText(fsys, name)
	return cleanName(text)
}

func cleanName(text string) string {
	const maxLength = 100
	return fmt.Sprintf("%.*s", maxLength, printable(oneLine(text)))
}
