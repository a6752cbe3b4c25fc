package hsa

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
)

// A purpose selects an SDMA queue. As in ROCr, uploads have one to themselves,
// so that the bus works in both directions at once.
type purpose int

const (
	forUploads purpose = iota
	forOtherCopies
)

// maxCopyPiece bounds one submission.
const maxCopyPiece = 1 << 30

// A copier is an SDMA queue that all the device's streams share.
type copier struct {
	sdma *queue.SDMA
	last atomic.Pointer[fence]

	mu     sync.Mutex // guards fences and the producer's side of sdma; taken under a hwQueue's
	fences fenceList
}

// noCopier records that the kernel had no SDMA queue to give.
var noCopier = new(copier)

// copierFor returns a copier, or nil if kernels must do the copying.
func (d *Device) copierFor(p purpose) (*copier, error) {
	if d.rt.noSDMA {
		return nil, nil
	}
	if d.byPurpose[p].Load() == nil {
		d.copierMu.Lock()
		defer d.copierMu.Unlock()
		// Before KFD 1.17 the first queue goes to the first engine, which on
		// gfx90a may only upload.
		for i := range d.byPurpose[:p+1] {
			if err := d.makeCopier(purpose(i)); err != nil {
				return nil, err
			}
		}
	}
	if c := d.byPurpose[p].Load(); c != noCopier {
		return c, nil
	}
	return nil, nil
}

func (d *Device) makeCopier(p purpose) error {
	if d.byPurpose[p].Load() != nil {
		return nil
	}
	q, err := queue.NewSDMA(d.rt.setupContext(), d.gpu, d.rt.signals, queue.Config{StartTimeout: d.rt.startTimeout(), Uploads: p == forUploads})
	switch {
	case err == nil:
		c := &copier{sdma: q}
		d.copiers.add(c)
		d.byPurpose[p].Store(c)
	case isShortage(err):
		d.byPurpose[p].Store(noCopier)
	case errors.Is(err, ErrStalled):
		return fmt.Errorf("%w; HSA_ENABLE_SDMA=0 copies with kernels instead", err)
	default:
		return d.setupError(err)
	}
	return nil
}

// copyBuffers copies between any two buffers of the runtime.
func (s *Stream) copyBuffers(dst, src view) error {
	if dst.size > 0 && dst.addr < src.addr+uint64(src.size) && src.addr < dst.addr+uint64(dst.size) {
		return invalid("the source and the destination of a copy overlap: copy through a third buffer")
	}
	err := dst.alloc.admit(s.dev, false)
	if err == nil {
		err = src.alloc.admit(s.dev, false)
	}
	if errors.Is(err, ErrNoPeerAccess) {
		return s.copyThroughHost(dst, src)
	}
	if err == nil {
		err = s.copy(inPassing, dst, src)
	}
	return err
}

// copy queues a copy between two views that the stream's device maps.
func (s *Stream) copy(ctx context.Context, dst, src view) error {
	p := forOtherCopies
	if src.alloc.host && !dst.alloc.host {
		p = forUploads
	}
	c, err := s.dev.copierFor(p)
	if err != nil {
		return err
	}
	if c == nil {
		return s.copyWithKernel(ctx, dst, src)
	}
	for at := 0; at < dst.size; {
		piece := dst.slice(at, maxCopyPiece)
		blocker, err := s.tryCopy(ctx, c, piece, src.slice(at, piece.size))
		if err == nil && blocker == nil {
			at += piece.size
		} else if err == nil {
			err = blocker.wait(ctx, "waiting for room in the ring")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tryCopy submits a copy behind the stream's work, and makes it the stream's
// last operation. If the ring is full it returns the fence to wait for.
func (s *Stream) tryCopy(ctx context.Context, c *copier, dst, src view) (blocker *fence, err error) {
	if err := s.lock(ctx, 0, 0); err != nil {
		return nil, err
	}
	defer s.queue.unlock()
	if err := s.seal(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.fences.retire() != nil {
	}
	f := new(fence)
	if err := f.arm(s.dev, c.sdma); err != nil {
		return nil, err
	}
	var signals []*signal.Signal
	for _, earlier := range append(s.after, s.mark) {
		if earlier.holdFor(s.dev) {
			f.holds, signals = append(f.holds, earlier), append(signals, earlier.signal)
		}
	}
	timeline := s.dev.rt.timeline
	started, err := c.sdma.TrySubmit(queue.Copy{
		Dst: dst.addr, Src: src.addr, Size: uint64(dst.size), After: signals, Done: f.signal, Timed: timeline != nil,
	})
	if !started {
		for _, held := range append(f.holds, f) {
			held.release()
		}
		if err == nil && c.fences.first == nil {
			err = errors.New("the GPU completed its copies and did not advance the queue's read index")
		}
		return c.fences.first, err
	}
	c.fences.push(f)
	c.last.Store(f)
	clear(s.after)
	s.after, s.mark, s.epoch = append(s.after[:0], f), nil, 0
	if timeline != nil {
		timeline.addCopy(s, f, dst, src)
	}
	return nil, nil
}
