package lines

import (
	"bytes"
	"encoding/binary"
)

// A reader takes DWARF's values off the front of some bytes. One that does not fit
// reads as zero and uses up the rest, so that every loop over damaged bytes ends.
// Its methods are kept out of line, since size counts here and speed does not.
type reader struct{ rest []byte }

//go:noinline
func (r *reader) bytes(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.rest = nil
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// fixed reads a number of up to 8 bytes.
//
//go:noinline
func (r *reader) fixed(size uint64) uint64 {
	var padded [8]byte
	copy(padded[:], r.bytes(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// leb128 reads a number of seven bits a byte, and returns how many bits it has.
func (r *reader) leb128() (value uint64, bits int) {
	for more := true; more; bits += 7 {
		b := r.fixed(1)
		value |= b & 0x7f << bits
		more = b&0x80 != 0
	}
	return value, min(bits, 64)
}

//go:noinline
func (r *reader) unsigned() uint64 {
	value, _ := r.leb128()
	return value
}

func (r *reader) signed() int64 {
	value, bits := r.leb128()
	return int64(value) << (64 - bits) >> (64 - bits)
}

// text reads a name that ends with a zero byte. No path is longer than its limit,
// and names that share their bytes must not make reading them quadratic.
func (r *reader) text() []byte {
	const limit = 4096
	text, _, _ := bytes.Cut(r.rest[:min(len(r.rest), limit)], []byte{0})
	r.bytes(uint64(len(text)) + 1)
	return text
}
