package linuxkpi_test

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
)

// A machine is the backend on the fake kernel, with a tap between the two.
type machine struct {
	ioctl.Driver
	backend *freebsd.Backend
	kernel  *linuxkpi.Kernel
	linux   *sim.Driver
	control simhook.Control
	tap     *tap
}

// A tap records system calls, and lets a test answer some.
type tap struct {
	freebsd.Syscalls

	mu sync.Mutex // guards the rest
	// intercept, if set, answers ioctls in the kernel's place.
	intercept func(req ioctl.Request, arg unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno
	sysctl    func(name string) ([]byte, freebsd.Errno)
	openErr   freebsd.Errno
	opened    []string
	ioctls    []issued
	mmaps     []mapped // of devices
	minherits []uintptr
}

type issued struct {
	req ioctl.Request
	in  []byte
}

type mapped struct {
	addr, size uintptr
	flags      int
	offset     uint64
}

func (t *tap) Open(path string, flags int) (int, freebsd.Errno) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.opened = append(t.opened, path); t.openErr != 0 {
		return -1, t.openErr
	}
	return t.Syscalls.Open(path, flags)
}

func (t *tap) Ioctl(fd int, cmd uint32, arg unsafe.Pointer) freebsd.Errno {
	req, _ := ioctl.Request(cmd).Canonical()
	t.mu.Lock()
	t.ioctls = append(t.ioctls, issued{req, slices.Clone(unsafe.Slice((*byte)(arg), req.Size()))})
	intercept := t.intercept
	t.mu.Unlock()
	kernel := func() freebsd.Errno { return t.Syscalls.Ioctl(fd, cmd, arg) }
	if intercept != nil {
		return intercept(req, arg, kernel)
	}
	return kernel()
}

func (t *tap) Mmap(addr, size uintptr, prot, flags, fd int, offset int64) (uintptr, freebsd.Errno) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if fd >= 0 {
		t.mmaps = append(t.mmaps, mapped{addr, size, flags, uint64(offset)})
	}
	return t.Syscalls.Mmap(addr, size, prot, flags, fd, offset)
}

func (t *tap) Minherit(addr, size uintptr, inherit int) freebsd.Errno {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.minherits = append(t.minherits, addr)
	return t.Syscalls.Minherit(addr, size, inherit)
}

func (t *tap) Sysctl(name string) ([]byte, freebsd.Errno) {
	if t.sysctl != nil {
		return t.sysctl(name)
	}
	return t.Syscalls.Sysctl(name)
}

func (t *tap) setIntercept(f func(ioctl.Request, unsafe.Pointer, func() freebsd.Errno) freebsd.Errno) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.intercept = f
}

// sent returns the arguments of every call of req, as they went in.
func sent[T any](m *machine, req ioctl.Request) (args []T) {
	m.tap.mu.Lock()
	defer m.tap.mu.Unlock()
	for _, c := range m.tap.ioctls {
		if c.req == req {
			args = append(args, *(*T)(unsafe.Pointer(&c.in[0])))
		}
	}
	return args
}

// bootUnchecked leaves it to the test to judge the violations.
func bootUnchecked(t testing.TB, config linuxkpi.Config, opts freebsd.Options, profiles string) *machine {
	t.Helper()
	linux, err := sim.Config{EarlyKernel: true}.New(profiles)
	if err != nil {
		t.Fatal(err)
	}
	m := &machine{linux: linux, control: simhook.Of(linux)}
	m.kernel = linuxkpi.New(linux, config, m.control.Violate)
	m.tap = &tap{Syscalls: m.kernel}
	m.backend = freebsd.New(m.tap, opts)
	m.Driver = linuxkpi.Driver(m.backend, linux)
	t.Cleanup(m.exit)
	return m
}

func (m *machine) exit() {
	m.backend.Stop()
	m.kernel.Exit()
	m.linux.Close()
}

// boot returns a machine on which the test must break no rule and leak nothing.
func boot(t testing.TB, config linuxkpi.Config, profiles string) *machine {
	t.Helper()
	m := bootUnchecked(t, config, freebsd.Options{}, profiles)
	t.Cleanup(func() {
		m.exit()
		for _, v := range m.linux.Violations() {
			t.Error(v)
		}
	})
	return m
}

func inBothModes(t *testing.T, test func(*testing.T, linuxkpi.Config)) {
	t.Run("direct", func(t *testing.T) { test(t, linuxkpi.Config{}) })
	t.Run("bounce", func(t *testing.T) { test(t, linuxkpi.Config{Bounce: true}) })
}

// must is for set-up, which is not under test.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// acquire returns the first GPU of a new process, which the test's end closes.
func acquire(t testing.TB, d ioctl.Driver) *kfd.GPU {
	t.Helper()
	p := must(kfd.Open(d))
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return must(p.Acquire(p.System().GPUs[0]))
}

// newQueue leaves the queue and its memory to the process.
func newQueue(t testing.TB, g *kfd.GPU) *queue.AQL {
	return must(queue.NewAQL(deadline(t), g, signal.NewPool(g), queue.Config{Packets: 64}))
}

func pinned[T any](t testing.TB, v *T) uint64 {
	var pin runtime.Pinner
	pin.Pin(v)
	t.Cleanup(pin.Unpin)
	return uint64(uintptr(unsafe.Pointer(v)))
}
