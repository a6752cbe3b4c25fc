package modeltest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/simhook"
)

// A simulated GPU keeps up with the host, so a missing wait shows only if
// something holds the GPU back.

// gates are the flags in host memory on which a device's gate kernels wait. None
// is used twice.
type gates struct {
	flags *hsa.Buffer[uint32]
	used  atomic.Int32
}

func (g *gates) openAll() {
	flags := g.flags.Data()
	for i := range flags {
		atomic.StoreUint32(&flags[i], 1)
	}
}

func (w *worker) makeGates(d *device) {
	w.create(on(d, "AllocHost(%v), for gates", d), func() (err error) {
		d.gates.flags, err = hsa.AllocHost[uint32](d.Device, max(*length, 1000))
		return err
	})
	clear(d.gates.flags.Data())
}

func (w *worker) freeGates() {
	w.timers.Wait()
	for _, d := range w.devices {
		w.release(plain("free the gates of %v", d), d.gates.flags.Free)
	}
}

// closeGate queues a kernel that runs until open is called.
func (w *worker) closeGate(s *stream) (open func()) {
	k, g := w.find(w.moduleOn(s.dev), "gate"), &s.dev.gates
	i := int(g.used.Add(1)) - 1
	if i >= g.flags.Len() {
		abandon()
	}
	w.must(onStream(s, "%v.Launch(gate %d)", s, i), func() error {
		return s.Launch(k, hsa.Cover(1, 1), g.flags.Addr()+hsa.Address(4*i))
	})
	s.use()
	return func() { w.touchHostMemory(func() { atomic.StoreUint32(&g.flags.Data()[i], 1) }) }
}

// shortly runs f after a few milliseconds.
func (w *worker) shortly(f func()) {
	delay := time.Duration(500+w.random.IntN(2500)) * time.Microsecond
	w.timers.Go(func() {
		time.Sleep(delay)
		f()
	})
}

func (w *worker) block() { w.blockBriefly(w.pickStream(anyStream)) }

func (w *worker) blockBriefly(s *stream) { w.shortly(w.closeGate(s)) }

// pauses counts those who want the engines to stand still.
type pauses struct {
	mu          sync.Mutex // guards the rest, and orders the changes to the simulator
	all, copies int
}

func (p *pauses) change(c simhook.Control, count *int, by int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*count += by
	c.Tune(func(k *simhook.Knobs) { k.DeadSDMA = p.copies > 0 })
	c.Hold(p.all > 0)
}

// pause briefly stops the copy engines, or all engines.
func (w *worker) pause() {
	if w.real {
		return
	}
	count, what := &w.pauses.copies, "the copy engines"
	if w.oneIn(3) {
		count, what = &w.pauses.all, "all engines"
	}
	w.logf("pause %s", what)
	w.pauses.change(w.sim.Control, count, +1)
	w.shortly(func() { w.pauses.change(w.sim.Control, count, -1) })
}
