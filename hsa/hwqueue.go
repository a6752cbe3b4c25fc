package hsa

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

const (
	// sharedQueues is how many hardware queues of one priority the streams
	// share, as in HIP. Each costs a context-save area of tens of megabytes.
	sharedQueues = 4

	ringPackets = 4096
	argRingSize = 1 << 20
	// argSlack is lost at worst when a block does not fit at the ring's end.
	argSlack = loader.MaxKernargSize + maxArgAlign

	// A checkpoint follows each quarter of either ring, to tell when it can be
	// reused. No batch of packets is larger.
	checkpointPackets = ringPackets / 4
	checkpointArgs    = argRingSize / 4
	// sparePackets keeps room for a stream's wait, a checkpoint and two marks,
	// so that a mark never has to wait.
	sparePackets = 4
)

// A hwQueue is an AQL queue with its ring of kernel arguments. Several streams
// may share it.
type hwQueue struct {
	dev      *Device
	aql      *queue.AQL
	priority kfd.Priority
	masked   bool
	streams  int // guarded by dev.queueMu

	retirements atomic.Uint64

	mu      sync.Mutex // guards the rest, the producer's side of aql, and the queue's streams
	rung    uint64     // the write index at the last doorbell
	args    []byte
	argAddr uint64
	argHead uint64 // positions in args; they never wrap
	argTail uint64
	// Below these, the rings have room, neither wraps and no checkpoint is due.
	indexLimit, argLimit uint64
	scratchWave          int // the bytes of scratch for a wave that have been reserved
	hostcalls            *hostcallServer

	fences       fenceList
	last         *fence   // the last mark
	dirty        bool     // packets follow the last mark
	holds        []*fence // what packets since the last fence wait for
	spare        []*fence // retired checkpoints
	fencedIndex  uint64   // where the last fence stands
	fencedArgs   uint64
	retiredIndex uint64
}

// newQueue adds a hardware queue. d.queueMu is held.
func (d *Device) newQueue(priority kfd.Priority, masked bool) (*hwQueue, error) {
	args, err := d.gpu.Alloc(argRingSize, kfd.Host)
	if err != nil {
		return nil, err
	}
	ring, err := queue.NewAQL(d.rt.setupContext(), d.gpu, d.rt.signals, queue.Config{
		Packets: ringPackets, Priority: priority, StartTimeout: d.rt.startTimeout(),
	})
	if err != nil {
		return nil, errors.Join(d.setupError(err), args.Free())
	}
	if w := ring.Warning(); w != "" && len(d.queues.all()) == 0 {
		d.rt.warn(w)
	}
	start := ring.Next()
	q := &hwQueue{
		dev: d, aql: ring, priority: priority, masked: masked,
		args: args.Bytes(), argAddr: args.Addr(),
		rung: start, fencedIndex: start, retiredIndex: start,
	}
	d.queues.add(q)
	return q, nil
}

// setupError translates the failure to make a queue.
func (d *Device) setupError(err error) error {
	if errors.Is(err, context.Canceled) {
		return errRuntimeClosed
	}
	if fault := d.gpu.Err(); fault != nil {
		return d.fail(fault)
	}
	return err
}

// pickQueue returns the shared queue with the least load, or a new one if all
// have some and there may be more. d.queueMu is held.
func (d *Device) pickQueue(priority kfd.Priority, load func(*hwQueue) int) (*hwQueue, error) {
	var best *hwQueue
	least, count := 0, 0
	for _, q := range d.queues.all() {
		if q.priority != priority || q.masked {
			continue
		}
		count++
		if n := load(q); best == nil || n < least {
			best, least = q, n
		}
	}
	if best != nil && (least == 0 || count >= sharedQueues) {
		return best, nil
	}
	q, err := d.newQueue(priority, false)
	if best != nil && isShortage(err) {
		return best, nil
	}
	return q, err
}

// fits reports whether there is room for a batch. q.mu is held.
func (q *hwQueue) fits(packets int, argBytes uint64) bool {
	return q.argHead+argBytes+argSlack-q.argTail <= argRingSize && q.aql.HasRoom(packets+sparePackets)
}

// lock takes q.mu once there is room for a batch. It never waits with the lock.
func (q *hwQueue) lock(ctx context.Context, packets int, argBytes uint64) error {
	for {
		q.mu.Lock()
		if q.fits(packets, argBytes) {
			return nil
		}
		q.retire()
		if q.fits(packets, argBytes) {
			return nil
		}
		if q.fences.first == nil { // an earlier checkpoint failed, or the read index lags
			if err := q.checkpoint(); err != nil {
				q.unlock()
				return err
			}
		}
		// The fence may be reused meanwhile, so the wait watches its signal.
		oldest, seen := q.fences.first.signal, q.retirements.Load()
		q.unlock()
		err := q.dev.await(ctx, "waiting for room in the ring", q.aql, oldest, func() bool {
			return oldest.Load() == 0 || q.retirements.Load() != seen
		})
		if err != nil {
			return err
		}
	}
}

// unlock rings the doorbell, once, for whatever was published under the lock.
func (q *hwQueue) unlock() {
	if next := q.aql.Next(); next != q.rung {
		if next-q.fencedIndex >= checkpointPackets || q.argHead-q.fencedArgs >= checkpointArgs {
			_ = q.checkpoint() // tried again when the ring is full
		}
		q.aql.Ring()
		q.rung = q.aql.Next()
		q.setLimits()
	}
	q.mu.Unlock()
}

func (q *hwQueue) setLimits() {
	q.indexLimit = q.fencedIndex + checkpointPackets
	if next := q.aql.Next(); q.indexLimit > next && !q.aql.HasRoom(int(q.indexLimit-next)+sparePackets) {
		q.indexLimit = next
	}
	q.argLimit = min(q.fencedArgs+checkpointArgs, q.argTail+argRingSize-argSlack, q.argHead-q.argHead%argRingSize+argRingSize)
}

// nextArgs returns the place of a kernel's arguments in the ring. It stays free
// until argHead is moved past it.
func (q *hwQueue) nextArgs(k *Kernel) (position uint64, block []byte) {
	position = (q.argHead + k.argAlign - 1) &^ (k.argAlign - 1)
	if position%argRingSize+k.argSize > argRingSize {
		position += argRingSize - position%argRingSize
	}
	at := position % argRingSize
	return position, q.args[at : at+k.argSize]
}

func (q *hwQueue) retire() {
	for f := q.fences.retire(); f != nil; f = q.fences.retire() {
		q.argTail, q.retiredIndex = f.args, f.index
		q.retirements.Add(1)
		if f.checkpoint {
			q.spare = append(q.spare, f)
		}
	}
}

// follow lists f, whose packet has just been published.
func (q *hwQueue) follow(f *fence) {
	f.index, f.args = q.aql.Next(), q.argHead
	f.holds, q.holds = q.holds, nil
	q.fencedIndex, q.fencedArgs = f.index, f.args
	q.fences.push(f)
}

// signalAfter publishes a barrier that makes all earlier results visible to the
// whole system, and then completes f.
func (q *hwQueue) signalAfter(f *fence) error {
	if !q.aql.HasRoom(1) {
		return errors.New("the GPU completed its packets and did not advance the queue's read index")
	}
	if err := f.arm(q.dev, q.aql); err != nil {
		return err
	}
	q.aql.Push(aql.Barrier{Header: aql.SystemFence, Signal: f.signal.Handle()}.Packet())
	q.follow(f)
	return nil
}

// checkpoint adds a fence that only the queue knows, without allocating.
func (q *hwQueue) checkpoint() error {
	q.retire()
	if n := len(q.spare); n > 0 {
		f := q.spare[n-1]
		q.spare = q.spare[:n-1]
		return q.signalAfter(f)
	}
	return q.signalAfter(&fence{checkpoint: true})
}

// mark adds a fence after all packets so far. q.mu is held.
func (q *hwQueue) mark() (*fence, error) {
	q.retire()
	f := new(fence)
	if err := q.signalAfter(f); err != nil {
		return nil, err
	}
	q.last, q.dirty = f, false
	return f, nil
}

// tail returns a fence that follows all the queue's work. It never waits.
func (q *hwQueue) tail() (*fence, error) {
	q.mu.Lock()
	if last := q.last; !q.dirty {
		q.mu.Unlock()
		return last, nil
	}
	defer q.unlock()
	return q.mark()
}

// backlog returns how many packets may not have completed.
func (q *hwQueue) backlog() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.retire(); !q.dirty && q.last.finished() {
		return 0
	}
	return int(q.aql.Next() - q.retiredIndex)
}
