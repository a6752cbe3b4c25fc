package loader

import "math"

// A msgpack reads MessagePack values from memory without allocating. After
// the first error every read returns zero, so callers check once.
type msgpack struct {
	data []byte
	pos  int
	err  error
}

type msgKind uint8

const (
	msgOther msgKind = iota // nil, floats, negative integers, extensions
	msgUint
	msgBool
	msgString
	msgArray
	msgMap
)

func (m *msgpack) fail(problem string) {
	if m.err == nil {
		m.err = invalid("damaged metadata: %s at byte %d of the note", problem, m.pos)
	}
	m.pos = len(m.data)
}

func (m *msgpack) take(n uint64) []byte {
	if n > uint64(len(m.data)-m.pos) {
		m.fail("a value runs past the end")
		return nil
	}
	m.pos += int(n)
	return m.data[m.pos-int(n) : m.pos]
}

func (m *msgpack) bigEndian(size uint64) (v uint64) {
	for _, b := range m.take(size) {
		v = v<<8 | uint64(b)
	}
	return v
}

// head reads a scalar, or the length of a string, array or map.
func (m *msgpack) head() (msgKind, uint64) {
	if m.pos >= len(m.data) {
		m.fail("a value is missing")
		return msgOther, 0
	}
	b := m.data[m.pos]
	m.pos++
	switch {
	case b < 0x80:
		return msgUint, uint64(b)
	case b < 0x90:
		return msgMap, uint64(b & 0xf)
	case b < 0xa0:
		return msgArray, uint64(b & 0xf)
	case b < 0xc0:
		return msgString, uint64(b & 0x1f)
	}
	switch b {
	case 0xc1:
		m.fail("a reserved type")
	case 0xc2, 0xc3:
		return msgBool, uint64(b & 1)
	case 0xc4, 0xc5, 0xc6: // binary
		return msgString, m.bigEndian(1 << (b - 0xc4))
	case 0xc7, 0xc8, 0xc9: // extension
		m.take(m.bigEndian(1<<(b-0xc7)) + 1)
	case 0xca, 0xcb: // float
		m.take(4 << (b - 0xca))
	case 0xcc, 0xcd, 0xce, 0xcf:
		return msgUint, m.bigEndian(1 << (b - 0xcc))
	case 0xd0, 0xd1, 0xd2, 0xd3: // signed
		size := uint64(1) << (b - 0xd0)
		if v := m.bigEndian(size); v>>(8*size-1) == 0 {
			return msgUint, v
		}
	case 0xd4, 0xd5, 0xd6, 0xd7, 0xd8: // extension of a fixed size
		m.take(1<<(b-0xd4) + 1)
	case 0xd9, 0xda, 0xdb:
		return msgString, m.bigEndian(1 << (b - 0xd9))
	case 0xdc, 0xdd:
		return msgArray, m.bigEndian(2 << (b - 0xdc))
	case 0xde, 0xdf:
		return msgMap, m.bigEndian(2 << (b - 0xde))
	}
	return msgOther, 0
}

// count reads the length of an array or a map, which the data can hold.
func (m *msgpack) count(want msgKind) int {
	kind, n := m.head()
	if kind != want || n > uint64(len(m.data)-m.pos) {
		m.fail("expected a list or a map")
		return 0
	}
	return int(n)
}

func (m *msgpack) str() []byte {
	// Most of a note is short strings.
	if rest := m.data[m.pos:]; len(rest) > 32 && rest[0]&0xe0 == 0xa0 {
		end := 1 + int(rest[0]&0x1f)
		m.pos += end
		return rest[1:end]
	}
	kind, n := m.head()
	if kind != msgString {
		m.fail("expected a string")
		return nil
	}
	return m.take(n)
}

// accept passes over the given bytes, if they come next.
func (m *msgpack) accept(encoded string) bool {
	ok := hasMagic(m.data[m.pos:], encoded)
	if ok {
		m.pos += len(encoded)
	}
	return ok
}

// uint reads an integer or a boolean.
func (m *msgpack) uint() uint32 {
	if m.pos < len(m.data) && m.data[m.pos] < 0x80 {
		m.pos++
		return uint32(m.data[m.pos-1])
	}
	kind, v := m.head()
	if kind != msgUint && kind != msgBool || v > math.MaxUint32 {
		m.fail("expected a 32-bit number")
		return 0
	}
	return uint32(v)
}

// skip passes over one value, however deeply nested, without recursion.
func (m *msgpack) skip() {
	for left := uint64(1); left > 0 && m.err == nil; left-- {
		switch kind, n := m.head(); kind {
		case msgString:
			m.take(n)
		case msgArray:
			left += n
		case msgMap:
			left += 2 * n
		}
	}
}
