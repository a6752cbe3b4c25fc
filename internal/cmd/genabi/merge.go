package main

import (
	"debug/dwarf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// readBoth returns the ABI of the newer kernel, with all that the older one's
// users rely on. A constant that has changed keeps its value, and the new value
// gets a name with the series.
func readBoth(oldTree, newTree string) (*abi, error) {
	old, err := read(filepath.Join(oldTree, "include", "uapi"))
	if err != nil {
		return nil, err
	}
	a, err := read(filepath.Join(newTree, "include", "uapi"))
	if err != nil {
		return nil, err
	}
	series, err := os.ReadFile(filepath.Join(newTree, "series"))
	if err != nil {
		return nil, err
	}
	a.series = strings.TrimSpace(string(series))
	return a, a.merge(old)
}

// merge adds what the older kernel has, or says why it cannot.
func (a *abi) merge(old *abi) error {
	if name := a.firstDropped(old); name != "" {
		return fmt.Errorf("%s is gone from Linux %s, and genabi cannot yet keep it", name, a.series)
	}
	a.old = make(map[string]*dwarf.StructType)
	for _, s := range old.structs {
		a.old[s.StructName] = s
	}

	var merged []constant
	for _, c := range a.constants {
		c.goName, c.inNew = c.name, true
		switch i := slices.IndexFunc(old.constants, func(o constant) bool { return o.name == c.name }); {
		case i < 0:
		case old.constants[i].value == c.value:
			c.inOld = true
		case c.request:
			return fmt.Errorf("the argument of %s has another size in Linux %s, and genabi cannot yet keep both", c.name, a.series)
		default:
			merged = append(merged, constant{name: c.name, value: old.constants[i].value, goName: c.name, inOld: true})
			c.goName += "_LINUX_" + strings.ReplaceAll(a.series, ".", "_")
		}
		merged = append(merged, c)
	}
	a.constants = merged
	return nil
}

// firstDropped names a constant, a struct or a field that only old has, if there is one.
// A field lives on if another has its place and size.
func (a *abi) firstDropped(old *abi) string {
	for _, o := range old.constants {
		if !slices.ContainsFunc(a.constants, func(c constant) bool { return c.name == o.name }) {
			return o.name
		}
	}
	for _, o := range old.structs {
		i := slices.IndexFunc(a.structs, func(s *dwarf.StructType) bool { return s.StructName == o.StructName })
		if i < 0 {
			return "struct " + o.StructName
		}
		for _, was := range o.Field {
			if !slices.ContainsFunc(a.structs[i].Field, func(f *dwarf.StructField) bool { return samePlace(was, f) }) {
				return o.StructName + "." + was.Name
			}
		}
	}
	return ""
}

func samePlace(a, b *dwarf.StructField) bool {
	return a.ByteOffset == b.ByteOffset && a.Type.Size() == b.Type.Size()
}

// oldName returns what Linux 6.12 calls a field of s, or "" if it lacks the
// field. In a struct that it lacks, every field has its own name.
func (a *abi) oldName(s *dwarf.StructType, f *dwarf.StructField) string {
	old := a.old[s.StructName]
	if old == nil {
		return f.Name
	}
	for _, o := range old.Field {
		if samePlace(o, f) {
			return o.Name
		}
	}
	return ""
}
