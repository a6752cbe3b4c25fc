package work

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// A relay copies between two GPUs that cannot reach each other. Each buffer's own
// device copies its half, through a few chunks of host memory that they use in
// turn. They wait for each other on the GPU, so that the caller need not.
//
// A half that waits keeps an SDMA queue for itself. One that takes a kernel runs on
// its stream's own queue, or on a helper on one that stands for it. So it holds up no
// more than a kernel of that stream would.
//
// The copy belongs to its stream's device, the home. If any part of it will never
// finish, the home fails. The others only help, and are let go: see [relay.rescue].
type relay struct {
	home    *Device
	devices []*Device // the home, the source's and the destination's

	// These are the queueing call's alone.
	reader, writer *Stream
	chunks         []relayChunk

	queued   atomic.Bool // that call has returned
	rescuing atomic.Bool

	mu    sync.Mutex // guards links
	links []*fence   // that a helper's queue waits for, and nobody else but the home
}

// A relayChunk is staging memory, and the fences of its last two uses.
type relayChunk struct {
	mem.View
	filled, emptied *fence
}

func (s *Stream) copyThroughHost(dst, src Region) (queued int, err error) {
	system := s.dev.system
	from, to := system.deviceOf(src.Alloc.GPU()), system.deviceOf(dst.Alloc.GPU())
	r := &relay{home: s.dev, devices: []*Device{s.dev, from, to}}
	defer r.finishQueueing()
	if err := r.prepare(s, from, to, dst.Size()); err != nil {
		return 0, err
	}
	past, err := s.privateTail()
	if err != nil {
		return 0, err
	}
	from.help(r)
	to.help(r)
	r.link(r.reader, past)
	for i := 0; queued < dst.Size(); i++ {
		c := &r.chunks[i%len(r.chunks)]
		piece := dst.piece(queued, c.Size)
		if err := r.pass(c, piece, src.piece(queued, c.Size)); err != nil {
			return queued, err
		}
		s.follow(c.emptied)
		queued += piece.Size()
	}
	return queued, nil
}

// privateTail returns a fence of the stream's own device that follows all the
// stream's work, and that no event stands for.
func (s *Stream) privateTail() (*fence, error) {
	end, err := s.tail(InPassing)
	f := end.fence
	if err != nil || f.finished() {
		return nil, err
	}
	if f.engine.dev == s.dev && !f.isEvent {
		return f, nil
	}
	end, err = s.markAnew(false)
	return end.fence, err
}

// prepare gets the streams and the chunks, so that none is lacking half-way.
func (r *relay) prepare(client *Stream, from, to *Device, size int) (err error) {
	r.reader, err = from.relayStream(client)
	if err != nil {
		return err
	}
	r.writer, err = to.relayStream(client)
	if err != nil {
		return err
	}
	for offset := 0; offset < min(size, windowSize); offset += chunkSize {
		c, err := r.home.newChunk(InPassing, min(chunkSize, size-offset))
		if mem.IsShortage(err) && len(r.chunks) > 0 {
			return nil // fewer chunks will do
		}
		if err != nil {
			return err
		}
		r.chunks = append(r.chunks, relayChunk{View: c.View})
		for _, d := range []*Device{from, to} {
			if err := d.Admit(InPassing, c.Alloc, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Device) relayStream(client *Stream) (*Stream, error) {
	if err := d.knownFailure(); err != nil {
		return nil, err
	}
	if d == client.dev {
		return &Stream{dev: d, queue: client.queue, relaysFor: client}, nil
	}
	s, err := d.sideStream(false) // for its signals alone, until it needs a kernel
	if err != nil {
		return nil, err
	}
	s.relaysFor = client
	return s, nil
}

// leaveSharedQueue comes before each kernel of a copy. It moves a relay's stream off a
// queue of a helper's own streams, in which it has no packet yet, if it can.
func (s *Stream) leaveSharedQueue() error {
	if s.client().dev == s.dev || s.onRelayQueue || s.mark != nil {
		return nil
	}
	q, err := s.dev.relayQueue(s.relaysFor.queue)
	if q != nil {
		s.queue, s.onRelayQueue = q, true
	}
	return err
}

// pass queues the copy of src to the chunk, and of the chunk to dst.
func (r *relay) pass(c *relayChunk, dst, src Region) error {
	staged := src.packedIn(c.View)
	r.link(r.reader, c.emptied)
	filled, err := r.reader.copyStaged(InPassing, staged, src)
	if err != nil {
		return err
	}
	c.filled = filled
	r.home.dependOn(filled)
	r.link(r.writer, filled)
	emptied, err := r.writer.copyStaged(InPassing, dst, staged)
	if err != nil {
		return err
	}
	c.emptied = emptied
	r.home.dependOn(emptied)
	return nil
}

// link makes one of the relay's streams wait for a fence.
func (r *relay) link(s *Stream, f *fence) {
	s.follow(f)
	if f.finished() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links = append(r.links, f)
}

func (r *relay) finishQueueing() {
	for _, s := range []*Stream{r.reader, r.writer} {
		if s != nil && s.onRelayQueue {
			s.queue.streams.Add(-1)
		}
	}
	for _, c := range r.chunks {
		r.home.system.putLater(c.View, c.filled, c.emptied)
	}
	r.queued.Store(true)
}

// isOver reports whether no queue waits for the relay, or ever will.
func (r *relay) isOver() bool {
	queued := r.queued.Load()
	return queued && r.oldestLink() == nil
}

// oldestLink returns the first that has not finished, or nil. All later copies of
// the relay come after it.
func (r *relay) oldestLink() *fence {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links = withoutLeading(r.links, (*fence).finished)
	if len(r.links) == 0 {
		return nil
	}
	return r.links[0]
}

// check starts a rescue if the relay waits for one of the devices that have a problem.
func (r *relay) check(troubled []*Device) {
	f := r.oldestLink()
	if f == nil || !slices.Contains(troubled, f.engine.dev) {
		return
	}
	first := r.rescuing.CompareAndSwap(false, true)
	if first {
		r.home.system.spawn(r.rescue)
	}
}

// rescue lets the healthy helpers' queues go on, although their copies then carry
// garbage. The devices that have failed are shut down first, the home among them,
// so that nothing runs on that garbage or takes it for a success.
func (r *relay) rescue() {
	defer r.rescuing.Store(false)
	for _, d := range r.devices {
		_ = d.retire() // the links of one that the driver does not stop are kept
	}
	if !r.home.isShutDown() {
		return
	}
	r.home.system.chores.run() // while they can still tell dropped work from finished
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.links {
		if f.engine.destroyed.Load() {
			f.abandon()
		}
	}
}
