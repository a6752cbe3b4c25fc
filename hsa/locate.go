package hsa

import (
	"fmt"
	"os"
)

// locate places the page of a fault on d by the nearest memory of the runtime.
func (rt *Runtime) locate(d *Device, page uint64) string {
	const far = 1 << 30
	if page < 1<<20 {
		return "which looks like a null pointer"
	}
	best, text := uint64(far), "near no buffer of this runtime"
	for _, owner := range rt.devices.all() {
		var extents []extent
		for i := range owner.pools {
			extents = owner.pools[i].extents(extents)
		}
		for _, e := range extents {
			if distance, where := e.place(page); distance < best {
				best, text = distance, where
				if owner != d {
					text += fmt.Sprintf(" of %v", owner)
				}
			}
		}
	}
	return text
}

// place describes a page from the extent's point of view. Lying inside beats
// touching, and an overrun is likelier than an underrun.
func (e extent) place(page uint64) (distance uint64, where string) {
	name := fmt.Sprintf("a %d-byte %s", e.size, e.what)
	if e.freed {
		name = fmt.Sprintf("a freed %d-byte %s", e.size, e.what)
	}
	pageEnd, end := page+uint64(os.Getpagesize()), e.addr+uint64(e.size)
	switch {
	case page >= end:
		return page - end + 1, fmt.Sprintf("%d bytes past the end of %s", page-end, name)
	case pageEnd <= e.addr:
		return e.addr - pageEnd + 2, fmt.Sprintf("up to %d bytes before the start of %s", e.addr-page, name)
	}
	return 0, "inside " + name
}
