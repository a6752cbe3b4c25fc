package kernarg

import (
	"reflect"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// Arguments arrive as interface values. The quick way to tell their types and
// reach their bytes is by how Go lays those out, which the language does not
// promise. All that relies on it is in this file, and is used only if
// interfacesAreKnown.

// boxed is the layout of an interface value with no methods.
type boxed struct {
	typ  uintptr        // one address for each type
	data unsafe.Pointer // a pointer itself, and for any other value its address
}

var interfacesAreKnown = checkInterfaces()

func unbox(arg *any) *boxed { return (*boxed)(unsafe.Pointer(arg)) }

// checkInterfaces follows a pointer only once it has seen that it is one.
func checkInterfaces() bool {
	if unsafe.Sizeof(any(nil)) != unsafe.Sizeof(boxed{}) {
		return false
	}
	x, y := new(uint32), new(uint32)
	samples := []any{nil, x, y, uint8(1), uint32(0x04030201), [3]uint16{0x0201, 0x0403, 0x0605}, uint64(0x0807060504030201)}
	none, first, second := unbox(&samples[0]), unbox(&samples[1]), unbox(&samples[2])
	if *none != (boxed{}) || first.typ != second.typ || first.data != unsafe.Pointer(x) {
		return false
	}
	seen := map[uintptr]bool{none.typ: true, first.typ: true}
	for _, sample := range samples[3:] {
		typ := unbox(&sample).typ
		if seen[typ] || !liesBehindPointer(sample) {
			return false
		}
		seen[typ] = true
	}
	return true
}

// liesBehindPointer takes a value whose bytes count up from 1.
func liesBehindPointer(sample any) bool {
	const counting, countingWord = "\x01\x02\x03\x04\x05\x06\x07\x08", uint64(0x0807060504030201)
	size := int(reflect.TypeOf(sample).Size())
	asWord := countingWord & (1<<(8*size) - 1)
	if uint64(uintptr(unbox(&sample).data)) == asWord {
		return false // the word holds the value itself
	}
	return string(bytesOf(sample, size)) == counting[:size]
}

// bytesOf returns the memory of a value that is no pointer.
func bytesOf(arg any, size int) []byte { return unsafe.Slice((*byte)(unbox(&arg).data), size) }

// Remember notes that every buffer or value of arg's type suits the parameter.
func (p *Param) Remember(arg any) {
	switch {
	case !interfacesAreKnown:
	case reflect.TypeOf(arg).Kind() == reflect.Pointer:
		p.bufferType.Store(unbox(&arg).typ)
	default:
		p.valueType.Store(unbox(&arg).typ)
	}
}

// Remembers reports whether arg has a type that was found to suit.
func (p *Param) Remembers(arg any) bool {
	if !interfacesAreKnown || arg == nil {
		return false
	}
	typ := unbox(&arg).typ
	return typ == p.bufferType.Load() || typ == p.valueType.Load()
}

// WriteList is the quick way for a list, in which each argument must be nil or have a
// remembered type. It calls nothing, so that its loop stays in registers.
func (l *Layout) WriteList(block unsafe.Pointer, gpu *mem.GPU, v *Values) (states mem.State) {
	params := l.Params
	if v.length != len(params) {
		return Unusual
	}
	args := v.data
	for i := range params {
		p, arg := &params[i], *(*boxed)(unsafe.Add(args, uintptr(i)*unsafe.Sizeof(boxed{})))
		to := unsafe.Add(block, p.Offset)
		switch {
		case arg.data == nil:
			if arg.typ != 0 || !p.Buffer {
				return Unusual
			}
			*(*uint64)(to) = 0
		case arg.typ == p.bufferType.Load():
			view := (*mem.View)(arg.data)
			if !isOwn(view, gpu) {
				return Unusual
			}
			states |= putBuffer(to, view)
		case arg.typ == p.valueType.Load():
			putValue(to, arg.data, p.Size)
		default:
			return Unusual
		}
	}
	return states
}
