package work

import (
	"errors"
	"slices"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// maxCopyPiece bounds one submission.
const maxCopyPiece = 1 << 30

// Copy queues a copy between two pinned regions that do not overlap. It
// returns how many bytes are queued, which is all of them unless it fails.
func (s *Stream) Copy(dst, src Region) (queued int, err error) {
	if dst.Size() == 0 {
		return 0, s.wouldAdmit(&noNeeds)
	}
	if dst.Dense() && src.Dense() {
		dst, src = dst.simplified(), src.simplified()
	}
	err = s.dev.Admit(InPassing, dst.Alloc, false)
	if err == nil {
		err = s.dev.Admit(InPassing, src.Alloc, false)
	}
	if errors.Is(err, mem.ErrNoPeerAccess) {
		return s.copyThroughHost(dst, src)
	}
	if err != nil {
		return 0, err
	}
	return s.copyDirectly(InPassing, dst, src, 0)
}

// copyDirectly is Copy for regions that the stream's device maps, and whose first
// bytes are queued already.
func (s *Stream) copyDirectly(limit Limit, dst, src Region, first int) (queued int, err error) {
	for queued = first; queued < dst.Size(); {
		more, _, err := s.copySome(limit, dst.piece(queued, maxCopyPiece), src.piece(queued, maxCopyPiece), false)
		if err != nil {
			return queued, err
		}
		queued += more
	}
	return queued, nil
}

// copyStaged queues a copy to or from staging, or else nothing. It returns a fence
// that follows the copy.
func (s *Stream) copyStaged(limit Limit, dst, src Region) (*fence, error) {
	_, done, err := s.copySome(limit, dst, src, true)
	return done, err
}

// copySome queues a copy, or else nothing. Only a copy between GPUs, which several
// engines may share, can stop short of the end. If fenced, any other gets a fence.
func (s *Stream) copySome(limit Limit, dst, src Region, fenced bool) (queued int, done *fence, err error) {
	route, err := s.dev.routeOf(limit, dst, src)
	if err == nil && len(route) > 0 {
		queued, done, err = s.copyWithEngines(limit, route, dst, src, nil)
	}
	if err != nil || queued > 0 {
		return queued, done, err
	}
	if err := s.leaveSharedQueue(); err != nil {
		return 0, nil, err
	}
	done, err = s.copyWithKernel(limit, dst, src, fenced)
	if err != nil {
		return 0, nil, err
	}
	return dst.Size(), done, nil
}

// copyWithEngines is copySome on a route. It queues nothing, with no error, if the
// copy would hold up another stream's there or be held up by one, or has no queue.
// Only a route of one channel takes a copy in parts.
func (s *Stream) copyWithEngines(limit Limit, route route, dst, src Region, parts *inParts) (queued int, last *fence, err error) {
	for {
		gang, err := s.dev.copiersFor(limit, route, s.client())
		if len(gang) == 0 {
			return 0, nil, err
		}
		if err := s.dev.system.makeRoomOnTimeline(limit); err != nil {
			return 0, nil, err
		}
		r, err := s.lock(limit, &noNeeds, room{})
		if err != nil {
			return 0, nil, err
		}
		if s.isGated(r) { // it would keep an SDMA queue for as long as the host likes
			r.unlock()
			return 0, nil, nil
		}
		queued, last, err = s.submitCopy(r, gang, dst, src, parts)
		r.unlock()
		full, isFull := errors.AsType[*fullError](err)
		switch {
		case queued > 0: // what stopped the rest will come up again
			return queued, last, nil
		case isFull:
			if err := s.dev.awaitFence(limit, "waiting for room in the ring", full.oldest); err != nil {
				return 0, nil, err
			}
		case errors.Is(err, errCopierTrimmed): // memory is short, and each new queue could cost the last
			return 0, nil, nil
		case !errors.Is(err, errCopierTaken):
			return 0, nil, s.dev.explain(err)
		}
	}
}

// client returns the stream whose order the stream's copies are part of.
func (s *Stream) client() *Stream {
	if s.relaysFor != nil {
		return s.relaysFor
	}
	return s
}

// isGated reports whether the stream's past may be waiting for the host. The lock
// is held.
func (s *Stream) isGated(r *ring) bool {
	if s.dirty && !r.gated.Load().finished() {
		return true
	}
	return s.mark.isGated() || slices.ContainsFunc(s.after, (*fence).isGated)
}

// submitCopy gives each copier an equal share of a copy, behind the stream's work,
// until one refuses. The shares that have started become the stream's last
// operation. The lock is held.
func (s *Stream) submitCopy(r *ring, gang []*copier, dst, src Region, parts *inParts) (queued int, last *fence, err error) {
	const shareAlign = 256
	s.commit()
	dst.Alloc.NoteCopyTo()
	past := append(s.after, s.seal(r))
	share := roundUp((dst.Size()+len(gang)-1)/len(gang), shareAlign)
	dst, src = dst.simplified(), src.simplified()
	started := make([]*fence, 0, maxGang)
	for _, c := range gang {
		to, from := dst.piece(queued, share), src.piece(queued, share)
		var f *fence
		f, err = c.submit(s.client(), to, from, parts, past, r.takeSignal())
		if err != nil {
			break
		}
		started, last = append(started, f), f
		queued += to.Size()
		if s.dev.system.timeline != nil {
			s.recordCopy(f, to, from)
		}
	}
	if queued > 0 {
		clear(past)
		s.after = append(past[:0], started...)
		s.mark = nil
		s.oweAcquire()
	}
	return queued, last, err
}
