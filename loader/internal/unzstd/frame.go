// Package unzstd decompresses Zstandard (RFC 8878) from memory into memory.
//
// That is all that the loader needs. Package zstd of klauspost/compress would add
// 400 KB to every program, with its streams and the cryptography that its encoder
// imports, so only its Huffman decoder is used. The tests compare the two.
package unzstd

import (
	"encoding/binary"
	"errors"

	"github.com/klauspost/compress/huff0"
)

var le = binary.LittleEndian

var (
	errTruncated = errors.New("the zstd frame is cut short")
	errTooLong   = errors.New("the zstd frame holds more bytes than it should")
)

const (
	frameMagic     = 0xfd2fb528
	skippableMagic = 0x184d2a50 // with any last digit
	maxBlockSize   = 128 << 10
)

// The types of a block. The first three are also types of literals.
const (
	typeRaw = iota
	typeRun
	typeCompressed
)

// A decoder holds what one block of a frame leaves for the next.
type decoder struct {
	out []byte // the frame's bytes so far; it never grows past its capacity

	huffman                               *huff0.Scratch // nil before the first
	literalLengths, offsets, matchLengths sequenceTable
	recentOffsets                         [3]int
	literals                              []byte // room for a block's
}

// Frame decompresses the frame at the start of src into the start of dst. It
// returns how many bytes it wrote, and how many it read. It may spoil the rest
// of dst. It skips the frame's checksum, so the caller must have one of its own.
func Frame(dst, src []byte) (written, read int, err error) {
	in := input{rest: src}
	magic := in.number(4)
	if magic&^0xf == skippableMagic {
		in.take(int(in.number(4)))
		return 0, len(src) - len(in.rest), in.err
	}
	if in.err == nil && magic != frameMagic {
		return 0, 0, errors.New("expected a zstd frame")
	}
	checksumSize, err := readHeader(&in)
	if err != nil {
		return 0, 0, err
	}
	d := decoder{out: dst[:0:len(dst)], recentOffsets: [3]int{1, 4, 8}}
	for last := false; !last; {
		header := int(in.number(3))
		last = header&1 != 0
		if err := d.block(&in, header>>1&3, header>>3); err != nil {
			return 0, 0, err
		}
	}
	in.take(checksumSize)
	return len(d.out), len(src) - len(in.rest), in.err
}

// readHeader passes over the sizes of the window and of the content, which do not
// matter when all the output is at hand.
func readHeader(in *input) (checksumSize int, err error) {
	const hasChecksum, reserved, singleSegment = 1 << 2, 1 << 3, 1 << 5
	flags := in.number(1)
	contentSizeBytes := [4]int{0, 2, 4, 8}[flags>>6]
	if flags&singleSegment == 0 {
		in.take(1)
	} else {
		contentSizeBytes = max(contentSizeBytes, 1)
	}
	dictionary := in.number([4]int{0, 1, 2, 4}[flags&3])
	in.take(contentSizeBytes)
	switch {
	case in.err != nil:
		return 0, in.err
	case flags&reserved != 0:
		return 0, errors.New("the zstd frame's header has a reserved bit set")
	case dictionary != 0:
		return 0, errors.New("the zstd frame needs a dictionary")
	case flags&hasChecksum != 0:
		return 4, nil
	}
	return 0, nil
}

func (d *decoder) block(in *input, typ, size int) error {
	if typ > typeCompressed || size > maxBlockSize {
		return errors.New("a zstd block has a bad header")
	}
	stored := size
	if typ == typeRun {
		stored = 1
	}
	data := in.take(stored)
	start := len(d.out)
	switch {
	case in.err != nil:
		return in.err
	case typ == typeCompressed:
		return d.compressedBlock(&input{rest: data})
	case size > cap(d.out)-start:
		return errTooLong
	}
	d.out = d.out[:start+size]
	copied := copy(d.out[start:], data)
	repeat(d.out[start:], copied)
	return nil
}

func (d *decoder) compressedBlock(in *input) error {
	literals, err := d.readLiterals(in)
	if err != nil {
		return err
	}
	count, err := d.readSequenceHeader(in)
	if err != nil {
		return err
	}
	if count > 0 {
		literals, err = d.runSequences(in.rest, count, literals)
		if err != nil {
			return err
		}
	}
	if len(literals) > cap(d.out)-len(d.out) {
		return errTooLong
	}
	d.out = append(d.out, literals...)
	return nil
}

// repeat fills b with its first period bytes, over and over.
func repeat(b []byte, period int) {
	for done := period; done < len(b); done *= 2 {
		copy(b[done:], b[:done])
	}
}
