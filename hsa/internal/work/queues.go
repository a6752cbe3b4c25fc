package work

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
)

// sharedQueues is how many hardware queues of one priority the streams share, as
// in HIP. Each costs a context-save area of tens of megabytes.
const sharedQueues = 4

const priorities = int(kfd.HighPriority - kfd.LowPriority + 1)

// queues are the places of a device's hardware queues, but for those with a mask.
type queues struct {
	shared [priorities][sharedQueues]hwQueue
	// spare runs the runtime's own short work while streams keep the others busy.
	spare hwQueue
	// relays run the kernels of other devices' copies through host memory. There is
	// one for each shared queue of such a device.
	relays [priorities * sharedQueues]hwQueue

	choosing turn // held while a stream is given a shared queue, or one of relays
	lastID   atomic.Int32
	warnOnce sync.Once
}

func (qs *queues) init(d *Device) {
	qs.choosing = newTurn()
	qs.spare.dev = d
	for i := range qs.relays {
		qs.relays[i].dev = d
	}
	for priority := kfd.LowPriority; priority <= kfd.HighPriority; priority++ {
		shared := qs.of(priority)
		for i := range shared {
			shared[i].dev, shared[i].priority = d, priority
		}
	}
}

func (qs *queues) of(priority kfd.Priority) []hwQueue { return qs.shared[priority-kfd.LowPriority][:] }

// A load is how much a queue has to do, and whether it has a ring.
type load struct {
	streams int
	backlog int // packets that may not have completed
	hasRing bool
	gated   bool // it waits for the host, for as long as that likes
}

func (q *hwQueue) load() load {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := load{streams: int(q.streams.Load()), hasRing: q.ring != nil}
	if l.hasRing && !q.ring.idle() {
		q.ring.retire()
		l.backlog = int(q.ring.aql.Next() - q.ring.reusable.packet)
		l.gated = !q.ring.gated.Load().finished()
	}
	return l
}

// byStreams gives a tie to a queue that is not gated.
func byStreams(l load) int {
	if l.gated {
		return 2*l.streams + 1
	}
	return 2 * l.streams
}

// byBacklog counts a gate as more than a full ring.
func byBacklog(l load) int {
	if l.gated {
		return l.backlog + ringPackets
	}
	return l.backlog
}

// byHarm is for work that will gate its queue. It counts the streams that this
// would hold up, and gives a tie to a queue that is gated already.
func byHarm(l load) int {
	l.gated = !l.gated
	return byStreams(l)
}

// byUse is 0 only for a queue that has no work, and that nobody is about to give any.
func byUse(l load) int { return l.streams + l.backlog }

// lightest returns the queue with the least load, and the least loaded of those
// that have a ring, which is nil if none has. A tie goes to the latter.
func lightest(queues []hwQueue, measure func(load) int) (best, bestWithRing *hwQueue) {
	least, leastWithRing := math.MaxInt, math.MaxInt
	for i := range queues {
		q := &queues[i]
		l := q.load()
		weight := measure(l)
		if weight < least {
			best, least = q, weight
		}
		if l.hasRing && weight < leastWithRing {
			bestWithRing, leastWithRing = q, weight
		}
	}
	if leastWithRing == least {
		best = bestWithRing
	}
	return best, bestWithRing
}

// lacksQueue reports whether the kernel has no queue, or no memory for one.
func lacksQueue(err error) bool { return mem.IsShortage(err) || errors.Is(err, syscall.EPERM) }

// startOrShare gives the best queue a ring, or else makes do with the other.
func (d *Device) startOrShare(limit Limit, best, other *hwQueue) (*hwQueue, error) {
	if best.load().hasRing {
		return best, nil
	}
	err := best.equip(waiter{system: d.system, limit: limit, hasty: other != nil}, equipment{})
	switch {
	case err == nil:
		return best, nil
	case other != nil && lacksQueue(err):
		return other, nil
	}
	return nil, err
}

// NewStream returns a stream on one of the shared queues of a priority.
func (d *Device) NewStream(priority kfd.Priority) (*Stream, error) {
	if err := d.system.take(InPassing, d.queues.choosing, "a stream"); err != nil {
		return nil, err
	}
	defer d.queues.choosing.release()
	best, other := lightest(d.queues.of(priority), byStreams)
	q, err := d.startOrShare(InPassing, best, other)
	if err != nil {
		return nil, err
	}
	q.streams.Add(1)
	return d.userStream(q), nil
}

// NewMaskedStream returns a stream with a queue of its own, which runs on the
// compute units of the mask.
func (d *Device) NewMaskedStream(priority kfd.Priority, mask []uint32) (*Stream, error) {
	d.system.chores.run()
	q := &hwQueue{dev: d, priority: priority, masked: true, mask: slices.Clone(mask)}
	q.streams.Add(1)
	if err := q.equip(waiter{system: d.system}, equipment{}); err != nil {
		q.streams.Add(-1)
		d.system.spawn(func() { _ = q.trim() }) // the driver may yet make the ring
		return nil, err
	}
	return d.userStream(q), nil
}

func (d *Device) userStream(q *hwQueue) *Stream {
	return &Stream{dev: d, queue: q, id: int(d.queues.lastID.Add(1))}
}

// PromptStream returns a stream for work of the runtime's own that the host will
// wait for, on a queue that no stream's work holds up. It needs no closing.
func (d *Device) PromptStream(limit Limit) (*Stream, error) {
	best, other := lightest(d.queues.of(kfd.NormalPriority), byBacklog)
	if best.load().backlog > 0 {
		best = &d.queues.spare
	}
	return d.ownStream(limit, best, other)
}

// sideStream returns a stream for work of the runtime's own that itself waits for
// other work, which may be gated, and so must keep off the spare queue.
func (d *Device) sideStream(gated bool) (*Stream, error) {
	measure := byBacklog
	if gated {
		measure = byHarm
	}
	best, other := lightest(d.queues.of(kfd.NormalPriority), measure)
	return d.ownStream(InPassing, best, other)
}

// relayQueue returns a queue whose work can only be waiting for what a queue of
// another device does, or nil if there is none to have. The caller takes itself off
// its streams again.
func (d *Device) relayQueue(client *hwQueue) (*hwQueue, error) {
	if err := d.system.take(InPassing, d.queues.choosing, "a stream"); err != nil {
		return nil, err
	}
	defer d.queues.choosing.release()
	relays := d.queues.relays[:]
	best, other := lightest(relays, byUse)
	for i := range relays {
		if relays[i].serves == client {
			best = &relays[i]
		}
	}
	q, err := d.startOrShare(InPassing, best, cmp.Or(other, client))
	if err != nil || q == client {
		return nil, err
	}
	q.serves = client
	q.streams.Add(1)
	return q, nil
}

// StreamAfterAll returns a stream for work of the runtime's own that follows all
// that the device has queued so far. It needs no closing.
func (d *Device) StreamAfterAll() (*Stream, error) {
	past := d.busy(nil)
	s, err := d.sideStream(slices.ContainsFunc(past, (*fence).isGated))
	if err != nil {
		return nil, err
	}
	for _, f := range past {
		s.follow(f)
	}
	return s, nil
}

func (d *Device) ownStream(limit Limit, best, other *hwQueue) (*Stream, error) {
	q, err := d.startOrShare(limit, best, other)
	if err != nil {
		return nil, err
	}
	return &Stream{dev: d, queue: q}, nil
}

// leave takes a closed stream off the queue. A queue with a mask serves no other
// stream, so it goes as soon as it is idle. A shared one is kept until a trim.
func (q *hwQueue) leave() error {
	left := q.streams.Add(-1)
	r := q.currentRing()
	if left > 0 || r == nil {
		return nil
	}
	last := r.tail()
	if last.finished() && q.masked {
		return q.trim()
	}
	if last.finished() {
		return nil
	}
	// Until then the ring counts as a pending free, which a shortage waits for.
	s, frees := q.dev.system, mem.Place{Host: true}
	if r.scratchBytes.Load() > 0 {
		frees.GPU = q.dev.memory
	}
	whenIdle := func() {
		if q.masked {
			s.spawn(func() { _ = q.trim() }) // what the driver refuses, Close asks for again
		}
	}
	s.chores.add(frees, whenIdle, last)
	return nil
}
