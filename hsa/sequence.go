package hsa

import (
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/work"
)

// A Sequence is a list of launches that is checked and encoded once, and that
// [Stream.Replay] can queue cheaply many times. It serves the purpose of a linear
// CUDA graph, as in the inner loop of inference.
//
// It comes from [Device.NewSequence], and the zero value is not usable. The runtime
// owns it until [Sequence.Free] or [Runtime.Close]. It does not keep its buffers or
// modules from being freed. It is safe for concurrent use.
type Sequence struct {
	dev  *Device
	work *work.Sequence
}

// A Step is one launch of a [Sequence]. It comes from [Sequence.Add], and the zero
// value is not usable. It is valid until its sequence is freed, and is safe for
// concurrent use.
type Step struct {
	sequence *Sequence
	kernel   *Kernel
	work     *work.Step
}

// NewSequence returns an empty sequence.
func (d *Device) NewSequence() *Sequence {
	if d.isNil() {
		return new(Sequence) // whose methods say what is wrong
	}
	return &Sequence{dev: d, work: d.work.NewSequence()}
}

var (
	errNilSequence = invalid("the sequence is nil or was not made by Device.NewSequence")
	errNilStep     = invalid("the step is nil or was not made by Sequence.Add")
)

func (q *Sequence) enter() error {
	if q == nil || q.work == nil {
		return errNilSequence
	}
	return q.dev.enterEvenIfStopped()
}

func (q *Sequence) leave() { q.dev.leave() }

// Add records a launch, with the arguments of [Stream.Launch].
func (q *Sequence) Add(k *Kernel, g Grid, args ...any) (step *Step, err error) {
	return q.add(k, g, kernarg.List(args))
}

// AddPacked records a launch, with the arguments of [Stream.LaunchPacked].
func (q *Sequence) AddPacked(k *Kernel, g Grid, block []byte) (*Step, error) {
	return q.add(k, g, kernarg.Packed(block))
}

func (q *Sequence) add(k *Kernel, g Grid, args kernarg.Values) (*Step, error) {
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.leave()
	if err := q.dev.checkLaunch(k, g, &args); err != nil {
		return nil, err
	}
	added, err := q.work.Add(&k.work, g.asRange(), &args)
	if err != nil {
		return nil, k.launchError(err)
	}
	return &Step{sequence: q, kernel: k, work: added}, nil
}

// Free releases the sequence. Replays already queued still run.
func (q *Sequence) Free() error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.leave()
	return q.work.Free()
}

func (st *Step) enter() error {
	if st == nil || st.work == nil {
		return errNilStep
	}
	return st.sequence.enter()
}

// SetArg changes an argument, counted from 0, for later replays. Those already
// queued keep the old value.
func (st *Step) SetArg(i int, arg any) error {
	if err := st.enter(); err != nil {
		return err
	}
	defer st.sequence.leave()
	k := st.kernel
	if count := len(k.work.Args.Params); i < 0 || i >= count {
		return invalid("kernel %v has no argument %d: it takes %d, counted from 0", k, i, count)
	}
	if err := k.checkArg(i, arg); err != nil {
		return k.argError(i, err)
	}
	return k.launchError(st.sequence.work.SetArg(st.work, i, arg))
}

// SetGrid changes the grid for later replays.
func (st *Step) SetGrid(g Grid) error {
	if err := st.enter(); err != nil {
		return err
	}
	defer st.sequence.leave()
	if err := st.kernel.checkGrid(g); err != nil {
		return err
	}
	return st.kernel.launchError(st.sequence.work.SetGrid(st.work, g.asRange()))
}

// Replay queues the sequence's launches. Up to 1024 of them take one doorbell
// write. If a buffer or a module of the sequence has been freed, it fails. If it
// fails half-way, the error is a [*PartialError].
func (s *Stream) Replay(q *Sequence) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	switch {
	case q == nil || q.work == nil:
		return errNilSequence
	case q.dev != s.dev:
		return invalid("the sequence is for %v, not for this stream's %v", q.dev, s.dev)
	}
	queued, total, err := s.work.Replay(q.work)
	return partial(queued, total, "steps", err)
}
