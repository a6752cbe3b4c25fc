package isa

import "testing"

func TestMaxFootprintBoundsTheWaves(t *testing.T) {
	const most = 8 << 20
	d := &Dispatch{Target: "gfx90a", Grid: [3]uint32{1 << 30, 1, 1}, Workgroup: [3]uint16{1024, 1, 1}, MaxResident: 3328}
	d.Descriptor[48] = 15 // 128 registers, so 512 KiB for a workgroup
	if got := d.Footprint(); got < 3328*512<<10 {
		t.Errorf("the footprint is %d bytes, which is less than the registers take", got)
	}
	d.MaxFootprint = most
	if got := d.Footprint(); got > most || got < most-1<<20 {
		t.Errorf("the footprint is %d bytes, want nearly %d", got, most)
	}

	l, err := newLaunch(d)
	if err != nil {
		t.Fatal(err)
	}
	idleGroups.Put(&group{vgprs: make([]vec, 4096)})
	if g := l.newGroup(); cap(g.vgprs) > 16*128 {
		t.Errorf("a workgroup keeps the %d registers of an earlier one", cap(g.vgprs))
	}
}
