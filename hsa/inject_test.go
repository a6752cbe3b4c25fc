package hsa_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// failing fails the driver call with a given number. Waits, whose number varies,
// are counted apart, and every second one fails.
type failing struct {
	ioctl.Driver
	errno        syscall.Errno
	at           int32
	calls, waits atomic.Int32
}

func (f *failing) due() bool { return f.calls.Add(1) == f.at }

func (f *failing) Open(path string) (int, error) {
	if f.due() {
		return -1, f.errno
	}
	return f.Driver.Open(path)
}

func (f *failing) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	switch {
	case req == ioctl.AMDKFD_IOC_WAIT_EVENTS || req == ioctl.AMDKFD_IOC_SET_EVENT:
		if f.waits.Add(1)%2 == 0 {
			return f.errno
		}
	case f.due():
		if req == ioctl.AMDKFD_IOC_DESTROY_QUEUE && f.errno == syscall.EIO {
			_ = f.Driver.Ioctl(fd, req, arg) // Linux destroys the queue all the same
		}
		return f.errno
	}
	return f.Driver.Ioctl(fd, req, arg)
}

// Neither mmap of no file nor munmap can be interrupted.
func (f *failing) Reserve(size uintptr) (uintptr, error) {
	if f.due() && f.errno != syscall.EINTR {
		return 0, f.errno
	}
	return f.Driver.Reserve(size)
}

func (f *failing) Munmap(addr, size uintptr) error {
	if f.due() && f.errno != syscall.EINTR {
		return f.errno
	}
	return f.Driver.Munmap(addr, size)
}

func (f *failing) Mmap(addr, size uintptr, fd int, offset uint64) error {
	if f.due() {
		return f.errno
	}
	return f.Driver.Mmap(addr, size, fd, offset)
}

var errWrongResult = errors.New("wrong result")

// fullRun uses most of the runtime, and stops at the first error.
func fullRun(ctx context.Context, d ioctl.Driver, code []byte) (err error) {
	rt, err := hsa.Open(hsa.WithDriver(d))
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := rt.Close(); closeErr != nil {
			err = errors.Join(err, closeErr, rt.Close())
		}
	}()
	var (
		dev, peer *hsa.Device
		mod       *hsa.Module
		k         *hsa.Kernel
		s         *hsa.Stream
		x, y      *hsa.Buffer[uint32]
		e         *hsa.Event
		got       = make([]uint32, 1)
	)
	for _, step := range []func(){
		func() { dev, err = rt.Device(0) },
		func() { mod, err = dev.Load(code) },
		func() { k, err = mod.Kernel("small_table") },
		func() { s, err = dev.NewStream(hsa.WithCUMask(0b11)) },
		func() { x, err = hsa.Alloc[uint32](dev, 1) },
		func() { err = x.Upload(s, []uint32{9}) },
		func() { err = x.Fill(s, 5) },
		func() { err = s.Launch(k, hsa.Cover(1, 1), x) },
		func() { peer, err = rt.Device(1) },
		func() { y, err = hsa.Alloc[uint32](peer, 1) },
		func() { err = y.CopyFrom(s, x) },
		func() { err = x.CopyFrom(s, y) },
		func() { e, err = s.Record() },
		func() { err = errors.Join(y.Free(), mod.Free()) },
		func() { err = x.Download(ctx, s, got) },
		func() { _, err = hsa.Elapsed(e, e) },
		func() { err = errors.Join(x.Free(), dev.Trim()) },
	} {
		if step(); err != nil {
			return err
		}
	}
	if got[0] != 15 {
		return errWrongResult
	}
	return nil
}

func TestEachDriverCallFailsInTurn(t *testing.T) {
	code := testenv.Testdata(t, "runtime/kernels.bundle")
	for _, errno := range []syscall.Errno{syscall.ENOMEM, syscall.EINTR, syscall.EIO} {
		t.Run(errno.Error(), func(t *testing.T) {
			t.Parallel()
			for at, reached := int32(1), true; reached && !t.Failed(); at++ {
				reached = false // which ends the loop if -run leaves the subtest out
				t.Run(fmt.Sprint(at), func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					m := simtest.New(t, sim.Config{}, "gfx1034,gfx1034")
					d := &failing{Driver: m, errno: errno, at: at}
					err := fullRun(ctx, d, code)
					reached = d.calls.Load() >= at
					if err != nil && (errno == syscall.EINTR || !reached || !errors.Is(err, errno)) {
						t.Errorf("the run ended with: %v", err)
					}
					if leaks := m.Control.Leaks(); len(leaks) > 0 {
						t.Errorf("after %v: %v", err, leaks)
					}
					// What lasts as long as the process must have come through.
					if err != nil && errno == syscall.EIO {
						simtest.Must(t, fullRun(ctx, m, code))
					}
				})
			}
		})
	}
}
