package capture

import "golang.org/x/sys/unix"

// oldCalls holds the system calls that newer architectures lack.
var oldCalls = map[int32]Call{unix.SYS_OPEN: Open, unix.SYS_DUP2: Dup}
