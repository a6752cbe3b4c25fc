package unzstd

import (
	"errors"

	"github.com/klauspost/compress/huff0"
)

var errLiterals = errors.New("a zstd block has bad literals")

// readLiterals follows section 3.1.1.3.1 of the RFC.
func (d *decoder) readLiterals(in *input) ([]byte, error) {
	first := firstWord(in.rest)
	typ, format := first&3, first>>2&3
	if typ == typeRaw || typ == typeRun {
		size := int(in.number([4]int{1, 2, 1, 3}[format]) >> [4]int{3, 4, 3, 4}[format])
		if typ == typeRaw {
			literals := in.take(size)
			return literals, in.err
		}
		return d.literalRun(in, size)
	}
	sizeBits := [4]int{10, 10, 14, 18}[format]
	sizes := in.number((4+2*sizeBits)/8) >> 4
	size := int(sizes & (1<<sizeBits - 1))
	coded := in.take(int(sizes >> sizeBits))
	if in.err != nil {
		return nil, in.err
	}
	if typ == typeCompressed { // the fourth type uses the last table again
		var err error
		d.huffman, coded, err = huff0.ReadTable(coded, d.huffman)
		if err != nil {
			return nil, errLiterals
		}
	}
	if d.huffman == nil || size > maxBlockSize {
		return nil, errLiterals
	}
	decode := d.huffman.Decoder().Decompress4X
	if format == 0 {
		decode = d.huffman.Decoder().Decompress1X
	}
	literals, err := decode(d.literalRoom(size)[:0:size], coded)
	if err != nil || len(literals) != size {
		return nil, errLiterals
	}
	return literals, nil
}

func (d *decoder) literalRoom(size int) []byte {
	if len(d.literals) < size {
		d.literals = make([]byte, min(2*size, maxBlockSize))
	}
	return d.literals[:size]
}

func (d *decoder) literalRun(in *input, size int) ([]byte, error) {
	value := in.take(1)
	if in.err != nil || size > maxBlockSize {
		return nil, errLiterals
	}
	literals := d.literalRoom(size)
	copied := copy(literals, value)
	repeat(literals, copied)
	return literals, nil
}
