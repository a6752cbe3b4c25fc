package work

import (
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/loader"
)

const (
	ringPackets = 4096
	argRingSize = 1 << 20
	// MaxArgAlign bounds the alignment of a kernel's arguments.
	MaxArgAlign = 4096
	// argSlack is lost at worst when a block does not fit at the ring's end.
	argSlack = loader.MaxKernargSize + MaxArgAlign

	// A checkpoint follows each quarter of either ring, to tell when it can be
	// reused. No batch of packets is larger.
	checkpointPackets = ringPackets / 4
	checkpointArgs    = argRingSize / 4

	// spareFences is how many fences may be added under one hold of the lock: one
	// by the stream's waits, three by the operation, a checkpoint, and later the mark of a free. Each has its
	// packet and its signal set aside, so that adding one neither waits nor fails.
	spareFences = 6
)

// A position is a place in a ring's packets and in its arguments. Neither wraps.
type position struct{ packet, arg uint64 }

// A room is what a batch takes of a ring.
type room struct {
	packets  int
	argBytes uint64
}

// A ring is an AQL queue with its ring of kernel arguments.
type ring struct {
	engine
	queue *hwQueue
	aql   *queue.AQL
	args  argMemory

	retirements  atomic.Uint64
	scratchBytes atomic.Uint64

	// queue.mu guards the rest, and the producer's side of aql.
	rung     uint64 // the write index at the last doorbell
	argHead  uint64
	fenced   position // where the last fence stands
	reusable position // all before it has finished
	// Below quick, both rings have room, no lap of the arguments begins and no checkpoint is due.
	quick position

	equipment equipment
	hidden    loader.HiddenArgs
	hostcalls *hostcallServer

	last        *fence           // the last mark
	nextMark    *fence           // made ahead of need, or nil
	dirty       bool             // packets follow the last mark
	holds       []*fence         // what packets since the last fence wait for
	signals     []*signal.Signal // set aside for fences
	checkpoints []*fence         // retired, and to be used again
}

// fits reports whether there is room for a batch, and for the fences after it.
func (r *ring) fits(want room) bool {
	argsInUse := r.argHead - r.reusable.arg
	return argsInUse+want.argBytes+argSlack <= argRingSize && r.aql.HasRoom(want.packets+spareFences)
}

// fitsQuickly is fits for one kernel, with no look at the GPU's side.
func (r *ring) fitsQuickly(l *kernarg.Layout) bool {
	return r.aql.Next() < r.quick.packet && r.argHead+l.Size <= r.quick.arg
}

// stockSignals sets signals aside, and reports whether there are enough.
func (r *ring) stockSignals() bool {
	for len(r.signals) < spareFences {
		s := r.dev.system.signals.TryNew(1)
		if s == nil {
			return false
		}
		r.signals = append(r.signals, s)
	}
	return true
}

func (r *ring) takeSignal() *signal.Signal {
	last := len(r.signals) - 1
	s := r.signals[last]
	r.signals = r.signals[:last]
	return s
}

// unlock rings the doorbell, once, for whatever was published under the lock.
func (r *ring) unlock() {
	if r.aql.Next() != r.rung {
		if r.checkpointIsDue() {
			r.checkpoint()
		}
		r.aql.Ring()
		r.rung = r.aql.Next()
		if r.nextMark == nil {
			r.prepareMark()
		}
		r.setQuickLimits()
	}
	r.queue.mu.Unlock()
}

func (r *ring) checkpointIsDue() bool {
	return r.aql.Next()-r.fenced.packet >= checkpointPackets || r.argHead-r.fenced.arg >= checkpointArgs
}

func (r *ring) setQuickLimits() {
	next := r.aql.Next()
	r.quick.packet = r.fenced.packet + checkpointPackets
	hasRoom := r.aql.HasRoom(int(r.quick.packet-next) + spareFences)
	if !hasRoom || len(r.signals) == 0 { // a free may need to mark what is launched
		r.quick.packet = next
	}
	lapEnd := roundUp(r.argHead, argRingSize)
	r.quick.arg = min(r.fenced.arg+checkpointArgs, r.reusable.arg+argRingSize-argSlack, lapEnd)
}

// nextArgs returns the place of a kernel's arguments in the ring. It stays free
// until takeArgs.
func (r *ring) nextArgs(l *kernarg.Layout) (start uint64, block []byte) {
	start = (r.argHead + l.Align - 1) &^ (l.Align - 1)
	if start%argRingSize+l.Size > argRingSize {
		start += argRingSize - start%argRingSize
	}
	return start, r.args.bytes[start%argRingSize:][:l.Size]
}

// takeArgs follows the writing of a kernel's arguments, and comes before its packet.
func (r *ring) takeArgs(start uint64, l *kernarg.Layout) {
	r.argHead = start + l.Size
	if r.args.send != nil {
		r.args.sendBlock(start, l.Used)
	}
}

func (r *ring) retire() {
	for r.oldestHasFinished() {
		f := r.retireOldest()
		r.reusable = f.position
		r.retirements.Add(1)
		if f.checkpoint {
			r.checkpoints = append(r.checkpoints, f)
		}
	}
}

// fenceLast makes f the fence of the packet just published, which has the barrier
// bit and completes s.
func (r *ring) fenceLast(f *fence, s *signal.Signal) {
	r.fenced = position{packet: r.aql.Next(), arg: r.argHead}
	f.position = r.fenced
	f.holds, r.holds = r.holds, nil
	r.arm(f, s)
}

// pushFence publishes a barrier that makes all earlier results visible to the
// whole system, and then completes f.
func (r *ring) pushFence(f *fence) {
	s := r.takeSignal()
	r.aql.Push(aql.Barrier{Header: aql.SystemFence, Signal: s.Handle()}.Packet())
	r.fenceLast(f, s)
}

// checkpoint adds a fence that only the ring knows, without allocating.
func (r *ring) checkpoint() {
	r.retire()
	last := len(r.checkpoints) - 1
	if last < 0 {
		r.pushFence(&fence{checkpoint: true})
		return
	}
	f := r.checkpoints[last]
	r.checkpoints = r.checkpoints[:last]
	r.pushFence(f)
}

// mark adds a fence after all packets so far.
func (r *ring) mark() *fence {
	if r.nextMark == nil {
		r.prepareMark()
	}
	r.last, r.nextMark, r.dirty = r.nextMark, nil, false
	r.pushFence(r.last)
	return r.last
}

// prepareMark does the slow part of a mark beforehand. After a doorbell, that costs a
// wait nothing, since the GPU is at work.
func (r *ring) prepareMark() {
	r.retire()
	r.stockSignals() // if there are too few, the next operation makes more
	r.nextMark = new(fence)
}

// invalidateCode publishes the packet that drops cached instructions. It may
// overtake others, so its fence frees no more of the ring than the one before.
func (r *ring) invalidateCode() *fence {
	s := r.takeSignal()
	r.aql.Push(r.aql.InvalidateCode(s))
	f := &fence{position: r.fenced}
	r.arm(f, s)
	return f
}

// idle reports whether all the ring's work is known to have finished.
func (r *ring) idle() bool {
	fencesHaveFinished := r.oldest == nil || r.newest.signal.Load() == 0 && r.last.finished()
	return !r.dirty && fencesHaveFinished
}

// The functions from here on take the queue's lock themselves.

// tail returns a fence that follows all the ring's work. It never waits.
func (r *ring) tail() *fence {
	r.queue.mu.Lock()
	if !r.dirty {
		last := r.last
		r.queue.mu.Unlock()
		return last
	}
	defer r.unlock()
	return r.mark()
}

// idleScratch returns the bytes of scratch that a trim would give back.
func (r *ring) idleScratch() uint64 {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	if r.queue.ring != r || !r.idle() {
		return 0
	}
	return r.scratchBytes.Load()
}

// unfinishedKernels returns the kernel objects of the packets not known to have
// finished.
func (r *ring) unfinishedKernels(lookback uint64) []uint64 {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	if r.queue.ring != r { // its memory may be gone
		return nil
	}
	r.retire()
	read, _ := r.aql.Indices()
	return r.aql.KernelObjects(max(r.reusable.packet, read-min(read, lookback)))
}
