// Package initramfs makes a guest's initial file system: this program as its
// first process, the kernel's modules, and whatever else the caller adds.
package initramfs

import (
	"bufio"
	"fmt"
	"io"
	"path"
	"strings"
)

// The modes of cpio.
const (
	directory  = 0o040755
	executable = 0o100755
)

// An Archive writes the "newc" format of cpio, which is the one that Linux unpacks.
type Archive struct {
	w    *bufio.Writer
	dirs map[string]bool
}

// NewArchive starts an archive. An error of w is returned by [Archive.Close].
func NewArchive(w io.Writer) *Archive {
	return &Archive{w: bufio.NewWriter(w), dirs: map[string]bool{"/": true}}
}

// Add adds a file with an absolute name, and the directories that lead to it.
func (a *Archive) Add(name string, data []byte) {
	a.addDir(path.Dir(name))
	a.addEntry(name, executable, data)
}

func (a *Archive) addDir(name string) {
	if a.dirs[name] {
		return
	}
	a.dirs[name] = true
	a.addDir(path.Dir(name))
	a.addEntry(name, directory, nil)
}

func (a *Archive) addEntry(name string, mode int, data []byte) {
	name = strings.TrimPrefix(name, "/") + "\x00"
	const inode, owner, group, links, modified, device, checksum = 0, 0, 0, 1, 0, 0, 0
	header := []byte("070701")
	for _, field := range []int{inode, mode, owner, group, links, modified, len(data), device, device, device, device, len(name), checksum} {
		header = fmt.Appendf(header, "%08x", field)
	}
	a.writePadded(append(header, name...))
	a.writePadded(data)
}

// writePadded leaves its errors in the buffer, which returns them when flushed.
func (a *Archive) writePadded(data []byte) {
	_, _ = a.w.Write(data)
	_, _ = a.w.Write(make([]byte, -len(data)&3))
}

// Close ends the archive.
func (a *Archive) Close() error {
	a.addEntry("TRAILER!!!", 0, nil)
	return a.w.Flush()
}
