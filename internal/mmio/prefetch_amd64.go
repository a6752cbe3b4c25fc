package mmio

import "unsafe"

// PrefetchAhead readies the CPU's cache for the stores of later launches: the sixteenth
// slot after this one, and the start of the fourth block of arguments. It cannot fault.
//
//go:noescape
func PrefetchAhead(slot, block unsafe.Pointer, size uint64)
