// Package memfs is a read-only file system in memory. Unlike fstest.MapFS it
// lists a directory in time that does not depend on the size of the tree, and
// a file can fail when read, as sysfs files do.
package memfs

import (
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// An FS is a tree of files. Once built it is safe for concurrent use.
type FS struct{ entries map[string]*entry }

// New returns an empty tree.
func New() *FS { return &FS{map[string]*entry{".": {name: ".", dir: true}}} }

// Add adds a file and its directories. It reports false if name is not a valid
// path, is taken, or lies under a file.
func (m *FS) Add(name, text string) bool { return m.add(name, &entry{text: text}) }

// AddUnreadable is like Add, for a file that opens but fails with err when read.
func (m *FS) AddUnreadable(name string, err error) bool { return m.add(name, &entry{err: err}) }

// AddLive is like Add, for a file whose text is made when it is first read after
// each opening. Its size is 0.
func (m *FS) AddLive(name string, read func() (string, error)) bool {
	return m.add(name, &entry{live: read})
}

func (m *FS) add(name string, e *entry) bool {
	if !fs.ValidPath(name) || m.entries[name] != nil {
		return false
	}
	dir := "."
	if e.name = name; strings.Contains(name, "/") {
		i := strings.LastIndexByte(name, '/')
		dir, e.name = name[:i], name[i+1:]
	}
	if m.entries[dir] == nil && !m.add(dir, &entry{dir: true}) || !m.entries[dir].dir {
		return false
	}
	m.entries[name] = e
	m.entries[dir].children = append(m.entries[dir].children, e)
	return true
}

// Open implements [fs.FS].
func (m *FS) Open(name string) (fs.File, error) {
	e := m.entries[name]
	if e == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &file{entry: e, path: name, unread: e.text, unlisted: e.children}, nil
}

// An entry is a file or a directory, and its own fs.FileInfo and fs.DirEntry.
type entry struct {
	name, text string
	err        error
	live       func() (string, error)
	dir        bool
	children   []fs.DirEntry
}

func (e *entry) Name() string               { return e.name }
func (e *entry) Size() int64                { return int64(len(e.text)) }
func (e *entry) ModTime() time.Time         { return time.Time{} }
func (e *entry) IsDir() bool                { return e.dir }
func (e *entry) Sys() any                   { return nil }
func (e *entry) Type() fs.FileMode          { return e.Mode().Type() }
func (e *entry) Info() (fs.FileInfo, error) { return e, nil }

func (e *entry) Mode() fs.FileMode {
	if e.dir {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

type file struct {
	*entry
	path     string
	unread   string
	unlisted []fs.DirEntry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.entry, nil }
func (f *file) Close() error               { return nil }

func (f *file) Read(p []byte) (int, error) {
	if f.live != nil {
		text, err := f.live()
		f.entry, f.unread = &entry{name: f.name, err: err}, text
	}
	switch {
	case f.dir:
		return 0, &fs.PathError{Op: "read", Path: f.path, Err: fs.ErrInvalid}
	case f.err != nil:
		return 0, &fs.PathError{Op: "read", Path: f.path, Err: f.err}
	case f.unread == "":
		return 0, io.EOF
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *file) ReadDir(n int) ([]fs.DirEntry, error) {
	switch {
	case !f.dir:
		return nil, &fs.PathError{Op: "readdir", Path: f.path, Err: fs.ErrInvalid}
	case n > 0 && len(f.unlisted) == 0:
		return nil, io.EOF
	case n <= 0 || n > len(f.unlisted):
		n = len(f.unlisted)
	}
	list := slices.Clone(f.unlisted[:n]) // fs.ReadDir sorts it
	f.unlisted = f.unlisted[n:]
	return list, nil
}
