package freebsd

import "syscall"

// With five-level paging a process has addresses that no GPU can map.
const (
	gpuAddressLimit = 1 << 47
	lowHint         = 1 << 40
)

// Reserve sets aside addresses that a GPU can map too.
func (b *Backend) Reserve(size uintptr) (uintptr, error) {
	for _, hint := range [...]uint64{0, lowHint} {
		addr, errno := b.sys.Mmap(uintptr(hint), size, PROT_NONE, MAP_PRIVATE|MAP_ANON|MAP_NOCORE, -1, 0)
		if errno != 0 {
			return 0, errno.Err()
		}
		if uint64(addr)+uint64(size) <= gpuAddressLimit {
			return addr, nil
		}
		if errno := b.sys.Munmap(addr, size); errno != 0 {
			return 0, errno.Err()
		}
	}
	return 0, syscall.ENOMEM
}

// Mmap maps a device over reserved addresses. Any thread may do so.
func (b *Backend) Mmap(addr, size uintptr, fd int, offset uint64) error {
	if b.isKFD(fd) {
		if errno := b.refuse(b.mmapHazard(offset)); errno != 0 {
			return errno.Err()
		}
	}
	// A core dump would read the doorbells.
	const flags = MAP_SHARED | MAP_FIXED | MAP_NOCORE
	if _, errno := b.sys.Mmap(addr, size, PROT_READ|PROT_WRITE, flags, fd, int64(offset)); errno != 0 {
		return errno.Err()
	}
	// linuxkpi ignores VM_DONTCOPY, and os/exec really forks here.
	return b.sys.Minherit(addr, size, INHERIT_NONE).Err()
}

// Munmap releases reserved or mapped addresses.
func (b *Backend) Munmap(addr, size uintptr) error { return b.sys.Munmap(addr, size).Err() }
