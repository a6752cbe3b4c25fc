package hsa

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"
)

// Arguments arrive as interfaces, and calling a method on one, or passing one
// to fmt, would move every caller's arguments to the heap. So they are read by
// their layout, and only their types are ever handed to reflect.

// eface is the layout of an interface value with no methods.
type eface struct {
	typ  uintptr
	data unsafe.Pointer
}

// A param is one of a kernel's explicit arguments.
type param struct {
	offset, size uint32
	buffer       bool
	// checked is the last type found to suit: a *Buffer for a buffer, and a
	// value of the right size otherwise.
	checked atomic.Uintptr
}

// writeArgs checks args, whose number is right, and packs them into block. It
// reports whether one is host memory.
func (k *Kernel) writeArgs(block []byte, args []any) (host bool, err error) {
	if keys, ok := k.writeKnownArgs(unsafe.Pointer(unsafe.SliceData(block)), args); ok {
		return keys&hostKey != 0, nil
	}
	return k.writeEachArg(block, args)
}

// writeEachArg is writeArgs once writeKnownArgs has declined.
func (k *Kernel) writeEachArg(block []byte, args []any) (host bool, err error) {
	for i, arg := range args {
		a, err := k.writeArg(block, i, arg)
		if err != nil {
			return false, err
		}
		host = host || a != nil && a.host
	}
	return host, nil
}

// writeKnownArgs is the usual case: each argument has the type that it had last
// time, and each buffer is the device's own. It returns their keys, ORed. It
// calls nothing, so that its loop stays in registers.
func (k *Kernel) writeKnownArgs(block unsafe.Pointer, args []any) (keys uint64, ok bool) {
	params, want := k.params[:len(args)], k.dev.key|hostKey
	for i := range params {
		p, e := &params[i], (*eface)(unsafe.Pointer(&args[i]))
		if e.typ != p.checked.Load() || e.data == nil {
			return 0, false
		}
		switch to := unsafe.Add(block, p.offset); {
		case p.buffer:
			v := (*view)(e.data)
			if v.alloc == nil {
				return 0, false
			}
			key := v.alloc.key.Load()
			if key|hostKey != want {
				return 0, false
			}
			*(*uint64)(to), keys = v.addr, keys|key
		case p.size == 4:
			*(*[4]byte)(to) = *(*[4]byte)(e.data)
		default:
			at := uint32(0)
			for ; at+8 <= p.size; at += 8 {
				*(*[8]byte)(unsafe.Add(to, at)) = *(*[8]byte)(unsafe.Add(e.data, at))
			}
			for ; at < p.size; at++ {
				*(*byte)(unsafe.Add(to, at)) = *(*byte)(unsafe.Add(e.data, at))
			}
		}
	}
	return keys, true
}

// writeArg is the general case, for one argument. It returns a buffer's allocation.
func (k *Kernel) writeArg(block []byte, i int, arg any) (*allocation, error) {
	p, e, t := &k.params[i], (*eface)(unsafe.Pointer(&arg)), reflect.TypeOf(arg)
	to, known := block[p.offset:], t != nil && e.typ == p.checked.Load()
	if raw, ok := arg.([]byte); ok && !p.buffer {
		if len(raw) != int(p.size) {
			return nil, k.argError(i, invalid("the kernel takes %d bytes, and the slice has %d", p.size, len(raw)))
		}
		copy(to, raw)
		return nil, nil
	}
	if !p.buffer {
		if !known {
			if err := checkValue(t, p.size); err != nil {
				return nil, k.argError(i, err)
			}
			p.checked.Store(e.typ)
		}
		copy(to, unsafe.Slice((*byte)(e.data), p.size))
		return nil, nil
	}
	if addr, ok := arg.(Address); ok || t == nil {
		binary.LittleEndian.PutUint64(to, uint64(addr))
		return nil, nil
	}
	// The compiler flattens a struct that holds one pointer and nothing else.
	if t.Kind() == reflect.Struct && checkValue(t, p.size) == nil {
		copy(to, unsafe.Slice((*byte)(e.data), p.size))
		return nil, nil
	}
	if !known {
		if !isBuffer(t) {
			return nil, k.argError(i, invalid("the kernel takes a buffer, not %v; pass a *hsa.Buffer, an hsa.Address or nil", t))
		}
		p.checked.Store(e.typ)
	}
	v := (*view)(e.data)
	if v == nil || v.alloc == nil {
		return nil, k.argError(i, errNilBuffer)
	}
	var err error
	if v.alloc.dev != k.dev {
		err = v.alloc.admitKernels(k.dev)
	}
	if v.alloc.freed() { // after admitting, so that Free knows this device
		err = errBufferFreed
	}
	if err != nil {
		return nil, k.argError(i, err)
	}
	binary.LittleEndian.PutUint64(to, v.addr)
	return v.alloc, nil
}

func isBuffer(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		return false
	}
	t = t.Elem()
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type == reflect.TypeFor[view]()
}

func checkValue(t reflect.Type, size uint32) error {
	switch {
	case t == nil:
		return invalid("the kernel takes a value of %d bytes, not nil", size)
	case isBuffer(t):
		return invalid("the kernel takes a value of %d bytes, not a buffer", size)
	case holdsPointers(t):
		return invalid("the kernel takes a value of %d bytes, and %v has Go pointers; use hsa.Address for a pointer to GPU memory", size, t)
	case t.Size() == uintptr(size):
		return nil
	case size == 4 && t.Kind() == reflect.Int:
		return invalid("the kernel takes 4 bytes, and Go's int has 8; convert it to int32, or to float32 if the kernel takes a float")
	case size == 4 && t.Kind() == reflect.Float64:
		return invalid("the kernel takes 4 bytes, and float64 has 8; convert it to float32")
	}
	return invalid("the kernel takes %d bytes, and %v has %d", size, t, t.Size())
}

func (k *Kernel) argError(i int, err error) error {
	if name := k.info.Args[i].Name; name != "" {
		return fmt.Errorf("launch %v: argument %d (%s): %w", k, i, name, err)
	}
	return fmt.Errorf("launch %v: argument %d: %w", k, i, err)
}

func (k *Kernel) countError(got int) error {
	kinds := make([]string, len(k.params))
	for i, a := range k.info.Args {
		if kinds[i] = "buffer"; !k.params[i].buffer {
			kinds[i] = fmt.Sprintf("%d-byte-value", a.Size)
		}
	}
	return invalid("launch %v: the kernel takes %d arguments, not %d: %v", k, len(kinds), got, kinds)
}
