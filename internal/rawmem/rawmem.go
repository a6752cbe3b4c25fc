// Package rawmem views mapped addresses, which lie outside the Go heap, as Go
// pointers and slices.
package rawmem

import "unsafe"

// Pointer returns addr as a pointer. The memory must be mapped or pinned.
func Pointer(addr uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }

// At returns the T at addr.
func At[T any](addr uintptr) *T { return (*T)(Pointer(addr)) }

// Slice returns the n values at addr.
func Slice[T any](addr uintptr, n int) []T { return unsafe.Slice(At[T](addr), n) }

// Bytes returns the memory of s.
func Bytes[T any](s []T) []byte {
	var v T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(v)))
}
