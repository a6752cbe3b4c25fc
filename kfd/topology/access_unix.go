//go:build unix

package topology

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownersOf returns the user and the group that own a file, if info says.
func ownersOf(info fs.FileInfo) (uid, gid int, ok bool) {
	if info != nil {
		if st, ok := info.Sys().(*syscall.Stat_t); ok {
			return int(st.Uid), int(st.Gid), true
		}
	}
	return 0, 0, false
}

// mayOpen asks the kernel about a device of this machine, since the mode shows
// neither access control lists nor device cgroups.
func mayOpen(path string, info fs.FileInfo) error {
	if _, _, local := ownersOf(info); !local {
		return nil
	}
	if err := unix.Access(path, unix.R_OK|unix.W_OK); err == unix.EACCES || err == unix.EPERM {
		return err
	}
	return nil
}
