package freebsd

import (
	"time"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/rawmem"
)

// Linux copies an ioctl's struct back even when the call fails, and MAP, UNMAP
// and WAIT_EVENTS record their progress that way. FreeBSD does so only in
// linuxkpi's direct mode. The functions here keep the progress themselves, so
// that callers see what Linux does in either mode.

// mapEach runs a MAP or UNMAP one GPU at a time. b.mu is held.
func (b *Backend) mapEach(c call, a *mapArgs) Errno {
	total := a.NDevices
	if a.NSuccess >= total {
		return b.issue(c) // no GPU is left, or the kernel refuses
	}
	defer func() { a.NDevices = total }()
	for i := a.NSuccess; i < total; i++ {
		a.NDevices = i + 1
		errno := b.mapOne(c, a, i)
		if errno == 0 {
			a.NSuccess = i + 1
		}
		if a.NSuccess > i {
			gpu := rawmem.Slice[uint32](uintptr(a.DeviceIDsArrayPtr), int(total))[i]
			b.held.setMapped(a.Handle, gpu, c.is(cmdMap))
		}
		if errno != 0 {
			return errno
		}
	}
	return 0
}

// mapOne maps or unmaps the GPU at index i, which is the last of a.
func (b *Backend) mapOne(c call, a *mapArgs, i uint32) Errno {
	errno := b.issue(c)
	if errno != EINTR {
		return errno
	}
	for errno == EINTR {
		errno = b.issue(c)
	}
	if errno == EINVAL && c.is(cmdUnmap) && a.NSuccess == i {
		// The interrupted call had unmapped the GPU, and could not say so.
		// What remains is to wait for the page tables and flush.
		a.NSuccess = i + 1
		return b.mapOne(c, a, i)
	}
	return errno
}

// wait runs a WAIT_EVENTS in slices, between which other calls get the thread.
// The kernel never sees an endless timeout: it could not end one at exit.
func (b *Backend) wait(c call, a *waitArgs) Errno {
	forever := a.Timeout == waitForever
	deadline := time.Now().Add(time.Duration(a.Timeout) * time.Millisecond)
	left := func() uint32 {
		if forever {
			return waitForever
		}
		return uint32(max(0, time.Until(deadline)+time.Millisecond-1) / time.Millisecond)
	}
	for timeout := a.Timeout; ; timeout = left() {
		errno := b.waitOnce(c, a, timeout)
		a.Timeout = left()
		if errno != 0 {
			a.WaitResult = waitFailed
			return errno
		}
		if a.WaitResult != waitTimedOut || a.Timeout == 0 {
			return 0
		}
	}
}

// longSlice bounds a wait that has a thread to itself, in milliseconds.
const longSlice = 1000

// waitOnce runs one slice of a wait that has timeout milliseconds left.
func (b *Backend) waitOnce(c call, a *waitArgs, timeout uint32) Errno {
	if !b.bears(feature.Threads) {
		a.Timeout = min(timeout, uint32(feature.ShortWait/time.Millisecond))
		return b.call(func() Errno { return b.kfdIoctl(c) })
	}
	b.mu.Lock()
	released := b.held.released
	b.mu.Unlock()
	if released {
		return afterRelease(c)
	}
	a.Timeout = min(timeout, longSlice)
	return b.issue(c)
}
