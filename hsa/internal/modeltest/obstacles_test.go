package modeltest

import (
	"sync"
	"time"
)

// despite runs an operation that must come to an end while something is stuck,
// and then unsticks that.
func (w *worker) despite(obstacle string, unstick, operation func()) (completed bool) {
	unstick = sync.OnceFunc(unstick)
	defer unstick()
	rescue := time.AfterFunc(patience/2, unstick)
	completed = w.completes(operation)
	if !rescue.Stop() {
		w.failf("the call outlived its context or stall limit, and ended only with %s", obstacle)
	}
	return completed
}

// overfill queues more behind a blocked kernel than the runtime has room for.
// The call must give up, and say exactly what it has queued.
func (w *worker) overfill() {
	s := w.pickStream(anyStream)
	var flood func()
	var target *buffer
	switch way := w.random.IntN(8); {
	case way == 0:
		// The arguments of so many changed steps are larger than their ring.
		flood, target = w.floodOfSteps(s, wide, 600)
	case way == 1 && w.oneIn(3):
		flood, target = w.floodOfSteps(s, step, 4200)
	case way < 4:
		flood, target = w.floodOfCopies(s)
	default:
		target = w.newBuffer(s.dev, deviceMemory, word, beyondStaging/word.size)
		defer w.freeBuffer(target)
		flood = func() {
			for range 3 { // of which a stream stages two
				w.uploadTo(s, target.whole())
			}
		}
	}
	w.order(s, target)
	w.despite("the kernel", w.closeGate(s), flood)
	w.checkDownload(target.whole(), w.t.Context())
}

func (w *worker) floodOfSteps(s *stream, k *kernel, n int) (flood func(), target *buffer) {
	target = w.newBuffer(s.dev, deviceMemory, word, 1)
	l := &launch{kernel: k, module: w.moduleOn(s.dev), x: target.whole(), mul: 3, words: 1, items: 1, group: 1}
	if w.oneIn(3) {
		return func() {
			for range n {
				w.launchOn(s, l)
				l.add++
			}
		}, target
	}
	return func() {
		q := w.newSequence(s.dev)
		defer w.discard(q)
		w.addSteps(q, l, n)
		w.replayOn(s, q)
		for i := range q.steps {
			w.setArgument(q, i, q.launches[i], 2)
		}
		w.replayOn(s, q)
	}, target
}

// floodOfCopies passes through staging if the devices cannot reach each other.
func (w *worker) floodOfCopies(s *stream) (flood func(), target *buffer) {
	peer := choose(w, filter(w.devices, func(d *device) bool { return w.mayLink(d, s.dev) }))
	from := w.newBuffer(s.dev, deviceMemory, word, beyondStaging/word.size)
	target = w.newBuffer(peer, deviceMemory, word, from.Len())
	w.order(s, from)
	return func() { w.copyOn(s, target.whole(), from.whole()) }, target
}

// waitBriefly makes each kind of wait, with a context that soon ends.
func (w *worker) waitBriefly() {
	const brief = time.Millisecond
	w.completes(func() { w.syncStreamWith(w.pickStream(anyStream), w.contextFor(brief)) })
	w.completes(func() { w.syncDeviceWith(pick(w.random, w.devices), w.contextFor(brief)) })
	w.completes(func() { w.syncEventWith(choose(w, w.events), w.contextFor(brief)) })
}

func (w *worker) waitBesideIoctl() {
	d, e, kind := pick(w.random, w.devices), word, w.pickKind()
	if !w.driver.trap.TryLock() {
		abandon()
	}
	defer w.driver.trap.Unlock()
	w.block()
	stuck, unstick := w.driver.stickNextHugeAllocation()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		if h, err := e.alloc(kind, d.Device, hugeAllocation/e.size); err == nil {
			_ = h.Free() // a failure leaves it to Close
		}
	}()
	select {
	case <-stuck:
	case <-finished: // the device has stopped, or the runtime is closed
	}
	w.logf("%v(%v) is stuck in the driver", kind, d)
	w.despite("the ioctl", unstick, w.waitBriefly)
	<-finished
}

func (w *worker) waitBesideWriter() {
	s := w.pickStream(anyStream)
	w.blockBriefly(s)
	w.printOn(s)
	w.logf("the output is stuck")
	w.despite("the write", w.output.stick(), func() {
		time.Sleep(4 * time.Millisecond) // for the kernel to print
		w.waitBriefly()
	})
}
