//go:build unix

package freebsd

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// hasNoReader reports whether f is a pipe or a socket whose other end is closed.
func hasNoReader(f *os.File) (closed bool) {
	conn, err := f.SyscallConn()
	if err != nil {
		return false
	}
	_ = conn.Control(func(fd uintptr) { // fails if f itself is closed
		polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		_, err := unix.Poll(polled, 0)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(polled, 0)
		}
		closed = polled[0].Revents&(unix.POLLHUP|unix.POLLERR) != 0 // FreeBSD's answer, and Linux's
	})
	return closed
}
