package freebsd

import "io/fs"

// moduleDir is the directory that Linux has while amdgpu is loaded.
const moduleDir = "sys/module/amdgpu"

// Host returns the root directory, with what the layers above look for under
// its Linux name: the device nodes and the loaded driver.
func (b *Backend) Host() fs.FS { return hostFS{b} }

type hostFS struct{ b *Backend }

func (h hostFS) native(name string) string { return h.b.NodePath("/" + name)[1:] }

func (h hostFS) Open(name string) (fs.File, error) {
	if name != moduleDir {
		return h.b.sys.Root().Open(h.native(name))
	}
	if h.b.sys.Kldfind("amdgpu.ko") != 0 {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return (&entry{name: "amdgpu", list: func() []fs.DirEntry { return nil }}).open(), nil
}

// Stat keeps [fs.Stat] from opening a device, which would make the calling
// thread the only one that KFD serves.
func (h hostFS) Stat(name string) (fs.FileInfo, error) {
	if name != moduleDir {
		return fs.Stat(h.b.sys.Root(), h.native(name))
	}
	f, err := h.Open(name)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}
