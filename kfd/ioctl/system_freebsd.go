package ioctl

import (
	"errors"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/freebsd"
)

// port is the Driver of FreeBSD. Its logic is in package freebsd, where it is
// tested on every system.
type port struct {
	Base
	*freebsd.Backend
}

func newSystem() Driver {
	d := &port{Backend: freebsd.New(syscalls{}, freebsd.Options{ReleaseOnSignal: true})}
	d.Register(d)
	return d
}

func (d *port) Capabilities() Capabilities { return Capabilities(d.Backend.Capabilities()) }
func (d *port) Host() fs.FS                { return d.Backend.Host() }

func (d *port) Ioctl(fd int, req Request, arg unsafe.Pointer) error {
	return d.Backend.Ioctl(fd, req, arg)
}

// syscalls implements [freebsd.Syscalls] on the running kernel.
type syscalls struct{}

func (syscalls) Root() fs.FS                { return os.DirFS("/") }
func (syscalls) Close(fd int) freebsd.Errno { return errnoOf(unix.Close(fd)) }

func (syscalls) Open(path string, flags int) (int, freebsd.Errno) {
	fd, err := unix.Open(path, flags, 0)
	return fd, errnoOf(err)
}

func (syscalls) Ioctl(fd int, cmd uint32, arg unsafe.Pointer) freebsd.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(cmd), uintptr(arg))
	return freebsd.Errno(errno)
}

func (syscalls) Mmap(addr, size uintptr, prot, flags, fd int, offset int64) (uintptr, freebsd.Errno) {
	addr, _, errno := unix.Syscall6(unix.SYS_MMAP, addr, size, uintptr(prot), uintptr(flags), uintptr(fd), uintptr(offset))
	return addr, freebsd.Errno(errno)
}

func (syscalls) Munmap(addr, size uintptr) freebsd.Errno {
	_, _, errno := unix.Syscall(unix.SYS_MUNMAP, addr, size, 0)
	return freebsd.Errno(errno)
}

func (syscalls) Minherit(addr, size uintptr, inherit int) freebsd.Errno {
	_, _, errno := unix.Syscall(unix.SYS_MINHERIT, addr, size, uintptr(inherit))
	return freebsd.Errno(errno)
}

func (syscalls) Sysctl(name string) ([]byte, freebsd.Errno) {
	data, err := unix.SysctlRaw(name)
	return data, errnoOf(err)
}

var _ freebsd.OIDs = syscalls{}

func (syscalls) SysctlOID(oid []int32, in, out []byte) (int, freebsd.Errno) {
	n := uintptr(len(out))
	_, _, errno := unix.Syscall6(unix.SYS___SYSCTL, uintptr(unsafe.Pointer(&oid[0])), uintptr(len(oid)),
		uintptr(unsafe.Pointer(&out[0])), uintptr(unsafe.Pointer(&n)), uintptr(unsafe.Pointer(unsafe.SliceData(in))), uintptr(len(in)))
	return min(int(n), len(out)), freebsd.Errno(errno)
}

func (syscalls) Kldfind(file string) freebsd.Errno {
	name, err := unix.BytePtrFromString(file)
	if err != nil {
		return errnoOf(err)
	}
	_, _, errno := unix.Syscall(unix.SYS_KLDFIND, uintptr(unsafe.Pointer(name)), 0, 0)
	return freebsd.Errno(errno)
}

func (syscalls) BlockSignals() (restore func()) {
	set := unix.Sigset_t{Val: [4]uint32{^uint32(0), ^uint32(0), ^uint32(0), ^uint32(0)}}
	for _, sig := range [...]unix.Signal{unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGFPE, unix.SIGBUS, unix.SIGSEGV, unix.SIGSYS} {
		set.Val[0] &^= 1 << (sig - 1)
	}
	// These calls fail only on a bad first argument.
	var old unix.Sigset_t
	_, _, _ = unix.RawSyscall(unix.SYS_SIGPROCMASK, freebsd.SIG_BLOCK, uintptr(unsafe.Pointer(&set)), uintptr(unsafe.Pointer(&old)))
	return func() {
		_, _, _ = unix.RawSyscall(unix.SYS_SIGPROCMASK, freebsd.SIG_SETMASK, uintptr(unsafe.Pointer(&old)), 0)
	}
}

func errnoOf(err error) freebsd.Errno {
	errno, _ := errors.AsType[unix.Errno](err) // package unix has no other errors
	return freebsd.Errno(errno)
}
