package check

import "golang.org/x/sys/unix"

const sysFork, forkFlags = unix.SYS_FORK, 0

// letChildrenInherit has nothing to undo, since Pin leaves pages inheritable here.
func letChildrenInherit([]byte) error { return nil }
