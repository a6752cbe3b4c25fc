package kernarg

import (
	"reflect"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// Values are the explicit arguments of one launch: a list, a struct or a packed block.
// It has few words, so that making it is cheap.
type Values struct {
	data   unsafe.Pointer
	length int     // of the list or the block
	fields *Fields // nil for a list
}

// packed stands for the fields of a block, about which nothing is known.
var packed = new(Fields)

// List returns arguments as [Param.Write] takes them.
func List(args []any) Values {
	return Values{data: unsafe.Pointer(unsafe.SliceData(args)), length: len(args)}
}

// Packed returns arguments that lie where the kernel has them.
func Packed(block []byte) Values {
	return Values{data: unsafe.Pointer(unsafe.SliceData(block)), length: len(block), fields: packed}
}

// Struct returns the arguments in a struct that has the fields.
func Struct(f *Fields, args unsafe.Pointer) Values { return Values{data: args, fields: f} }

// IsList reports whether [List] made the values.
func (v *Values) IsList() bool { return v.fields == nil }

// IsPacked reports whether [Packed] did.
func (v *Values) IsPacked() bool { return v.fields == packed }

// Len returns the length of a list or a block.
func (v *Values) Len() int { return v.length }

// At returns an argument of a list.
func (v *Values) At(arg int) any { return unsafe.Slice((*any)(v.data), v.length)[arg] }

// View returns that of an argument that is a buffer. It returns nil for a null
// pointer, and for any other argument.
func (v *Values) View(arg int) *mem.View {
	switch {
	case v.fields == nil:
		return ViewOf(v.At(arg))
	case v.fields == packed || !v.fields.all[arg].isBuffer:
		return nil
	}
	return *(**mem.View)(v.field(arg))
}

// LocalSize returns the bytes that the argument for a __local pointer asks for.
func (v *Values) LocalSize(arg int) uint64 {
	if v.fields == nil {
		return LocalSize(v.At(arg))
	}
	return uint64(*(*int)(v.field(arg)))
}

func (v *Values) field(arg int) unsafe.Pointer { return unsafe.Add(v.data, v.fields.all[arg].from) }

// Write puts arguments that have been checked into the block. It leaves __local
// pointers to [Layout.PlaceLocals].
func (l *Layout) Write(block []byte, v *Values) {
	switch v.fields {
	case nil:
		for i := range v.length {
			l.Params[i].Write(block, v.At(i))
		}
	case packed:
		copy(block[:l.info.ExplicitSize], unsafe.Slice((*byte)(v.data), v.length))
	default:
		for i, m := range v.fields.all {
			view := v.View(i)
			switch p := &l.Params[i]; {
			case view != nil:
				p.Write(block, view)
			case !p.Local && m.size > 0: // a null pointer has the same bytes on both sides
				copy(block[m.to:], unsafe.Slice((*byte)(v.field(i)), m.size))
			}
		}
	}
}

// Fields says where a Go struct holds a kernel's arguments.
type Fields struct {
	all             []move // one for each argument
	buffers, values []move // the same, apart
}

// A move takes an argument from its offset in the struct to that in the block.
type move struct {
	from, to, size uint32
	isBuffer       bool
}

// FieldsOf takes a struct with one field for each argument, of a type that suits.
func (l *Layout) FieldsOf(t reflect.Type) *Fields {
	f := new(Fields)
	for i := range l.Params {
		p, field := &l.Params[i], t.Field(i)
		m := move{from: uint32(field.Offset), to: p.Offset, size: p.Size, isBuffer: field.Type.Kind() == reflect.Pointer}
		f.all = append(f.all, m)
		if m.isBuffer {
			f.buffers = append(f.buffers, m)
		} else {
			f.values = append(f.values, m)
		}
	}
	return f
}
