package vfiouser

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxBusAddress is where a guest's RAM must end.
	maxBusAddress = 1 << 42
	maxRanges     = 256

	readWrite = unix.PROT_READ | unix.PROT_WRITE
	anonymous = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE
)

// A Guest is what a device reaches of a virtual machine: its RAM and its
// interrupt controller. It is safe for concurrent use.
type Guest struct {
	// bus has a byte for each bus address. RAM that the client takes back is
	// replaced by blank pages, so a slice that was once good never faults.
	bus []byte

	mu        sync.RWMutex // guards the fields below
	ram       []busRange
	interrupt *line
}

type busRange struct{ start, end uint64 }

// NewGuest returns a guest with no RAM.
func NewGuest() (*Guest, error) {
	bus, err := unix.Mmap(-1, 0, maxBusAddress, unix.PROT_NONE, anonymous)
	if err != nil {
		return nil, fmt.Errorf("reserve addresses for a guest's memory (is ulimit -v set?): %w", err)
	}
	return &Guest{bus: bus}, nil
}

// Close ends all access to the guest. No slice of its RAM may be in use.
func (g *Guest) Close() error {
	g.setInterrupt(nil)
	return unix.Munmap(g.bus)
}

// RAM returns the memory from a bus address to the end of its range, or nil.
// The bytes stay addressable until Close.
func (g *Guest) RAM(addr uint64) []byte {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, r := range g.ram {
		if r.start <= addr && addr < r.end {
			return g.bus[addr:r.end:r.end]
		}
	}
	return nil
}

// addRAM maps a part of a file at a bus address.
func (g *Guest) addRAM(fd int, offset, addr, size uint64) error {
	page := uint64(os.Getpagesize())
	if size == 0 || (offset|addr|size)%page != 0 || addr > maxBusAddress || size > maxBusAddress-addr {
		return fmt.Errorf("%#x bytes at %#x are not whole pages below %#x", size, addr, maxBusAddress)
	}
	if err := checkStable(fd, offset, size); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	added := busRange{addr, addr + size}
	switch {
	case slices.ContainsFunc(g.ram, added.overlaps):
		return fmt.Errorf("%#x bytes at %#x: %w", size, addr, unix.EEXIST)
	case len(g.ram) >= maxRanges:
		return fmt.Errorf("more than %d ranges of memory: %w", maxRanges, unix.ENOSPC)
	}
	if err := g.mapOver(added, fd, offset, unix.MAP_SHARED); err != nil {
		return errors.Join(err, g.blank(added)) // a failure may have left a hole
	}
	g.ram = append(g.ram, added)
	return nil
}

// checkStable makes sure that a file has some bytes, and will keep them. To
// touch a mapping beyond the end of its file would kill this process.
func checkStable(fd int, offset, size uint64) error {
	// This fails if the file has its seals already, which are checked next.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return errors.New("the guest's memory is a file that could shrink; give QEMU a memory-backend-memfd with share=on")
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if have := uint64(stat.Size); offset > have || size > have-offset {
		return fmt.Errorf("%#x bytes at the offset %#x are not within a file of %#x", size, offset, have)
	}
	return nil
}

// removeRAM forgets the ranges that have any of these addresses.
func (g *Guest) removeRAM(addr, size uint64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	removed := busRange{addr, addr + min(size, ^addr)}
	var err error
	for _, r := range g.ram {
		if removed.overlaps(r) {
			err = errors.Join(err, g.blank(r))
		}
	}
	g.ram = slices.DeleteFunc(g.ram, removed.overlaps)
	return err
}

func (r busRange) overlaps(other busRange) bool { return r.start < other.end && other.start < r.end }

func (g *Guest) blank(r busRange) error { return g.mapOver(r, -1, 0, anonymous) }

func (g *Guest) mapOver(r busRange, fd int, offset uint64, flags int) error {
	_, err := unix.MmapPtr(fd, int64(offset), unsafe.Pointer(&g.bus[r.start]), uintptr(r.end-r.start), readWrite, flags|unix.MAP_FIXED)
	return os.NewSyscallError("mmap", err)
}

// Interrupt raises the device's interrupt, if the guest has enabled it. It never blocks.
func (g *Guest) Interrupt() {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.interrupt != nil {
		g.interrupt.raise()
	}
}

func (g *Guest) setInterrupt(l *line) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.interrupt != nil {
		g.interrupt.close()
	}
	g.interrupt = l
}
