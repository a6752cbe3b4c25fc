//go:build linux && (amd64 || arm64)

package ebpf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/capture"
)

// findTarget identifies the process of /proc/name in its own PID namespace,
// which is not ours if either of us is in a container.
func findTarget(name string) (target, error) {
	var ns unix.Stat_t
	path := "/proc/" + name + "/ns/pid"
	if err := unix.Stat(path, &ns); errors.Is(err, fs.ErrPermission) {
		return target{}, fmt.Errorf("%s: %w (the process is another user's; run as root)", path, err)
	} else if err != nil {
		return target{}, fmt.Errorf("%s: %w", path, err)
	}
	status, err := os.ReadFile("/proc/" + name + "/status")
	if err != nil {
		return target{}, err
	}
	_, ids, _ := strings.Cut(string(status), "\nNStgid:")
	ids, _, _ = strings.Cut(ids, "\n")
	pid, err := strconv.ParseInt(ids[strings.LastIndexByte(ids, '\t')+1:], 10, 32)
	if err != nil {
		return target{}, fmt.Errorf("NStgid of /proc/%s/status: %w", name, err)
	}
	const kernelMinorBits = 20
	return target{uint64(unix.Major(ns.Dev))<<kernelMinorBits | uint64(unix.Minor(ns.Dev)), ns.Ino, int32(pid)}, nil
}

// openDevices returns the descriptors of a process that are a GPU's. One that
// it misses is found at its first ioctl.
func openDevices(pid int) (fds []int) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		path, _ := os.Readlink(dir + e.Name())
		if fd, err := strconv.Atoi(e.Name()); err == nil && capture.IsDevice(path) {
			fds = append(fds, fd)
		}
	}
	return fds
}

// openProcess returns a file that becomes readable when a process exits.
func openProcess(pid int) (*os.File, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return nil, fmt.Errorf("process %d: %w", pid, unix.ESRCH)
	}
	fd, err := unix.PidfdOpen(pid, 0)
	switch {
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOENT):
		return nil, fmt.Errorf("%d is the id of a thread; give that of its process", pid)
	case errors.Is(err, unix.ENOSYS):
		return nil, explain(err)
	case err != nil:
		return nil, fmt.Errorf("process %d: %w", pid, err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "pidfd"), nil
}

// awaitExit returns when the process has exited, or its file is closed.
func awaitExit(process *os.File) {
	conn, err := process.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(fd uintptr) bool {
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return n > 0
			}
		}
	})
}
