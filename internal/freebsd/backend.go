package freebsd

import (
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/feature"
)

const (
	kfdPath      = "/dev/kfd"
	renderPrefix = "/dev/dri/renderD"
)

// Options adapts a Backend to its host.
type Options struct {
	// ReleaseOnSignal has the backend call [Backend.Release] when a signal is
	// about to end the process.
	ReleaseOnSignal bool
	// Refused, if set, hears of each call that the backend holds back.
	Refused func(reason string)
}

// A Backend has the methods of an ioctl.Driver, with the contract given there.
type Backend struct {
	sys     Syscalls
	opts    Options
	thread  *thread
	setting feature.Set   // of the environment
	allowed atomic.Uint32 // a feature.Set: the setting, and what Allow has added
	watch   sync.Once

	kfdFDs sync.Map // the set of open descriptors of the KFD device

	mu   sync.Mutex // guards held, and is held across every ioctl but a long wait
	held ledger
}

// New returns the backend of one process. It makes no system call.
func New(sys Syscalls, opts Options) *Backend {
	b := &Backend{sys: sys, opts: opts, thread: newThread(func() { sys.BlockSignals() }), held: newLedger()}
	b.setting, _ = feature.FromEnv(feature.None) // kfd.Open reports a bad value
	b.Allow(b.setting)
	return b
}

// Register makes b the backend that [Of] finds under d.
func (b *Backend) Register(d feature.Keeper) { feature.Register(d, b) }

// Of returns the backend under a driver, or nil if it is not FreeBSD's.
func Of(d feature.Keeper) *Backend {
	b, _ := feature.PortOf(d).(*Backend)
	return b
}

// Syscalls returns the kernel under b, for probes that must break the rules.
func (b *Backend) Syscalls() Syscalls { return b.sys }

// OnThread runs f on the one thread that may issue ioctls. f must not call b.
func (b *Backend) OnThread(f func()) error {
	return b.thread.do(b.locked(func() Errno { f(); return 0 })).Err()
}

func (b *Backend) locked(f func() Errno) func() Errno {
	return func() Errno {
		b.mu.Lock()
		defer b.mu.Unlock()
		return f()
	}
}

// call runs f, which issues ioctls, where no signal interrupts it: on the one
// thread, or on the caller's if the kernel serves them all.
func (b *Backend) call(f func() Errno) Errno {
	if !b.bears(feature.Threads) {
		return b.thread.do(b.locked(f))
	}
	return b.locked(func() Errno {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		restore := b.sys.BlockSignals()
		defer restore()
		return f()
	})()
}

// Stop ends the ioctl thread, as the end of the process does. It is for
// simulated processes: a real one would lose KFD for good.
func (b *Backend) Stop() { b.thread.stop() }

// NodePath returns where this machine keeps the node that Linux has at path.
func (b *Backend) NodePath(path string) string {
	stat := func(path string) (fs.FileInfo, error) { return fs.Stat(b.sys.Root(), path[1:]) }
	if path == kfdPath {
		if info, err := stat(path); err == nil && info.IsDir() {
			return path + "/0" // one node for each minor, of which only this opens
		}
	} else if minor, ok := strings.CutPrefix(path, renderPrefix); ok {
		if _, err := stat(path); err != nil {
			return "/dev/drm/" + minor // the node of which path is an alias
		}
	}
	return path
}

// Open opens a device node on the ioctl thread: KFD serves only the thread
// that first opened it.
func (b *Backend) Open(path string) (fd int, err error) {
	node := b.NodePath(path)
	errno := b.thread.do(func() (errno Errno) {
		fd, errno = b.sys.Open(node, O_RDWR|O_CLOEXEC)
		return errno
	})
	if errno != 0 {
		return -1, errno.Err()
	}
	if path == kfdPath {
		b.kfdFDs.Store(fd, nil)
		if b.opts.ReleaseOnSignal && !b.bears(feature.Cleanup) {
			b.watch.Do(b.watchSignals)
		}
	}
	return fd, nil
}

// CloseFD closes a descriptor.
func (b *Backend) CloseFD(fd int) error {
	b.kfdFDs.Delete(fd)
	return b.sys.Close(fd).Err()
}

func (b *Backend) isKFD(fd int) bool {
	_, ok := b.kfdFDs.Load(fd)
	return ok
}

// A Request is an ioctl.Request.
type Request interface {
	FreeBSD() (uint32, error)
}

// Ioctl issues a request, on the ioctl thread unless the kernel serves any.
func (b *Backend) Ioctl(fd int, req Request, arg unsafe.Pointer) error {
	cmd, err := req.FreeBSD()
	if err != nil {
		return syscall.EINVAL
	}
	c := call{fd, cmd, arg}
	if !b.isKFD(fd) {
		return b.call(func() Errno { return b.issue(c) }).Err()
	}
	if a := argOf[waitArgs](c, cmdWaitEvents); a != nil {
		return b.wait(c, a).Err()
	}
	return b.call(func() Errno { return b.kfdIoctl(c) }).Err()
}

// kfdIoctl is called with b.mu held.
func (b *Backend) kfdIoctl(c call) Errno {
	if b.held.released {
		return afterRelease(c)
	}
	if errno := b.refuse(b.hazard(c)); errno != 0 {
		return errno
	}
	for _, cmd := range [...]uint32{cmdMap, cmdUnmap} {
		if a := argOf[mapArgs](c, cmd); a != nil {
			return b.mapEach(c, a)
		}
	}
	return b.issueAndRecord(c)
}

func (b *Backend) issue(c call) Errno { return b.sys.Ioctl(c.fd, c.cmd, c.arg) }
