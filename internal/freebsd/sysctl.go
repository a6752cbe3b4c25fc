package freebsd

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// TopologyRoot is the sysctl node that stands for KFD's sysfs directory.
const TopologyRoot = "sys.class.kfd.kfd.topology"

// Topology returns the sysctl tree as the files that Linux has. It caches
// nothing, so that a reader sees generation_id change.
func (b *Backend) Topology() fs.FS { return sysctlFS{b.sys} }

type sysctlFS struct{ sys Syscalls }

// The shape of the tree, with # for a number. sysctl cannot list a node by
// name, so a directory is listed by asking for what it may hold.
var (
	nodeLists = []string{"caches", "io_links", "mem_banks", "p2p_links"}
	// layout gives what each directory may hold.
	layout = map[string][]string{
		".":           {"generation_id", "nodes", "system_properties"},
		"nodes":       {"#"},
		"nodes/#":     {"caches", "gpu_id", "io_links", "mem_banks", "name", "p2p_links", "properties"},
		"nodes/#/*":   {"#"},
		"nodes/#/*/#": {"properties"},
	}
	// witness gives the leaf whose presence shows that a directory exists.
	witness = map[string]string{
		".":           "generation_id",
		"nodes":       "../generation_id",
		"nodes/#":     "gpu_id",
		"nodes/#/*":   "../gpu_id",
		"nodes/#/*/#": "properties",
	}
)

// shapeOf turns a name into a key of layout, if it is a directory's.
func shapeOf(name string) string {
	parts := strings.Split(name, "/")
	for i, p := range parts {
		if _, err := strconv.ParseUint(p, 10, 32); err == nil {
			parts[i] = "#"
		} else if slices.Contains(nodeLists, p) {
			parts[i] = "*"
		}
	}
	return strings.Join(parts, "/")
}

// leaf returns a value as Linux prints it: linuxkpi drops the final newline
// and adds a NUL.
func (s sysctlFS) leaf(name string) ([]byte, error) {
	if strings.Contains(name, ".") {
		return nil, fs.ErrNotExist // the dot would pass for a separator
	}
	data, errno := s.sys.Sysctl(TopologyRoot + "." + strings.ReplaceAll(name, "/", "."))
	if errno != 0 {
		return nil, errno.Err()
	}
	data, _, _ = bytes.Cut(data, []byte{0})
	return append(bytes.TrimSuffix(data, []byte("\n")), '\n'), nil
}

func (s sysctlFS) entry(name string) (*entry, error) {
	e := &entry{name: path.Base(name)}
	var err error
	if w, isDir := witness[shapeOf(name)]; isDir {
		e.list = func() []fs.DirEntry { return s.list(name) }
		_, err = s.leaf(path.Join(name, w))
	} else {
		e.data, err = s.leaf(name)
	}
	return e, err
}

func (s sysctlFS) list(dir string) (entries []fs.DirEntry) {
	add := func(child string) bool {
		e, err := s.entry(path.Join(dir, child))
		if err == nil {
			entries = append(entries, fs.FileInfoToDirEntry(e))
		}
		return err == nil
	}
	for _, child := range layout[shapeOf(dir)] {
		if child != "#" {
			add(child)
			continue
		}
		for n := 0; add(strconv.Itoa(n)); n++ {
		}
	}
	return entries
}

func (s sysctlFS) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	e, err := s.entry(name)
	if err != nil {
		return nil, &fs.PathError{Op: "sysctl", Path: name, Err: err}
	}
	return e.open(), nil
}
