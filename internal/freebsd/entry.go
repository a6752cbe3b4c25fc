package freebsd

import (
	"bytes"
	"io"
	"io/fs"
	"time"
)

// An entry is a file or directory that no disk holds. It is its own FileInfo.
type entry struct {
	name string
	data []byte
	list func() []fs.DirEntry // nil for a file
}

func (e *entry) Name() string       { return e.name }
func (e *entry) Size() int64        { return int64(len(e.data)) }
func (e *entry) IsDir() bool        { return e.list != nil }
func (e *entry) ModTime() time.Time { return time.Time{} }
func (e *entry) Sys() any           { return nil }

func (e *entry) Mode() fs.FileMode {
	if e.IsDir() {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

func (e *entry) open() fs.File { return &openEntry{entry: e, content: bytes.NewReader(e.data)} }

type openEntry struct {
	entry   *entry
	content *bytes.Reader
	listed  bool
	unread  []fs.DirEntry
}

func (f *openEntry) Stat() (fs.FileInfo, error) { return f.entry, nil }
func (f *openEntry) Close() error               { return nil }

func (f *openEntry) Read(p []byte) (int, error) {
	if f.entry.IsDir() {
		return 0, &fs.PathError{Op: "read", Path: f.entry.name, Err: EISDIR.Err()}
	}
	return f.content.Read(p)
}

func (f *openEntry) ReadDir(n int) ([]fs.DirEntry, error) {
	if !f.entry.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: f.entry.name, Err: fs.ErrInvalid}
	}
	if !f.listed {
		f.listed, f.unread = true, f.entry.list()
	}
	if n > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.unread) {
		n = len(f.unread)
	}
	batch := f.unread[:n:n]
	f.unread = f.unread[n:]
	return batch, nil
}
