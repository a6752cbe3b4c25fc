package ioctl

import (
	"io/fs"
	"sync"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/mmio"
)

// KFDPath is the name under which every Driver opens the KFD device.
const KFDPath = "/dev/kfd"

// A Driver is gokfd's interface to a kernel: Linux, FreeBSD or the simulator. Its
// methods are single system calls. They do not retry, and they fail with a bare
// [syscall.Errno] in the numbering of the running system. All are safe for
// concurrent use.
//
// The interface will grow. An implementation embeds [Base], which supplies
// defaults; a wrapper embeds the Driver that it wraps.
type Driver interface {
	// Open opens a device node for reading and writing, close-on-exec. The path is the
	// Linux one: [KFDPath] or /dev/dri/renderD<minor>. The caller closes the descriptor
	// with CloseFD.
	Open(path string) (fd int, err error)
	// CloseFD closes a descriptor that Open returned.
	CloseFD(fd int) error
	// Ioctl issues one request. arg points to req.Size() bytes.
	Ioctl(fd int, req Request, arg unsafe.Pointer) error

	// Reserve sets aside inaccessible, page-aligned addresses below 2^47.
	Reserve(size uintptr) (addr uintptr, err error)
	// Mmap maps a device over reserved addresses: shared, readable, writable
	// and not inherited by children. All 64 bits of offset are significant.
	Mmap(addr, size uintptr, fd int, offset uint64) error
	// Munmap releases reserved or mapped addresses.
	Munmap(addr, size uintptr) error
	// WriteVRAM copies src to dst, which is VRAM that the CPU maps, and returns once the
	// bytes have arrived. After a plain copy, the GPU could run a later packet before
	// they do. It costs one read across the bus, and no system call.
	WriteVRAM(dst, src []byte)

	// Topology returns the KFD topology tree, whose root holds generation_id.
	// Without a KFD, opening anything in it fails with [fs.ErrNotExist].
	Topology() fs.FS
	// Host returns the machine's root directory, for the facts that lie
	// outside the topology, or nil if the GPUs are not this machine's.
	Host() fs.FS
	// Capabilities says which features the kernel supports.
	Capabilities() Capabilities

	// Keep returns the value stored under key, and calls create to make it on first use.
	// It is for state that KFD lets a process set up only once.
	Keep(key any, create func() any) any

	sealed()
}

// Capabilities says which features of a kernel's KFD are safe to use. The zero value
// describes Linux, so the layers above never ask which system they run on. The
// environment variable GOKFD_FEATURES and [WithFeatures] change them.
type Capabilities struct {
	// Name describes the driver to a person: "Linux amdkfd".
	Name string
	// Simulated is set when no real GPU is behind the driver.
	Simulated bool
	// MaxMinor, if not 0, caps the minor version that the kernel reports.
	MaxMinor uint32
	// OnlyMajor, if not 0, is the one GPU generation that is safe to touch.
	OnlyMajor int
	// MaxWait, if not 0, bounds one WAIT_EVENTS call, because that call holds
	// up every other.
	MaxWait time.Duration
	// NoEvents is set when a runtime should poll rather than create events.
	NoEvents bool
	// NoFaultReports is set when memory and hardware exception events,
	// RUNTIME_ENABLE and trap handlers must not be used. A fault then looks
	// like a stall.
	NoFaultReports bool
	// NoUserPointers is set when USERPTR allocations and SVM must not be used.
	NoUserPointers bool
	// NoSDMA is set when a runtime should copy with kernels.
	NoSDMA bool
	// NoExitCleanup is set when the kernel frees nothing at process exit.
	NoExitCleanup bool
}

// Base supplies the default methods of a [Driver]. Every Driver that is not a
// wrapper embeds it. The zero value is ready, and is safe for concurrent use. It
// must not be copied after first use.
type Base struct {
	mu   sync.Mutex // guards kept
	kept map[any]any
}

// Keep implements [Driver]. create must not call Keep.
func (b *Base) Keep(key any, create func() any) any {
	b.mu.Lock()
	defer b.mu.Unlock()
	v, ok := b.kept[key]
	if !ok {
		if b.kept == nil {
			b.kept = make(map[any]any)
		}
		v = create()
		b.kept[key] = v
	}
	return v
}

// Host implements [Driver]. It returns nil, meaning that there is no machine to look
// at.
func (*Base) Host() fs.FS { return nil }

// WriteVRAM implements [Driver]. It copies, and then reads the last byte back, as
// HIP does for a GPU kernel's arguments.
func (*Base) WriteVRAM(dst, src []byte) {
	n := copy(dst, src)
	if n > 0 {
		mmio.ReadBack(&dst[n-1], src[n-1])
	}
}

func (*Base) sealed() {}

// System returns the driver of the running kernel. There is one per process, and it
// needs no closing. On a system without KFD its Open fails with
// [errors.ErrUnsupported].
func System() Driver { return system() }

var system = sync.OnceValue(newSystem)
