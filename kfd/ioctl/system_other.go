//go:build !linux && !freebsd

package ioctl

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"unsafe"
)

var errNoKFD = fmt.Errorf("%w: %s has no AMD KFD driver; gokfd drives GPUs on Linux and FreeBSD", errors.ErrUnsupported, runtime.GOOS)

// unsupported is the driver of a system without KFD, and its empty topology.
type unsupported struct{ Base }

type noTopology struct{}

func newSystem() Driver { return new(unsupported) }

func (*unsupported) Capabilities() Capabilities               { return Capabilities{Name: runtime.GOOS} }
func (*unsupported) Topology() fs.FS                          { return noTopology{} }
func (*unsupported) Open(string) (int, error)                 { return -1, errNoKFD }
func (*unsupported) CloseFD(int) error                        { return errNoKFD }
func (*unsupported) Ioctl(int, Request, unsafe.Pointer) error { return errNoKFD }
func (*unsupported) Reserve(uintptr) (uintptr, error)         { return 0, errNoKFD }
func (*unsupported) Mmap(uintptr, uintptr, int, uint64) error { return errNoKFD }
func (*unsupported) Munmap(uintptr, uintptr) error            { return errNoKFD }

func (noTopology) Open(name string) (fs.File, error) {
	return nil, &fs.PathError{Op: "open", Path: name, Err: errors.Join(errNoKFD, fs.ErrNotExist)}
}
