package hsa

import (
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/loader"
)

// Replay queues the sequence's launches. Up to 1024 of them take one doorbell
// write. If a buffer or a module of the sequence has been freed, it fails.
func (s *Stream) Replay(q *Sequence) error {
	if s == nil {
		return errNilStream
	}
	return q.edit(func() error {
		if q.dev != s.dev {
			return invalid("the sequence is for %v, not for this stream's %v", q.dev, s.dev)
		}
		if err := s.dev.Err(); err != nil || len(q.steps) == 0 {
			return err
		}
		if q.frozen == nil {
			if err := q.freeze(); err != nil {
				return err
			}
		}
		singly := s.dev.rt.timeline != nil
		for _, k := range q.needy {
			if err := s.provide(k); err != nil {
				return fmt.Errorf("launch %v: %w", k, err)
			}
			singly = singly || k.info.Hidden&loader.HiddenPrintfBuffer != 0
		}
		if singly {
			return s.replaySingly(q)
		}
		for first := 0; first < len(q.steps); {
			n, argBytes := q.batch(first)
			if err := s.replayBatch(q, first, n, argBytes); err != nil {
				return err
			}
			first += n
		}
		return nil
	})
}

// batch returns how many steps from the first fit in a quarter of both rings.
func (q *Sequence) batch(first int) (n int, argBytes uint64) {
	n = min(len(q.steps)-first, checkpointPackets)
	if q.frozen.argBytes <= checkpointArgs {
		return n, q.frozen.argBytes
	}
	for i, st := range q.steps[first : first+n] {
		size := st.kernel.argRoom()
		if argBytes+size > checkpointArgs {
			return i, argBytes
		}
		argBytes += size
	}
	return n, argBytes
}

func (q *Sequence) use(i int, a *allocation) {
	if q.uses[i] != a {
		q.uses[i], q.checked = a, 0
	}
}

// check looks for freed memory among the uses. The queue's lock is held.
func (q *Sequence) check() error {
	now := q.dev.rt.frees.Load() + 1
	if q.checked == now {
		return nil
	}
	q.host = false
	for _, a := range q.uses {
		if a != nil && a.freed() {
			return q.freedError(a)
		}
		q.host = q.host || a != nil && a.host
	}
	q.checked = now
	return nil
}

func (q *Sequence) freedError(a *allocation) error {
	for _, st := range q.steps {
		switch i := slices.Index(q.uses[st.firstUse:][:1+len(st.kernel.params)], a); {
		case i == 0:
			return fmt.Errorf("replay step %d: launch %v: %w", st.index, st.kernel, errModuleFreed)
		case i > 0:
			return fmt.Errorf("replay step %d: %w", st.index, st.kernel.argError(i-1, errBufferFreed))
		}
	}
	return errBufferFreed
}

func (s *Stream) replayBatch(q *Sequence, first, n int, argBytes uint64) error {
	if err := s.lock(inPassing, n, argBytes); err != nil {
		return err
	}
	defer s.queue.unlock()
	if err := q.check(); err != nil {
		return err
	}
	s.join()
	if q.host {
		s.epoch = 0
	}
	skip, _ := slices.BinarySearch(q.frozen.excluded, first)
	for _, i := range q.frozen.excluded[skip:] {
		if i >= first+n {
			break
		}
		s.push(q.frozen.packets[first:i])
		if st := q.steps[i]; !st.grid.empty() {
			position, block := s.queue.nextArgs(st.kernel)
			copy(block, st.args)
			s.dispatch(st.kernel, st.grid, position, block, false, 0)
		}
		first, n = i+1, first+n-i-1
	}
	s.push(q.frozen.packets[first : first+n])
	return nil
}

// push publishes a run of frozen packets, of which only the first can need a
// system-scope acquire. The lock is held.
func (s *Stream) push(packets []aql.Packet) {
	if len(packets) > 0 {
		opening := packets[0]
		opening.Header = s.header(opening.Header, false)
		s.queue.aql.Push(opening)
		s.queue.aql.Push(packets[1:]...)
	}
}

// replaySingly serves steps that each need a signal or a printf buffer.
func (s *Stream) replaySingly(q *Sequence) error {
	for _, st := range q.steps {
		err := s.launch(inPassing, st.kernel, st.grid, func(block []byte) (bool, error) {
			copy(block, st.args)
			err := q.check()
			return q.host, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
