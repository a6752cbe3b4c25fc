package kernarg

import (
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// unusual has the states of memory that the quick way leaves to the full checks.
// Its functions also return it for any other argument that they do not write.
const unusual = mem.Marked | mem.Borrowed

// WriteQuickly writes the usual arguments, which need not have been checked: those
// that are known to suit, with each buffer the GPU's own, alive and not borrowed. It
// reports whether one is shared memory.
func (l *Layout) WriteQuickly(block unsafe.Pointer, gpu *mem.GPU, v *Values) (shared, ok bool) {
	var states mem.State
	switch v.fields {
	case nil:
		states = l.writeKnown(block, gpu, v.list)
	case packed:
		states = l.writePacked(block, v.bytes)
	default:
		states = v.fields.write(block, gpu, unsafe.Pointer(unsafe.SliceData(v.bytes)))
	}
	return states&mem.Shared != 0, states&unusual == 0
}

func (l *Layout) writePacked(block unsafe.Pointer, bytes []byte) mem.State {
	if !l.FitsPacked(len(bytes)) {
		return unusual
	}
	copy(unsafe.Slice((*byte)(block), l.info.ExplicitSize), bytes)
	return 0
}

func (f *Fields) write(block unsafe.Pointer, gpu *mem.GPU, args unsafe.Pointer) (states mem.State) {
	for _, m := range f.buffers {
		to, view := unsafe.Add(block, m.to), *(**mem.View)(unsafe.Add(args, m.from))
		if view == nil {
			*(*uint64)(to) = 0
			continue
		}
		states |= putBuffer(to, view, gpu)
	}
	for _, m := range f.values {
		putValue(unsafe.Add(block, m.to), unsafe.Add(args, m.from), m.size)
	}
	return states
}

func putBuffer(to unsafe.Pointer, view *mem.View, gpu *mem.GPU) mem.State {
	a := view.Alloc
	if a == nil || a.GPU() != gpu {
		return unusual
	}
	*(*uint64)(to) = view.Addr
	return a.State()
}

// putValue is copy, without the call.
func putValue(to, from unsafe.Pointer, size uint32) {
	if size == 4 {
		*(*[4]byte)(to) = *(*[4]byte)(from)
		return
	}
	at := uint32(0)
	for ; at+8 <= size; at += 8 {
		*(*[8]byte)(unsafe.Add(to, at)) = *(*[8]byte)(unsafe.Add(from, at))
	}
	for ; at < size; at++ {
		*(*byte)(unsafe.Add(to, at)) = *(*byte)(unsafe.Add(from, at))
	}
}
