package pcigpu

import (
	"fmt"
	"sync/atomic"

	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

const (
	pageSize = machine.SmallPage
	// vramBase is where VRAM starts in the kernel's address space, VMID 0.
	vramBase = 0x200 << 32
)

// The bits of an entry in a page table.
const (
	entryValid      = 1 << 0
	entrySystem     = 1 << 1 // a bus address, and not an offset in VRAM
	entryExecutable = 1 << 4
	entryReadable   = 1 << 5
	entryWritable   = 1 << 6
	entryIsPage     = 1 << 54 // in a directory
	entryGoesOn     = 1 << 56 // "translate further"

	entryPageAddress  = 1<<48 - pageSize
	entryTableAddress = 1<<48 - 64
)

// The values of an entry's memory type.
const (
	typeCoherent = 2
	typeUncached = 3
)

// memory translates the GPU's addresses. It is safe for concurrent use.
type memory struct {
	format    chip.PageTable
	guest     Guest
	vram      VRAM
	apertures atomic.Pointer[apertures]
}

// apertures is what the registers say of physical addresses, and of those in VMID 0.
type apertures struct {
	carveOut  uint64 // added to every offset in an APU's VRAM
	gart, agp aperture
	gartTable uint64
}

type aperture struct{ first, last uint64 }

func (a aperture) has(addr uint64) bool { return a.first <= addr && addr <= a.last }

// physical returns the memory from an address to the end of its range, or nil.
func (m *memory) physical(addr uint64, system bool) []byte {
	if system {
		return m.guest.RAM(addr)
	}
	offset, vram := addr-m.apertures.Load().carveOut, m.vram.Bytes()
	if offset >= uint64(len(vram)) {
		return nil
	}
	return vram[offset:]
}

// entry reads from the table that another entry points to. One outside memory is not valid.
func (m *memory) entry(table, index uint64) uint64 {
	b := m.physical(table&entryTableAddress+8*index, table&entrySystem != 0)
	if len(b) < 8 {
		return 0
	}
	return atomic.LoadUint64(word64(b))
}

// ram is the guest's RAM, with an error where there is none.
func (m *memory) ram(addr uint64) ([]byte, error) {
	b := m.guest.RAM(addr)
	if len(b) == 0 {
		return nil, noRAM(addr)
	}
	return b, nil
}

func noRAM(addr uint64) error {
	return fmt.Errorf("the guest has shared no RAM at %#x (QEMU needs a memory backend with share=on, and no IOMMU)", addr)
}

// kernelBytes returns memory of VMID 0, from an address to the end of its page or further.
func (m *memory) kernelBytes(addr uint64) ([]byte, error) {
	switch a, vram := m.apertures.Load(), m.vram.Bytes(); {
	case addr-vramBase < uint64(len(vram)):
		return vram[addr-vramBase:], nil
	case a.gart.has(addr):
		return m.gartBytes(a, addr)
	case a.agp.has(addr):
		return m.ram(addr - a.agp.first)
	}
	return nil, fmt.Errorf("VMID 0 has no memory at %#x", addr)
}

// gartBytes translates through the GART, which is a page table of one level.
func (m *memory) gartBytes(a *apertures, addr uint64) ([]byte, error) {
	entry := m.entry(a.gartTable, (addr-a.gart.first)/pageSize)
	page, system := entry&entryPageAddress, entry&entrySystem != 0
	b := m.physical(page, system)
	switch {
	case entry&entryValid == 0, len(b) < pageSize && !system:
		return nil, fmt.Errorf("the GART maps no memory at %#x", addr)
	case len(b) < pageSize:
		return nil, noRAM(page)
	}
	return b[addr%pageSize : pageSize], nil
}

// leaf returns the entry that maps an address of a process, and the size of
// its page. There are four levels of 512 entries.
func (m *memory) leaf(root, addr uint64) (entry, size uint64) {
	if addr>>48 != 0 && int64(addr)>>47 != -1 {
		return 0, 0
	}
	entry = root
	for size = 1 << 39; ; size /= 512 {
		entry = m.entry(entry, addr/size%512)
		isPage := entry&entryIsPage != 0
		if size == machine.LargePage && m.format.TranslateFurther {
			isPage = entry&entryGoesOn == 0
		}
		if isPage || size == pageSize || entry&entryValid == 0 {
			return entry, size
		}
	}
}

// walk returns the page that holds an address of a process.
func (m *memory) walk(root, addr uint64) (machine.Page, error) {
	entry, size := m.leaf(root, addr)
	if entry&entryValid == 0 || entry&entryReadable == 0 {
		return machine.Page{}, fmt.Errorf("the page table at %#x maps nothing at %#x", root, addr)
	}
	memoryType := entry >> m.format.MemoryTypeShift & (1<<m.format.MemoryTypeBits - 1)
	page := machine.Page{
		System:     entry&entrySystem != 0,
		Writable:   entry&entryWritable != 0,
		Executable: entry&entryExecutable != 0,
		Uncached:   memoryType == typeUncached,
		Coherent:   memoryType == typeCoherent,
	}
	// A part will do, if the page is huge or spans two ranges of RAM.
	for _, part := range [...]uint64{min(size, machine.LargePage), pageSize} {
		page.Addr = addr - addr%part
		data := m.physical(entry&entryPageAddress+page.Addr%size, page.System)
		if uint64(len(data)) >= part {
			page.Data = data[:part:part]
			return page, nil
		}
	}
	return machine.Page{}, unmodelledf("the entry %#x, which maps neither RAM nor this GPU's VRAM, but perhaps a doorbell or a peer", entry)
}
