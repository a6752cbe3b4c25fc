//go:build !amd64

package mmio

import "unsafe"

// PrefetchAhead does nothing here, since its worth has been measured only on amd64.
func PrefetchAhead(_, _ unsafe.Pointer, _ uint64) {}
