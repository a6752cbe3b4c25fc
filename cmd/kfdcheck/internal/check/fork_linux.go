package check

import "golang.org/x/sys/unix"

// Linux on arm64 has only clone, which with these flags is fork.
const sysFork, forkFlags = unix.SYS_CLONE, uintptr(unix.SIGCHLD)

// letChildrenInherit undoes what Pin does to spare pages a fork.
func letChildrenInherit(pages []byte) error { return unix.Madvise(pages, unix.MADV_DOFORK) }
