package machine

import "github.com/gokfd/gokfd/sim/internal/isa"

// byteCount decodes a count, which is one less than the bytes to move.
func (e *sdmaEngine) byteCount(count uint32, fill bool) (uint64, error) {
	width := 30
	if g := e.vm.gpu; fill || g.mi300() || g.earlyGFX9() || g.rdna1() {
		width = 22
	}
	if count>>width != 0 {
		return 0, hangf(badSDMA, "the count %#x, which is the bytes less one, does not fit in %d bits", count, width)
	}
	return uint64(count) + 1, nil
}

func (m *Machine) skipsCopies() bool { return m.cfg.Null || m.knobs.SkipCopies }

// movesData counts n bytes, and reports whether they are really to be moved.
func (e *sdmaEngine) movesData(n uint64) bool {
	e.countBytes(n)
	if e.vm.p.m.skipsCopies() {
		return false
	}
	e.moved += n
	return true
}

// linearCopy copies a range. A large one takes several turns.
func (e *sdmaEngine) linearCopy(p dwords) (done bool, err error) {
	n, err := e.byteCount(p.dword(1), false)
	if err != nil {
		return false, err
	}
	part := span{e.copied, n}
	if !e.vm.p.m.skipsCopies() {
		part.end = min(n, part.start+bytesPerTurn)
	}
	err = e.copy(p.qword(5), p.qword(3), n, part)
	if err == nil && isBroadcast(p) {
		err = e.copy(p.qword(7), p.qword(3), n, part)
	}
	e.copied = part.end % n
	return part.end == n, err
}

// isBroadcast reports whether a linear copy has a second destination.
func isBroadcast(p dwords) bool { return p.bits(0, 27, 1) != 0 }

// copy does part of a copy of n bytes.
func (e *sdmaEngine) copy(dst, src, n uint64, offsets span) error {
	if !e.movesData(offsets.size()) {
		return nil
	}
	// tinygrad copies a buffer to its own address, which no order of accesses can spoil.
	excused := dst == src && !e.vm.p.policy
	if spanOf(dst, n).overlaps(spanOf(src, n)) && !excused {
		return hangf(badSDMA, "a copy of %d bytes from %#x to %#x overlaps itself", n, src, dst)
	}
	if offsets.start == 0 {
		e.checkEngine(dst, src)
	}
	v := e.vm
	return v.pieces(spanOf(src+offsets.start, offsets.size()), isa.Read, func(b *buffer, part span, data []byte) error {
		e.checkReleased(b, part, "reads")
		if data == nil {
			data = make([]byte, part.size())
			if err := v.read(part.start, data); err != nil {
				return err
			}
		}
		to := dst + part.start - src
		return e.change(spanOf(to, part.size()), func() error { return v.writeCopy(to, data, b.shadowOf(part)) })
	})
}

// rectangleCopy copies a box of elements, row by row. A large one takes several turns.
func (e *sdmaEngine) rectangleCopy(p dwords) (done bool, err error) {
	const rowsPerTurn = 1 << 14
	xyBits, zBits, pitchShift, sliceBits := 14, 11, 13, 28
	if e.vm.gpu.major >= 12 {
		xyBits, zBits, pitchShift, sliceBits = 16, 14, 16, 32
	}
	element := p.bits(0, 29, 3)
	row := func(at int, y, z uint64) uint64 { // at is the dword where a side's fields start
		y, z = y+p.bits(at+2, 16, xyBits), z+p.bits(at+3, 0, zBits)
		pitch, slice := p.bits(at+3, pitchShift, 32-pitchShift)+1, p.bits(at+4, 0, sliceBits)+1
		return p.qword(at) + (p.bits(at+2, 0, xyBits)+y*pitch+z*slice)<<element
	}
	width, height, depth := p.bits(11, 0, xyBits)+1, p.bits(11, 16, xyBits)+1, p.bits(12, 0, zBits)+1
	for first := e.copied; e.copied < height*depth; e.copied++ {
		if e.moved >= bytesPerTurn || e.copied-first >= rowsPerTurn {
			return false, nil
		}
		y, z := e.copied%height, e.copied/height
		if err := e.copy(row(6, y, z), row(1, y, z), width<<element, span{0, width << element}); err != nil {
			return false, err
		}
	}
	e.copied = 0
	return true, nil
}

func (e *sdmaEngine) fill(p dwords) error {
	n, err := e.byteCount(p.dword(4), true)
	if err != nil {
		return err
	}
	dst, unit := p.qword(1), uint64(1)<<p.bits(0, 30, 2)
	if unit != 1 && unit != 4 {
		return hangf(badSDMA, "a fill has elements of %d bytes", unit)
	}
	if err := checkAlignment(dst, unit); err != nil {
		return err
	}
	if n = roundUp(n, unit); !e.movesData(n) {
		return nil
	}
	data := make([]byte, n)
	repeat(data, p[12:12+unit])
	return e.change(spanOf(dst, n), func() error { return e.vm.write(dst, data) })
}
