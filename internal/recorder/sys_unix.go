//go:build linux || freebsd || darwin

package recorder

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func errnoName(errno syscall.Errno) string { return unix.ErrnoName(errno) }

// claim empties f unless another process is recording to it. Every recording
// process holds a shared lock until it exits.
func claim(f *os.File) (err error) {
	fd := int(f.Fd())
	if !errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		err = f.Truncate(0)
	}
	_ = unix.Flock(fd, unix.LOCK_SH) // where locks don't work, the last process to start wins
	return err
}
