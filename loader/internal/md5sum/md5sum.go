// Package md5sum computes MD5 (RFC 1321), the checksum of a compressed bundle.
//
// Package crypto/md5 would bring all of Go's FIPS module into every program, with
// its size and its start-up, and under GODEBUG=fips140=only it panics.
package md5sum

import (
	"encoding/binary"
	"math/bits"
)

const blockSize = 64

var le = binary.LittleEndian

// sines holds the first 32 bits of the fraction of |sin(i+1)|.
var sines = [64]uint32{
	0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
	0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
	0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
	0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
	0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
	0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
	0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
	0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
}

type state [4]uint32

// Sum returns the digest of data.
func Sum(data []byte) (sum [16]byte) {
	s := state{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}
	whole := len(data) &^ (blockSize - 1)
	s.addBlocks(data[:whole])

	// The rest is followed by a 1, by zeros, and by the number of bits in all.
	var last [2 * blockSize]byte
	rest := copy(last[:], data[whole:])
	last[rest] = 0x80
	end := (rest+8)&^(blockSize-1) + blockSize
	le.PutUint64(last[end-8:], 8*uint64(len(data)))
	s.addBlocks(last[:end])

	for i, word := range s {
		le.PutUint32(sum[4*i:], word)
	}
	return sum
}

func (s *state) addBlocks(data []byte) {
	for ; len(data) > 0; data = data[blockSize:] {
		s.addBlock((*[blockSize]byte)(data))
	}
}

func (s *state) addBlock(block *[blockSize]byte) {
	input := func(step, word uint) uint32 { return sines[step] + le.Uint32(block[word%16*4:]) }
	a, b, c, d := s[0], s[1], s[2], s[3]
	for i := uint(0); i < 16; i += 4 {
		a = b + bits.RotateLeft32(a+input(i, i)+choose(b, c, d), 7)
		d = a + bits.RotateLeft32(d+input(i+1, i+1)+choose(a, b, c), 12)
		c = d + bits.RotateLeft32(c+input(i+2, i+2)+choose(d, a, b), 17)
		b = c + bits.RotateLeft32(b+input(i+3, i+3)+choose(c, d, a), 22)
	}
	for i := uint(16); i < 32; i += 4 {
		a = b + bits.RotateLeft32(a+input(i, 5*i+1)+choose(d, b, c), 5)
		d = a + bits.RotateLeft32(d+input(i+1, 5*i+6)+choose(c, a, b), 9)
		c = d + bits.RotateLeft32(c+input(i+2, 5*i+11)+choose(b, d, a), 14)
		b = c + bits.RotateLeft32(b+input(i+3, 5*i)+choose(a, c, d), 20)
	}
	for i := uint(32); i < 48; i += 4 {
		a = b + bits.RotateLeft32(a+input(i, 3*i+5)+(c^d^b), 4)
		d = a + bits.RotateLeft32(d+input(i+1, 3*i+8)+(b^c^a), 11)
		c = d + bits.RotateLeft32(c+input(i+2, 3*i+11)+(a^b^d), 16)
		b = c + bits.RotateLeft32(b+input(i+3, 3*i+14)+(d^a^c), 23)
	}
	for i := uint(48); i < 64; i += 4 {
		a = b + bits.RotateLeft32(a+input(i, 7*i)+(c^(b|^d)), 6)
		d = a + bits.RotateLeft32(d+input(i+1, 7*i+7)+(b^(a|^c)), 10)
		c = d + bits.RotateLeft32(c+input(i+2, 7*i+14)+(a^(d|^b)), 15)
		b = c + bits.RotateLeft32(b+input(i+3, 7*i+5)+(d^(c|^a)), 21)
	}
	*s = state{s[0] + a, s[1] + b, s[2] + c, s[3] + d}
}

// choose takes each bit from one of two words, as the mask says.
func choose(mask, ifSet, ifClear uint32) uint32 { return ifClear ^ mask&(ifSet^ifClear) }
