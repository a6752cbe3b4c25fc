//go:build unix

package lowaddr

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/rawmem"
)

const gpuLimit = 1 << 47

// A finder places reservations below a limit.
type finder struct {
	limit uint64
	// cursor walks the second quarter of the range and wraps. It is 0 for as
	// long as the system's own choices have been low enough.
	cursor atomic.Uint64
}

var shared = finder{limit: gpuLimit}

// Reserve maps size inaccessible bytes below 2^47, with the given mmap flags.
func Reserve(size uintptr, flags int) (uintptr, error) { return shared.reserve(size, flags) }

func (f *finder) reserve(size uintptr, flags int) (uintptr, error) {
	const step, tries = 2 << 20, 64
	stride := (uint64(size) + step - 1) &^ (step - 1)
	for try := range uint64(tries) {
		hint := uint64(0)
		if try > 0 || f.cursor.Load() != 0 {
			// Each miss jumps further, over whatever is in the way.
			hint = f.limit/4 + (f.cursor.Add(stride+try*try*try*step)-stride)%(f.limit/4)
		}
		p, err := unix.MmapPtr(-1, 0, rawmem.Pointer(uintptr(hint)), size, unix.PROT_NONE, flags)
		if err != nil || uint64(uintptr(p))+uint64(size) <= f.limit {
			return uintptr(p), err
		}
		if err := unix.MunmapPtr(p, size); err != nil {
			return 0, err
		}
	}
	return 0, unix.ENOMEM
}
