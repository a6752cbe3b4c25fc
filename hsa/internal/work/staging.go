package work

import (
	"slices"
	"sync"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/pitched"
	"github.com/gokfd/gokfd/kfd"
)

// Go's memory reaches a GPU only through pinned chunks. Several are in flight,
// so that the CPU fills one while the GPU empties another.
const (
	chunkSize  = mem.MaxSmall
	windowSize = 4 * chunkSize // a large transfer has more: see [newCrew] and [upload]
)

// A chunk is staging memory, and what follows its last uses.
type chunk struct {
	mem.View
	done  *fence          // the GPU's
	moved <-chan struct{} // the crew's
}

func stagingRequest(size int) mem.Request {
	return mem.Request{Size: size, Kind: kfd.Host, Role: mem.Staging}
}

func (d *Device) newChunk(limit Limit, size int) (chunk, error) {
	view, err := d.AllocWithin(limit, stagingRequest(size))
	return chunk{View: view}, err
}

// putLater gives staging back once its uses are over.
func (s *System) putLater(staging mem.View, uses ...*fence) {
	uses = slices.DeleteFunc(uses, (*fence).over)
	if len(uses) == 0 {
		staging.Alloc.Put()
		return
	}
	s.chores.add(mem.Place{Host: true}, staging.Alloc.Put, uses...)
}

// A window bounds the staging of one stream. It only counts: chores give the
// chunks back, whether or not the stream is ever used again.
type window struct {
	mu    sync.Mutex // guards the rest
	uses  []windowUse
	bytes int
}

type windowUse struct {
	bytes int
	done  *fence
}

// blocker returns the fence to wait for before so many more bytes are within a
// size, or nil. An empty window has room for any number.
func (w *window) blocker(bytes, size int) *fence {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.uses) > 0 && w.uses[0].done.finished() {
		w.bytes -= w.uses[0].bytes
		w.uses[0] = windowUse{}
		w.uses = w.uses[1:]
	}
	if len(w.uses) == 0 || w.bytes+bytes <= size {
		return nil
	}
	return w.uses[0].done
}

func (w *window) add(bytes int, done *fence) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.uses = append(w.uses, windowUse{bytes: bytes, done: done})
	w.bytes += bytes
}

// awaitWindow waits until so many more bytes are within a size.
func (s *Stream) awaitWindow(limit Limit, bytes, size int) error {
	for f := s.window.blocker(bytes, size); f != nil; f = s.window.blocker(bytes, size) {
		if err := s.dev.awaitFence(limit, "waiting for a staging buffer", f); err != nil {
			return err
		}
	}
	return nil
}

// uploadChunk has fill write one chunk of any size, and queues its copy to dst.
func (s *Stream) uploadChunk(limit Limit, dst Region, fill func(chunk []byte) error) error {
	if err := s.awaitWindow(limit, dst.Size(), windowSize); err != nil {
		return err
	}
	c, err := s.dev.newChunk(limit, dst.Size())
	if err != nil {
		return err
	}
	err = fill(c.Bytes())
	if err == nil {
		c.done, err = s.copyStaged(limit, dst, dst.packedIn(c.View))
	}
	if err == nil {
		s.window.add(c.Size, c.done)
	}
	s.dev.system.putLater(c.View, c.done)
	return err
}

// Download waits for the stream's work, and copies a pinned region that the device
// maps into data, which has its size.
func (s *Stream) Download(limit Limit, data pitched.Bytes, src Region) error {
	// Waiting here, not in an SDMA queue, leaves that free for other streams.
	if err := s.Sync(limit, "waiting for the stream's work"); err != nil {
		return err
	}
	src = src.simplified()
	crew := newCrew(src.Size())
	var inFlight, emptying []chunk // oldest first
	defer func() {
		for _, c := range slices.Concat(inFlight, emptying) {
			s.dev.system.putLater(c.View, c.done)
		}
	}()
	defer crew.dismiss()
	for requested, received := 0, 0; received < src.Size(); {
		if requested < src.Size() && len(inFlight)+len(emptying) < crew.staging/chunkSize {
			c, err := s.downloadChunk(limit, src.piece(requested, chunkSize))
			if err == nil {
				inFlight = append(inFlight, c)
				requested += c.Size
				continue
			}
			if len(inFlight)+len(emptying) == 0 || !mem.IsShortage(err) { // or else fewer chunks will do
				return err
			}
		}
		if len(inFlight) == 0 || len(emptying) == crew.depth() {
			crew.finish(emptying[0].moved)
			emptying[0].Alloc.Put()
			emptying = emptying[1:]
			continue
		}
		c, first := inFlight[0], received
		if err := s.dev.awaitFence(limit, "waiting for a download", c.done); err != nil {
			return err
		}
		bytes := c.Bytes()
		c.moved = crew.start(func() { data.Scatter(bytes, first) })
		inFlight, emptying = inFlight[1:], append(emptying, c)
		received += c.Size
	}
	return s.dev.Err()
}

// downloadChunk queues the copy of src into a new chunk.
func (s *Stream) downloadChunk(limit Limit, src Region) (chunk, error) {
	c, err := s.dev.newChunk(limit, src.Size())
	if err != nil {
		return chunk{}, err
	}
	c.done, err = s.copyStaged(limit, src.packedIn(c.View), src)
	if err != nil {
		c.Alloc.Put()
		return chunk{}, err
	}
	return c, nil
}
