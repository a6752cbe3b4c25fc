package work

import (
	"slices"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/loader"
)

// minSpareArgs is the least room that a sequence gets for changes, once it has had one.
const minSpareArgs = 16 << 10

// A frozenSequence is a sequence as the GPU reads it. Arguments never change once
// they are written, since a replay may be reading them. A step that has been changed
// gets a packet of type invalid. Its arguments then pass through the queue's ring,
// unless [Sequence.refreeze] finds them a new place.
type frozenSequence struct {
	args    mem.View
	toVRAM  func(dst, src []byte) // nil if args is on the host, or VRAM has run out since
	used    uint64                // bytes of args
	spare   uint64                // bytes that args had for changes
	scratch []byte                // where arguments for VRAM are put together

	packets  []aql.Packet
	excluded []int  // the steps with invalid packets
	sorted   bool   // whether they are in order
	argBytes uint64 // that they take in the ring
	changed  bool   // some may have been excluded only for a change
}

// thaw gives up the frozen form, once the replays that read it are over.
func (q *Sequence) thaw() {
	if q.frozen != nil {
		q.dev.system.Unpin(q.frozen.args.Alloc)
		q.frozen = nil
	}
}

func (f *frozenSequence) exclude(st *Step) {
	if f == nil {
		return
	}
	f.changed = true
	if f.packets[st.index].Header.Type() == aql.TypeInvalid {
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

// canFreeze reports whether the step has a packet that suits every ring.
func (st *Step) canFreeze() bool {
	return !st.kernel.takes(servedArguments|loader.HiddenQueue) && !st.grid.Empty()
}

func (q *Sequence) argRoom() (bytes uint64) {
	for _, st := range q.steps {
		bytes += st.kernel.Args.Room()
	}
	return bytes
}

// freeze gives the sequence its frozen form.
func (q *Sequence) freeze() error {
	size := q.argRoom()
	if q.dev.gpu.Info().LargeBAR { // HIP's graphs take VRAM on every such GPU
		if err := q.freezeInVRAM(size, 0); !mem.IsShortage(err) {
			return err
		}
	}
	args, err := q.dev.frozenArgsOnHost(int(size))
	if err == nil {
		q.freezeIn(&frozenSequence{args: args})
	}
	return err
}

func (q *Sequence) freezeInVRAM(size, spare uint64) error {
	args, send, err := q.dev.frozenArgsInVRAM(int(size + spare))
	if err == nil {
		q.freezeIn(&frozenSequence{args: args, toVRAM: send, spare: spare})
	}
	return err
}

// freezeIn makes f, which has only its memory so far, the frozen form.
func (q *Sequence) freezeIn(f *frozenSequence) {
	q.thaw()
	q.frozen = f
	q.dev.epoch.number.Add(1) // the GPU may have cached what the memory held before
	f.packets = make([]aql.Packet, len(q.steps))
	for _, st := range q.steps {
		f.exclude(st)
	}
	q.include()
}

// refreeze keeps the arguments of changed steps in VRAM, as HIP does. They go behind
// the others, and when that room is used up, the whole sequence moves.
func (q *Sequence) refreeze() error {
	f := q.frozen
	if !f.changed || f.toVRAM == nil {
		return nil
	}
	if f.used+q.includedRoom() <= uint64(f.args.Size) {
		q.include()
		return nil
	}
	size := q.argRoom()
	err := q.freezeInVRAM(size, max(size, minSpareArgs, min(2*f.spare, checkpointArgs)))
	if mem.IsShortage(err) {
		f.toVRAM = nil
		return nil
	}
	return err
}

// includedRoom returns the most that [Sequence.include] would use.
func (q *Sequence) includedRoom() (bytes uint64) {
	for _, i := range q.frozen.excluded {
		if st := q.steps[i]; st.canFreeze() {
			bytes += st.kernel.Args.Room()
		}
	}
	return bytes
}

// include gives a packet and new arguments to each excluded step that can have them.
func (q *Sequence) include() {
	f, hidden := q.frozen, q.dev.hiddenArgs()
	unused := f.args.Slice(int(f.used), f.args.Size)
	bytes := unused.Bytes()
	if f.toVRAM != nil {
		room := int(q.includedRoom())
		f.scratch = slices.Grow(f.scratch[:0], room)
		bytes = f.scratch[:room]
	}
	addr := unused.Addr
	left := f.excluded[:0]
	for _, i := range f.excluded {
		st, packet := q.steps[i], &f.packets[i]
		if !st.canFreeze() {
			left = append(left, i)
			continue
		}
		k := st.kernel
		addr = roundUp(addr, k.Args.Align)
		block := bytes[addr-unused.Addr:][:k.Args.Size]
		copy(block, st.args)
		k.Args.WriteHidden(block, &st.grid, &hidden)
		k.writePacket(packet.AsDispatch(), st.grid.WithLocals(), addr)
		packet.Header, packet.Setup = k.header, kernarg.Dimensions
		addr += k.Args.Size
		f.argBytes -= k.Args.Room()
	}
	f.excluded = left
	written := addr - unused.Addr
	f.used, f.changed = f.used+written, false
	if f.toVRAM != nil && written > 0 {
		f.toVRAM(unused.Bytes(), bytes[:written])
	}
}
