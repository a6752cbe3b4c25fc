package loader

import (
	"bytes"
	"strings"
)

// The layouts are those of clang's OffloadBundler.
const (
	bundleMagic     = "__CLANG_OFFLOAD_BUNDLE__"
	compressedMagic = "CCOB"

	// maxBundleEntries is far more than there are targets.
	maxBundleEntries = 4096
)

func isBundle(data []byte) bool {
	return hasMagic(data, bundleMagic) || hasMagic(data, compressedMagic)
}

// readBundle returns the GPU entries of the bundle at the start of data, and
// the bundle's size.
func readBundle(data []byte, z *decompressor) ([]Entry, uint64, error) {
	if !hasMagic(data, compressedMagic) {
		return readPlainBundle(data)
	}
	plain, size, err := z.bundle(data)
	if err != nil {
		return nil, 0, err
	}
	entries, _, err := readPlainBundle(plain)
	return entries, size, err
}

func readPlainBundle(data []byte) (entries []Entry, end uint64, err error) {
	if !hasMagic(data, bundleMagic) {
		return nil, 0, invalid("expected an offload bundle, found %q", data[:min(len(data), len(bundleMagic))])
	}
	pos := uint64(len(bundleMagic))
	next := func(size uint64) ([]byte, error) {
		b, err := slice(data, pos, size, "the bundle's header")
		pos += size
		return b, err
	}
	b, err := next(8)
	if err != nil {
		return nil, 0, err
	}
	count := le.Uint64(b)
	if count > maxBundleEntries {
		return nil, 0, invalid("the bundle claims %d entries", count)
	}
	var total uint64
	for range count {
		if b, err = next(24); err != nil {
			return nil, 0, err
		}
		offset, size := le.Uint64(b), le.Uint64(b[8:])
		id, err := next(le.Uint64(b[16:]))
		if err != nil {
			return nil, 0, err
		}
		content, err := slice(data, offset, size, "an entry of the bundle")
		if err != nil {
			return nil, 0, err
		}
		end, total = max(end, offset+size), total+size
		if target, ok := entryTarget(id, content); ok {
			entries = append(entries, Entry{Target: target, Data: content})
		}
	}
	if total > end {
		return nil, 0, invalid("the bundle's entries overlap")
	}
	return entries, max(end, pos), nil
}

// entryTarget returns the target of an entry that is for an AMD GPU. The code
// itself knows best; its id, such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-",
// serves where that is bitcode, damaged, or for a processor not known here.
func entryTarget(id, content []byte) (Target, bool) {
	if hasMagic(content, elfMagic) {
		if f, err := openELF(content); err == nil && f.machine == emAMDGPU {
			if t := targetFromFlags(f.flags); strings.HasPrefix(t.Processor, "gfx") {
				return t, true
			}
		}
	}
	if bytes.Contains(id, []byte("amdgcnspirv")) {
		return Target{Processor: "amdgcnspirv"}, true
	}
	const maxID = 128
	i := bytes.Index(id, []byte("gfx"))
	if i < 0 || len(id) > maxID || !bytes.Contains(id[:i], []byte("-amdgcn-")) {
		return Target{}, false
	}
	t, err := ParseTarget(string(id[i:]))
	return t, err == nil
}
