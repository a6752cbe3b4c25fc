package loader

import (
	"bytes"
	"compress/zlib"
	"io"

	"github.com/gokfd/gokfd/internal/plural"
	"github.com/gokfd/gokfd/loader/internal/md5sum"
	"github.com/gokfd/gokfd/loader/internal/unzstd"
)

// Compression methods of a bundle.
const (
	methodZlib = 0
	methodZstd = 1
)

// maxRatio is the most that either method can compress: zstd spends 4 bytes on
// a run of 128 KiB.
const maxRatio = 128 << 10 / 4

// A decompressor opens the compressed bundles of one file.
type decompressor struct {
	total uint64 // bytes that they have held so far
}

// A compressedHeader starts a compressed bundle.
type compressedHeader struct {
	method    uint16
	size      uint64 // of the header
	totalSize uint64 // of the header and the payload; unknown in version 1
	plainSize uint64
	hash      []byte // the start of the plain bundle's MD5
}

func readCompressedHeader(data []byte) (h compressedHeader, err error) {
	const what = "the compressed bundle's header"
	b, err := slice(data, 0, 8, what)
	if err != nil {
		return h, err
	}
	version := le.Uint16(b[4:])
	if version < 1 || version > 3 {
		return h, unsupported("compressed bundle of version %d; compile with --no-offload-compress", version)
	}
	h.method, h.size = le.Uint16(b[6:]), [...]uint64{1: 20, 2: 24, 3: 32}[version]
	if h.method != methodZlib && h.method != methodZstd {
		return h, unsupported("compression method %d; compile with --no-offload-compress", h.method)
	}
	if b, err = slice(data, 0, h.size, what); err != nil {
		return h, err
	}
	h.hash = b[h.size-8:]
	switch version {
	case 1:
		h.plainSize = uint64(le.Uint32(b[8:]))
		return h, nil
	case 2:
		h.totalSize, h.plainSize = uint64(le.Uint32(b[8:])), uint64(le.Uint32(b[12:]))
	case 3:
		h.totalSize, h.plainSize = le.Uint64(b[8:]), le.Uint64(b[16:])
	}
	if h.totalSize <= h.size {
		return h, invalid("the compressed bundle claims a size of %s", plural.Of(h.totalSize, "byte"))
	}
	return h, nil
}

// bundle decompresses the bundle at the start of data, and returns how much of
// data it took.
func (z *decompressor) bundle(data []byte) (plain []byte, size uint64, err error) {
	h, err := readCompressedHeader(data)
	if err != nil {
		return nil, 0, err
	}
	if h.totalSize != 0 {
		if data, err = slice(data, 0, h.totalSize, "the compressed bundle"); err != nil {
			return nil, 0, err
		}
	}
	payload := data[h.size:]
	switch z.total += h.plainSize; {
	case h.plainSize > MaxBundleSize:
		return nil, 0, tooLarge("the decompressed bundle", h.plainSize, MaxBundleSize)
	case z.total > MaxDecompressedSize:
		return nil, 0, tooLarge("the sum of the decompressed bundles", z.total, MaxDecompressedSize)
	case h.plainSize > maxRatio*uint64(len(payload)):
		return nil, 0, invalid("the compressed bundle claims to hold %s in %d", plural.Of(h.plainSize, "byte"), len(payload))
	}
	var used int
	if h.method == methodZlib {
		plain, used, err = inflate(payload, h.plainSize)
	} else {
		plain, used, err = unpackZstd(payload, h.plainSize, h.totalSize == 0)
	}
	switch {
	case err != nil:
		return nil, 0, invalid("the compressed bundle is truncated or damaged: %v", err)
	case uint64(len(plain)) != h.plainSize:
		return nil, 0, invalid("the compressed bundle does not hold the %s that it claims", plural.Of(h.plainSize, "byte"))
	}
	// clang's zstd frames carry no checksum of their own.
	if sum := md5sum.Sum(plain); !bytes.HasPrefix(sum[:], h.hash) {
		return nil, 0, invalid("the compressed bundle is damaged: its checksum is wrong")
	}
	return plain, max(h.totalSize, h.size+uint64(used)), nil
}

func inflate(payload []byte, size uint64) (plain []byte, used int, err error) {
	in := bytes.NewReader(payload) // an io.ByteReader, so zlib reads no further than it must
	r, err := zlib.NewReader(in)
	if err != nil {
		return nil, 0, err
	}
	out := bytes.NewBuffer(make([]byte, 0, size+1+bytes.MinRead))
	_, err = out.ReadFrom(io.LimitReader(r, int64(size)+1))
	return out.Bytes(), len(payload) - in.Len(), err
}

// unpackZstd decompresses payload or, if oneFrame is set, its first frame.
func unpackZstd(payload []byte, size uint64, oneFrame bool) (plain []byte, used int, err error) {
	plain = make([]byte, size)
	filled := 0
	for used < len(payload) {
		written, read, err := unzstd.Frame(plain[filled:], payload[used:])
		if err != nil {
			return nil, 0, err
		}
		filled, used = filled+written, used+read
		if oneFrame {
			break
		}
	}
	return plain[:filled], used, nil
}
