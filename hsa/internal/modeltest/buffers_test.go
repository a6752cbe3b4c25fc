package modeltest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/hsa"
)

const (
	maxBuffers = 12 // for each worker
	// beyondStaging is more bytes than a download or a relay stages at once.
	beyondStaging = 5<<20 + 4096
)

// A buffer is an allocation or a module's variable, and what it should hold once
// all its queued uses have run.
type buffer struct {
	handle
	name     string
	dev      *device
	kind     memoryKind
	element  *element
	model    []byte
	lastUse  mark
	guests   []*device // that it has been shared with
	variable bool
	freed    bool
}

// A view is a buffer or a slice of one.
type view struct {
	handle
	buffer *buffer
	low    int    // in elements
	model  []byte // a part of the buffer's
}

func (v view) String() string {
	return fmt.Sprintf("%s[%d:%d]", v.buffer.name, v.low, v.low+v.Len())
}

func (b *buffer) whole() view { return view{handle: b.handle, buffer: b, model: b.model} }

// addressable reports whether a kernel on d may follow a pointer into the buffer.
func (b *buffer) addressable(d *device) bool { return b.dev == d || slices.Contains(b.guests, d) }

// usable reports whether the buffer may be an argument of a call on a stream of d.
func (b *buffer) usable(d *device) bool { return b.kind == hostMemory || b.addressable(d) }

// part returns n elements from a random place in the buffer.
func (w *worker) part(b *buffer, n int) view {
	if n == b.Len() && w.oneIn(2) {
		return b.whole()
	}
	return w.partAt(b, w.random.IntN(b.Len()-n+1), n)
}

func (w *worker) partAt(b *buffer, low, n int) view {
	size := b.element.size
	h, err := b.slice(low, low+n)
	w.abandonIfClosed(err)
	if err != nil || h.Len() != n || h.Addr() != b.Addr()+hsa.Address(low*size) {
		w.failf("%s.Slice(%d, %d) has %d elements at %#x of %#x: %v", b.name, low, low+n, h.Len(), h.Addr(), b.Addr(), err)
	}
	return view{handle: h, buffer: b, low: low, model: b.model[low*size:][:n*size]}
}

// abandonIfClosed allows for wrapped memory, which ends with the runtime.
func (w *worker) abandonIfClosed(err error) {
	if errors.Is(err, hsa.ErrClosed) && w.closing.Load() {
		abandon()
	}
}

// someOf returns a count of at most n, and often n itself.
func (w *worker) someOf(n int) int {
	if w.oneIn(2) {
		return n
	}
	return w.random.IntN(n + 1)
}

// pickBuffer returns a buffer that suits. If there is none it makes one of
// words on d, which must suit.
func (w *worker) pickBuffer(d *device, suits func(*buffer) bool) *buffer {
	suitable := filter(w.buffers, suits)
	if len(suitable) == 0 {
		return w.newBuffer(d, w.pickKind(), word, 1+w.random.IntN(200))
	}
	return pick(w.random, suitable)
}

func (w *worker) pickView() view {
	b := w.pickBuffer(pick(w.random, w.devices), func(*buffer) bool { return true })
	return w.part(b, w.someOf(b.Len()))
}

func (w *worker) pickKind() memoryKind {
	return pick(w.random, []memoryKind{deviceMemory, deviceMemory, deviceMemory, hostMemory, cacheableMemory, fineGrainedMemory})
}

// pickSize returns a number of bytes. Most are small, so that they share size
// classes and freed memory is soon reused.
func (w *worker) pickSize() int {
	switch roll := w.random.IntN(100); {
	case roll < 4:
		return 0
	case roll < 88:
		return 1 + w.random.IntN(768)
	case roll < 97:
		return 1 + w.random.IntN(64<<10)
	case roll < 99:
		return 1<<20 - 64 + w.random.IntN(128) // on either side of the largest that shares a slab
	}
	return beyondStaging + w.random.IntN(1<<19)
}

func (w *worker) allocate() {
	if len(w.buffers) >= maxBuffers {
		w.free()
	}
	e := pick(w.random, elements)
	w.newBuffer(pick(w.random, w.devices), w.pickKind(), e, (w.pickSize()+e.size-1)/e.size)
}

// newBuffer returns a buffer with known contents. Writing it at once destroys
// whatever the memory's last owner still needs of it.
func (w *worker) newBuffer(d *device, kind memoryKind, e *element, n int) *buffer {
	b := w.newGarbage(d, kind, e, n)
	b.model = make([]byte, n*e.size)
	w.adopt(b, func() {
		if b.kind == hostMemory {
			w.overwriteHost(b.whole())
		} else {
			w.uploadTo(w.streamFor(b), b.whole())
		}
	})
	return b
}

// newGarbage returns a buffer that is not yet part of the model.
func (w *worker) newGarbage(d *device, kind memoryKind, e *element, n int) *buffer {
	b := &buffer{name: w.name("buf"), dev: d, kind: kind, element: e}
	if kind == cacheableMemory {
		b.kind = hostMemory
	}
	w.create(on(d, "%s = %v(%v, %d of %d bytes)", b.name, kind, d, n, e.size), func() (err error) {
		b.handle, err = e.alloc(kind, d.Device, n)
		return err
	})
	if b.Len() != n {
		w.failf("%s has %d elements", b.name, b.Len())
	}
	if n > 0 {
		w.driver.ledger.noteUse(b.Addr())
	}
	return b
}

// adopt adds a buffer to the model if all of it can be written, and otherwise frees it.
func (w *worker) adopt(b *buffer, write func()) {
	if !w.completes(write) {
		w.freeBuffer(b)
		abandon()
	}
	w.buffers = append(w.buffers, b)
}

func (w *worker) free() {
	b := choose(w, filter(w.buffers, func(b *buffer) bool { return !b.variable }))
	if w.oneIn(2) {
		w.completes(func() { w.checkDownload(b.whole(), w.context()) })
	}
	w.freeBuffer(b)
}

// freeBuffer does not wait for the buffer's queued uses.
func (w *worker) freeBuffer(b *buffer) {
	remains := b.whole()
	if len(b.model) > 0 {
		remains = w.part(b, b.Len())
	}
	w.release(plain("%s.Free()", b.name), b.Free)
	w.forget(remains)
}

// forget takes an ended buffer out of the model, and keeps a view of it for misuse.
func (w *worker) forget(remains view) {
	remains.buffer.freed = true
	w.buffers = without(w.buffers, remains.buffer)
	if len(remains.model) > 0 {
		w.ended.view = &remains
	}
}

func (w *worker) share() {
	v, guest := w.pickView(), pick(w.random, w.devices)
	b := v.buffer
	c := on(guest, "%v.Share(%v)", v, guest)
	reachable := guest.CanAccess(b.dev.Device) && !w.noPeers
	switch {
	case b.kind == hostMemory || guest == b.dev || reachable:
	case b.Len() == 0: // which may have no memory to map
		c.may = hsa.ErrNoPeerAccess
	default:
		c.want = hsa.ErrNoPeerAccess
	}
	w.must(c, func() error { return v.Share(guest.Device) })
	b.guests = append(b.guests, guest)
}

func (w *worker) pickHostView() view {
	b := choose(w, filter(w.buffers, func(b *buffer) bool { return b.kind == hostMemory }))
	return w.part(b, w.someOf(b.Len()))
}

func (w *worker) readHost() {
	v := w.pickHostView()
	w.await(v.buffer.lastUse)
	w.checkHost(v)
}

func (w *worker) checkHost(v view) {
	w.touchHostMemory(func() { w.compare(v, v.data(), "in host memory") })
}

func (w *worker) writeHost() {
	v := w.pickHostView()
	w.await(v.buffer.lastUse)
	w.checkHost(v)
	w.overwriteHost(v)
}

func (w *worker) overwriteHost(v view) {
	data := w.randomBytes(len(v.model))
	if !w.touchHostMemory(func() { copy(v.data(), data) }) {
		abandon()
	}
	w.logf("write %v.Data()", v)
	copy(v.model, data)
}

func (w *worker) compare(v view, got []byte, how string) {
	if bytes.Equal(got, v.model) {
		return
	}
	if len(got) != len(v.model) {
		w.failf("%v has %d bytes %s, want %d", v, len(got), how, len(v.model))
	}
	first, last := 0, len(got)-1
	for got[first] == v.model[first] {
		first++
	}
	for got[last] == v.model[last] {
		last--
	}
	end := min(first+16, len(got))
	w.failf("%v at %#x is wrong %s, from byte %d to %d of %d: got %x, want %x",
		v, v.Addr(), how, first, last, len(got), got[first:end], v.model[first:end])
}
