package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// isStream reports whether path is a device or a pipe, such as /dev/stdout.
func isStream(path string) bool {
	if dir := filepath.Dir(path); path == "/dev/stdout" || path == "/dev/stderr" || dir == "/dev/fd" {
		return true // even when it leads to a file
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// A replacement is a new file that will take another's place, so that a full
// disk or a crash cannot lose an inout file.
type replacement struct {
	*os.File
	target string
}

func newReplacement(path string) (r replacement, err error) {
	r.target = path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		r.target = resolved
	}
	var old fs.FileInfo
	if f, err := os.OpenFile(r.target, os.O_WRONLY, 0); err == nil { // refuses a directory, or a read-only file
		old, _ = f.Stat()
		f.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	name := filepath.Join(filepath.Dir(r.target), fmt.Sprintf(".kfdrun-%x", rand.Uint64()))
	if r.File, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return r, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	if old != nil {
		_ = r.Chmod(old.Mode().Perm()) // not every file system has modes
	}
	return r, nil
}

func (r replacement) discard() {
	r.Close()
	os.Remove(r.Name())
}

func checkWritable(path string) error {
	if isStream(path) {
		return nil
	}
	r, err := newReplacement(path)
	if err == nil {
		r.discard()
	}
	return err
}

// writeOutputs replaces no file until all are written.
func writeOutputs(args []argument) error {
	var written []replacement
	for _, a := range args {
		if !a.write {
			continue
		}
		if isStream(a.path) {
			f, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND, 0)
			if err == nil {
				_, err = f.Write(a.data)
				err = errors.Join(err, f.Close())
			}
			if err != nil {
				return err
			}
			continue
		}
		r, err := newReplacement(a.path)
		if err != nil {
			return err
		}
		defer r.discard()
		_, err = r.Write(a.data)
		if err = errors.Join(err, r.Sync(), r.Close()); err != nil {
			return fmt.Errorf("write %s: %w", a.path, err)
		}
		written = append(written, r)
	}
	for _, r := range written {
		if err := os.Rename(r.Name(), r.target); err != nil {
			return err
		}
	}
	return nil
}
