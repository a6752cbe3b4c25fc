package isa

// checkBounds is called before the lanes of a mask each access size bytes of
// global memory or scratch, if there is a Sanitizer.
func (w *wave) checkBounds(access Access, addr addresses, size int, mask uint64) {}

// checkBoundsAt is checkBounds for one lane's atomic, or for a scalar access.
func (w *wave) checkBoundsAt(access Access, addr uint64, size, lane int) {}
