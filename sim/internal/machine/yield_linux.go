package machine

import "golang.org/x/sys/unix"

// yieldCPU lets another thread have this one's CPU.
func yieldCPU() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
