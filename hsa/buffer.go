package hsa

import (
	"context"
	"math"
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

// An Address is a location in GPU memory. A kernel takes one wherever it takes
// a buffer, and a struct or a table holds one where C has a pointer. It does
// not keep its buffer from being freed.
type Address uint64

// A Buffer is memory that kernels can use, seen as elements of T, which must
// hold no Go pointers. It starts out holding garbage.
type Buffer[T any] struct {
	view view // first, for Launch
	own  allocation
}

// A view is a buffer without its type.
type view struct {
	alloc *allocation
	addr  uint64
	size  int // bytes
}

// Alloc returns n elements of device memory. Small and recently freed buffers
// come from a pool, with no system call.
func Alloc[T any](d *Device, n int) (*Buffer[T], error) { return alloc[T](d, n, kfd.Device) }

// AllocHost returns n elements of pinned host memory, which the CPU reaches by
// [Buffer.Data] and every device reaches over the bus, uncached. Both sides may
// use it at the same time, with atomics where the bus carries them.
func AllocHost[T any](d *Device, n int) (*Buffer[T], error) { return alloc[T](d, n, kfd.Host) }

// AllocFineGrained returns n elements of device memory that running kernels on
// several GPUs can share. Ordinary device memory is coherent only between kernels.
func AllocFineGrained[T any](d *Device, n int) (*Buffer[T], error) {
	return alloc[T](d, n, kfd.DeviceFineGrained)
}

func alloc[T any](d *Device, n int, kind kfd.MemoryKind) (*Buffer[T], error) {
	elem, err := elementSize[T]()
	overflow, bytes := bits.Mul64(uint64(n), uint64(elem))
	switch {
	case err != nil:
		return nil, err
	case n <= 0:
		return nil, invalid("a buffer of %d elements: the number must be positive", n)
	case overflow != 0 || bytes > math.MaxInt:
		return nil, invalid("a buffer of %d elements of %d bytes: its size overflows", n, elem)
	}
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.rt.leave()
	size, pool := int(bytes), &d.pools[kind]
	block, err := d.obtain(func() (*block, error) {
		if d.rt.guard {
			return pool.getOwn(size, asBuffer)
		}
		return pool.get(size, asBuffer)
	})
	if err != nil {
		return nil, err
	}
	b := new(Buffer[T])
	b.own.init(d, block)
	b.view = view{&b.own, block.addr, size}
	return b, nil
}

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

func elementSize[T any]() (int, error) {
	t := reflect.TypeFor[T]()
	if t.Kind() <= reflect.Complex128 {
		return sizeOf[T](), nil
	}
	if holdsPointers(t) {
		return 0, invalid("a GPU cannot hold %v, which has Go pointers; use hsa.Address for a pointer to GPU memory", t)
	}
	if t.Size() == 0 {
		return 0, invalid("a buffer cannot hold %v, which has no size", t)
	}
	return int(t.Size()), nil
}

func holdsPointers(t reflect.Type) bool {
	switch k := t.Kind(); k {
	case reflect.Array:
		return holdsPointers(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if holdsPointers(t.Field(i).Type) {
				return true
			}
		}
		return false
	default:
		return k > reflect.Complex128
	}
}

var errNilBuffer = invalid("the buffer is nil or was not made by an Alloc function")

// asView returns the zero view for a buffer that was never allocated.
func (b *Buffer[T]) asView() view {
	if b == nil {
		return view{}
	}
	return b.view
}

// Len returns the number of elements.
func (b *Buffer[T]) Len() int { return b.asView().size / max(1, sizeOf[T]()) }

// Addr returns the address of the first element.
func (b *Buffer[T]) Addr() Address { return Address(b.asView().addr) }

// Data returns the elements of a buffer from [AllocHost], and nil for any other
// or once it is freed. The slice is not Go's memory: using it after Free, or
// after the runtime's Close, corrupts data or crashes.
func (b *Buffer[T]) Data() []T {
	a := b.asView().alloc
	if a == nil || !a.host || a.freed() || a.dev.rt.state.Load() != running {
		return nil
	}
	return rawmem.Slice[T](uintptr(b.view.addr), b.Len())
}

// Slice returns elements low to high-1, which share b's memory and its life.
func (b *Buffer[T]) Slice(low, high int) (*Buffer[T], error) {
	switch a := b.asView().alloc; {
	case a == nil:
		return nil, errNilBuffer
	case a.freed():
		return nil, errBufferFreed
	case low < 0 || high < low || high > b.Len():
		return nil, invalid("slice [%d:%d] of a buffer of %d elements", low, high, b.Len())
	}
	return &Buffer[T]{view: b.view.slice(low*sizeOf[T](), (high-low)*sizeOf[T]())}, nil
}

// slice returns at most size bytes from an offset.
func (v view) slice(offset, size int) view {
	return view{v.alloc, v.addr + uint64(offset), min(size, v.size-offset)}
}

// Free releases the buffer, without waiting. Work already queued may still use
// it: the memory goes when that work is done.
func (b *Buffer[T]) Free() error {
	a := b.asView().alloc
	if a == nil {
		return errNilBuffer
	}
	if a != &b.own {
		return invalid("only a buffer from an Alloc function can be freed, not a slice of one or a module's variable")
	}
	if err := a.dev.rt.enter(); err != nil {
		return err
	}
	defer a.dev.rt.leave()
	return a.free(errBufferFreed)
}

// Share lets kernels on another device use the whole buffer. For device memory
// that takes [Device.CanAccess]; otherwise the error is [ErrNoPeerAccess]. Host
// memory shares itself when it is a kernel's argument.
func (b *Buffer[T]) Share(with *Device) error {
	v := b.asView()
	if err := with.enter(); err != nil {
		return err
	}
	defer with.rt.leave()
	return v.pinned(with.rt, func() error { return v.alloc.admit(with, true) })
}

// Upload queues a copy of data, which must have the buffer's length, into the
// buffer. data may be changed as soon as Upload returns.
func (b *Buffer[T]) Upload(s *Stream, data []T) error {
	v := b.asView()
	return s.using(v, func() error {
		if len(data) != b.Len() {
			return lengthError("upload", len(data), b.Len())
		}
		return s.upload(v, rawmem.Bytes(data))
	})
}

// Download waits for the stream's work and copies the buffer into data, which
// must have its length. It never touches data after it returns.
func (b *Buffer[T]) Download(ctx context.Context, s *Stream, data []T) error {
	v := b.asView()
	return s.using(v, func() error {
		if len(data) != b.Len() {
			return lengthError("download", b.Len(), len(data))
		}
		return s.download(ctx, rawmem.Bytes(data), v)
	})
}

// CopyFrom queues a copy of src, which must have b's length and not overlap it.
// Either may be host memory or on any device. A copy between devices that
// cannot reach each other passes through host memory.
func (b *Buffer[T]) CopyFrom(s *Stream, src *Buffer[T]) error {
	to, from := b.asView(), src.asView()
	return s.using(to, func() error {
		return from.pinned(s.dev.rt, func() error {
			if to.size != from.size {
				return lengthError("copy", src.Len(), b.Len())
			}
			return s.copyBuffers(to, from)
		})
	})
}

// Fill queues the setting of every element to value.
func (b *Buffer[T]) Fill(s *Stream, value T) error {
	v := b.asView()
	return s.using(v, func() error { return s.fill(v, rawmem.Bytes([]T{value})) })
}

func lengthError(what string, from, to int) error {
	return invalid("%s of %d elements into %d: the lengths must be equal, so slice the longer side", what, from, to)
}

// using runs an operation of the stream on a buffer.
func (s *Stream) using(v view, operation func() error) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.dev.rt.leave()
	return v.pinned(s.dev.rt, operation)
}

// pinned keeps a concurrent Free from taking effect during the operation.
func (v view) pinned(rt *Runtime, operation func() error) error {
	switch {
	case v.alloc == nil:
		return errNilBuffer
	case v.alloc.dev.rt != rt:
		return invalid("the buffer belongs to another runtime")
	case !v.alloc.pin():
		return errBufferFreed
	}
	err := operation()
	if freeErr := v.alloc.unpin(); err == nil {
		err = freeErr
	}
	return err
}
