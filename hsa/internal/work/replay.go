package work

import (
	"fmt"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/loader"
)

// A StepError says which step of a sequence cannot run.
type StepError struct {
	Step   int
	Kernel *Kernel
	Err    error
}

func (e *StepError) Error() string {
	return fmt.Sprintf("replay step %d (counted from 0): launch %v: %v", e.Step, e.Kernel, e.Err)
}

func (e *StepError) Unwrap() error { return e.Err }

// Replay queues the sequence's launches, in batches that each take one doorbell.
// It returns how many steps are queued, which is all of them unless it fails.
func (s *Stream) Replay(q *Sequence) (queued, total int, err error) {
	if err := q.lock(); err != nil {
		return 0, 0, err
	}
	defer q.mu.Unlock()
	total = len(q.steps)
	if total == 0 {
		return 0, 0, s.wouldAdmit(&noNeeds)
	}
	if err := s.prepareReplay(q); err != nil {
		return 0, total, err
	}
	if q.goesSingly() {
		queued, err = s.replaySingly(q)
		return queued, total, err
	}
	for queued < total {
		want := q.batch(queued)
		if err := s.replayBatch(q, queued, want); err != nil {
			return queued, total, err
		}
		queued += want.packets
	}
	return queued, total, nil
}

// goesSingly reports whether each step needs a signal or a printf buffer.
func (q *Sequence) goesSingly() bool {
	return q.dev.system.timeline != nil || q.served&loader.HiddenPrintfBuffer != 0
}

// prepareReplay does what may fail before any step is queued.
func (s *Stream) prepareReplay(q *Sequence) error {
	if err := q.check(); err != nil {
		return err
	}
	for _, k := range q.serving {
		if err := s.dev.provide(InPassing, k); err != nil {
			return fmt.Errorf("launch %v: %w", k, err)
		}
	}
	if q.goesSingly() {
		r, err := s.lock(InPassing, &q.needs, room{}) // which equips the ring for every step
		if err != nil {
			return err
		}
		r.unlock()
		return nil
	}
	if q.frozen == nil {
		return q.freeze()
	}
	return q.refreeze()
}

// check looks for freed memory among the steps'. Only under the queue's lock does
// its answer last.
func (q *Sequence) check() error {
	now := q.dev.system.memory.Frees() + 1
	if q.checked == now {
		return nil
	}
	q.shared = false
	for _, st := range q.steps {
		shared, err := st.check()
		if err != nil {
			return err
		}
		q.shared = q.shared || shared
	}
	q.checked = now
	return nil
}

func (st *Step) check() (shared bool, err error) {
	st.kernel.needs.code.CountFree()
	if st.kernel.needs.code.Freed() {
		return false, &StepError{Step: st.index, Kernel: st.kernel, Err: ErrModuleFreed}
	}
	for i, a := range st.buffers {
		if a == nil {
			continue
		}
		a.CountFree()
		if a.Freed() {
			return false, &StepError{Step: st.index, Kernel: st.kernel, Err: &FreedError{Arg: i}}
		}
		shared = shared || a.State()&mem.Shared != 0
	}
	return shared, nil
}

// batch returns the room of as many steps from the first as fit in a quarter of
// both rings: a packet for each.
func (q *Sequence) batch(first int) room {
	steps := q.steps[first:min(len(q.steps), first+checkpointPackets)]
	if q.frozen.argBytes <= checkpointArgs {
		return room{packets: len(steps), argBytes: q.frozen.argBytes}
	}
	var want room
	for _, st := range steps {
		argBytes := want.argBytes + st.kernel.Args.Room()
		if argBytes > checkpointArgs {
			break
		}
		want = room{packets: want.packets + 1, argBytes: argBytes}
	}
	return want
}

func (s *Stream) replayBatch(q *Sequence, first int, want room) error {
	r, err := s.lock(InPassing, &q.needs, want)
	if err != nil {
		return err
	}
	defer r.unlock()
	if err := q.check(); err != nil {
		return err
	}
	s.join(r)
	if q.shared {
		s.epoch = 0
	}
	next, end := first, first+want.packets
	for _, i := range q.frozen.excludedIn(first, end) {
		s.push(r, q.frozen.packets[next:i])
		next = i + 1
		st := q.steps[i]
		if st.grid.Empty() {
			continue
		}
		start, block := r.nextArgs(&st.kernel.Args)
		copy(block, st.args)
		s.dispatch(r, st.kernel, &st.grid, start, false, nil)
	}
	s.push(r, q.frozen.packets[next:end])
	return nil
}

// push publishes a run of frozen packets, of which only the first can need a
// system-scope acquire. The lock is held.
func (s *Stream) push(r *ring, packets []aql.Packet) {
	if len(packets) == 0 {
		return
	}
	header := s.header(r, packets[0].Header, false)
	if header != packets[0].Header {
		opening := packets[0]
		opening.Header = header
		r.aql.Push(opening)
		packets = packets[1:]
	}
	r.aql.Push(packets...)
}

func (s *Stream) replaySingly(q *Sequence) (queued int, err error) {
	for _, st := range q.steps {
		write := func(block []byte) (shared bool, err error) {
			copy(block, st.args)
			return st.check()
		}
		if _, err := s.launch(InPassing, st.kernel, st.grid, write, nil, false); err != nil {
			return queued, err
		}
		queued++
	}
	return queued, nil
}
