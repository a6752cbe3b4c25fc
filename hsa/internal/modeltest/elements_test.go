package modeltest

import (
	"context"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/rawmem"
)

type memoryKind int

const (
	deviceMemory memoryKind = iota
	hostMemory
	fineGrainedMemory
	// cacheableMemory is hostMemory to all but its allocation. No running kernel shares it.
	cacheableMemory
)

func (k memoryKind) String() string {
	return [...]string{"Alloc", "AllocHost", "AllocFineGrained", "AllocHostCacheable"}[k]
}

// An element is a type that buffers hold.
type element struct {
	size  int
	alloc func(k memoryKind, d *hsa.Device, n int) (handle, error)
}

var (
	word = elementOf[uint32]()
	// Fill has a kernel for sizes that divide 16, and another way for the rest.
	elements = []*element{
		word, word, word, word, elementOf[byte](), elementOf[uint16](), elementOf[[3]byte](), elementOf[uint64](),
		elementOf[[3]uint32](), elementOf[[4]uint32](), elementOf[[5]uint64](),
	}
)

func elementOf[T any]() *element {
	allocators := [...]func(*hsa.Device, int) (*hsa.Buffer[T], error){hsa.Alloc[T], hsa.AllocHost[T], hsa.AllocFineGrained[T], hsa.AllocHostCacheable[T]}
	return &element{
		size: len(rawmem.Bytes(make([]T, 1))),
		alloc: func(k memoryKind, d *hsa.Device, n int) (handle, error) {
			b, err := allocators[k](d, n)
			return typed[T]{b}, err
		},
	}
}

// A handle is an hsa.Buffer of any element, with bytes for its data.
type handle interface {
	Len() int
	Addr() hsa.Address
	Share(*hsa.Device) error
	Free() error

	argument() any
	data() []byte
	slice(low, high int) (handle, error)
	asBytes() (handle, error)
	upload(*hsa.Stream, []byte) error
	download(context.Context, *hsa.Stream) ([]byte, error)
	copyFrom(*hsa.Stream, handle) error
	fill(*hsa.Stream, []byte) error

	uploadPitched(s *hsa.Stream, dst layout, data []byte, src layout) error
	downloadPitched(ctx context.Context, s *hsa.Stream, src layout, data []byte, dst layout) error
	copyPitchedFrom(s *hsa.Stream, dst layout, from handle, src layout) error
	fillPitched(s *hsa.Stream, dst layout, pattern []byte) error
}

type typed[T any] struct{ *hsa.Buffer[T] }

func (b typed[T]) argument() any { return b.Buffer }

func (b typed[T]) data() []byte { return rawmem.Bytes(b.Data()) }

func (b typed[T]) slice(low, high int) (handle, error) {
	part, err := b.Slice(low, high)
	return typed[T]{part}, err
}

func (b typed[T]) asBytes() (handle, error) {
	bytes, err := hsa.View[byte](b.Buffer)
	return typed[byte]{bytes}, err
}

func valuesOf[T any](data []byte) []T {
	values := make([]T, len(data)/len(rawmem.Bytes(make([]T, 1))))
	copy(rawmem.Bytes(values), data)
	return values
}

// upload overwrites its slice afterwards, as a caller may.
func (b typed[T]) upload(s *hsa.Stream, data []byte) error {
	values := valuesOf[T](data)
	defer clear(values)
	return b.Upload(s, values)
}

// download overwrites its slice after a failure, so that the race detector
// notices if the runtime still writes there.
func (b typed[T]) download(ctx context.Context, s *hsa.Stream) ([]byte, error) {
	values := make([]T, b.Len())
	err := b.Download(ctx, s, values)
	if err != nil {
		clear(values)
	}
	return rawmem.Bytes(values), err
}

func (b typed[T]) copyFrom(s *hsa.Stream, from handle) error {
	return b.CopyFrom(s, from.(typed[T]).Buffer)
}

func (b typed[T]) fill(s *hsa.Stream, pattern []byte) error {
	value := make([]T, 1)
	copy(rawmem.Bytes(value), pattern)
	return b.Fill(s, value[0])
}

func (b typed[T]) uploadPitched(s *hsa.Stream, dst layout, data []byte, src layout) error {
	values := valuesOf[T](data)
	defer clear(values)
	return b.UploadPitched(s, dst.pitch(), values, src.pitch(), dst.extent())
}

func (b typed[T]) downloadPitched(ctx context.Context, s *hsa.Stream, src layout, data []byte, dst layout) error {
	values := valuesOf[T](data)
	err := b.DownloadPitched(ctx, s, src.pitch(), values, dst.pitch(), src.extent())
	copy(data, rawmem.Bytes(values))
	return err
}

func (b typed[T]) copyPitchedFrom(s *hsa.Stream, dst layout, from handle, src layout) error {
	return b.CopyPitchedFrom(s, dst.pitch(), from.(typed[T]).Buffer, src.pitch(), dst.extent())
}

func (b typed[T]) fillPitched(s *hsa.Stream, dst layout, pattern []byte) error {
	return b.FillPitched(s, dst.pitch(), valuesOf[T](pattern)[0], dst.extent())
}
