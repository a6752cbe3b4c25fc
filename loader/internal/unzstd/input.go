package unzstd

import (
	"errors"
	"math/bits"
)

// An input is read from front to back. Past its end it gives nothing, and has an
// error.
type input struct {
	rest []byte
	err  error
}

func (in *input) take(size int) []byte {
	if size < 0 || size > len(in.rest) {
		in.rest, in.err = nil, errTruncated
		return nil
	}
	taken := in.rest[:size]
	in.rest = in.rest[size:]
	return taken
}

// number takes a little-endian number of up to 8 bytes.
func (in *input) number(size int) uint64 { return firstWord(in.take(size)) }

// firstWord returns up to 8 bytes as a number.
func firstWord(b []byte) uint64 {
	var word [8]byte
	copy(word[:], b)
	return le.Uint64(word[:])
}

// A bitstream is read from its last bit to its first. Past that it gives zeros,
// and left is negative.
type bitstream struct {
	data  []byte
	first uint64 // data's first word
	left  int    // bits
}

var errBitstream = errors.New("a zstd block's bits do not end where its content does")

// newBitstream drops the zeros and the 1 with which a stream is padded.
func newBitstream(data []byte) (bitstream, error) {
	if len(data) == 0 || data[len(data)-1] == 0 {
		return bitstream{}, errBitstream
	}
	padding := bits.LeadingZeros8(data[len(data)-1]) + 1
	return bitstream{data: data, first: firstWord(data), left: 8*len(data) - padding}, nil
}

// A window holds the next bits of a stream, at least 57 of them. It fits in
// registers, as the stream does not.
type window struct {
	bits uint64 // from the top down
	used int
}

// advance drops the bits that were read from a window, and returns the next.
func (s *bitstream) advance(last window) window {
	s.left -= last.used
	if s.left < 64 {
		return window{bits: s.first << uint(64-s.left)}
	}
	return window{bits: le.Uint64(s.data[(s.left-57)>>3:]) << (-s.left & 7)}
}

// read takes up to 31 bits.
func (w *window) read(count uint8) int {
	value := w.bits >> 1 >> (^count & 63) // in two steps, since count may be 0
	w.bits <<= count & 63
	w.used += int(count)
	return int(value)
}
