package hsa

import (
	"context"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/pitched"
	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/internal/rawmem"
)

// Upload queues a copy of data, which must have the buffer's length, into the
// buffer. data may be changed as soon as Upload returns. If it fails half-way,
// the error is a [*PartialError].
func (b *Buffer[T]) Upload(s *Stream, data []T) error {
	dst := b.asView()
	return s.using(dst, func() error {
		if len(data) != b.Len() {
			return lengthError("upload", len(data), b.Len())
		}
		return s.upload(work.Whole(dst), pitched.Contiguous(rawmem.Bytes(data)))
	})
}

// Download waits for the stream's work and copies the buffer into data, which
// must have its length. It never touches data after it returns.
func (b *Buffer[T]) Download(ctx context.Context, s *Stream, data []T) error {
	src := b.asView()
	return s.using(src, func() error {
		if len(data) != b.Len() {
			return lengthError("download", b.Len(), len(data))
		}
		return s.download(ctx, pitched.Contiguous(rawmem.Bytes(data)), work.Whole(src))
	})
}

// CopyFrom queues a copy from src to b. The two must have the same length and must
// not overlap. Each may be in host memory or on any device. A copy between devices
// that cannot reach each other passes through host memory. If it fails half-way, the
// error is a [*PartialError].
func (b *Buffer[T]) CopyFrom(s *Stream, src *Buffer[T]) error {
	to, from := b.asView(), src.asView()
	return s.usingBoth(to, from, func() error {
		if to.Size != from.Size {
			return lengthError("copy", src.Len(), b.Len())
		}
		return s.copy(work.Whole(to), work.Whole(from))
	})
}

// Fill queues the setting of every element to value. If it fails half-way, the
// error is a [*PartialError].
func (b *Buffer[T]) Fill(s *Stream, value T) error {
	dst := b.asView()
	return s.using(dst, func() error { return s.fill(work.Whole(dst), rawmem.Bytes([]T{value})) })
}

func (s *Stream) upload(dst work.Region, data pitched.Bytes) error {
	if err := s.dev.reach(work.InPassing, dst.Alloc); err != nil {
		return err
	}
	queued, err := s.work.Upload(work.InPassing, dst, data)
	return partial(queued, dst.Size(), "bytes", err)
}

func (s *Stream) download(ctx context.Context, data pitched.Bytes, src work.Region) error {
	limit := work.Until(ctx)
	if err := s.dev.reach(limit, src.Alloc); err != nil {
		return err
	}
	return s.work.Download(limit, data, src)
}

func (s *Stream) copy(dst, src work.Region) error {
	if dst.Overlaps(src) {
		return invalid("the source and the destination of a copy overlap: copy through a third buffer")
	}
	queued, err := s.work.Copy(dst, src)
	return partial(queued, dst.Size(), "bytes", err)
}

func (s *Stream) fill(dst work.Region, element []byte) error {
	if err := s.dev.reach(work.InPassing, dst.Alloc); err != nil {
		return err
	}
	queued, err := s.work.Fill(work.InPassing, dst, element)
	return partial(queued, dst.Size(), "bytes", err)
}

func lengthError(what string, from, to int) error {
	return invalid("%s of %d elements into %d: the lengths must be equal, so slice the longer side", what, from, to)
}

// using runs an operation of the stream on a buffer.
func (s *Stream) using(v mem.View, operation func() error) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	return s.dev.pinned(v.Alloc, operation)
}

func (s *Stream) usingBoth(first, second mem.View, operation func() error) error {
	return s.using(first, func() error { return s.dev.pinned(second.Alloc, operation) })
}
