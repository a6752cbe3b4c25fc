package guest

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

const (
	newRoot      = "/new"
	shareOptions = "trans=virtio,version=9p2000.L,msize=512000"
)

// A mount is the arguments of mount(2).
type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

// mountAll makes each target if need be.
func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// mountKernelFiles makes /dev, /proc and /sys as programs expect them.
func mountKernelFiles() error {
	err := mountAll(
		mount{source: "proc", target: "/proc", kind: "proc"},
		mount{source: "sysfs", target: "/sys", kind: "sysfs"},
		mount{source: "devtmpfs", target: "/dev", kind: "devtmpfs"},
		mount{source: "tmpfs", target: "/dev/shm", kind: "tmpfs"},
	)
	if err != nil {
		return err
	}
	// A kernel may lack these, and few commands need them.
	_ = mountAll(mount{source: "devpts", target: "/dev/pts", kind: "devpts"})
	_ = mountAll(mount{source: "debugfs", target: "/sys/kernel/debug", kind: "debugfs"})
	_ = mountAll(mount{source: "tracefs", target: "/sys/kernel/tracing", kind: "tracefs"})
	_ = mountAll(mount{source: "cgroup2", target: "/sys/fs/cgroup", kind: "cgroup2"})
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
	)
}

// beat tells the host that the guest is alive, while it has the host's files.
// Without them the command would wait for ever, as after an older kernel's suspend.
func beat(share int, host *wire.Conn) {
	for range time.Tick(wire.Heartbeat) {
		_ = unix.Fstatfs(share, new(unix.Statfs_t)) // any answer will do
		_ = host.Send(wire.Alive)                   // only a host that has gone refuses
	}
}

// enterHostFiles makes the host's root the guest's. QEMU serves it read-only,
// and an overlay keeps the changes in the guest's memory.
func enterHostFiles(writable []string, host *wire.Conn) error {
	err := mountAll(
		mount{wire.RootTag, "/host", "9p", unix.MS_RDONLY, shareOptions + ",cache=loose"},
		mount{source: "tmpfs", target: "/changes", kind: "tmpfs"},
	)
	if err != nil {
		return err
	}
	share, err := unix.Open("/host", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open the host's root", err)
	}
	go beat(share, host)

	if err := errors.Join(os.Mkdir("/changes/upper", 0o755), os.Mkdir("/changes/work", 0o755)); err != nil {
		return err
	}
	mounts := []mount{{"overlay", newRoot, "overlay", 0, "lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work"}}
	for i, dir := range writable {
		mounts = append(mounts, mount{wire.WritableTag(i), newRoot + dir, "9p", 0, shareOptions + ",cache=mmap"})
	}
	for _, dir := range wire.KernelDirs {
		mounts = append(mounts, mount{source: dir, target: newRoot + dir, flags: unix.MS_MOVE})
	}
	if err := mountAll(mounts...); err != nil {
		return err
	}

	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := mountAll(mount{source: ".", target: "/", flags: unix.MS_MOVE}); err != nil {
		return err
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}
