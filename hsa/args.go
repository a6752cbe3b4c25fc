package hsa

import (
	"fmt"
	"math"
	"reflect"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/plural"
)

// A Local is the argument for one of OpenCL's __local pointers. Its value is the
// number of bytes of LDS that the pointer points to in each workgroup. These blocks
// follow the kernel's static LDS and that of [Grid.WithLDS], and each is aligned for
// its type.
type Local int

// Calling a method on an argument, or passing one to fmt, would move every
// caller's arguments to the heap. So errors speak only of their types.

// checkArg checks an argument's type and, for a buffer, that the kernel can reach it.
func (k *Kernel) checkArg(i int, arg any) error {
	p := &k.work.Args.Params[i]
	if _, isLocal := arg.(Local); isLocal || p.Local {
		if err := checkLocalType(reflect.TypeOf(arg), p); err != nil {
			return err
		}
		return checkLocalSize(kernarg.LocalSize(arg))
	}
	if raw, ok := arg.([]byte); ok && !p.Buffer {
		if len(raw) != int(p.Size) {
			return invalid("the kernel takes %s, and the slice has %d", plural.Of(p.Size, "byte"), len(raw))
		}
		return nil
	}
	if arg == nil && p.Buffer {
		return nil
	}
	t := reflect.TypeOf(arg)
	if !p.Remembers(arg) {
		if err := checkType(t, p); err != nil {
			return err
		}
		if err := k.checkSignature(i, t); err != nil {
			return err
		}
		p.Remember(arg)
	}
	if t.Kind() != reflect.Pointer {
		return nil
	}
	return k.dev.checkBufferArg(kernarg.ViewOf(arg))
}

// checkField is checkArg for a field of a struct, whose type is known to suit.
func (k *Kernel) checkField(i int, args *kernarg.Values) error {
	if k.work.Args.Params[i].Local {
		return checkLocalSize(args.LocalSize(i))
	}
	view := args.View(i)
	if view == nil {
		return nil
	}
	return k.dev.checkBufferArg(view)
}

func checkLocalType(t reflect.Type, p *kernarg.Param) error {
	switch {
	case t != reflect.TypeFor[Local]():
		return invalid("the kernel takes a __local pointer, not %v; pass hsa.Local(bytes)", t)
	case !p.Local:
		return invalid("the kernel takes no __local pointer here, so not hsa.Local; for HIP's extern __shared__, use Grid.WithLDS")
	}
	return nil
}

func checkLocalSize(size uint64) error {
	if size > math.MaxUint32 {
		return invalid("%d bytes for a __local pointer are negative or far beyond the device's limit", int(size))
	}
	return nil
}

// checkPacked checks the size of a block that holds all the kernel's arguments.
func (k *Kernel) checkPacked(size int) error {
	info := k.work.Info
	least := int(info.ExplicitSize)
	padded := (least + int(info.KernargAlign) - 1) &^ (int(info.KernargAlign) - 1)
	switch {
	case k.work.Args.HasLocals():
		return invalid("launch %v: the kernel takes __local pointers, which a packed block cannot hold; pass its arguments one by one", k)
	case size < least || size > padded:
		return invalid("launch %v: the kernel's arguments take %s, and the packed block has %d; Kernel.Info gives their offsets", k, plural.Of(least, "byte"), size)
	}
	return nil
}

var errNilBufferArg = invalid("%v; for a null pointer, pass an untyped nil", errNilBuffer)

func (d *Device) checkBufferArg(view *mem.View) error {
	if view == nil || view.Alloc == nil {
		return errNilBufferArg
	}
	a := view.Alloc
	switch {
	case a.Freed():
		return work.ErrBufferFreed
	case a.Admits(mem.Guest{GPU: d.work.Memory(), Invited: true}):
		return nil
	}
	return d.pinned(a, func() error { return d.reach(work.InPassing, a) })
}

func checkType(t reflect.Type, p *kernarg.Param) error {
	if !p.Buffer {
		return checkValue(t, p.Size)
	}
	// The compiler flattens a struct that holds one pointer and nothing else.
	isFlattened := t.Kind() == reflect.Struct && checkValue(t, p.Size) == nil
	if t == reflect.TypeFor[Address]() || isBuffer(t) || isFlattened {
		return nil
	}
	return invalid("the kernel takes a buffer, not %v; pass a *hsa.Buffer, an hsa.Address or nil", t)
}

func isBuffer(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		return false
	}
	t = t.Elem()
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type == reflect.TypeFor[mem.View]()
}

func checkValue(t reflect.Type, size uint32) error {
	switch {
	case t == nil:
		return invalid("the kernel takes a value of %s, not nil", plural.Of(size, "byte"))
	case isBuffer(t):
		return invalid("the kernel takes a value of %s, not a buffer", plural.Of(size, "byte"))
	case holdsPointers(t):
		return invalid("the kernel takes a value of %s, and %v has Go pointers; use hsa.Address for a pointer to GPU memory", plural.Of(size, "byte"), t)
	case t.Size() == uintptr(size):
		return nil
	case size == 4 && t.Kind() == reflect.Int:
		return invalid("the kernel takes 4 bytes, and Go's int has 8; convert it to int32, or to float32 if the kernel takes a float")
	case size == 4 && t.Kind() == reflect.Float64:
		return invalid("the kernel takes 4 bytes, and float64 has 8; convert it to float32")
	}
	return invalid("the kernel takes %s, and %v has %d", plural.Of(size, "byte"), t, t.Size())
}

func (k *Kernel) argError(i int, err error) error {
	if name := k.work.Info.Args[i].Name; name != "" {
		return fmt.Errorf("launch %v: argument %d (%s, counted from 0): %w", k, i, name, err)
	}
	return fmt.Errorf("launch %v: argument %d (counted from 0): %w", k, i, err)
}

func (k *Kernel) countError(got int) error {
	var kinds []string
	for i := range k.work.Args.Params {
		switch p := &k.work.Args.Params[i]; {
		case p.Buffer:
			kinds = append(kinds, "buffer")
		case p.Local:
			kinds = append(kinds, "local")
		default:
			kinds = append(kinds, fmt.Sprintf("%d-byte-value", p.Size))
		}
	}
	return invalid("launch %v: the kernel takes %s, not %d: %v", k, plural.Of(len(kinds), "argument"), got, kinds)
}
