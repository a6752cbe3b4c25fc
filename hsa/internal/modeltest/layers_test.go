package modeltest

import (
	"errors"
	"os"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// bringIn makes a buffer of words that no Alloc function has made. From then on it
// is like any other.
func (w *worker) bringIn(d *device, kind memoryKind, c call, create func() (*hsa.Buffer[uint32], error)) *buffer {
	if len(w.buffers) >= maxBuffers {
		w.free()
	}
	b := &buffer{name: w.name("outside"), dev: d, kind: kind, element: word}
	c.text = b.name + " = " + c.text
	w.must(c, func() error {
		made, err := create()
		b.handle = typed[uint32]{made}
		return err
	})
	b.model = make([]byte, b.Len()*word.size)
	w.adopt(b, func() { w.uploadTo(w.streamFor(b), b.whole()) })
	return b
}

// wrap leaves the memory itself to the runtime's Close.
func (w *worker) wrap() {
	d, kind := pick(w.random, w.devices), pick(w.random, []memoryKind{deviceMemory, hostMemory})
	inRange := w.oneIn(2)
	w.bringIn(d, kind, on(d, "Wrap(%v, memory as from %v)", d, kind), func() (*hsa.Buffer[uint32], error) {
		m, err := allocBelow(d.KFD(), kind, inRange)
		if err != nil {
			return nil, errors.Join(err, d.Err())
		}
		return hsa.Wrap[uint32](d.Device, m)
	})
}

// allocBelow returns a page. Only device memory is put in a range, which the CPU
// does not map.
func allocBelow(g *kfd.GPU, kind memoryKind, inRange bool) (*kfd.Memory, error) {
	switch {
	case kind == hostMemory:
		return g.AllocFlags(1, g.Flags(kfd.Host))
	case !inRange:
		return g.Alloc(1, kfd.Device)
	}
	page := os.Getpagesize()
	addresses, err := g.Process().Reserve(3 * page)
	if err != nil {
		return nil, err
	}
	return addresses.Alloc(g, page, page, g.Flags(kfd.Device))
}

func (w *worker) pin() {
	d, start, words := pick(w.random, w.devices), 4*w.random.IntN(2000), 1+w.random.IntN(2000)
	pages := mapPages(w.t, start+4*words)
	c := on(d, "Pin(%v, %d words at byte %d)", d, words, start)
	if w.driver.Capabilities().NoUserPointers {
		c.want = errors.ErrUnsupported
	}
	w.bringIn(d, hostMemory, c, func() (*hsa.Buffer[uint32], error) { return hsa.Pin[uint32](d.Device, pages[start:]) })
}

// passOn exports a buffer, frees it, and finds its contents in an import.
func (w *worker) passOn() {
	d := pick(w.random, w.devices)
	c := on(d, "AllocExportable(%v)", d)
	if d.KFD().Process().CheckExport() != nil {
		c.want = errors.ErrUnsupported
	}
	var exported *hsa.Buffer[uint32]
	original := w.bringIn(d, deviceMemory, c, func() (_ *hsa.Buffer[uint32], err error) {
		exported, err = hsa.AllocExportable[uint32](d.Device, 1+w.random.IntN(2000))
		return exported, err
	})
	w.driver.ledger.noteUse(original.Addr())
	var file *os.File
	w.must(plain("%s.Export()", original.name), func() (err error) {
		file, err = exported.Export()
		return err
	})
	defer file.Close()
	w.freeBuffer(original)

	b := &buffer{name: w.name("imported"), dev: d, kind: deviceMemory, element: word, lastUse: original.lastUse}
	w.must(on(d, "%s = Import(%v)", b.name, d), func() error {
		imported, err := hsa.Import[uint32](d.Device, file)
		b.handle = typed[uint32]{imported}
		return err
	})
	b.model = make([]byte, b.Len()*word.size) // the rest of the last page is zero
	copy(b.model, original.model)
	w.buffers = append(w.buffers, b)
}

// uploadAsBytes writes a buffer through a view of another type.
func (w *worker) uploadAsBytes() {
	v := w.pickView()
	bytes, err := v.asBytes()
	w.abandonIfClosed(err)
	v.handle = bytes
	if err != nil || v.Len() != len(v.model) {
		w.failf("View of %d bytes has %d: %v", len(v.model), v.Len(), err)
	}
	w.uploadTo(w.streamFor(v.buffer), v)
}

// submit launches with a packet of its own, and frees the arguments at once.
func (w *worker) submit() {
	s := w.pickStream(anyStream)
	l := w.pickLaunch(s.dev, pick(w.random, []*kernel{step, {name: "small_scratch"}}))
	if !l.x.buffer.addressable(s.dev) || l.items == 0 {
		abandon()
	}
	k := w.find(l.module, l.kernel.name)
	info, size := k.Info(), [3]uint16{uint16(l.group), 1, 1}
	args := w.newGarbage(s.dev, hostMemory, word, (int(info.KernargSize)/64+2)*16) // whole cache lines, so that a guard leaves it aligned
	defer w.freeBuffer(args)
	written := w.touchHostMemory(func() {
		copy(args.data(), l.block())
		info.WriteHidden(args.data(), &loader.HiddenArgs{BlockCount: [3]uint32{uint32(l.groups()), 1, 1}, GroupSize: size, GridDims: 1})
	})
	if !written {
		abandon()
	}
	header := aql.AcquireAgent | aql.ReleaseAgent
	if w.oneIn(2) || s.dev.Info().Target.Major >= 12 {
		header = aql.SystemFence
	}
	packet := aql.Dispatch{
		Header:     header,
		Dimensions: 1, Workgroup: size, Grid: [3]uint32{uint32(l.groups() * l.group), 1, 1},
		PrivateSegmentSize: info.Descriptor.PrivateSegmentSize, KernelObject: uint64(k.Addr()), Kernarg: uint64(args.Addr()),
	}.Packet()
	abandonOn(second(w.queue(s, l.buffers(), onStream(s, "%v.Submit(%v)", s, l), func() error { return s.Submit(packet) })))
	w.apply(l)
}

// bridge has a stream wait for another by way of a signal: that of an event, or one
// that a packet completes.
func (w *worker) bridge() {
	from := w.pickStream(anyStream)
	next := w.pickStream(func(s *stream) bool { return w.mayLink(s.dev, from.dev) })
	w.blockBriefly(from)
	w.fillOn(from, w.pickBuffer(from.dev, func(b *buffer) bool { return b.usable(from.dev) }).whole())
	bridged := *w.record(from)
	var sig *signal.Signal
	if w.oneIn(2) {
		w.must(plain("%s.AsSignal()", bridged.name), func() (err error) {
			sig, _, err = bridged.AsSignal()
			return err
		})
	} else {
		w.must(onStream(from, "%v.Submit(a barrier with a signal)", from), func() (err error) {
			if sig, err = from.dev.Signals().New(1); err != nil {
				return err
			}
			return from.Submit(aql.Barrier{Header: aql.SystemFence, Signal: sig.Handle()}.Packet())
		})
	}
	w.must(plain("EventOf(that signal)"), func() (err error) {
		bridged.Event, err = w.rt.EventOf(sig)
		return err
	})
	w.follow(next, &bridged)
}
