package work

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gokfd/gokfd/hsa/aql"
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

// A frozenSequence is a sequence as the GPU reads it. Its arguments never change,
// since a replay may be reading them. A step that has been changed gets a packet
// of type invalid here, and its arguments pass through the queue's ring instead.
type frozenSequence struct {
	args     mem.View
	packets  []aql.Packet
	excluded []int  // the steps with invalid packets
	sorted   bool   // whether they are in order
	argBytes uint64 // that they take in the ring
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

// thaw gives up the frozen form, once the replays that read it are over.
func (q *Sequence) thaw() {
	if q.frozen != nil {
		q.dev.system.Unpin(q.frozen.args.Alloc)
		q.frozen = nil
	}
}

func (f *frozenSequence) exclude(st *Step) {
	if f == nil || f.packets[st.index].Header.Type() == aql.TypeInvalid {
		return
	}
	f.packets[st.index].Header = aql.Header(aql.TypeInvalid)
	f.excluded, f.sorted = append(f.excluded, st.index), false
	f.argBytes += st.kernel.Args.Room()
}

// excludedIn returns the excluded steps from first to end-1, in order.
func (f *frozenSequence) excludedIn(first, end int) []int {
	if len(f.excluded) == 0 {
		return nil
	}
	if !f.sorted {
		slices.Sort(f.excluded)
		f.sorted = true
	}
	low, _ := slices.BinarySearch(f.excluded, first)
	high, _ := slices.BinarySearch(f.excluded, end)
	return f.excluded[low:high]
}

func (q *Sequence) freeze() error {
	size := uint64(0)
	for _, st := range q.steps {
		size += st.kernel.Args.Room()
	}
	f := &frozenSequence{packets: make([]aql.Packet, len(q.steps))}
	encode := func(bytes []byte, addr uint64) { q.encode(f, bytes, addr) }
	args, err := q.dev.placeFrozenArgs(int(size), encode)
	if err != nil {
		return err
	}
	f.args, q.frozen = args, f
	return nil
}

// encode writes each step's packet, and its arguments for memory at an address.
func (q *Sequence) encode(f *frozenSequence, bytes []byte, base uint64) {
	hidden := q.dev.hiddenArgs()
	addr := base
	for i, st := range q.steps {
		k, packet := st.kernel, &f.packets[i]
		addr = roundUp(addr, k.Args.Align)
		block := bytes[addr-base:][:k.Args.Size]
		copy(block, st.args)
		k.Args.WriteHidden(block, &st.grid, &hidden)
		k.writePacket(packet.AsDispatch(), st.grid.WithLocals(), addr)
		packet.Header, packet.Setup = k.header, kernarg.Dimensions
		if k.takes(servedArguments|loader.HiddenQueue) || st.grid.Empty() { // each ring has its own pointers
			f.exclude(st)
		}
		addr += k.Args.Size
	}
}
