package work

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
)

// holder is the system as package mem sees it.
type holder struct{ system *System }

func (h holder) Collect()            { h.system.chores.run() }
func (h holder) Background(f func()) { h.system.spawn(f) }

func (h holder) ReleaseQueues(g *mem.GPU) error {
	d := h.system.deviceOf(g)
	switch {
	case d == nil: // it is still being opened
		return nil
	case d.problem() != nil:
		return d.retire()
	}
	d.probeRings()
	errs := []error{d.trimCopiers()}
	for _, r := range d.rings.all() {
		errs = append(errs, r.queue.trim())
	}
	return errors.Join(errs...)
}

// probeTime is how long a trim gives a ring to show that it is idle. A barrier on
// an idle one takes microseconds.
const probeTime = 50 * time.Millisecond

// probeRings finds out whether work that nobody has waited for has finished.
func (d *Device) probeRings() {
	var marks []*fence
	for _, r := range d.rings.all() {
		marks = append(marks, r.queue.probe())
	}
	ctx, cancel := context.WithTimeout(d.system.lifetime(), probeTime)
	defer cancel()
	allFinished := func() (bool, error) {
		return !slices.ContainsFunc(marks, func(f *fence) bool { return !f.finished() }), nil
	}
	_ = d.system.signals.Wait(ctx, allFinished) // a ring that is busy is left alone
}

// SystemOf returns the system that an allocation belongs to.
func SystemOf(a *mem.Allocation) *System { return a.GPU().System().Holder().(holder).system }

func (s *System) deviceOf(g *mem.GPU) *Device {
	for _, d := range s.devices.all() {
		if d.memory == g {
			return d
		}
	}
	return nil
}

// A waiter is the patience of one call that needs memory.
type waiter struct {
	system *System
	limit  Limit
	// direct is for a call whose purpose is the driver's work, however long.
	direct bool
	// hasty is for a call that can do without, and so waits for no GPU.
	hasty bool
	// lasting is for a call that Close does not end, since queued work needs it.
	lasting bool
	grace   time.Duration // see hostWait
	// growing is the queue that the call equips, whose present scratch it can do
	// without once the queue is idle.
	growing *hwQueue
}

// Call gives the driver a goroutine of its own, since it may take long, or wait
// for another's call that does.
func (w waiter) Call(f func() error, undo func()) error {
	if w.direct {
		return f()
	}
	var (
		err     error
		done    = make(chan struct{})
		claimed atomic.Bool // by the caller when it gives up, or by f when it ends
	)
	w.system.spawn(func() {
		defer close(done)
		err = f()
		abandoned := claimed.Swap(true)
		if abandoned && err == nil && undo != nil {
			undo()
		}
	})
	wait := hostWait{stage: "waiting for a call of the driver", grace: w.grace, lasting: w.lasting}
	waitErr := w.system.awaitHost(w.limit, wait, done)
	ended := claimed.Swap(true)
	if !ended {
		return waitErr
	}
	return err
}

func (w waiter) PendingFrees(short mem.Place) (next func() (bool, error)) {
	var lists [][]*fence
	listed := false
	return func() (bool, error) {
		switch {
		case w.hasty:
			return false, nil
		case !listed: // what has come back since the last trim is not listed, so try again first
			lists, listed = w.awaited(short), true
			return true, nil
		case len(lists) == 0:
			return false, nil
		}
		if err := w.awaitAny(lists); err != nil {
			return false, err
		}
		for i, fences := range lists {
			rest, err := w.pastPointless(fences)
			if err != nil {
				return false, err
			}
			lists[i] = rest
		}
		lists = slices.DeleteFunc(lists, func(fences []*fence) bool { return len(fences) == 0 })
		return true, nil
	}
}

// awaited returns the fences that memory waits for, in lists that finish in order.
func (w waiter) awaited(short mem.Place) [][]*fence {
	lists := w.system.chores.awaitedFor(short)
	if w.growing == nil {
		return lists
	}
	r := w.growing.currentRing()
	if r == nil || r.scratchBytes.Load() == 0 {
		return lists
	}
	if last := r.tail(); !last.finished() {
		lists = append(lists, []*fence{last})
	}
	return lists
}

// pastPointless returns those of one engine's fences that are worth waiting for.
// Another GPU's fault is not the error of a call that only needs memory: that GPU
// is shut down, which frees what its work has kept.
func (w waiter) pastPointless(fences []*fence) ([]*fence, error) {
	fences = withoutLeading(fences, (*fence).over)
	if len(fences) == 0 || fences[0].engine.dev.problem() == nil {
		return fences, nil
	}
	d := fences[0].engine.dev
	retire := func() error {
		_ = d.retire() // only the next try matters
		return nil
	}
	return nil, w.Call(retire, nil)
}

// pointless reports whether a fence is over, or never will be.
func pointless(f *fence) bool { return f.over() || f.engine.dev.problem() != nil }

// awaitAny waits until it is pointless to wait for the first fence of some list.
func (w waiter) awaitAny(lists [][]*fence) error {
	var devices []*Device
	for _, fences := range lists {
		devices = append(devices, fences[0].engine.dev)
	}
	condition := func() (bool, error) {
		return slices.ContainsFunc(lists, func(fences []*fence) bool { return pointless(fences[0]) }), nil
	}
	first := lists[0][0]
	wait := gpuWait{stage: "waiting for freed memory", engine: first.engine, signal: first.signal}
	return w.system.awaitGPU(w.limit, wait, condition, func() uint64 { return progress(devices...) })
}

// Alloc starts a's life with memory for a user's buffer. It takes as long as the
// driver does, and waits in passing for pending frees.
func (d *Device) Alloc(a *mem.Allocation, r mem.Request) (mem.View, error) {
	block, ok := d.cached(r)
	if !ok {
		return d.allocate(waiter{system: d.system, direct: true}, a, r)
	}
	return a.Init(d.memory, r, block), nil
}

// Adopt is [Device.Alloc] for memory from outside.
func (d *Device) Adopt(a *mem.Allocation, source mem.Source) (mem.View, error) {
	hasty := d.neverFits(mem.Request{Size: source.NewVRAM, Kind: kfd.Device})
	view, err := d.memory.Adopt(waiter{system: d.system, direct: true, hasty: hasty}, a, source)
	return view, d.explain(err)
}

// Clear zeroes a view that nothing else uses yet, and waits until it has. A kernel
// does it, since an upload would wait behind those of the streams.
func (d *Device) Clear(limit Limit, v mem.View, stage string) error {
	s, err := d.PromptStream(limit)
	if err != nil {
		return err
	}
	if _, err := s.Fill(limit, Whole(v), []byte{0}); err != nil {
		return err
	}
	return s.Sync(limit, stage)
}

// AllocWithin is [Device.Alloc] for a call that needs memory only in passing.
func (d *Device) AllocWithin(limit Limit, r mem.Request) (mem.View, error) {
	return d.allocFor(waiter{system: d.system, limit: limit}, r)
}

func (d *Device) allocFor(w waiter, r mem.Request) (mem.View, error) {
	a := new(mem.Allocation)
	block, ok := d.cached(r)
	if !ok {
		return d.allocate(w, a, r)
	}
	return a.Init(d.memory, r, block), nil
}

// cached serves a request if that takes no call of the driver. An empty one needs no block.
func (d *Device) cached(r mem.Request) (block *mem.Block, ok bool) {
	if r.Size == 0 {
		return nil, true
	}
	d.system.chores.run()
	block = d.memory.Cached(r)
	return block, block != nil
}

func (d *Device) allocate(w waiter, a *mem.Allocation, r mem.Request) (mem.View, error) {
	w.hasty = w.hasty || d.neverFits(r)
	block, err := d.memory.Get(w, r)
	if err != nil {
		return mem.View{}, d.explain(err)
	}
	return a.Init(d.memory, r, block), nil
}

// neverFits reports whether a request exceeds all the memory of its kind, so that
// no pending free is worth a wait.
func (d *Device) neverFits(r mem.Request) bool {
	const surelyFits = 1 << 30 // which spares most calls a look at the topology
	if !r.OnHost() {
		return uint64(r.Size) > d.gpu.Info().VRAM
	}
	if r.Size <= surelyFits {
		return false
	}
	var total uint64
	for _, cpu := range d.system.process.System().CPUs {
		banks, err := cpu.Banks()
		if err != nil {
			return false
		}
		for _, bank := range banks {
			total += bank.Size
		}
	}
	return uint64(r.Size) > total
}

// Admit lets the device's engines reach a pinned allocation and, if invited, its
// kernels take it as an argument.
func (d *Device) Admit(limit Limit, a *mem.Allocation, invited bool) error {
	guest := mem.Guest{GPU: d.memory, Invited: invited}
	if a.Admits(guest) {
		return nil
	}
	return d.explain(a.Admit(waiter{system: d.system, limit: limit}, guest))
}

// Free releases an allocation once the work queued so far is over. It reports
// whether this is the first call.
func (s *System) Free(a *mem.Allocation) bool {
	first := a.MarkFreed()
	if !first {
		return false
	}
	unused := s.unpinned(a)
	if unused {
		a.PutNow()
	}
	return true
}

// Unpin drops a pin. It never waits for the driver.
func (s *System) Unpin(a *mem.Allocation) {
	unused := s.unpinned(a)
	if unused {
		a.Put()
	}
}

// unpinned drops a pin, and reports whether the caller is to put the memory back.
// If work may still use the memory, a chore does so later.
func (s *System) unpinned(a *mem.Allocation) (unused bool) {
	last := a.Unpin()
	if !last {
		return false
	}
	// Pointers hide in structs and tables, so any queued work may use it.
	busy := s.deviceOf(a.GPU()).busy(nil)
	for _, guest := range a.Guests() {
		busy = s.deviceOf(guest.GPU).busy(busy)
	}
	a.NoteFreed()
	if len(busy) == 0 {
		s.acquireBeforeReuse(a)
		taken := s.keepForCalls(a)
		return !taken
	}
	put := func() {
		s.acquireBeforeReuse(a)
		s.putAfterCalls(a)
	}
	s.chores.add(a.Place(), put, busy...)
	return false
}

// acquireBeforeReuse follows the last use of an allocation. Its memory may next serve
// a stream that has never waited for what wrote it.
func (s *System) acquireBeforeReuse(a *mem.Allocation) {
	if a.MayBeStale() {
		s.newEpoch(nil)
	}
}

// AfterWork runs do once the work queued so far on the device is over. do is a
// chore, and must not wait.
func (d *Device) AfterWork(do func()) {
	busy := d.busy(nil)
	if len(busy) == 0 {
		do()
		return
	}
	d.system.chores.add(mem.Place{}, do, busy...)
}

// AvailableMemory estimates the bytes of VRAM that are free, or that the device
// keeps only for reuse.
func (d *Device) AvailableMemory() (uint64, error) {
	free, err := d.memory.Available()
	if err != nil {
		return 0, err
	}
	for _, r := range d.rings.all() {
		free += r.idleScratch()
	}
	return free, nil
}
