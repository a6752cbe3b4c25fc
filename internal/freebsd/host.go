package freebsd

import (
	"io/fs"
	"strings"
)

// moduleDir is the directory that Linux has while amdgpu is loaded.
const moduleDir = "sys/module/amdgpu"

// Host returns the root directory, with what the layers above look for under
// its Linux name: the device nodes, the loaded driver and its processes.
func (b *Backend) Host() fs.FS { return hostFS{b} }

type hostFS struct{ b *Backend }

// NodePath lets a message name the node that was really opened.
func (h hostFS) NodePath(path string) string { return h.b.NodePath(path) }

func (h hostFS) native(name string) string { return h.b.NodePath("/" + name)[1:] }

// standIn returns what FreeBSD keeps elsewhere than in a file, or nil for other names.
func (h hostFS) standIn(name string) (e *entry, err error) {
	switch {
	case name == moduleDir && h.b.sys.Kldfind("amdgpu.ko") != 0:
		err = fs.ErrNotExist
	case name == moduleDir:
		e = &entry{name: "amdgpu", list: func() []fs.DirEntry { return nil }}
	case strings.HasPrefix(name+"/", recordsDir+"/"):
		e, err = h.b.recordEntry(name)
	case strings.HasPrefix(name, "proc/"):
		e, err = h.b.threadEntry(name)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return e, nil
}

func (h hostFS) Open(name string) (fs.File, error) {
	e, err := h.standIn(name)
	switch {
	case err != nil:
		return nil, err
	case e != nil:
		return e.open(), nil
	}
	return h.b.sys.Root().Open(h.native(name))
}

// Stat keeps [fs.Stat] from opening a device, which would make the calling
// thread the only one that KFD serves.
func (h hostFS) Stat(name string) (fs.FileInfo, error) {
	e, err := h.standIn(name)
	switch {
	case err != nil:
		return nil, err
	case e != nil:
		return e, nil
	}
	return fs.Stat(h.b.sys.Root(), h.native(name))
}
