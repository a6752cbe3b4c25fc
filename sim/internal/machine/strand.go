package machine

import "unsafe"

// StrandPins leaves the GPUs with the pages that the process has pinned now,
// whatever comes to be at their addresses. So does a driver without MMU notifiers.
func (d *Local) StrandPins() {
	p := d.p
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	for _, v := range p.vms {
		for _, b := range v.handles.items {
			if b.kind != userMemory {
				continue
			}
			old := make([]byte, b.size())
			_ = p.client.Read(b.userAddr, old) // pages that are gone leave zeros
			d.Keep(&old[0], func() any { return old })
			b.userAddr = uint64(uintptr(unsafe.Pointer(&old[0])))
		}
	}
}
