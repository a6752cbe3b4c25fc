package hsa

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/loader"
)

// A Sequence is a list of launches, checked and encoded once, that a stream can
// replay with one doorbell write: the inner loop of inference.
type Sequence struct {
	dev *Device

	mu    sync.Mutex // guards the rest, and the steps
	freed bool
	steps []*Step
	// uses holds each step's module and then an entry for each of its
	// arguments: the buffer, or nil.
	uses    []*allocation
	checked uint64    // one more than the runtime's frees when uses were last found alive
	host    bool      // whether one of them was host memory
	needy   []*Kernel // those that need more of a queue than room
	frozen  *frozen   // nil until the first replay, and after a step is added
}

// A Step is one launch of a [Sequence].
type Step struct {
	sequence *Sequence
	index    int
	firstUse int
	kernel   *Kernel
	grid     Grid
	args     []byte // explicit
}

// frozen is a sequence as the GPU reads it. Its arguments never change, since a
// replay may be reading them. A step that has been changed gets a packet of
// type invalid here, and its arguments pass through the queue's ring instead.
type frozen struct {
	args     chunk
	packets  []aql.Packet
	excluded []int  // the steps with invalid packets, in order
	argBytes uint64 // that they take in the ring
}

// NewSequence returns an empty sequence.
func (d *Device) NewSequence() *Sequence { return &Sequence{dev: d} }

var (
	errNilSequence   = invalid("the sequence is nil: make one with Device.NewSequence")
	errSequenceFreed = fmt.Errorf("sequence: %w", ErrClosed)
)

// edit runs a change to the sequence.
func (q *Sequence) edit(change func() error) error {
	if q == nil || q.dev == nil {
		return errNilSequence
	}
	if err := q.dev.rt.enter(); err != nil {
		return err
	}
	defer q.dev.rt.leave()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.freed {
		return errSequenceFreed
	}
	return change()
}

// Add records a launch, with the arguments of [Stream.Launch].
func (q *Sequence) Add(k *Kernel, g Grid, args ...any) (step *Step, err error) {
	err = q.edit(func() error {
		if err := q.dev.checkLaunch(k, g, len(args)); err != nil {
			return err
		}
		block, uses := make([]byte, k.info.ExplicitSize), []*allocation{&k.module.memory}
		for i, arg := range args {
			a, err := k.writeArg(block, i, arg)
			if err != nil {
				return err
			}
			uses = append(uses, a)
		}
		step = &Step{sequence: q, index: len(q.steps), firstUse: len(q.uses), kernel: k, grid: g, args: block}
		q.steps, q.uses = append(q.steps, step), append(q.uses, uses...)
		if (k.special || k.scratchWave > 0) && !slices.Contains(q.needy, k) {
			q.needy = append(q.needy, k)
		}
		q.checked = 0
		return q.thaw()
	})
	return step, err
}

func (st *Step) edit(change func() error) error {
	if st == nil {
		return invalid("the step is nil: make one with Sequence.Add")
	}
	return st.sequence.edit(change)
}

// SetArg changes an argument, counted from 0, for later replays. Those already
// queued keep the old value.
func (st *Step) SetArg(i int, arg any) error {
	return st.edit(func() error {
		if i < 0 || i >= len(st.kernel.params) {
			return invalid("kernel %v has no argument %d: it takes %d", st.kernel, i, len(st.kernel.params))
		}
		a, err := st.kernel.writeArg(st.args, i, arg)
		if err == nil {
			st.sequence.use(st.firstUse+1+i, a)
			st.sequence.frozen.exclude(st)
		}
		return err
	})
}

// SetGrid changes the grid for later replays.
func (st *Step) SetGrid(g Grid) error {
	return st.edit(func() error {
		if err := st.kernel.checkGrid(g); err != nil {
			return err
		}
		st.grid = g
		st.sequence.frozen.exclude(st)
		return nil
	})
}

// Free releases the sequence. Replays already queued still run.
func (q *Sequence) Free() error {
	return q.edit(func() error {
		q.freed = true
		return q.thaw()
	})
}

func (q *Sequence) thaw() error {
	f := q.frozen
	if q.frozen = nil; f == nil {
		return nil
	}
	return f.args.alloc.free(nil)
}

func (f *frozen) exclude(st *Step) {
	if f != nil && f.packets[st.index].Header.Type() != aql.TypeInvalid {
		f.packets[st.index].Header = aql.Header(aql.TypeInvalid)
		i, _ := slices.BinarySearch(f.excluded, st.index)
		f.excluded = slices.Insert(f.excluded, i, st.index)
		f.argBytes += st.kernel.argRoom()
	}
}

func (q *Sequence) freeze() error {
	size := uint64(0)
	for _, st := range q.steps {
		size += st.kernel.argRoom()
	}
	args, err := q.dev.newChunk(int(size))
	if err != nil {
		return err
	}
	f := &frozen{args: args, packets: make([]aql.Packet, len(q.steps))}
	hidden, at := q.dev.hiddenArgs(), args.addr
	for i, st := range q.steps {
		k := st.kernel
		at = (at + k.argAlign - 1) &^ (k.argAlign - 1)
		block := args.bytes()[at-args.addr:][:k.argSize]
		copy(block, st.args)
		k.writeHidden(block, st.grid, &hidden)
		k.writePacket(f.packets[i].AsDispatch(), st.grid, at, 0)
		f.packets[i].Header, f.packets[i].Setup = k.header, packetDimensions
		if k.special || k.info.Hidden&loader.HiddenQueue != 0 || st.grid.empty() { // each queue has its own pointers
			f.exclude(st)
		}
		at += k.argSize
	}
	q.frozen = f
	return nil
}
