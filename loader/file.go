package loader

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
)

// An Entry is one code object in a file, not yet parsed.
type Entry struct {
	Target Target
	// Unit counts the file's bundles from 0. A program or library has one for
	// each translation unit.
	Unit int
	Data []byte // for [Parse]; it may be a part of the caller's slice
}

// Entries lists the code objects in a file of any kind that [Select] takes.
func Entries(data []byte) ([]Entry, error) {
	var all []Entry
	err := walk(data, func(unit []Entry, _ bool) error {
		all = append(all, unit...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Bundles yields the [Entries] of a file one bundle at a time, so that a large
// library need not be decompressed all at once. It leaves out bundles that have no
// GPU code. If there is an error, it yields that with no entries, and stops.
func Bundles(data []byte) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		stopped := errors.New("stopped")
		err := walk(data, func(unit []Entry, _ bool) error {
			if len(unit) > 0 && !yield(unit, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}

// Select parses the code that a file holds for a device. The file is a code
// object, one or more offload bundles, or a host ELF file with a .hip_fatbin
// section; its content decides, not its name.
//
// The result has one code object for each bundle that serves the device, and
// at least one. Within a bundle, the device's own processor is preferred to a
// generic one, and matching features to unspecified ones. If nothing fits, the
// error is a [*TargetError].
func Select(data []byte, device Target) ([]*CodeObject, error) {
	return SelectMapped(data, device, func() {})
}

// SelectMapped is like [Select] for a large file that is mapped into memory. It
// calls shed whenever it has finished with a part of data, so that the caller can
// drop the mapping's resident pages. Without that, reading each header may keep
// megabytes around it resident.
func SelectMapped(data []byte, device Target, shed func()) ([]*CodeObject, error) {
	var objects []*CodeObject
	mismatch := &TargetError{Device: device}
	seen := map[Target]bool{}
	err := walk(data, func(unit []Entry, decompressed bool) error {
		defer shed()
		var best []byte
		bestFit := 0
		for _, e := range unit {
			if fit := e.Target.fit(device); fit > bestFit {
				best, bestFit = e.Data, fit
			} else if fit == 0 && !seen[e.Target] {
				seen[e.Target] = true
				mismatch.Have = append(mismatch.Have, e.Target)
			}
		}
		if bestFit == 0 {
			return nil
		}
		if decompressed && len(unit) > 1 {
			best = bytes.Clone(best) // let go of the other targets' code
		}
		c, err := Parse(best)
		if err != nil {
			return err
		}
		c.Unit = unit[0].Unit
		objects = append(objects, c)
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(objects) == 0:
		return nil, mismatch
	}
	identifyCopies(objects, shed)
	return objects, nil
}

// walk calls visit with the entries of each bundle in a file. A bare code
// object counts as a bundle of one.
func walk(data []byte, visit func(unit []Entry, decompressed bool) error) error {
	if !isBundle(data) {
		f, err := openELF(data)
		if err != nil {
			return err
		}
		if f.machine == emAMDGPU {
			return visit([]Entry{{Target: targetFromFlags(f.flags), Data: data}}, false)
		}
		if data, err = fatbin(&f); err != nil {
			return err
		}
	}
	var z decompressor
	entries := 0
	for unit, rest := 0, data; len(rest) > 0; unit++ {
		found, size, err := readBundle(rest, &z)
		if err != nil {
			if unit > 0 {
				err = fmt.Errorf("bundle %d, at offset %d: %w", unit+1, len(data)-len(rest), err)
			}
			return err
		}
		for i := range found {
			found[i].Unit = unit
		}
		if err := visit(found, hasMagic(rest, compressedMagic)); err != nil {
			return err
		}
		entries += len(found)
		// A bundle ends where its header says: the magic of the next may
		// also occur inside it. Zeros pad it.
		rest = bytes.TrimLeft(rest[size:], "\x00")
	}
	if entries == 0 {
		return invalid("the offload bundle holds no AMD GPU code; compile with --offload-arch set to the GPU's name")
	}
	return nil
}

// fatbin returns the bundles in a host program, library or object file.
func fatbin(f *elfFile) ([]byte, error) {
	s, err := f.named(".hip_fatbin")
	switch {
	case err != nil:
		return nil, err
	case s == nil:
		return nil, noFatbin(f)
	case s.typ == shtNobits:
		return nil, invalid("the .hip_fatbin section was emptied: the GPU code is in another file")
	}
	return slice(f.data, s.offset, s.size, "the .hip_fatbin section")
}

// noFatbin explains a host file that has no bundles.
func noFatbin(f *elfFile) error {
	// Clang's old driver keeps bitcode in the first, and its new one in the second.
	old, _ := f.prefixed(bundleMagic) // fatbin has read the names
	offloading, _ := f.named(".llvm.offloading")
	switch {
	case f.typ == etRel && (old != nil || offloading != nil):
		return invalid("an object file whose GPU code is not linked yet, as with -fgpu-rdc or OpenMP; " +
			"link it first, as with hipcc -fgpu-rdc --hip-link -shared, or compile without -fgpu-rdc")
	case offloading != nil:
		return invalid("it has no .hip_fatbin section; its GPU code is in .llvm.offloading, as OpenMP's is, and only that runtime can launch it")
	}
	return invalid("an ELF file for machine %d, not for an AMD GPU, and it has no .hip_fatbin section", f.machine)
}
