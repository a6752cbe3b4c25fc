package work

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// ErrSequenceFreed is the error of using a sequence after its Free.
var ErrSequenceFreed = fmt.Errorf("sequence: %w", kfd.ErrClosed)

// A Sequence is a list of launches that is encoded once, and replayed often.
type Sequence struct {
	dev *Device

	mu      sync.Mutex // guards the rest, and the steps
	freed   bool
	steps   []*Step
	needs   needs           // those of all steps together
	served  loader.Hidden   // the served arguments that some step takes
	serving []*Kernel       // a kernel for each of them
	checked uint64          // one more than the system's frees when all memory was last found alive
	shared  bool            // whether some of it was shared with the host or others
	frozen  *frozenSequence // nil until the first replay, and after a step is added
}

// A Step is one launch of a [Sequence].
type Step struct {
	index   int
	kernel  *Kernel
	grid    kernarg.Range
	args    []byte            // the explicit ones
	buffers []*mem.Allocation // for each of them, or nil
	locals  []uint64          // the size of each that is a __local pointer; nil if none is
}

// NewSequence returns an empty sequence.
func (d *Device) NewSequence() *Sequence { return &Sequence{dev: d} }

// lock takes the sequence's lock, unless it has been freed.
func (q *Sequence) lock() error {
	q.mu.Lock()
	if q.freed {
		q.mu.Unlock()
		return ErrSequenceFreed
	}
	return nil
}

// Add records a launch whose grid and arguments have been checked.
func (q *Sequence) Add(k *Kernel, g kernarg.Range, args *kernarg.Values) (*Step, error) {
	count := len(k.Args.Params)
	st := &Step{kernel: k, args: make([]byte, k.Info.ExplicitSize), buffers: make([]*mem.Allocation, count)}
	if k.Args.HasLocals() {
		st.locals = make([]uint64, count)
	}
	k.Args.Write(st.args, args)
	for i := range count {
		if view := args.View(i); view != nil {
			st.buffers[i] = view.Alloc
		}
		if k.Args.Params[i].Local {
			st.locals[i] = args.LocalSize(i)
		}
	}
	if err := st.reshape(g, st.locals); err != nil {
		return nil, err
	}
	return st, q.add(st)
}

// reshape gives the step a grid and the sizes of its __local pointers, unless
// those do not fit.
func (st *Step) reshape(g kernarg.Range, locals []uint64) error {
	size := func(i int) uint64 { return locals[i] }
	if err := st.kernel.fitLocals(&g, size); err != nil {
		return err
	}
	st.kernel.writeLocals(st.args, &g, size)
	st.grid, st.locals = g, locals
	return nil
}

func (q *Sequence) add(st *Step) error {
	if err := q.lock(); err != nil {
		return err
	}
	defer q.mu.Unlock()
	k := st.kernel
	st.index = len(q.steps)
	q.steps = append(q.steps, st)
	q.needs.add(k.needs.equipment)
	if k.takes(servedArguments &^ q.served) {
		q.served |= k.Info.Hidden & servedArguments
		q.serving = append(q.serving, k)
	}
	q.checked = 0
	q.thaw()
	return nil
}

// SetArg changes a step's argument to one that has been checked.
func (q *Sequence) SetArg(st *Step, i int, arg any) error {
	if err := q.lock(); err != nil {
		return err
	}
	defer q.mu.Unlock()
	if st.kernel.Args.Params[i].Local {
		locals := slices.Clone(st.locals)
		locals[i] = kernarg.LocalSize(arg)
		if err := st.reshape(st.grid, locals); err != nil {
			return err
		}
	}
	buffer := st.kernel.Args.Params[i].Write(st.args, arg)
	if buffer != st.buffers[i] {
		st.buffers[i], q.checked = buffer, 0
	}
	q.frozen.exclude(st)
	return nil
}

// SetGrid changes a step's grid to one that has been checked.
func (q *Sequence) SetGrid(st *Step, g kernarg.Range) error {
	if err := q.lock(); err != nil {
		return err
	}
	defer q.mu.Unlock()
	if err := st.reshape(g, st.locals); err != nil {
		return err
	}
	q.frozen.exclude(st)
	return nil
}

// Free releases the sequence. Replays already queued still run.
func (q *Sequence) Free() error {
	if err := q.lock(); err != nil {
		return err
	}
	defer q.mu.Unlock()
	q.freed = true
	q.thaw()
	return nil
}
