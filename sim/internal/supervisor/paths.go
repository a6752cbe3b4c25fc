//go:build linux && (amd64 || arm64)

package supervisor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/sim/internal/seccomp"
)

// pathCall answers a call that names a simulated file, and lets any other through.
func (s *Supervisor) pathCall(call *seccomp.Call, c pathCall) {
	dir, addr := unix.AT_FDCWD, call.Args[0]
	if c.at {
		dir, addr = int(int32(call.Args[0])), call.Args[1]
	}
	name, err := call.ReadPath(addr) // the kernel will report a bad one
	if call.Thread != s.starter {
		s.sighted = s.sighted || err == nil
		s.denied = s.denied || errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS)
	}
	if name == "" {
		if c.flags != 0 && call.Args[c.flags]&unix.AT_EMPTY_PATH != 0 {
			s.statDescriptor(call, dir, c)
		} else {
			call.Continue()
		}
		return
	}
	name, ok := s.tree.simulates(s.absolute(call.Thread, dir, name))
	if !ok {
		call.Continue()
		return
	}
	info, err := fs.Stat(s.tree, name)
	if err != nil {
		call.Return(unix.ENOENT)
		return
	}
	switch arg := call.Args[c.arg]; c.action {
	case openFile:
		s.open(call, name, info, int(arg))
	case openHow:
		var flags [8]byte
		if err := call.Read(arg, flags[:]); err != nil {
			call.Return(unix.EFAULT)
			return
		}
		s.open(call, name, info, int(binary.NativeEndian.Uint64(flags[:])))
	case statFile, statxFile:
		call.Return(errnoOf(s.stat(call, name, c)))
	case accessFile:
		call.Return(access(info, uint32(arg)))
	case readLink:
		s.readLink(call, name, c)
	case readAttributes:
		call.Return(unix.EOPNOTSUPP)
	}
}

// readLink answers for the few directories that pass as links.
func (s *Supervisor) readLink(call *seccomp.Call, name string, c pathCall) {
	target, isLink := s.tree.links[name]
	size := int(int32(call.Args[c.arg+1]))
	if !isLink || size <= 0 {
		call.Return(unix.EINVAL)
		return
	}
	target = target[:min(len(target), size)]
	if call.Write(call.Args[c.arg], []byte(target)) != nil {
		call.Return(unix.EFAULT)
		return
	}
	call.ReturnValue(int64(len(target)))
}

// absolute resolves a thread's path. It follows no symbolic link in name.
func (s *Supervisor) absolute(thread, dir int, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	link := fmt.Sprintf("/proc/%d/fd/%d", thread, dir)
	if dir == unix.AT_FDCWD {
		link = fmt.Sprintf("/proc/%d/cwd", thread)
	}
	base, err := os.Readlink(link)
	if err != nil {
		return ""
	}
	return path.Join(s.tree.original(base), name)
}

// access answers as if the caller owned the file.
func access(info fs.FileInfo, mode uint32) unix.Errno {
	allowed := uint32(unix.R_OK)
	if info.IsDir() {
		allowed |= unix.X_OK
	} else if isDevice(info) {
		allowed |= unix.W_OK
	}
	if mode&^allowed != 0 {
		return unix.EACCES
	}
	return 0
}

func (s *Supervisor) open(call *seccomp.Call, name string, info fs.FileInfo, flags int) {
	var fd int
	var err error
	switch {
	case flags&unix.O_DIRECTORY != 0 && !info.IsDir():
		err = unix.ENOTDIR
	case flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL:
		err = unix.EEXIST
	case isDevice(info):
		fd, err = s.openDevice(call, name, flags&unix.O_ACCMODE)
	case flags&unix.O_ACCMODE != unix.O_RDONLY:
		err = unix.EACCES
	default:
		fd, err = s.tree.open(name, info)
	}
	if err != nil {
		call.Return(errnoOf(err))
		return
	}
	call.ReturnFile(fd, flags&unix.O_CLOEXEC != 0)
	unix.Close(fd)
}

// statDescriptor answers fstat, in any of its forms, for an open device.
func (s *Supervisor) statDescriptor(call *seccomp.Call, fd int, c pathCall) {
	if d := s.deviceOf(call.Thread, fd); d != nil {
		call.Return(errnoOf(s.stat(call, d.name, c)))
	} else {
		call.Continue()
	}
}

// stat reports on the file's stand-in, so that it agrees with fstat.
func (s *Supervisor) stat(call *seccomp.Call, name string, c pathCall) error {
	standIn, err := s.tree.place(name)
	if err != nil {
		return err
	}
	const deviceMode = unix.S_IFCHR | 0o666
	dev, device := s.tree.numbers[name]
	if c.action == statxFile {
		var st [1]unix.Statx_t
		if err := unix.Statx(unix.AT_FDCWD, standIn, 0, unix.STATX_BASIC_STATS, &st[0]); err != nil {
			return err
		}
		if device {
			st[0].Mode, st[0].Rdev_major, st[0].Rdev_minor = deviceMode, unix.Major(dev), unix.Minor(dev)
		}
		return call.Write(call.Args[c.arg], rawmem.Bytes(st[:]))
	}
	var st [1]unix.Stat_t
	if err := unix.Stat(standIn, &st[0]); err != nil {
		return err
	}
	if device {
		st[0].Mode, st[0].Rdev = deviceMode, dev
	}
	return call.Write(call.Args[c.arg], rawmem.Bytes(st[:]))
}
