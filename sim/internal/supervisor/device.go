//go:build linux && (amd64 || arm64)

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/seccomp"
)

// A device is an open device node. The program holds it as an open file whose
// position is a tag, which follows it through dup and fork and goes with close,
// none of which then needs intercepting.
type device struct {
	process *process
	file    *machine.File
	name    string // in the tree
}

// firstTag returns a position that no ordinary file will happen to have.
func firstTag() int64 { return 1<<62 | rand.Int64N(1<<61) }

func (s *Supervisor) openDevice(call *seccomp.Call, name string, mode int) (fd int, err error) {
	if s.fault.Open != nil {
		if err := s.fault.Open("/" + name); err != nil {
			return 0, err
		}
	}
	p, err := s.processOf(call)
	if err != nil {
		return 0, err
	}
	file, err := p.Open("/" + name)
	if err != nil {
		return 0, err
	}
	if fd, err = unix.Open(fmt.Sprint("/proc/self/fd/", s.machine.Backing().Fd()), mode|unix.O_CLOEXEC, 0); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTag++
	if _, err := unix.Seek(fd, s.lastTag, io.SeekStart); err != nil {
		unix.Close(fd)
		return 0, err
	}
	s.devices[s.lastTag] = &device{process: p, file: file, name: name}
	return fd, nil
}

// deviceOf returns the device behind a thread's descriptor, or nil.
func (s *Supervisor) deviceOf(thread, fd int) *device {
	d, _ := s.lookup(thread, fd)
	return d
}

// lookup is deviceOf, and also reports whether the thread's own process opened
// the device.
func (s *Supervisor) lookup(thread, fd int) (d *device, own bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.processes) == 0 {
		return nil, false
	}
	pidfd := -1
	var caller *process
	for _, p := range s.processes {
		if p.has(thread) {
			caller, pidfd = p, p.pidfd
			p.lastCaller.Store(int64(thread))
			break
		}
	}
	d = s.devices[position(pidfd, thread, fd)]
	return d, d != nil && d.process == caller
}

// position returns the position of another process's open file, or 0.
func position(pidfd, thread, fd int) int64 {
	if copied, err := unix.PidfdGetfd(pidfd, fd, 0); err == nil {
		defer unix.Close(copied)
		pos, _ := unix.Seek(copied, 0, io.SeekCurrent) // a pipe has none
		return pos
	}
	// This is slower, but containers do not forbid it.
	info, _ := readFields(fmt.Sprintf("/proc/%d/fdinfo/%d", thread, fd))
	return int64(info.number("pos", 10))
}

// The direction bits of a request.
const (
	requestIn  = 1 << 30
	requestOut = 1 << 31
)

func maySleep(call *seccomp.Call) bool {
	const identity = 0xffff // group and number
	return call.Args[1]&identity == uint64(ioctl.AMDKFD_IOC_WAIT_EVENTS)&identity
}

func (s *Supervisor) ioctl(call *seccomp.Call) {
	d, own := s.lookup(call.Thread, int(int32(call.Args[0])))
	switch {
	case d == nil:
		call.Continue() // consoles use group 'K' too
	case !own:
		call.Return(unix.EBADF)
	case maySleep(call):
		s.sleep(call, d)
	default:
		d.process.call = call
		call.Return(d.ioctl(context.Background(), call))
	}
}

func (d *device) ioctl(ctx context.Context, call *seccomp.Call) unix.Errno {
	req, addr := ioctl.Request(call.Args[1]), call.Args[2]
	// KFD takes the direction from its own table, not from the caller.
	known, _ := req.Canonical()
	arg := make([]byte, req.Size())
	if known&requestIn != 0 && call.Read(addr, arg) != nil {
		return unix.EFAULT
	}
	err := d.serve(ctx, call.Thread, req, arg)
	if known&requestOut == 0 {
		return errnoOf(err)
	}
	// After a sleep, the thread's id may be another program's.
	if ctx.Done() != nil && !call.Waiting() {
		return unix.ESRCH
	}
	if werr := call.Write(addr, arg); errors.Is(werr, unix.EFAULT) {
		return unix.EFAULT
	}
	return errnoOf(err)
}

// mmap refuses a mapping of a device that KFD or DRM would refuse.
func (s *Supervisor) mmap(call *seccomp.Call) {
	size, prot, fd, offset := call.Args[1], call.Args[2], int(int32(call.Args[4])), call.Args[5]
	// ROCr maps all VRAM, without access where the CPU has no business.
	if d, own := s.lookup(call.Thread, fd); d != nil && prot != unix.PROT_NONE {
		if !own && !d.file.MapsInChild() {
			call.Return(unix.EBADF)
			return
		}
		if d.breakMmap(call) {
			return
		}
		if _, err := d.process.Mmap(d.file, offset, size); err != nil {
			call.Return(errnoOf(err))
			return
		}
	}
	if s.dmabufOf(call.Thread, fd) != nil {
		s.machine.Violate("unsupported", "the simulator does not implement mmap of a dma-buf; map it through a render node")
		call.Return(unix.EOPNOTSUPP)
		return
	}
	call.Continue()
}
