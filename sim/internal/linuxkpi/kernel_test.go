package linuxkpi_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
)

// These tests make the mistakes that the backend avoids, to show that the fake
// kernel would notice.

// raw issues a system call from the right thread, past the backend's logic.
func raw[T any](m *machine, fd int, cmd uint32, args *T) (errno freebsd.Errno) {
	_ = m.backend.OnThread(func() { errno = m.kernel.Ioctl(fd, cmd, unsafe.Pointer(args)) })
	return errno
}

func violated(d *sim.Driver, name string) bool {
	return slices.ContainsFunc(d.Violations(), func(v sim.Violation) bool { return v.Name == name })
}

func TestLinuxNumbersWorkOnlyByAccident(t *testing.T) {
	inBothModes(t, func(t *testing.T, config linuxkpi.Config) {
		m := boot(t, config, "gfx1103")
		fd := must(m.Open(ioctl.KFDPath))
		var v ioctl.GetVersionArgs
		if errno := raw(m, fd, uint32(ioctl.AMDKFD_IOC_GET_VERSION), &v); errno != 0 || (v.MajorVersion == 0) != config.Bounce {
			t.Errorf("the Linux number gave version %d.%d, errno %d", v.MajorVersion, v.MinorVersion, errno)
		}
		if err := ioctl.Call(m, fd, ioctl.AMDKFD_IOC_GET_VERSION, &v); err != nil || v.MajorVersion != 1 || v.MinorVersion != 22 {
			t.Errorf("the backend got version %d.%d, %v; want 1.22", v.MajorVersion, v.MinorVersion, err)
		}
		for cmd, want := range map[uint32]freebsd.Errno{
			0x00084b01: freebsd.ENOTTY, // no direction
			0x40004b01: freebsd.ENOTTY, // out, of no size
			0x20084b01: freebsd.ENOTTY, // void, with a size
			0xc0084b22: freebsd.EINVAL, // CRIU
			0xc0084b27: freebsd.EINVAL,
			0xc0084b1f: freebsd.ENOSYS, // SMI_EVENTS
			0xc0084b20: freebsd.EPERM,  // SVM
		} {
			if got := raw(m, fd, cmd, new(uint64)); got != want {
				t.Errorf("request %#x: errno %d, want %d", cmd, got, want)
			}
		}
	})
}

func TestOtherThreadsGetEBADF(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "freebsd" {
		t.Skip("the fake kernel cannot tell threads apart here")
	}
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	must(m.Open(ioctl.KFDPath))
	fd, _ := m.kernel.Open(ioctl.KFDPath, freebsd.O_RDWR|freebsd.O_CLOEXEC) // opening again does not help
	defer m.kernel.Close(fd)
	if errno := m.kernel.Ioctl(fd, 0x40084b01, unsafe.Pointer(new(ioctl.GetVersionArgs))); errno != freebsd.EBADF {
		t.Errorf("errno %d, want EBADF", errno)
	}
}

// hazards are the calls that must never reach the port.
var hazards = map[string]func(d ioctl.Driver, fd int) error{
	"memory event": func(d ioctl.Driver, fd int) error {
		return ioctl.Call(d, fd, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventType: ioctl.KFD_IOC_EVENT_MEMORY})
	},
	"hardware exception event": func(d ioctl.Driver, fd int) error {
		return ioctl.Call(d, fd, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventType: ioctl.KFD_IOC_EVENT_HW_EXCEPTION})
	},
	"wrong EOP size": func(d ioctl.Driver, fd int) error {
		return ioctl.Call(d, fd, ioctl.AMDKFD_IOC_CREATE_QUEUE, &ioctl.CreateQueueArgs{EOPBufferAddress: 1 << 20, EOPBufferSize: 8192})
	},
	"event page mmap":      func(d ioctl.Driver, fd int) error { return d.Mmap(0, 32<<10, fd, 2<<62) },
	"reserved memory mmap": func(d ioctl.Driver, fd int) error { return d.Mmap(0, 8<<10, fd, 1<<62) },
}

func TestHazardsAreHeldBackOrPanicTheKernel(t *testing.T) {
	for name, hazard := range hazards {
		t.Run(name, func(t *testing.T) {
			m := bootUnchecked(t, linuxkpi.Config{}, freebsd.Options{}, "gfx1103")
			fd := must(m.Open(ioctl.KFDPath))
			if err := hazard(m, fd); !errors.Is(err, syscall.EOPNOTSUPP) || len(m.tap.ioctls)+len(m.tap.mmaps) != 0 {
				t.Errorf("the backend answered %v after %d system calls", err, len(m.tap.ioctls)+len(m.tap.mmaps))
			}
			m.backend.Allow(feature.All &^ feature.Threads)
			if name == "wrong EOP size" { // which no kernel takes, so no feature lets it through
				raw(m, fd, 0xc0604b02, &ioctl.CreateQueueArgs{EOPBufferAddress: 1 << 20, EOPBufferSize: 8192})
			}
			if err := hazard(m, fd); err == nil || !violated(m.linux, linuxkpi.Panic) {
				t.Errorf("unguarded: %v, with violations %v", err, m.linux.Violations())
			}
			// A user of the profiles hears of it, although the backend held it back.
			for _, profile := range []string{"gfx1103-freebsd", "gfx1151-freebsd"} {
				d := must(sim.New(profile))
				if err := hazard(d, must(d.Open(ioctl.KFDPath))); err == nil || !violated(d, linuxkpi.Panic) {
					t.Errorf("%s: %v, with violations %v", profile, err, d.Violations())
				}
				d.Close()
			}
		})
	}
}

func TestKernelObjectsToUnsafeCalls(t *testing.T) {
	const shared = freebsd.MAP_SHARED | freebsd.MAP_FIXED
	// mapAgain maps the last buffer past the backend, where it already is.
	mapAgain := func(m *machine, g *kfd.GPU) {
		must(g.Alloc(4096, kfd.Host))
		at := m.tap.mmaps[0]
		fd := sent[ioctl.AcquireVMArgs](m, ioctl.AMDKFD_IOC_ACQUIRE_VM)[0].DRMFD
		if _, errno := m.kernel.Mmap(at.addr, at.size, 3, freebsd.MAP_PRIVATE|freebsd.MAP_FIXED, int(fd), int64(at.offset)); errno != freebsd.EINVAL {
			t.Errorf("MAP_PRIVATE: errno %d, want EINVAL", errno)
		}
		m.kernel.Mmap(at.addr, at.size, 3, shared, int(fd), int64(at.offset))
	}
	for name, mistake := range map[string]func(*machine, *kfd.GPU, int){
		"endless wait": func(m *machine, _ *kfd.GPU, fd int) {
			raw(m, fd, 0xc0184b0c, &ioctl.WaitEventsArgs{Timeout: 0xffffffff})
		},
		"RUNTIME_ENABLE": func(m *machine, _ *kfd.GPU, fd int) {
			raw(m, fd, 0xc0104b25, &ioctl.RuntimeEnableArgs{ModeMask: 1})
		},
		"second mapping": func(m *machine, g *kfd.GPU, _ int) { mapAgain(m, g) },
		"inherited mapping": func(m *machine, g *kfd.GPU, _ int) {
			mem := must(g.Alloc(4096, kfd.Host))
			m.kernel.Minherit(uintptr(mem.Addr()), 4096, 0)
			_ = mem.Free()
		},
		"Linux's O_CLOEXEC": func(m *machine, _ *kfd.GPU, _ int) { m.kernel.Open(ioctl.KFDPath, 0x80002) },
	} {
		t.Run(name, func(t *testing.T) {
			m := bootUnchecked(t, linuxkpi.Config{}, freebsd.Options{}, "gfx1103")
			g, fd := acquire(t, m), must(m.Open(ioctl.KFDPath))
			if violated(m.linux, linuxkpi.Unsafe) {
				t.Fatalf("before the mistake: %v", m.linux.Violations())
			}
			if mistake(m, g, fd); !violated(m.linux, linuxkpi.Unsafe) {
				t.Errorf("violations: %v", m.linux.Violations())
			}
		})
	}
}

func TestOnlyGfx11IsTouched(t *testing.T) {
	m := bootUnchecked(t, linuxkpi.Config{}, freebsd.Options{}, "gfx1030")
	p := must(kfd.Open(m))
	defer p.Close()
	node := p.System().GPUs[0]
	if _, err := p.Acquire(node); !strings.Contains(fmt.Sprint(err), "only gfx11") || violated(m.linux, linuxkpi.Panic) {
		t.Errorf("Acquire: %v, with violations %v", err, m.linux.Violations())
	}
	raw(m, must(m.Open(ioctl.KFDPath)), 0x80084b15, &ioctl.AcquireVMArgs{GPUID: node.GPUID})
	if !violated(m.linux, linuxkpi.Panic) {
		t.Error("the kernel survived ACQUIRE_VM")
	}
}
