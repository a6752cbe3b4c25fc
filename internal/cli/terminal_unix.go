//go:build linux || freebsd

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// InForeground reports whether our process group is its terminal's foreground.
func InForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}
