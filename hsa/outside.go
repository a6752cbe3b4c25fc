package hsa

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/kfd"
)

// Wrap returns a buffer over memory that was allocated through [Device.KFD], and
// maps the memory to the device. The buffer has as many elements as fit.
//
// The caller still owns m, and [Buffer.Free] does not free it. Free m only when no
// queued work uses it. From then on, a launch or a copy with the buffer returns
// [ErrClosed], and the buffer can only be freed.
func Wrap[T any](d *Device, m *kfd.Memory) (*Buffer[T], error) {
	if d.isNil() {
		return nil, errNilDevice
	}
	if m == nil || m.GPU() == nil || m.GPU().Process() != d.rt.process {
		return nil, invalid("the memory is nil, or not from this runtime; allocate it through Device.KFD")
	}
	b, err := adopt[T](d, mem.Wrapped(m))
	if errors.Is(err, ErrNoPeerAccess) {
		return nil, fmt.Errorf("%v cannot reach the memory of %v: %w", d, m.GPU().Info(), err)
	}
	return b, err
}

// Pin returns a buffer over the caller's own pages, which kernels and copies then
// reach over the bus, like hipHostRegister. mapped must be writable memory from mmap
// or from C, and not from Go's heap. Its length must be a multiple of T's size, and
// it must be aligned for T.
//
// The GPU sees the pages at [Buffer.Addr], not at the CPU's address. The caller
// still owns the pages, and may unmap them once the buffer is freed and no queued
// work uses it. Work that touches pages that have been unmapped faults, or reaches
// whatever is mapped there next. See [kfd.GPU.Pin].
func Pin[T any](d *Device, mapped []byte) (*Buffer[T], error) {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(mapped)))
	if err := checkFit[T](uint64(start), len(mapped)); err != nil {
		return nil, err
	}
	if len(mapped) == 0 {
		return AllocHost[T](d, 0)
	}
	b, err := adopt[T](d, mem.Pinned(mapped))
	if err != nil {
		return nil, err
	}
	b.view = b.own.Whole().Slice(int(start%uintptr(os.Getpagesize())), len(mapped))
	return b, nil
}

// AllocExportable is like [Alloc], but the buffer can be shared with
// [Buffer.Export]. The buffer has zeroed pages of its own, so that an export leaks
// no other data. That makes the call slow. n must be positive.
func AllocExportable[T any](d *Device, n int) (*Buffer[T], error) {
	size, err := bufferSize[T](n)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, invalid("an exportable buffer needs at least one element")
	}
	b, err := adopt[T](d, mem.Exportable(size))
	if err != nil {
		return nil, err
	}
	if err := d.clear(&b.own); err != nil {
		d.rt.work.Unpin(&b.own)
		return nil, err
	}
	b.view.Size = size
	return b, nil
}

func (d *Device) clear(a *mem.Allocation) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	return d.work.Clear(work.InPassing, a.Whole(), "clearing an exportable buffer")
}

// Export returns a dma-buf, a file descriptor through which another process, GPU or
// API can use the buffer. b must be a whole buffer from [AllocExportable] or
// [Import]. The caller closes the file. The memory lasts as long as the file or any
// import of it does, even after Free.
//
// Nothing orders the exporter's work with the importer's. Call Sync on the stream
// that writes, and then tell the reader.
func (b *Buffer[T]) Export() (file *os.File, err error) {
	a := b.asView().Alloc
	if a == nil {
		return nil, errNilBuffer
	}
	if a != &b.own || !a.Exportable() {
		return nil, invalid("only a whole buffer from AllocExportable or Import can be exported, since the pages of any other may hold more than it")
	}
	d := deviceOf(work.SystemOf(a).OwnerOf(a.GPU()))
	if err := d.enterEvenIfStopped(); err != nil {
		return nil, err
	}
	defer d.leave()
	err = d.pinned(a, func() error {
		file, err = a.Memory().Export()
		return err
	})
	return file, err
}

// Import returns a buffer over a whole dma-buf, which is a file descriptor for an
// AMD GPU's memory, such as [Buffer.Export] returns. The buffer has as many elements
// as fit. A dma-buf is made of whole pages, so that may be more than the exporter
// allocated. To import another GPU's memory, [Device.CanAccess] must be true for
// that GPU.
//
// The caller still owns the file, and may close it at once. Freeing the buffer
// releases only this import.
func Import[T any](d *Device, file *os.File) (*Buffer[T], error) {
	return adopt[T](d, mem.Imported(file))
}

// adopt returns a buffer with the whole elements of some memory from outside.
func adopt[T any](d *Device, source mem.Source) (*Buffer[T], error) {
	elem, err := elementSize[T]()
	if err != nil {
		return nil, err
	}
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.leave()
	b := new(Buffer[T])
	b.view, err = d.work.Adopt(&b.own, source)
	if errors.Is(err, kfd.ErrUnsuitable) {
		return nil, unsuitableError{err}
	}
	if err != nil {
		return nil, err
	}
	b.view.Size -= b.view.Size % elem
	return b, nil
}

// unsuitableError makes an error of package kfd an [ErrInvalid] too.
type unsuitableError struct{ error }

func (e unsuitableError) Unwrap() error      { return e.error }
func (unsuitableError) Is(target error) bool { return target == ErrInvalid }
