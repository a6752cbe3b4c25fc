package pcigpu

import (
	"fmt"
	"sync/atomic"
	"unsafe"
)

// A view is an address space, as the kernel's rings see it.
type view struct {
	*memory
	root uint64 // of a process's page table, or 0 for VMID 0
}

func (m *memory) kernel() view { return view{memory: m} }

// bytes returns at least one byte from an address on.
func (v view) bytes(addr uint64, write bool) ([]byte, error) {
	if v.root == 0 {
		return v.kernelBytes(addr)
	}
	page, err := v.walk(v.root, addr)
	switch {
	case err != nil:
		return nil, err
	case write && !page.Writable:
		return nil, fmt.Errorf("the page at %#x is read-only", page.Addr)
	}
	return page.Data[addr-page.Addr:], nil
}

// each calls f for the pieces of memory that make up a range, in order.
func (v view) each(addr, size uint64, write bool, f func(piece []byte) error) error {
	for size > 0 {
		piece, err := v.bytes(addr, write)
		if err != nil {
			return err
		}
		n := min(size, uint64(len(piece)))
		if err := f(piece[:n]); err != nil {
			return err
		}
		addr, size = addr+n, size-n
	}
	return nil
}

// word returns the bytes of a word that can be accessed atomically.
func (v view) word(addr, size uint64, write bool) ([]byte, error) {
	if addr%size != 0 {
		return nil, fmt.Errorf("the address %#x is not %d-byte aligned", addr, size)
	}
	return v.bytes(addr, write) // which end at a page
}

func word32(b []byte) *uint32 { return (*uint32)(unsafe.Pointer(&b[:4][0])) }
func word64(b []byte) *uint64 { return (*uint64)(unsafe.Pointer(&b[:8][0])) }

func (v view) load32(addr uint64) (uint32, error) {
	b, err := v.word(addr, 4, false)
	if err != nil {
		return 0, err
	}
	return atomic.LoadUint32(word32(b)), nil
}

func (v view) store32(addr uint64, value uint32) error {
	b, err := v.word(addr, 4, true)
	if err == nil {
		atomic.StoreUint32(word32(b), value)
	}
	return err
}

// store64 is atomic if the address allows. The kernel aligns some fences only to 4 bytes.
func (v view) store64(addr, value uint64) error {
	if addr%8 != 0 {
		return v.storeDwords(addr, dwords{uint32(value), uint32(value >> 32)})
	}
	b, err := v.word(addr, 8, true)
	if err == nil {
		atomic.StoreUint64(word64(b), value)
	}
	return err
}

// loadDwords takes a copy, which the guest cannot change once it has been checked.
func (v view) loadDwords(addr, count uint64) (dwords, error) {
	if addr%4 != 0 {
		return nil, fmt.Errorf("the address %#x is not 4-byte aligned", addr)
	}
	var values dwords
	err := v.each(addr, 4*count, false, func(piece []byte) error {
		for ; len(piece) > 0; piece = piece[4:] {
			values = append(values, le.Uint32(piece))
		}
		return nil
	})
	return values, err
}

// storeDwords writes page tables too, whose entries the engines must never see half of.
func (v view) storeDwords(addr uint64, values dwords) error {
	for len(values) > 0 {
		var err error
		n := 1
		if addr%8 == 0 && len(values) > 1 {
			n, err = 2, v.store64(addr, values.qword(0))
		} else {
			err = v.store32(addr, values[0])
		}
		if err != nil {
			return err
		}
		addr, values = addr+4*uint64(n), values[n:]
	}
	return nil
}

func (v view) copy(dst, src, size uint64) error {
	return v.each(src, size, false, func(from []byte) error {
		return v.each(dst, uint64(len(from)), true, func(to []byte) error {
			n := copy(to, from)
			from, dst = from[n:], dst+uint64(n)
			return nil
		})
	})
}

// fill repeats a pattern of four bytes.
func (v view) fill(addr, size uint64, pattern uint32) error {
	// The kernel clears each buffer, which must not make all of VRAM resident.
	vram := aperture{vramBase, vramBase + uint64(len(v.vram.Bytes())) - 1}
	if pattern == 0 && v.root == 0 && size > pageSize && vram.has(addr) && vram.has(addr+size-1) {
		v.vram.Zero(addr-vramBase, size)
		return nil
	}
	return v.each(addr, size, true, func(piece []byte) error {
		for n := copy(piece, le.AppendUint32(nil, pattern)); n < len(piece); n *= 2 {
			copy(piece[n:], piece[:n])
		}
		return nil
	})
}
