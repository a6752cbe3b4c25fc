//go:build amd64 || arm64

package capture

import (
	"maps"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/recorder"
)

// LinuxCalls returns the traced calls by their numbers.
func LinuxCalls() map[int32]Call {
	calls := map[int32]Call{
		unix.SYS_IOCTL: Ioctl, unix.SYS_MMAP: Mmap,
		unix.SYS_OPENAT: OpenAt, unix.SYS_OPENAT2: OpenAt,
		unix.SYS_CLOSE: Close, unix.SYS_CLOSE_RANGE: CloseRange,
		unix.SYS_DUP: Dup, unix.SYS_DUP3: Dup, unix.SYS_FCNTL: Fcntl,
		unix.SYS_EXECVE: Exec, unix.SYS_EXECVEAT: Exec,
	}
	maps.Copy(calls, oldCalls)
	return calls
}

// LinuxErrno names the error that a call's result stands for, or returns "".
func LinuxErrno(result int64) string {
	const maxErrno = 4095
	if result < -maxErrno || result >= 0 {
		return ""
	}
	return recorder.ErrnoName(unix.Errno(-result))
}
