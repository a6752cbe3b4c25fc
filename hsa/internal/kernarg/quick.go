package kernarg

import (
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// The quick way writes arguments that have not been checked, if they are known to suit
// and each buffer is the GPU's own. It returns the states of those buffers together.

// Unusual has the states that call for the full checks. The quick way also returns it
// for any argument that it does not write.
const Unusual = mem.Marked | mem.Borrowed

// WriteStruct is the quick way for values that are no list.
func (v *Values) WriteStruct(block unsafe.Pointer, gpu *mem.GPU) (states mem.State) {
	f, args := v.fields, v.data
	if f == packed {
		return Unusual
	}
	for _, m := range f.buffers {
		to, view := unsafe.Add(block, m.to), *(**mem.View)(unsafe.Add(args, m.from))
		switch {
		case view == nil:
			*(*uint64)(to) = 0
		case isOwn(view, gpu):
			states |= putBuffer(to, view)
		default:
			return Unusual
		}
	}
	for _, m := range f.values {
		putValue(unsafe.Add(block, m.to), unsafe.Add(args, m.from), m.size)
	}
	return states
}

func isOwn(view *mem.View, gpu *mem.GPU) bool { return view.Alloc != nil && view.Alloc.GPU() == gpu }

func putBuffer(to unsafe.Pointer, view *mem.View) mem.State {
	a := view.Alloc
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
