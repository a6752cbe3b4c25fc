// Package linuxkpi is a fake FreeBSD kernel that carries the port of amdkfd,
// defects included.
//
// Like the real linuxkpi it is a shell round the Linux driver, which here is
// the simulated one. It implements the system calls of package freebsd, so the
// backend that runs on it is the one that runs on FreeBSD. It is written from
// the kernel's side, with its own numbers for flags and directions.
package linuxkpi

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"syscall"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The names of the violations.
const (
	// Panic is a call that is expected to panic the kernel.
	Panic = "freebsd-panic"
	// Unsafe is a call that the kernel takes, with a hang or corruption to follow.
	Unsafe = "freebsd-unsafe"
)

// Config picks among the builds of the port.
type Config struct {
	// NodeDirectory makes /dev/kfd a directory of nodes.
	NodeDirectory bool
	// NoRenderAlias leaves out /dev/dri.
	NoRenderAlias bool
	// Bounce passes ioctl arguments through the kernel's buffer, as an older
	// linuxkpi does, and not by the caller's pointer.
	Bounce bool
	// Repaired mends every known defect of the driver and of linuxkpi.
	Repaired bool
}

// A Kernel serves one process.
type Kernel struct {
	linux   ioctl.Driver
	config  Config
	violate func(name, detail string)
	root    func() fs.FS

	mu       sync.Mutex // guards the rest
	files    map[int]*file
	leader   int // the thread that first opened KFD
	opened   bool
	mappings map[uintptr]*mapping // of devices, by address
	buffers  map[uint64]*buffer   // by handle
}

type file struct{ kfd bool }

// New returns a kernel round a Linux driver. It tells violate what it objects to.
func New(linux ioctl.Driver, config Config, violate func(name, detail string)) *Kernel {
	k := &Kernel{
		linux: linux, config: config, violate: violate,
		files: map[int]*file{}, mappings: map[uintptr]*mapping{}, buffers: map[uint64]*buffer{},
	}
	k.root = sync.OnceValue(k.devfs)
	return k
}

// crash stands for a kernel panic. The call fails, and the machine goes on.
func (k *Kernel) crash(format string, args ...any) freebsd.Errno {
	k.violate(Panic, fmt.Sprintf(format, args...))
	return freebsd.EIO
}

// errno is what an error of the Linux source becomes when compiled on FreeBSD.
func errno(err error) freebsd.Errno {
	const linuxETIME, linuxENODATA, linuxENOTSUPP = 62, 61, 524
	if err == nil {
		return 0
	}
	host, ok := err.(syscall.Errno) //nolint:errorlint // the seam's errors are bare
	if !ok {
		return freebsd.EIO
	}
	if e, ok := freebsd.ErrnoOf(host); ok {
		return e
	}
	switch host {
	case linuxETIME:
		return freebsd.ETIMEDOUT
	case linuxENODATA:
		return freebsd.ECONNREFUSED
	case linuxENOTSUPP:
		return freebsd.EOPNOTSUPP
	}
	return freebsd.EIO
}

// Open implements [freebsd.Syscalls].
func (k *Kernel) Open(path string, flags int) (int, freebsd.Errno) {
	const accessMode, readWrite, closeOnExec = 0x3, 0x2, 0x100000
	switch info, err := fs.Stat(k.Root(), strings.TrimPrefix(path, "/")); {
	case err != nil:
		return -1, freebsd.ENOENT
	case info.IsDir():
		return -1, freebsd.EISDIR
	}
	if flags&accessMode != readWrite || flags&closeOnExec == 0 {
		k.violate(Unsafe, fmt.Sprintf("%s is opened with flags %#x, which are not FreeBSD's O_RDWR and O_CLOEXEC", path, flags))
	}
	if minor, ok := strings.CutPrefix(path, "/dev/kfd/"); ok {
		if minor != "0" {
			return -1, freebsd.ENODEV
		}
		path = ioctl.KFDPath
	} else if minor, ok := strings.CutPrefix(path, "/dev/drm/"); ok {
		path = "/dev/dri/renderD" + minor
	}
	fd, err := k.linux.Open(path)
	if err != nil {
		return -1, errno(err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.files[fd] = &file{kfd: path == ioctl.KFDPath}
	if path == ioctl.KFDPath && !k.opened {
		k.opened, k.leader = true, ThreadID()
	}
	return fd, 0
}

func (k *Kernel) file(fd int) *file {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.files[fd]
}

// Close implements [freebsd.Syscalls]. It frees nothing that KFD holds.
func (k *Kernel) Close(fd int) freebsd.Errno {
	k.mu.Lock()
	delete(k.files, fd)
	k.mu.Unlock()
	return errno(k.linux.CloseFD(fd))
}

// BlockSignals implements [freebsd.Syscalls]. The Linux driver may still
// interrupt a call, which a backend must survive.
func (*Kernel) BlockSignals() (restore func()) { return func() {} }

// Kldfind implements [freebsd.Syscalls]. KFD is part of amdgpu.ko.
func (*Kernel) Kldfind(file string) freebsd.Errno {
	if file != "amdgpu.ko" {
		return freebsd.ENOENT
	}
	return 0
}
