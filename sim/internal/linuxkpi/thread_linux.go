package linuxkpi

import "golang.org/x/sys/unix"

// ThreadID returns the id of the calling thread.
func ThreadID() int { return unix.Gettid() }
