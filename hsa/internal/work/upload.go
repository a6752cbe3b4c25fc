package work

import (
	"math/bits"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/pitched"
)

// HIP pins a large slice where it lies, and submits it whole. No GPU is given Go's
// memory, so a large upload is staged in batches that each take one submission. The
// engine starts on a batch's first part while the crew fills the others.
const (
	// maxBatch is the most that later releases of HIP pin at once (GPU_PINNED_XFER_SIZE).
	maxBatch = 32 << 20
	// partsPerBatch takes two more copy packets than HIP, which spends two on polls.
	partsPerBatch = 3
	// streamingCopy is the size from which Go's copy writes past the CPU's caches.
	streamingCopy = 2 << 20
)

// An upload is the state of one large [Stream.Upload].
type upload struct {
	stream *Stream
	limit  Limit
	dst    Region
	data   pitched.Bytes
	crew   *crew

	batchSize int    // at most
	window    int    // the bytes of staging that the stream may have
	begun     int    // bytes that batches cover
	ahead     *batch // begun before the one before it was sent, if any
}

// A batch is staging that the crew is filling.
type batch struct {
	staging mem.View
	dst     Region
	parts   []part
}

// A part is some of a batch, and the tasks that fill it.
type part struct {
	dst, src Region
	tasks    []<-chan struct{}
}

// Upload queues a copy of data into a pinned region of its size that the device
// maps. It returns how many bytes are queued, which is all of them unless it fails.
func (s *Stream) Upload(limit Limit, dst Region, data pitched.Bytes) (queued int, err error) {
	dst = dst.simplified()
	size := dst.Size()
	if size == 0 {
		return 0, s.wouldAdmit(&noNeeds)
	}
	if size > chunkSize {
		u := &upload{stream: s, limit: limit, dst: dst, data: data, crew: newCrew(size), batchSize: min(size, maxBatch)}
		u.window = max(2*u.batchSize, windowSize)
		return u.run()
	}
	return s.uploadAtOnce(limit, dst, data)
}

// uploadAtOnce is [Stream.Upload] through one chunk.
func (s *Stream) uploadAtOnce(limit Limit, dst Region, data pitched.Bytes) (queued int, err error) {
	gather := func(chunk []byte) error {
		data.Gather(chunk, 0)
		return nil
	}
	if err := s.uploadChunk(limit, dst, gather); err != nil {
		return 0, err
	}
	return dst.Size(), nil
}

func (u *upload) run() (queued int, err error) {
	defer u.crew.dismiss()
	for queued < u.dst.Size() {
		b, err := u.nextBatch()
		if err != nil {
			return queued, err
		}
		sent, err := u.send(b)
		queued += sent
		if err != nil {
			return queued, err
		}
	}
	return queued, nil
}

// nextBatch waits until the window has room. Once memory is short, batches are chunks.
func (u *upload) nextBatch() (*batch, error) {
	if b := u.ahead; b != nil {
		u.ahead = nil
		return b, nil
	}
	s := u.stream
	for {
		dst := u.dst.piece(u.begun, u.batchSize)
		if err := s.awaitWindow(u.limit, dst.Size(), u.window); err != nil {
			return nil, err
		}
		mayShrink := dst.Size() > chunkSize
		staging, err := s.dev.allocFor(waiter{system: s.dev.system, limit: u.limit, hasty: mayShrink}, batchRequest(dst))
		if err == nil {
			return u.begin(dst, staging), nil
		}
		if !mayShrink || !mem.IsShortage(err) {
			return nil, err
		}
		u.batchSize = chunkSize
	}
}

// lookAhead begins the next batch if that takes no wait, so that the crew is never idle.
func (u *upload) lookAhead() {
	if u.ahead != nil || u.begun == u.dst.Size() {
		return
	}
	dst, d := u.dst.piece(u.begun, u.batchSize), u.stream.dev
	if u.stream.window.blocker(dst.Size(), u.window) != nil {
		return
	}
	request := batchRequest(dst)
	if block, ok := d.cached(request); ok {
		u.ahead = u.begin(dst, new(mem.Allocation).Init(d.memory, request, block))
	}
}

// batchRequest asks for a power of two, so that the pool keeps few sizes.
func batchRequest(dst Region) mem.Request { return stagingRequest(1 << bits.Len(uint(dst.Size()-1))) }

// begin has the crew fill staging with the next bytes, which are for dst.
func (u *upload) begin(dst Region, staging mem.View) *batch {
	b := &batch{staging: staging, dst: dst}
	offset := 0
	for _, to := range partsOf(dst) {
		from := staging.Slice(offset, to.Size())
		b.parts = append(b.parts, part{dst: to, src: to.packedIn(from), tasks: u.fill(from.Bytes())})
		offset += to.Size()
	}
	return b
}

// partsOf divides a batch's destination. If that has no gaps, all parts but the last
// have one size, since an SDMA queue goes on by so many bytes each time.
func partsOf(dst Region) (parts []Region) {
	const page = 4096
	dst = dst.simplified()
	size := roundUp((dst.Size()+partsPerBatch-1)/partsPerBatch, page)
	for offset := 0; offset < dst.Size(); {
		next := dst.piece(offset, size)
		parts = append(parts, next)
		offset += next.Size()
	}
	return parts
}

// fill shares out the copying of the next bytes.
func (u *upload) fill(bytes []byte) (tasks []<-chan struct{}) {
	const line = 64
	count := max(len(bytes)/streamingCopy, u.crew.size)
	size := roundUp((len(bytes)+count-1)/count, line)
	for len(bytes) > 0 {
		share, first := bytes[:min(size, len(bytes))], u.begun
		tasks = append(tasks, u.crew.start(func() { u.data.Gather(share, first) }))
		bytes = bytes[len(share):]
		u.begun += len(share)
	}
	return tasks
}

// send queues a batch, and sees to the return of its staging.
func (u *upload) send(b *batch) (queued int, err error) {
	var uses []*fence
	defer func() {
		for _, p := range b.parts {
			u.crew.finish(p.tasks...)
		}
		u.stream.dev.system.putLater(b.staging, uses...)
	}()
	done, err := u.sendWhole(b)
	switch {
	case err != nil:
		return 0, err
	case done != nil:
		uses = append(uses, done)
		return b.dst.Size(), nil
	}
	for _, p := range b.parts {
		u.crew.finish(p.tasks...)
		f, err := u.stream.copyStaged(u.limit, p.dst, p.src)
		if err != nil {
			return queued, err
		}
		u.stream.window.add(p.dst.Size(), f)
		uses = append(uses, f)
		queued += p.dst.Size()
	}
	return queued, nil
}

// sendWhole gives a batch to an SDMA queue, or returns nil if none will take it. From
// then until the last part is filled, it must neither wait for a GPU nor fail.
func (u *upload) sendWhole(b *batch) (*fence, error) {
	s, src := u.stream, b.dst.packedIn(b.staging)
	route, err := s.dev.routeOf(u.limit, b.dst, src)
	if len(route) == 0 {
		return nil, err
	}
	u.crew.finish(b.parts[0].tasks...)
	flow := &inParts{size: b.parts[0].dst.Size()}
	_, done, err := s.copyWithEngines(u.limit, route, b.dst, src, flow)
	if done == nil {
		return nil, err
	}
	s.window.add(b.dst.Size(), done)
	for _, p := range b.parts[1:] {
		u.lookAhead()
		u.crew.finish(p.tasks...)
		flow.copier.proceed()
	}
	return done, nil
}
