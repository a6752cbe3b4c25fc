package modeltest

import (
	"bytes"
	"context"
)

// abandonOn ends an operation once the model has taken in what a failed call queued.
func abandonOn(err error) {
	if err != nil {
		abandon()
	}
}

func (w *worker) upload() {
	v := w.pickView()
	w.uploadTo(w.streamFor(v.buffer), v)
}

func (w *worker) uploadTo(s *stream, v view) { w.uploadBytes(s, v, w.randomBytes(len(v.model))) }

func (w *worker) uploadBytes(s *stream, v view, data []byte) {
	c := onStream(s, "%v.Upload(%v)", v, s)
	c.total = len(data)
	queued, err := w.queue(s, []*buffer{v.buffer}, c, func() error { return v.upload(s.Stream, data) })
	copy(v.model, data[:queued])
	abandonOn(err)
}

func (w *worker) download() { w.checkDownload(w.pickView(), w.context()) }

func (w *worker) checkDownload(v view, ctx context.Context) {
	s := w.streamFor(v.buffer)
	w.order(s, v.buffer)
	s.use(v.buffer)
	var got []byte
	w.wait(onStream(s, "%v.Download(%v)", v, s), ctx, func(ctx context.Context) (err error) {
		got, err = v.download(ctx, s.Stream)
		return err
	})
	w.compare(v, got, "when downloaded")
	w.learn(s.clock)
}

// copy copies between two buffers, or between the halves of one.
func (w *worker) copy() {
	from := w.pickView().buffer
	to := choose(w, filter(w.buffers, func(b *buffer) bool { return b.element == from.element && w.mayLink(b.dev, from.dev) }))
	s := w.pickStream(func(s *stream) bool { return w.mayLink(s.dev, from.dev) })
	if to == from {
		n := w.someOf(from.Len() / 2)
		w.copyOn(s, w.partAt(to, to.Len()-n, n), w.partAt(from, 0, n))
		return
	}
	n := w.someOf(min(to.Len(), from.Len()))
	w.copyOn(s, w.part(to, n), w.part(from, n))
}

func (w *worker) copyOn(s *stream, to, from view) {
	c := onStream(s, "%v.CopyFrom(%v, %v)", to, s, from)
	c.total = len(to.model)
	c.touches = []*device{to.buffer.dev, from.buffer.dev}
	queued, err := w.queue(s, []*buffer{to.buffer, from.buffer}, c, func() error { return to.copyFrom(s.Stream, from.handle) })
	copy(to.model, from.model[:queued])
	abandonOn(err)
}

// beyondPeerKernel is more bytes than a kernel copies between GPUs.
const beyondPeerKernel = 1<<20 + 1

// copyMuch sends a large buffer to a device and back, on any streams. Between two
// GPUs, engines do that.
func (w *worker) copyMuch() {
	home := pick(w.random, w.devices)
	others := filter(w.devices, func(d *device) bool { return d != home && w.mayLink(d, home) })
	away := choose(w, others)
	from := w.newBuffer(home, deviceMemory, word, (beyondPeerKernel+w.random.IntN(4096))/word.size+1)
	to := w.newGarbage(away, deviceMemory, word, from.Len())
	to.model = make([]byte, len(from.model))
	mayCopy := func(s *stream) bool { return w.mayLink(s.dev, home) }
	w.adopt(to, func() { w.copyOn(w.pickStream(mayCopy), to.whole(), from.whole()) })
	w.copyOn(w.pickStream(mayCopy), w.partAt(from, 1, from.Len()-1), w.partAt(to, 0, to.Len()-1))
	w.freeBuffer(to)
	w.checkDownload(from.whole(), w.t.Context())
	w.freeBuffer(from)
}

// copyBesideWaiting has some streams of a device each copy to and from the host
// behind a slow kernel, so that they need more SDMA queues, and at last kernels.
func (w *worker) copyBesideWaiting() {
	d := pick(w.random, w.devices)
	type pair struct{ host, local *buffer }
	pairs := make([]pair, 4)
	for i := range pairs {
		pairs[i] = pair{w.newBuffer(d, hostMemory, word, 16), w.newBuffer(d, deviceMemory, word, 16)}
	}
	for _, p := range pairs {
		s := w.pickStream(func(s *stream) bool { return s.dev == d })
		w.blockBriefly(s)
		w.copyOn(s, w.partAt(p.host, 0, 8), w.partAt(p.local, 0, 8))
		w.copyOn(s, w.partAt(p.local, 4, 12), w.partAt(p.host, 4, 12))
	}
	for _, p := range pairs {
		w.checkDownload(p.local.whole(), w.t.Context())
		w.freeBuffer(p.host)
		w.freeBuffer(p.local)
	}
}

// move copies a buffer to a new one on any device, and frees the old one at once.
func (w *worker) move() {
	from := choose(w, filter(w.buffers, func(b *buffer) bool { return !b.variable }))
	d := choose(w, filter(w.devices, func(d *device) bool { return w.mayLink(d, from.dev) }))
	s := w.pickStream(func(s *stream) bool { return w.mayLink(s.dev, from.dev) })
	to := w.newGarbage(d, w.pickKind(), from.element, from.Len())
	to.model = make([]byte, len(from.model))
	w.adopt(to, func() { w.copyOn(s, to.whole(), from.whole()) })
	w.freeAndReuse(from)
}

// freeAndReuse frees a buffer, and then asks for one that could have its memory.
func (w *worker) freeAndReuse(b *buffer) {
	w.freeBuffer(b)
	w.freeBuffer(w.newBuffer(b.dev, b.kind, b.element, b.Len()))
}

func (w *worker) fill() {
	v := w.pickView()
	w.fillOn(w.streamFor(v.buffer), v)
}

func (w *worker) fillOn(s *stream, v view) {
	pattern := w.randomBytes(v.buffer.element.size)
	c := onStream(s, "%v.Fill(%v, %x)", v, s, pattern)
	c.total = len(v.model)
	queued, err := w.queue(s, []*buffer{v.buffer}, c, func() error { return v.fill(s.Stream, pattern) })
	copy(v.model[:queued], bytes.Repeat(pattern, v.Len()))
	abandonOn(err)
}
