package ioctl

import (
	"errors"
	"fmt"
	"syscall"
	"time"
	"unsafe"
)

// An Error is a failed ioctl. It unwraps to the errno.
type Error struct {
	Request Request
	Err     error
}

// Error names the request and the errno.
func (e *Error) Error() string { return fmt.Sprintf("ioctl %v: %v", e.Request, e.Err) }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// EAGAIN means that pages were changing. It passes quickly or not at all.
const (
	maxBusyTries = 1000
	busyPause    = time.Millisecond
)

// Call issues a request, and restarts it after EINTR and EAGAIN with args as
// the kernel left them, since they may record partial progress. A failure is
// an [*Error].
func Call[T any](d Driver, fd int, req Request, args *T) error {
	if size := int(unsafe.Sizeof(*args)); size < req.Size() {
		return &Error{req, fmt.Errorf("the argument is a %T of %d bytes, and the request takes %d", *args, size, req.Size())}
	}
	return call(d, fd, req, unsafe.Pointer(args))
}

func call(d Driver, fd int, req Request, args unsafe.Pointer) error {
	for busy := 0; ; {
		switch err := d.Ioctl(fd, req, args); {
		case err == nil:
			return nil
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EAGAIN) && busy < maxBusyTries:
			busy++
			time.Sleep(busyPause)
		default:
			return &Error{req, err}
		}
	}
}
