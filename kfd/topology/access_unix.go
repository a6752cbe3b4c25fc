//go:build unix

package topology

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// groupOf returns the group that owns a file, if info says.
func groupOf(info fs.FileInfo) (gid int, ok bool) {
	if info != nil {
		if st, ok := info.Sys().(*syscall.Stat_t); ok {
			return int(st.Gid), true
		}
	}
	return 0, false
}

// mayOpen asks the kernel about a device of this machine, since the mode shows
// neither access control lists nor device cgroups.
func mayOpen(path string, info fs.FileInfo) error {
	if _, local := groupOf(info); !local {
		return nil
	}
	if err := unix.Access(path, unix.R_OK|unix.W_OK); err == unix.EACCES || err == unix.EPERM {
		return err
	}
	return nil
}
