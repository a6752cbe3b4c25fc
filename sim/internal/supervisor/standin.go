//go:build linux && (amd64 || arm64)

package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// standIns are real files in a temporary directory, made as programs ask for
// them. Only a real directory can be listed, and only a real file has an inode
// number that stat and fstat agree on.
type standIns struct {
	lock   *os.File // the temporary directory, locked while it is in use
	root   string   // in it, what stands for "/"
	placed map[string]bool
	err    error // why there is no such directory
}

const (
	tempPrefix = "kfdsim-tree-"
	tempRoot   = "stand-ins"

	sysfsFileSize = 4096 // what stat says of any, whatever it holds
)

// open returns a read-only descriptor for a file or directory.
func (t *tree) open(name string, info fs.FileInfo) (fd int, err error) {
	changes := t.changes(name)
	if !info.IsDir() && (changes || !t.placed[name]) {
		data, err := fs.ReadFile(t, name)
		if err != nil {
			return 0, err
		}
		return memoryFile(data)
	}
	standIn, err := t.place(name)
	if err != nil {
		return 0, err
	}
	if info.IsDir() {
		entries, err := fs.ReadDir(t, name)
		if err != nil {
			return 0, err
		}
		if changes {
			t.prune(name)
		}
		for _, e := range entries {
			if _, err := t.place(name + "/" + e.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
		}
	}
	return unix.Open(standIn, unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// prune removes the stand-ins of what a directory no longer holds.
func (t *tree) prune(dir string) {
	for name := range t.placed {
		if _, ok := below(name, dir); !ok {
			continue
		}
		if _, err := fs.Stat(t, name); err != nil {
			os.RemoveAll(filepath.Join(t.root, name))
			delete(t.placed, name)
		}
	}
}

func memoryFile(data []byte) (fd int, err error) {
	if fd, err = unix.MemfdCreate("kfdsim", unix.MFD_CLOEXEC); err != nil {
		return 0, err
	}
	if _, err := unix.Pwrite(fd, data, 0); err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// place returns the path of a stand-in, which it makes if need be. A
// directory's entries come when it is opened.
func (t *tree) place(name string) (standIn string, err error) {
	if t.root == "" {
		if err := t.create(); err != nil {
			return "", err
		}
	}
	standIn = filepath.Join(t.root, name)
	if t.placed[name] {
		return standIn, nil
	}
	if _, err := t.place(path.Dir(name)); err != nil {
		return "", err
	}
	info, err := fs.Stat(t, name)
	if err != nil {
		return "", err
	}
	switch {
	case info.IsDir():
		err = os.Mkdir(standIn, 0o755)
	case t.changes(name): // nobody reads the stand-in, and reading a sensor wakes a GPU
		err = os.WriteFile(standIn, make([]byte, sysfsFileSize), 0o444)
	default:
		var data []byte
		if data, err = fs.ReadFile(t, name); err == nil {
			err = os.WriteFile(standIn, data, 0o444)
		}
	}
	t.placed[name] = err == nil
	return standIn, err
}

// original returns the path that a stand-in stands for, and any other as it is.
func (s *standIns) original(path string) string {
	if rest, ok := below(path, s.root); ok && s.root != "" {
		return "/" + rest
	}
	return path
}

// create makes the temporary directory, in memory unless $TMPDIR says where.
func (s *standIns) create() error {
	parents := []string{"/dev/shm", "/tmp"}
	if dir := os.Getenv("TMPDIR"); dir != "" {
		parents = []string{dir}
	}
	for _, parent := range parents {
		if s.err = s.createIn(parent); s.err == nil {
			return nil
		}
	}
	s.err = fmt.Errorf("the command could not list the simulated sysfs: %w; set TMPDIR to a writable directory", s.err)
	return s.err
}

func (s *standIns) createIn(parent string) error {
	parent, err := filepath.Abs(parent)
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent) // as /proc will name it
	}
	if err != nil {
		return err
	}
	sweep(parent)
	dir, err := os.MkdirTemp(parent, tempPrefix)
	if err != nil {
		return err
	}
	lock, err := lockDir(dir, unix.LOCK_SH)
	if err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	root := filepath.Join(dir, tempRoot)
	if err := os.Mkdir(root, 0o755); err != nil {
		return errors.Join(err, os.Remove(dir), lock.Close())
	}
	s.lock, s.root, s.placed = lock, root, map[string]bool{".": true}
	return nil
}

func lockDir(dir string, how int) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// sweep removes what this user's killed supervisors have left: a directory
// that nobody has locked, although its root shows that it once was.
func sweep(parent string) {
	roots, _ := fs.Glob(os.DirFS(parent), tempPrefix+"*/"+tempRoot) // the pattern is valid
	for _, root := range roots {
		dir := filepath.Join(parent, path.Dir(root))
		lock, err := lockDir(dir, unix.LOCK_EX)
		if err != nil {
			continue
		}
		var st unix.Stat_t
		if unix.Fstat(int(lock.Fd()), &st) == nil && int(st.Uid) == os.Geteuid() {
			os.RemoveAll(dir)
		}
		lock.Close()
	}
}

func (s *standIns) remove() {
	if s.lock != nil {
		os.RemoveAll(s.lock.Name())
		s.lock.Close()
	}
}
