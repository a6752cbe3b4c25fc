package hsa

import (
	"context"
	"errors"
	"sync"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

// Go's memory reaches a GPU only through pinned chunks. Several are in flight,
// so that the CPU fills one while the GPU empties another.
const (
	chunkSize     = maxSmall
	stagingWindow = 4 * chunkSize
)

// staging holds the chunks that a stream's queued copies use, oldest first.
type staging struct {
	mu     sync.Mutex // guards the rest
	chunks []chunk
	bytes  int
}

type chunk struct {
	view
	done *fence
}

func (c chunk) bytes() []byte { return rawmem.Slice[byte](uintptr(c.addr), c.size) }

// newChunk returns host memory for the runtime's own use.
func (d *Device) newChunk(size int) (chunk, error) {
	b, err := d.obtain(func() (*block, error) { return d.pools[kfd.Host].get(size, asStaging) })
	if err != nil {
		return chunk{}, err
	}
	a := new(allocation)
	a.init(d, b)
	return chunk{view: view{a, b.addr, size}}, nil
}

// stage queues a copy to or from the chunk, and sets its fence. On failure the
// chunk is gone.
func (s *Stream) stage(ctx context.Context, c *chunk, dst, src view) error {
	err := s.copy(ctx, dst, src)
	if err == nil {
		c.done, err = s.tail(ctx)
	}
	if err != nil {
		return errors.Join(err, c.alloc.free(nil))
	}
	return nil
}

func (st *staging) add(c chunk) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.chunks, st.bytes = append(st.chunks, c), st.bytes+c.size
}

// reclaim frees the chunks whose copies are done. If the rest fill the window,
// it returns the fence of the oldest.
func (st *staging) reclaim() *fence {
	st.mu.Lock()
	defer st.mu.Unlock()
	for len(st.chunks) > 0 && st.chunks[0].done.finished() {
		st.chunks[0].alloc.block.put()
		st.bytes -= st.chunks[0].size
		st.chunks[0], st.chunks = chunk{}, st.chunks[1:]
	}
	if st.bytes < stagingWindow {
		return nil
	}
	return st.chunks[0].done
}

// abandon leaves the chunks for the device to free.
func (st *staging) abandon(d *Device) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, c := range st.chunks {
		d.chores.add(c.alloc.block.put, c.done)
	}
	st.chunks, st.bytes = nil, 0
}

// nextChunk waits for room in the stream's window.
func (s *Stream) nextChunk(size int) (chunk, error) {
	for f := s.staging.reclaim(); f != nil; f = s.staging.reclaim() {
		if err := f.wait(inPassing, "waiting for a staging buffer"); err != nil {
			return chunk{}, err
		}
	}
	return s.dev.newChunk(size)
}

// reach checks that the stream can work on a buffer directly.
func (s *Stream) reach(v view) error {
	if v.alloc.dev == s.dev {
		return nil
	}
	return v.alloc.admitKernels(s.dev)
}

func (s *Stream) upload(dst view, data []byte) error {
	if err := s.reach(dst); err != nil {
		return err
	}
	for at := 0; at < dst.size; at += chunkSize {
		piece := dst.slice(at, chunkSize)
		c, err := s.nextChunk(piece.size)
		if err != nil {
			return err
		}
		copy(c.bytes(), data[at:])
		if err := s.uploadChunk(piece, c); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) uploadChunk(dst view, c chunk) error {
	err := s.stage(inPassing, &c, dst, c.view)
	if err == nil {
		s.staging.add(c)
	}
	return err
}

func (s *Stream) download(ctx context.Context, data []byte, src view) error {
	if err := s.reach(src); err != nil {
		return err
	}
	// Waiting here, not in the SDMA queue, leaves that free for other streams.
	if err := s.sync(ctx, "waiting for the stream's work"); err != nil {
		return err
	}
	var window staging
	defer window.abandon(s.dev)
	for queued := 0; len(data) > 0; {
		for ; queued < src.size && window.bytes < stagingWindow; queued += chunkSize {
			piece := src.slice(queued, chunkSize)
			c, err := s.dev.newChunk(piece.size)
			if err == nil {
				err = s.stage(ctx, &c, c.view, piece)
			}
			if err != nil {
				return err
			}
			window.add(c)
		}
		c := window.chunks[0]
		if err := c.done.wait(ctx, "waiting for a download"); err != nil {
			return err
		}
		data = data[copy(data, c.bytes()):]
		c.alloc.block.put()
		window.chunks, window.bytes = window.chunks[1:], window.bytes-c.size
	}
	return nil
}

// copyThroughHost has each buffer's own device copy its half.
func (s *Stream) copyThroughHost(dst, src view) error {
	reader, err := src.alloc.dev.ownStream()
	if err != nil {
		return err
	}
	writer, err := dst.alloc.dev.ownStream()
	if err != nil {
		return err
	}
	done, err := s.tail(inPassing)
	if err == nil {
		err = reader.follow(inPassing, done)
	}
	for at := 0; at < dst.size && err == nil; at += chunkSize {
		var c chunk
		piece := dst.slice(at, chunkSize)
		if c, err = s.nextChunk(piece.size); err != nil {
			break
		}
		if err = relay(&c, reader, writer, piece, src.slice(at, piece.size)); err == nil {
			s.staging.add(c)
			done = c.done
		}
	}
	return errors.Join(err, s.follow(inPassing, done))
}

// relay copies src to the chunk on one stream, and the chunk to dst on another.
func relay(c *chunk, reader, writer *Stream, dst, src view) error {
	if err := errors.Join(c.alloc.admit(reader.dev, false), c.alloc.admit(writer.dev, false)); err != nil {
		return errors.Join(err, c.alloc.free(nil))
	}
	if err := reader.stage(inPassing, c, c.view, src); err != nil {
		return err
	}
	if err := writer.follow(inPassing, c.done); err != nil {
		return errors.Join(err, c.alloc.free(nil))
	}
	return writer.stage(inPassing, c, dst, c.view)
}
