package isa

import "unsafe"

// Footprint returns about how much of the host's memory the resident workgroups
// of a dispatch take. It is 0 for one that [Run] refuses.
func (d *Dispatch) Footprint() int {
	l, err := newLaunch(d)
	if err != nil {
		return 0
	}
	return l.resident() * l.groupBytes()
}

// resident returns how many workgroups are in flight at once, at most.
func (l *launch) resident() int {
	n := 64
	if l.MaxResident != 0 {
		n = l.MaxResident
	}
	if l.pool.slots > 0 {
		n = min(n, l.pool.slots/l.wavesPerGroup)
	}
	if l.MaxFootprint != 0 {
		n = min(n, max(l.MaxFootprint/l.groupBytes(), 1))
	}
	return int(min(uint64(n), l.groupCount))
}

func (l *launch) groupBytes() int {
	return storageBytes(l.wavesPerGroup, l.wavesPerGroup*l.vgprs, int(l.GroupSize)+ldsSlack)
}

func storageBytes(waves, vgprs, lds int) int {
	return waves*int(unsafe.Sizeof(wave{})) + vgprs*int(unsafe.Sizeof(vec{})) + lds
}

// newGroup returns storage for a workgroup, which may have served another. With a
// MaxFootprint it keeps no more than this launch needs.
func (l *launch) newGroup() *group {
	g := idleGroups.Get().(*group)
	if l.MaxFootprint != 0 && storageBytes(cap(g.waves), cap(g.vgprs), cap(g.lds)) > l.groupBytes() {
		return new(group)
	}
	return g
}

// codeLimit returns how many compiled instructions a core may hold within the dispatch.
func (l *launch) codeLimit() int {
	if l.MaxFootprint != 0 {
		return maxCached
	}
	return maxInUse
}
