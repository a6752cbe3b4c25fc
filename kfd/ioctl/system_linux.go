package ioctl

import (
	"io/fs"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/lowaddr"
)

type linux struct{ Base }

func newSystem() Driver { return new(linux) }

func (*linux) Capabilities() Capabilities {
	// kfdsim and kfdvm tell their children.
	switch {
	case os.Getenv("KFDSIM") != "":
		return Capabilities(feature.OfLinux("Linux amdkfd, simulated by kfdsim", true))
	case os.Getenv("KFDVM") != "":
		return Capabilities(feature.OfLinux("Linux amdkfd, on a GPU that kfdvm simulates", true))
	}
	return Capabilities(feature.OfLinux("Linux amdkfd", false))
}

func (*linux) Topology() fs.FS      { return os.DirFS("/sys/devices/virtual/kfd/kfd/topology") }
func (*linux) Host() fs.FS          { return os.DirFS("/") }
func (*linux) CloseFD(fd int) error { return unix.Close(fd) }

func (*linux) Open(path string) (int, error) {
	return unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
}

func (*linux) Ioctl(fd int, req Request, arg unsafe.Pointer) error {
	if req != AMDKFD_IOC_WAIT_EVENTS {
		// Go programs get signals, and some handlers cannot bear a restart: in
		// Linux 6.12, FREE then unlinks its buffer twice, and ACQUIRE_VM uses
		// memory that it has freed.
		defer blockSignals()()
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(req), uintptr(arg))
	return errorOf(errno)
}

// blockSignals holds back signals from the calling goroutine's thread.
func blockSignals() (restore func()) {
	var all, old unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	runtime.LockOSThread()
	// These calls fail only on a bad first argument.
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &old)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		runtime.UnlockOSThread()
	}
}

func (*linux) Reserve(size uintptr) (uintptr, error) {
	return lowaddr.Reserve(size, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

func (*linux) Mmap(addr, size uintptr, fd int, offset uint64) error {
	_, _, errno := unix.Syscall6(unix.SYS_MMAP, addr, size, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_SHARED|unix.MAP_FIXED, uintptr(fd), uintptr(offset))
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_MADVISE, addr, size, unix.MADV_DONTFORK)
	}
	return errorOf(errno)
}

func (*linux) Munmap(addr, size uintptr) error {
	_, _, errno := unix.Syscall(unix.SYS_MUNMAP, addr, size, 0)
	return errorOf(errno)
}

func errorOf(errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
