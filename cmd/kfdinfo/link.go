package main

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/gokfd/gokfd/internal/cli"
)

// linkTools is the flag -link. It gives this program each tool's name in dir, as
// a hard link or a copy, which unlike a symbolic link keeps its name when it is
// resolved.
func linkTools(c *cli.Command, dir string) int {
	if c.NFlag() > 1 {
		return c.Misuse("-link goes with no other flag")
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		err = linkAll(self, dir)
	}
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}

// linkAll makes no name if one of the names is another program's.
func linkAll(self, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var names []string
	for _, t := range tools {
		name := filepath.Join(dir, t.name)
		if filepath.Ext(self) == ".exe" {
			name += ".exe"
		}
		if !isReplaceable(name, self) {
			return fmt.Errorf("%s exists and is not kfdinfo; remove it, or name another directory", name)
		}
		names = append(names, name)
	}
	scratch, err := os.MkdirTemp(dir, ".kfdinfo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	// The names are made aside and then moved, so that a build which is running
	// never finds one missing or half written.
	source := self
	for _, name := range names {
		fresh := filepath.Join(scratch, filepath.Base(name))
		if err := linkOrCopy(source, fresh); err != nil {
			return err
		}
		if err := os.Rename(fresh, name); err != nil {
			return err
		}
		source = name // on another file system, one copy serves them all
	}
	return nil
}

// isReplaceable reports whether name is free, or leads to some release of kfdinfo.
func isReplaceable(name, self string) bool {
	theirs, err := os.Stat(name)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	ours, err := os.Stat(self)
	if err == nil && os.SameFile(ours, theirs) {
		return true
	}
	if !theirs.Mode().IsRegular() {
		return false
	}
	info, err := buildinfo.ReadFile(name)
	return err == nil && path.Base(info.Path) == "kfdinfo"
}

func linkOrCopy(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	program, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, program, 0o777)
}
