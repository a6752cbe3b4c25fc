package kernarg

import (
	"reflect"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// Values are the explicit arguments of one launch: a list, a struct or a packed block.
type Values struct {
	list   []any
	fields *Fields // nil for a list
	bytes  []byte  // of the struct or the block
}

// packed stands for the fields of a block, about which nothing is known.
var packed = new(Fields)

// List returns arguments as [Param.Write] takes them.
func List(args []any) Values { return Values{list: args} }

// Packed returns arguments that lie where the kernel has them.
func Packed(block []byte) Values { return Values{fields: packed, bytes: block} }

// Struct returns the arguments in a struct that has the fields.
func Struct(f *Fields, args unsafe.Pointer) Values {
	return Values{fields: f, bytes: unsafe.Slice((*byte)(args), f.size)}
}

// AsList returns what [List] was given, if it made the values.
func (v *Values) AsList() (args []any, ok bool) { return v.list, v.fields == nil }

// AsPacked returns what [Packed] was given, if it made the values.
func (v *Values) AsPacked() (block []byte, ok bool) { return v.bytes, v.fields == packed }

// View returns that of an argument that is a buffer. It returns nil for a null
// pointer, and for any other argument.
func (v *Values) View(arg int) *mem.View {
	switch {
	case v.fields == nil:
		return ViewOf(v.list[arg])
	case v.fields == packed || !v.fields.all[arg].isBuffer:
		return nil
	}
	return *(**mem.View)(v.field(arg))
}

// LocalSize returns the bytes that the argument for a __local pointer asks for.
func (v *Values) LocalSize(arg int) uint64 {
	if v.fields == nil {
		return LocalSize(v.list[arg])
	}
	return uint64(*(*int)(v.field(arg)))
}

func (v *Values) field(arg int) unsafe.Pointer {
	return unsafe.Pointer(&v.bytes[v.fields.all[arg].from])
}

// Write puts arguments that have been checked into the block. It leaves __local
// pointers to [Layout.PlaceLocals].
func (l *Layout) Write(block []byte, v *Values) {
	switch v.fields {
	case nil:
		for i, arg := range v.list {
			l.Params[i].Write(block, arg)
		}
	case packed:
		copy(block[:l.info.ExplicitSize], v.bytes)
	default:
		for i, m := range v.fields.all {
			view := v.View(i)
			switch p := &l.Params[i]; {
			case view != nil:
				p.Write(block, view)
			case !p.Local: // a null pointer has the same bytes on both sides
				copy(block[m.to:][:m.size], v.bytes[m.from:])
			}
		}
	}
}

// FitsPacked reports whether a packed block has the right size. Padding may follow
// the last argument.
func (l *Layout) FitsPacked(size int) bool {
	least, align := int(l.info.ExplicitSize), int(l.info.KernargAlign)
	return size >= least && size <= (least+align-1)&^(align-1)
}

// Fields says where a Go struct holds a kernel's arguments.
type Fields struct {
	size            int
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
	f := &Fields{size: int(t.Size())}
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
