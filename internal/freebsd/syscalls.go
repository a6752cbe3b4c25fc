// Package freebsd is gokfd's backend for the FreeBSD port of amdkfd.
//
// It holds all the logic and builds on every system. It reaches a kernel only
// through [Syscalls], which package ioctl implements on FreeBSD and the
// simulator implements everywhere. Package ioctl imports this one, so the few
// parts of the KFD ABI that are needed here are repeated in abi.go.
package freebsd

import (
	"io/fs"
	"unsafe"
)

// Syscalls is FreeBSD's system calls, bare: flags, request numbers and errors
// are in FreeBSD's numbering, and success is an [Errno] of 0.
type Syscalls interface {
	Open(path string, flags int) (fd int, err Errno)
	Close(fd int) Errno
	Ioctl(fd int, cmd uint32, arg unsafe.Pointer) Errno
	Mmap(addr, size uintptr, prot, flags, fd int, offset int64) (uintptr, Errno)
	Munmap(addr, size uintptr) Errno
	Minherit(addr, size uintptr, inherit int) Errno
	// Sysctl reads a leaf by name. A string comes with its NUL.
	Sysctl(name string) ([]byte, Errno)
	// Kldfind fails unless the kernel module is loaded.
	Kldfind(file string) Errno
	// BlockSignals holds back asynchronous signals from the calling thread,
	// until it calls restore.
	BlockSignals() (restore func())
	// Root returns the root directory, for stat and for ordinary files.
	Root() fs.FS
}

// Constants of fcntl.h, sys/mman.h and signal.h. Most differ from those of Linux.
const (
	O_RDWR    = 0x2
	O_CLOEXEC = 0x100000

	PROT_NONE  = 0x0
	PROT_READ  = 0x1
	PROT_WRITE = 0x2

	MAP_SHARED  = 0x1
	MAP_PRIVATE = 0x2
	MAP_FIXED   = 0x10
	MAP_ANON    = 0x1000
	MAP_NOCORE  = 0x20000

	INHERIT_NONE = 2

	SIG_BLOCK   = 1
	SIG_SETMASK = 3

	SIGEMT = 7
)
