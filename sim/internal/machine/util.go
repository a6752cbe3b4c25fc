package machine

import (
	"encoding/binary"
	"runtime"
	"syscall"
	"unsafe"
)

var le = binary.LittleEndian

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

// bytesOf returns the memory of *v.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// errNotSupported is ENOTSUPP, which is private to Linux but escapes from it.
const errNotSupported = syscall.Errno(524)

// errTimer returns ETIME, which FreeBSD lacks.
func errTimer() syscall.Errno {
	if runtime.GOOS == "linux" {
		return 62
	}
	return syscall.ETIMEDOUT
}
