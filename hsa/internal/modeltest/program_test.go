package modeltest

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// patience is how long something that must happen may take on a loaded machine.
const patience = 30 * time.Second

// runProgram runs one program from Open to Close.
func runProgram(t *testing.T, s scenario, completed *tally) {
	world := newWorld(t, s, completed)
	owner := newWorker(world, 0)
	var workers []*worker
	watchdog := time.AfterFunc(4*patience+time.Duration(*length)*10*time.Millisecond, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("the program hangs: %v\n%s", s, world.history.last(anyWorker)))
	})
	defer watchdog.Stop()

	together([]*worker{owner}, (*worker).furnish)
	if !t.Failed() {
		for id := range s.workers {
			workers = append(workers, owner.spawn(id+1))
		}
		world.startHazards()
		together(workers, (*worker).runSteps)
		world.endHazards()
	}
	if !t.Failed() && !world.closing.Load() {
		together(workers, (*worker).checkAndRelease)
	}
	if !t.Failed() && !world.closing.Load() {
		together([]*worker{owner}, (*worker).checkDevices)
	}
	together([]*worker{owner}, (*worker).closeRuntime)
	if !t.Failed() {
		world.checkAfterClose()
	}
}

// together runs a phase of the program, with a goroutine for each worker.
func together(workers []*worker, phase func(*worker)) {
	var wg sync.WaitGroup
	for _, w := range workers {
		wg.Go(func() { phase(w) })
	}
	wg.Wait()
}

// furnish makes what all workers share.
func (w *worker) furnish() {
	for _, d := range w.devices {
		w.insist(func() { w.loadOn(d, w.bundle()) })
		w.insist(func() { w.openStreamOn(d) })
		w.insist(func() { w.openStreamOn(d) })
		w.insist(func() { w.makeGates(d) })
	}
}

// spawn returns a worker that has the use of w's streams and modules.
func (w *worker) spawn(id int) *worker {
	child := newWorker(w.world, id)
	for _, s := range w.streams {
		child.streams = append(child.streams, &stream{Stream: s.Stream, name: s.name, dev: s.dev, clock: clock{}, borrowed: true})
	}
	for _, m := range w.modules {
		child.modules = append(child.modules, m.borrow())
	}
	return child
}

// runSteps is the random part of the program. The first worker also brings on
// the hazards that strike once.
func (w *worker) runSteps() {
	steps := max(*length/w.workers, 12)
	faultAt, closeAt := steps/4+w.random.IntN(steps/2), steps/2+w.random.IntN(steps/2)
	secondFaultAt := faultAt + w.random.IntN(2)*w.random.IntN(steps/4)
	for step := 0; step < steps && !w.t.Failed(); step++ {
		if w.id == 1 && step == faultAt && w.has(gpuFault) {
			w.completes(w.causeFault)
		}
		if w.id == 1 && step == secondFaultAt && w.twoFaults {
			w.completes(w.causeFault)
		}
		if w.id == 1 && step == closeAt && w.has(earlyClose) {
			w.pause()
			w.closeRuntime()
		}
		op := w.pickOperation()
		if w.completes(func() { op.run(w) }) {
			w.completed.add(op.name)
		}
	}
}

// checkAndRelease reads back all that the worker has, and then gives it up.
func (w *worker) checkAndRelease() {
	for _, b := range w.buffers {
		w.insist(func() { w.checkDownload(b.whole(), w.t.Context()) })
	}
	w.releaseAll()
}

func (w *worker) releaseAll() {
	for len(w.sequences) > 0 {
		w.freeSequence()
	}
	for _, m := range filter(w.modules, (*module).owned) {
		w.unloadModule(m)
	}
	for len(w.buffers) > 0 {
		w.freeBuffer(w.buffers[0])
	}
	for _, s := range filter(w.streams, (*stream).closable) {
		w.close(s)
	}
}

// checkDevices sees that the faults have reached just the devices that they
// should, and that an idle runtime gives back its memory.
func (w *worker) checkDevices() {
	for _, s := range w.streams {
		w.checkHealth(s)
	}
	w.freeGates()
	w.releaseAll()
	for _, d := range w.devices {
		w.drain(d)
	}
	// A stopped device goes first, since its work keeps the others' memory too.
	for _, d := range slices.Concat(filter(w.devices, (*device).stopped), w.devices) {
		w.completes(func() { w.trimDevice(d) })
	}
	// What the driver has refused to take back stays until Close.
	if w.has(failingDriver) {
		return
	}
	if held := w.driver.ledger.leftovers(w.has(printing)); len(held) > 0 {
		w.failf("all is freed, closed and trimmed, and the runtime still holds %q", held)
	}
}

func (w *worker) closeRuntime() {
	w.withdrawHostMemory()
	err := w.rt.Close()
	w.closed.Store(true)
	w.logf("Runtime.Close: %v", err)
	if err == nil {
		return
	}
	w.dropped.Store(true)
	if _, ok := errors.AsType[*hsa.Fault](err); ok && w.faults.struck() {
		return
	}
	if !w.excuses(err) {
		w.failf("Close: %v", err)
	}
}

// leaks lists what a closed runtime still holds. KFD keeps the event page.
func (w *world) leaks() []string {
	if !w.real {
		return w.sim.Control.Leaks()
	}
	return w.driver.ledger.allBut(8 * ioctl.KFD_SIGNAL_EVENT_LIMIT)
}

func (w *world) checkAfterClose() {
	for _, leak := range w.leaks() {
		w.t.Errorf("Close left %s", leak)
	}
	complete := !w.dropped.Load() && !w.faults.struck()
	if err := w.output.check(complete); err != nil {
		w.t.Error(err)
	}
	if w.has(timeline) {
		if err := checkTimeline(w.timeline.Bytes(), &w.launched, complete); err != nil {
			w.t.Error(err)
		}
	}
}
