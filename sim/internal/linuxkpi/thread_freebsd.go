package linuxkpi

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ThreadID returns the id of the calling thread.
func ThreadID() (id int) {
	_, _, _ = unix.RawSyscall(unix.SYS_THR_SELF, uintptr(unsafe.Pointer(&id)), 0, 0) // cannot fail
	return id
}
