package freebsd

import (
	"fmt"
	"runtime"
	"syscall"
)

// An Errno is an error number of FreeBSD, whatever the running system.
type Errno int

// The errors that the port and the system calls around it return.
const (
	EPERM        Errno = 1
	ENOENT       Errno = 2
	ESRCH        Errno = 3
	EINTR        Errno = 4
	EIO          Errno = 5
	ENXIO        Errno = 6
	EBADF        Errno = 9
	EDEADLK      Errno = 11 // EAGAIN on Linux
	ENOMEM       Errno = 12
	EACCES       Errno = 13
	EFAULT       Errno = 14
	EBUSY        Errno = 16
	EEXIST       Errno = 17
	ENODEV       Errno = 19
	EISDIR       Errno = 21
	EINVAL       Errno = 22
	EMFILE       Errno = 24
	ENOTTY       Errno = 25
	ENOSPC       Errno = 28
	EAGAIN       Errno = 35
	EOPNOTSUPP   Errno = 45 // also the driver's ENOTSUPP
	EADDRINUSE   Errno = 48
	ETIMEDOUT    Errno = 60 // also the driver's ETIME
	ECONNREFUSED Errno = 61 // also the driver's ENODATA
	ENOSYS       Errno = 78
	ECANCELED    Errno = 85
)

// hostErrnos gives each error's namesake on the running system.
var hostErrnos = map[Errno]syscall.Errno{
	EPERM: syscall.EPERM, ENOENT: syscall.ENOENT, ESRCH: syscall.ESRCH, EINTR: syscall.EINTR,
	EIO: syscall.EIO, ENXIO: syscall.ENXIO, EBADF: syscall.EBADF, EDEADLK: syscall.EDEADLK,
	ENOMEM: syscall.ENOMEM, EACCES: syscall.EACCES, EFAULT: syscall.EFAULT, EBUSY: syscall.EBUSY,
	EEXIST: syscall.EEXIST, ENODEV: syscall.ENODEV, EISDIR: syscall.EISDIR, EINVAL: syscall.EINVAL,
	EMFILE: syscall.EMFILE, ENOTTY: syscall.ENOTTY, ENOSPC: syscall.ENOSPC, EAGAIN: syscall.EAGAIN,
	EOPNOTSUPP: syscall.EOPNOTSUPP, EADDRINUSE: syscall.EADDRINUSE, ETIMEDOUT: syscall.ETIMEDOUT,
	ECONNREFUSED: syscall.ECONNREFUSED, ENOSYS: syscall.ENOSYS, ECANCELED: syscall.ECANCELED,
}

// Err returns nil for 0, and otherwise the [syscall.Errno] that means the same
// on the running system.
func (e Errno) Err() error {
	if e == 0 {
		return nil
	}
	if host, ok := hostErrnos[e]; ok {
		return host
	}
	if runtime.GOOS == "freebsd" {
		return syscall.Errno(e)
	}
	return fmt.Errorf("FreeBSD errno %d", int(e))
}

// ErrnoOf is the inverse of [Errno.Err].
func ErrnoOf(host syscall.Errno) (e Errno, ok bool) {
	for e, h := range hostErrnos {
		if h == host {
			return e, true
		}
	}
	return 0, false
}

// Explain says what an error from the port means, where its usual text
// misleads. It returns "" for the rest.
func Explain(host syscall.Errno) string {
	switch host {
	case syscall.ENOSYS:
		return "the call is stubbed in the port"
	case syscall.ETIMEDOUT:
		return "a timeout: the MES firmware did not answer, or a queue could not be preempted"
	case syscall.ECONNREFUSED:
		return "this is the driver's ENODATA"
	case syscall.EOPNOTSUPP:
		return "either the driver's ENOTSUPP, or gokfd held back a call that is unsafe on the port"
	}
	return ""
}
