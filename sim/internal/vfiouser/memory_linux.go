package vfiouser

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// A Memory is a device's own memory, which the client may map. It is sparse.
type Memory struct {
	fd   int
	data []byte
}

// NewMemory returns zeroed memory.
func NewMemory(size uint64) (*Memory, error) {
	fd, err := unix.MemfdCreate("gokfd-vram", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	data, err := mapSealed(fd, size)
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("make %d bytes of device memory: %w", size, err)
	}
	return &Memory{fd: fd, data: data}, nil
}

// mapSealed gives a file a size that the client cannot change, and maps it.
func mapSealed(fd int, size uint64) ([]byte, error) {
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return nil, err
	}
	return unix.Mmap(fd, 0, int(size), readWrite, unix.MAP_SHARED)
}

// Bytes returns all of the memory.
func (m *Memory) Bytes() []byte { return m.data }

// Zero clears a range, and gives its pages back to the system.
func (m *Memory) Zero(offset, size uint64) {
	if unix.Fallocate(m.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(size)) != nil {
		clear(m.data[offset:][:size])
	}
}

// Close frees the memory, once the client has let go of it too.
func (m *Memory) Close() error { return errors.Join(unix.Munmap(m.data), unix.Close(m.fd)) }
