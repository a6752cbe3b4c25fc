package hsa

import (
	"reflect"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
)

// A TypedKernel is a kernel whose arguments are the fields of the struct Args, in
// order. Their types are checked once, and not at each launch. The bindings that
// kfdgen writes use it.
//
// It comes from [Typed], and the zero value is not usable. Like its [Kernel], it
// needs no freeing and is safe for concurrent use.
type TypedKernel[Args any] struct {
	kernel *Kernel
	fields *kernarg.Fields
}

// Typed returns k as a [TypedKernel]. Each field of Args must have a type that
// [Stream.Launch] accepts for that argument, other than a []byte or an interface.
// The fields need not be exported, and need not lie at the offsets that the kernel
// uses.
func Typed[Args any](k *Kernel) (*TypedKernel[Args], error) {
	t := reflect.TypeFor[Args]()
	if err := k.checkStruct(t); err != nil {
		return nil, err
	}
	return &TypedKernel[Args]{kernel: k, fields: k.work.Args.FieldsOf(t)}, nil
}

// Launch is like [Stream.Launch], with the fields of args as the arguments. A nil
// buffer is passed as a null pointer. Launch does not keep args.
func (t *TypedKernel[Args]) Launch(s *Stream, g Grid, args *Args) error {
	switch {
	case t == nil || t.kernel == nil:
		return errNilTypedKernel
	case args == nil:
		return invalid("launch %v: the pointer to its arguments is nil", t.kernel)
	}
	values := kernarg.Struct(t.fields, unsafe.Pointer(args))
	return s.launch(t.kernel, &g, &values)
}

var errNilTypedKernel = invalid("the typed kernel is nil or was not made by Typed")

func (k *Kernel) checkStruct(t reflect.Type) error {
	switch {
	case k.isNil():
		return errNilKernel
	case t.Kind() != reflect.Struct:
		return invalid("launch %v: its arguments must be the fields of a struct, and %v is none", k, t)
	case t.NumField() != len(k.work.Args.Params):
		return k.countError(t.NumField())
	}
	for i := range k.work.Args.Params {
		if err := checkFieldType(t.Field(i).Type, &k.work.Args.Params[i]); err != nil {
			return k.argError(i, err)
		}
		if err := k.checkSignature(i, t.Field(i).Type); err != nil {
			return k.argError(i, err)
		}
	}
	return nil
}

func checkFieldType(t reflect.Type, p *kernarg.Param) error {
	if t == reflect.TypeFor[Local]() || p.Local {
		return checkLocalType(t, p)
	}
	return checkType(t, p)
}
