package mmio

import "unsafe"

// PrefetchAhead readies the CPU's cache for the stores of a later launch: those a
// little past a packet's slot, and past a block of arguments. It cannot fault.
//
//go:noescape
func PrefetchAhead(slot, block unsafe.Pointer, size uint64)
