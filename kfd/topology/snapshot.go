package topology

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxSnapshotSize is the largest snapshot that is read, in bytes. That of a
// machine with 64 partitions takes about 2 MiB.
const maxSnapshotSize = 64 << 20

// The format: a txtar archive of the topology tree, and a few more things.
const (
	snapshotVersion = 1
	headerFile      = "snapshot" // properties: version, and what only an ioctl can tell
	hostDir         = "host"     // files of the machine, by their paths from its root
	endFile         = "end"      // the last file, which shows that none was lost
	deniedFile      = "denied"   // in a node's directory: a cgroup withheld it
	heldFile        = "held"     // in a partition's directory: the bytes that all processes held on it
)

// A Snapshot is a [Source] that describes another machine. What it reports does not
// depend on the machine that reads it.
//
// It comes from [ReadSnapshot] or [ParseSnapshot], and the zero value is not usable.
// It keeps no file open, and is safe for concurrent use. One that was read from a
// directory needs that directory to stay.
type Snapshot struct {
	tree, host fs.FS
	header     Properties
	freeBSD    bool
}

// Topology implements [Source].
func (s *Snapshot) Topology() fs.FS { return s.tree }

// Host implements [Source]. It is nil unless [WriteSnapshot] made the snapshot.
func (s *Snapshot) Host() fs.FS { return s.host }

// ReadSnapshot reads the file at path with [ParseSnapshot]. path may also be a
// directory that holds a copy of the topology tree.
func ReadSnapshot(path string) (*Snapshot, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		if inner := filepath.Join(path, "topology"); exists(os.DirFS(inner), "nodes") {
			path = inner
		}
		return newSnapshot(path, os.DirFS(path))
	case info.Size() > maxSnapshotSize:
		return nil, tooLarge(path)
	}
	return parseSnapshot(path, f, int(info.Size()))
}

// ParseSnapshot reads what [WriteSnapshot] writes, a plain txtar archive of the
// topology tree, or the output of FreeBSD's "sysctl sys.class.kfd.kfd.topology". It
// undoes what mail programs and editors do to text. name is used only in error
// messages.
//
// It does not check the values. [Read] and the methods of [Node] report a damaged
// one.
func ParseSnapshot(name string, r io.Reader) (*Snapshot, error) {
	return parseSnapshot(name, r, 0)
}

// parseSnapshot takes the likely size, so that the text is held only once.
func parseSnapshot(name string, r io.Reader, size int) (*Snapshot, error) {
	var text strings.Builder
	text.Grow(size)
	if _, err := io.Copy(&text, io.LimitReader(r, maxSnapshotSize+1)); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if text.Len() > maxSnapshotSize {
		return nil, tooLarge(name)
	}
	a, err := parseArchive(name, decodeText(text.String()))
	if err != nil {
		return nil, err
	}
	s, err := newSnapshot(name, a)
	if err != nil {
		return nil, err
	}
	s.freeBSD = s.freeBSD || a.sysctl
	return s, nil
}

func tooLarge(name string) error {
	return fmt.Errorf("%s is larger than %d MiB, the limit for a topology snapshot; is it the right file?", name, maxSnapshotSize>>20)
}

func newSnapshot(name string, tree fs.FS) (*Snapshot, error) {
	s := &Snapshot{tree: tree}
	var err error
	s.header, err = readProperties(tree, headerFile)
	version := s.header.Uint("version")
	switch {
	case errors.Is(err, fs.ErrNotExist) && exists(tree, "nodes"):
		return s, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is not a KFD topology: it has no nodes/N/properties; `kfdinfo -save FILE` writes one", name)
	case version > snapshotVersion:
		return nil, fmt.Errorf("%s is a snapshot of version %d, and this gokfd reads up to %d; use a newer release", name, version, snapshotVersion)
	case err != nil:
		return nil, err
	case version == 0:
		return nil, damaged(tree, headerFile, 1, "the snapshot's version is missing or not a positive decimal")
	case !exists(tree, endFile):
		return nil, fmt.Errorf("%s is cut short: its last line should be \"-- %s --\"", name, endFile)
	}
	s.freeBSD = s.header.Uint("freebsd") != 0
	if exists(tree, hostDir) {
		s.host, err = fs.Sub(tree, hostDir)
	}
	return s, err
}
