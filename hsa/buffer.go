package hsa

import (
	"math"
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/kfd"
)

// An Address is a location in GPU memory. A launch accepts one wherever it accepts a
// buffer. In a struct or a table for the GPU, use one where C has a pointer. An
// Address does not keep its buffer from being freed.
type Address uint64

// A Buffer is memory that kernels can use, seen as elements of T, which must hold no
// Go pointers. The content of a newly allocated buffer is undefined.
//
// The runtime owns the memory until [Buffer.Free] or [Runtime.Close]. The zero value
// is not usable. The methods are safe for concurrent use, but work on different
// streams is not ordered merely because it uses the same buffer.
type Buffer[T any] struct {
	view mem.View // first, for Launch
	_    [0]*T    // second, so that a check can find T
	own  mem.Allocation
}

// Alloc returns a buffer of n elements of device memory, as hipMalloc does. Small
// and recently freed buffers come from a pool, with no system call. n may be 0.
func Alloc[T any](d *Device, n int) (*Buffer[T], error) { return alloc[T](d, n, kfd.Device) }

// AllocHost returns n elements of pinned host memory, which the CPU reaches by
// [Buffer.Data] and every device reaches over the bus, uncached. Both sides may
// use it at the same time, with atomics where the bus carries them.
func AllocHost[T any](d *Device, n int) (*Buffer[T], error) { return alloc[T](d, n, kfd.Host) }

// AllocHostCacheable is [AllocHost] with the flags of hipHostMalloc. gfx12, gfx950
// and the MI300A cache such memory, so a kernel that reads it again and again crosses
// the bus only once. On other GPUs the two functions give the same.
//
// A kernel that takes the buffer as an argument sees what the CPU wrote before its
// launch, and the CPU sees a kernel's writes once it has waited for it. A kernel that
// has only an [Address] in the buffer may instead see what an earlier kernel cached.
// Its accesses must then be volatile, or atomics at system scope, as they must for data
// that the CPU shares with a running kernel.
func AllocHostCacheable[T any](d *Device, n int) (*Buffer[T], error) {
	return alloc[T](d, n, kfd.HostCoherent)
}

// AllocFineGrained returns n elements of device memory that running kernels on
// several GPUs can share. In ordinary device memory, one GPU is sure to see
// another's writes only after the writing kernel has ended.
func AllocFineGrained[T any](d *Device, n int) (*Buffer[T], error) {
	return alloc[T](d, n, kfd.DeviceFineGrained)
}

// bufferSize returns the bytes of n elements.
func bufferSize[T any](n int) (int, error) {
	elem, err := elementSize[T]()
	overflow, bytes := bits.Mul64(uint64(n), uint64(elem))
	switch {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, invalid("a buffer of %d elements: the number cannot be negative", n)
	case overflow != 0 || bytes > math.MaxInt:
		return 0, invalid("a buffer of %d elements of %d bytes: its size overflows", n, elem)
	}
	return int(bytes), nil
}

func alloc[T any](d *Device, n int, kind kfd.MemoryKind) (*Buffer[T], error) {
	size, err := bufferSize[T](n)
	if err != nil {
		return nil, err
	}
	if err := d.enter(); err != nil {
		return nil, err
	}
	b := new(Buffer[T])
	b.view, err = d.work.Alloc(&b.own, mem.Request{Size: size, Kind: kind, Role: mem.Buffer})
	d.leave()
	if err != nil {
		return nil, err
	}
	return b, nil
}

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

func elementSize[T any]() (int, error) {
	switch any((*T)(nil)).(type) {
	case *byte, *float32, *float64, *int32, *uint32: // the usual ones need no reflection
		return sizeOf[T](), nil
	}
	return checkedSize(reflect.TypeFor[T]())
}

func checkedSize(t reflect.Type) (int, error) {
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
func (b *Buffer[T]) asView() mem.View {
	if b == nil {
		return mem.View{}
	}
	return b.view
}

// Len returns the number of elements.
func (b *Buffer[T]) Len() int { return b.asView().Size / max(1, sizeOf[T]()) }

// Addr returns the address of the first element. For a buffer that was allocated
// empty it is 0.
func (b *Buffer[T]) Addr() Address { return Address(b.asView().Addr) }

// Data returns the elements of a buffer that the CPU maps, such as one from
// [AllocHost], [AllocHostCacheable] or [Pin]. It returns nil for any other buffer, for
// a module's variable, and for a freed buffer. The slice is not Go's memory: using it
// after Free, or after the runtime's Close, corrupts data or crashes.
func (b *Buffer[T]) Data() []T {
	a := b.asView().Alloc
	switch {
	case a == nil || a.Freed() || !work.SystemOf(a).Running():
		return nil
	case b.Len() == 0 && a.Host():
		return []T{}
	}
	bytes := b.view.Mapped()
	if len(bytes) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&bytes[0])), b.Len())
}

// View returns a buffer's memory as elements of another type. The view shares b's
// memory and is valid until that is freed. It cannot be freed itself. b's size in
// bytes must be a multiple of T's, and its address must be aligned for T.
func View[T, From any](b *Buffer[From]) (*Buffer[T], error) {
	v := b.asView()
	switch {
	case v.Alloc == nil:
		return nil, errNilBuffer
	case v.Alloc.Freed():
		return nil, work.ErrBufferFreed
	}
	if err := checkFit[T](v.Addr, v.Size); err != nil {
		return nil, err
	}
	return &Buffer[T]{view: v}, nil
}

// checkFit checks that some memory can be seen as elements of T.
func checkFit[T any](addr uint64, size int) error {
	elem, err := elementSize[T]()
	t := reflect.TypeFor[T]()
	switch {
	case err != nil:
		return err
	case size%elem != 0:
		return invalid("%d bytes are no whole number of %v, which has %d; slice off the rest", size, t, elem)
	case size > 0 && addr%uint64(t.Align()) != 0:
		return invalid("the address %#x is misaligned for %v, which needs a multiple of %d", addr, t, t.Align())
	}
	return nil
}

// Slice returns a buffer of the elements from low to high-1. The slice shares b's
// memory and is valid until that is freed. It cannot be freed itself.
func (b *Buffer[T]) Slice(low, high int) (*Buffer[T], error) {
	a := b.asView().Alloc
	switch {
	case a == nil:
		return nil, errNilBuffer
	case a.Freed():
		return nil, work.ErrBufferFreed
	case low < 0 || high < low || high > b.Len():
		return nil, invalid("slice [%d:%d] of a buffer of %d elements", low, high, b.Len())
	}
	return &Buffer[T]{view: b.view.Slice(low*sizeOf[T](), (high-low)*sizeOf[T]())}, nil
}

// Free releases the buffer, without waiting. Work already queued may still use it:
// the memory goes when that work is done. A slice, a view or a module's variable
// cannot be freed. A second call returns [ErrClosed].
func (b *Buffer[T]) Free() error {
	a := b.asView().Alloc
	if a == nil {
		return errNilBuffer
	}
	if a != &b.own {
		return invalid("only a whole buffer can be freed, not a slice of one, a view or a module's variable")
	}
	system := work.SystemOf(a)
	if err := system.Enter(); err != nil {
		return err
	}
	first := system.Free(a)
	system.Leave()
	if !first {
		return work.ErrBufferFreed
	}
	return nil
}

// Share lets another device use the whole buffer in kernels, uploads, downloads and
// fills. If the buffer is in device memory that the other device cannot reach (see
// [Device.CanAccess]), the error is [ErrNoPeerAccess]. A buffer in host memory needs
// no call, since it is shared on first use.
func (b *Buffer[T]) Share(with *Device) error {
	if err := with.enter(); err != nil {
		return err
	}
	defer with.leave()
	a := b.asView().Alloc
	return with.pinned(a, func() error { return with.invite(work.InPassing, a) })
}
