package machine

import (
	"encoding/binary"
	"runtime"
	"syscall"
	"unsafe"
)

var le = binary.LittleEndian

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

// bytesOf returns the memory of *v.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// errNotSupported is ENOTSUPP, which is private to Linux but escapes from it.
const errNotSupported = syscall.Errno(524)

// errTimer returns ETIME, which FreeBSD lacks.
func errTimer() syscall.Errno {
	if runtime.GOOS == "linux" {
		return 62
	}
	return syscall.ETIMEDOUT
}

// A span is the addresses or offsets from start up to end.
type span struct{ start, end uint64 }

func (s span) size() uint64          { return s.end - s.start }
func (s span) has(addr uint64) bool  { return s.start <= addr && addr < s.end }
func (s span) overlaps(t span) bool  { return s.start < t.end && t.start < s.end }
func (s span) intersect(t span) span { return span{max(s.start, t.start), min(s.end, t.end)} }
func spanOf(start, size uint64) span { return span{start, start + size} }
func blockOf(addr, size uint64) span { return spanOf(addr-addr%size, size) }

// idTable hands out the lowest free id, as the kernel does, so that a stale id
// soon names a stranger.
type idTable[T any] struct {
	items map[uint32]T
	first uint32 // no id below it is free
}

func newIDTable[T any](first uint32) idTable[T] { return idTable[T]{make(map[uint32]T), first} }

// next returns the id that add would use.
func (t *idTable[T]) next() uint32 {
	for {
		if _, used := t.items[t.first]; !used {
			return t.first
		}
		t.first++
	}
}

func (t *idTable[T]) add(v T) uint32 {
	id := t.next()
	t.items[id] = v
	return id
}

func (t *idTable[T]) remove(id uint32) {
	delete(t.items, id)
	t.first = min(t.first, id)
}
