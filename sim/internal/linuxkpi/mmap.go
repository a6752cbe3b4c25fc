package linuxkpi

import (
	"fmt"

	"github.com/gokfd/gokfd/internal/freebsd"
)

// From sys/mman.h.
const (
	mapShared   = 0x1
	mapPrivate  = 0x2
	mapFixed    = 0x10
	mapAnon     = 0x1000
	mapNoCore   = 0x20000
	inheritNone = 2
	pageSize    = 4096
)

// A mapping is a CPU mapping of a device.
type mapping struct {
	size      uintptr
	inherited bool // a child of fork would share it
}

// A buffer is an allocation that the render node can map.
type buffer struct {
	offset, size uint64
	mapped       bool
}

// Mmap implements [freebsd.Syscalls], for reservations and devices.
func (k *Kernel) Mmap(addr, size uintptr, prot, flags, fd int, offset int64) (uintptr, freebsd.Errno) {
	if flags&^mapNoCore == mapPrivate|mapAnon && prot == 0 && fd == -1 {
		addr, err := k.linux.Reserve(size)
		return addr, errno(err)
	}
	if flags&^mapNoCore != mapShared|mapFixed {
		return 0, freebsd.EINVAL // MAP_PRIVATE on a device, or flags of Linux
	}
	f := k.file(fd)
	if f == nil {
		return 0, freebsd.EBADF
	}
	// kern_mmap rounds the offset down and grows the length to match.
	skew := uintptr(offset & (pageSize - 1))
	start, length := uint64(offset)-uint64(skew), size+skew
	if kind := start >> 62; f.kfd && (kind == 1 || kind == 2) && !k.config.Repaired {
		return 0, k.crash("mmap of /dev/kfd at %#x: lkpi_remap_pfn_range locks a NULL vm_obj", start)
	}
	if err := k.linux.Mmap(addr, length, fd, start); err != nil {
		return 0, errno(err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.mappings[addr] = &mapping{size: length, inherited: true}
	if !f.kfd && !k.config.Repaired {
		k.checkBufferMapping(start, uint64(length))
	}
	return addr, 0
}

// checkBufferMapping objects to a second or partial mapping: linuxkpi keeps one
// VM object for a buffer, described by its first mapping.
func (k *Kernel) checkBufferMapping(offset, length uint64) {
	pages := func(n uint64) uint64 { return (n + pageSize - 1) / pageSize }
	for handle, b := range k.buffers {
		if b.offset != offset {
			continue
		}
		if b.mapped || pages(length) != pages(b.size) {
			k.violate(Unsafe, fmt.Sprintf("buffer %#x is not mapped once and whole", handle))
		}
		b.mapped = true
	}
}

// Minherit implements [freebsd.Syscalls].
func (k *Kernel) Minherit(addr, size uintptr, inherit int) freebsd.Errno {
	k.mu.Lock()
	defer k.mu.Unlock()
	if m := k.mappings[addr]; m != nil && size >= m.size {
		m.inherited = inherit != inheritNone
	}
	return 0
}

// Munmap implements [freebsd.Syscalls].
func (k *Kernel) Munmap(addr, size uintptr) freebsd.Errno {
	k.dropMappings(addr, size)
	return errno(k.linux.Munmap(addr, size))
}

// Exit ends the process. The port frees nothing then, so all that it does is
// to check the mappings that are left.
func (k *Kernel) Exit() { k.dropMappings(0, ^uintptr(0)) }

func (k *Kernel) dropMappings(addr, size uintptr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for at, m := range k.mappings {
		if at < addr || at-addr >= size {
			continue
		}
		if m.inherited {
			k.violate(Unsafe, fmt.Sprintf("the device mapping at %#x never got minherit(INHERIT_NONE), so a fork would share it", at))
		}
		delete(k.mappings, at)
	}
}
