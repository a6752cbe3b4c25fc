package hiprtc

import (
	"os"
	"path/filepath"
	"slices"
)

// candidates lists where to look for the library, in order. A name with no
// directory is for the dynamic loader to find.
func candidates() []string {
	var paths []string
	for _, root := range []string{os.Getenv("ROCM_PATH"), "/opt/rocm"} {
		if root == "" {
			continue
		}
		for _, lib := range []string{"lib", "lib64"} {
			paths = append(paths, filesNamed(filepath.Join(root, lib), "libhiprtc.so")...)
		}
	}
	// Without a development package only the numbered name exists.
	return append(paths, "libhiprtc.so", "libhiprtc.so.8", "libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5")
}

// filesNamed returns the library of that name in dir: the plain name if it
// exists, and otherwise those with a major version, newest first.
func filesNamed(dir, name string) []string {
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err == nil {
		return []string{path}
	}
	entries, _ := os.ReadDir(dir) // no directory, no candidates
	var paths []string
	for _, e := range slices.Backward(entries) {
		if ok, _ := filepath.Match(name+".[0-9]", e.Name()); ok {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}
