package shm

import (
	"os"

	"golang.org/x/sys/unix"
)

const noReserve = unix.MAP_NORESERVE

func create() (*os.File, error) {
	fd, err := unix.MemfdCreate("gokfd-sim", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "gokfd-sim"), nil
}

// Free gives a range's memory back to the system.
func (f *File) Free(off int64, size uint64) {
	// If this fails, the memory goes with the file.
	_ = unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, int64(size))
}
