package machine

import (
	"bytes"
	"unsafe"
)

// The CPU's writes to a card's VRAM may linger in its write-combining buffers, on the
// bus or in the HDP, where a packet overtakes them. Only a read back proves that they
// have arrived. No store or load can be seen here, but a client in this process
// leaves both to its driver.

// WriteVRAM implements [ioctl.Driver], and notes which bytes have arrived.
func (d *Local) WriteVRAM(dst, src []byte) {
	d.Base.WriteVRAM(dst, src)
	if !d.p.policy || d.p.m.cfg.Null {
		return
	}
	written := spanOf(uint64(uintptr(unsafe.Pointer(unsafe.SliceData(dst)))), uint64(min(len(dst), len(src))))
	d.p.m.mu.Lock()
	defer d.p.m.mu.Unlock()
	for n := range d.p.byAddress.overlapping(written) {
		n.value.noteDriverWrote(written.intersect(n.value.span))
	}
}

func (b *buffer) noteDriverWrote(s span) {
	b.writtenByDriver = b.local()
	b.markWritten(s)
	b.noteVisible(s)
	b.noteArrived(s)
}

// noteArrived copies the addresses s into b.arrived. A chunk that is new there is
// taken whole, for its garbage.
func (b *buffer) noteArrived(s span) {
	if !b.local() || !b.cpuMapped || s.size() == 0 {
		return
	}
	if b.arrived == nil {
		b.arrived = make(map[uint64][]byte)
	}
	for n := b.chunkAt(s.start); n <= b.chunkAt(s.end-1); n++ {
		chunk := b.chunk(n)
		now, err := b.bytes(chunk)
		if err != nil {
			return
		}
		if b.arrived[n] == nil {
			b.arrived[n] = bytes.Clone(now)
		}
		part := s.intersect(chunk)
		copy(b.arrived[n][part.start-chunk.start:], now[part.start-chunk.start:part.end-chunk.start])
	}
}

// hasArrived reports whether the addresses s hold just what the driver wrote there.
// The end of a block may reach into a chunk that it never wrote, so only the first
// must have been.
func (b *buffer) hasArrived(s span) bool {
	if b.arrived[b.chunkAt(s.start)] == nil {
		return false
	}
	for n := b.chunkAt(s.start); n <= b.chunkAt(s.end-1); n++ {
		chunk := b.chunk(n)
		part := s.intersect(chunk)
		now, _ := b.bytes(part)
		if b.arrived[n] != nil && !bytes.HasPrefix(b.arrived[n][part.start-chunk.start:], now) {
			return false
		}
	}
	return true
}

// mayLinger reports whether the addresses s hold a write of the CPU's that has not
// been read back.
func (v *vm) mayLinger(b *buffer, s span) bool {
	return v.p.policy && b.local() && b.cpuMapped && !b.hasArrived(s)
}

// checkCodeArrived comes before a kernel runs a page of code.
func (v *vm) checkCodeArrived(k *kernelRun, b *buffer, page span) {
	if v.mayLinger(b, page) {
		v.p.disapprove(missingFlush, "%v runs the code at %#x in the %v, and can overtake the CPU's writes, which were not read back", k, page.start, b)
	}
}

// checkArgumentsArrived comes before a dispatch whose kernel takes so many bytes.
func (e *aqlEngine) checkArgumentsArrived(size uint32) {
	addr := e.packet.kernarg()
	b := e.vm.bufferAt(addr)
	if size > 0 && b != nil && e.vm.mayLinger(b, spanOf(addr, uint64(size)).intersect(b.span)) {
		e.vm.p.disapprove(missingFlush, "%s has kernel arguments at %#x in the %v, and can overtake the CPU's writes, which were not read back", e.where(), addr, b)
	}
}
