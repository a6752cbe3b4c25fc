package machine

import (
	"context"
	"runtime"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A real kernel's guest may start a dispatch that never ends on each of thousands
// of queues. What is here keeps those from taking the host's memory, or the time
// of whoever serves the guest.

// The waves of all spaces share so many units of memory. A dispatch takes one
// or more, and waits until they are free, as it would for a compute unit.
const (
	roomUnits = 32
	roomUnit  = 16 << 20
	// maxFootprint is more than the registers and LDS of a whole GPU take.
	maxFootprint = 8 * roomUnit
)

// A semaphore holds a token for each taker, and serves them in order.
type semaphore chan struct{}

func (s semaphore) take(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s semaphore) give(n int) {
	for range n {
		<-s
	}
}

// A room is what the waves of all spaces run in. It needs no lock.
type room struct {
	door  semaphore // for the one dispatch that is gathering units
	units semaphore
	cores semaphore // for the time slices that are running
}

func newRoom() room {
	return room{door: make(semaphore, 1), units: make(semaphore, roomUnits), cores: make(semaphore, runtime.GOMAXPROCS(0))}
}

// enter returns how many units it took, which is fewer only if ctx has ended.
func (r room) enter(ctx context.Context, units int) (taken int) {
	if !r.door.take(ctx) {
		return 0
	}
	defer r.door.give(1)
	for taken < units && r.units.take(ctx) {
		taken++
	}
	return taken
}

func (s *Space) run(ctx context.Context, d *isa.Dispatch) error {
	r := s.v.p.m.spaces.room
	d.MaxFootprint = maxFootprint
	taken := r.enter(ctx, max((d.Footprint()+roomUnit-1)/roomUnit, 1))
	defer r.units.give(taken)
	if err := ctx.Err(); err != nil {
		return err
	}
	// Each worker compiles code for itself, so a crowded room allows fewer.
	d.Workers = max(cap(r.cores)/(len(r.units)-taken+1), 1)
	return isa.Run(ctx, d)
}

// lockStill takes the lock, and returns once no queue or wave of any space is at
// work. They stay still until [Machine.Continue].
func (m *Machine) lockStill() {
	m.held.Store(true) // which ends the scheduler's round, and so frees the lock
	m.mu.Lock()
	for m.spaces.slices > 0 {
		m.kernelDone.Wait()
	}
}

// Continue lets the engines go on after changes to spaces and their queues. The
// first change stops them all, so that a thousand wait no longer than one.
func (m *Machine) Continue() {
	if !m.held.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held.Store(false)
	m.kernelDone.Broadcast()
	m.wake()
}

// A sliceGate is held for each time slice of a queue's waves. It keeps them
// still while the queue is off the hardware.
type sliceGate struct{ queue *queue }

func (g sliceGate) isOpen() bool {
	q := g.queue
	return q.stopped || q.active && !q.vm.p.m.held.Load()
}

func (g sliceGate) Lock() {
	m := g.queue.vm.p.m
	cores := m.spaces.room.cores
	for {
		cores <- struct{}{}
		m.mu.Lock()
		if g.isOpen() {
			m.spaces.slices++
			m.mu.Unlock()
			return
		}
		cores.give(1)
		for !g.isOpen() {
			m.kernelDone.Wait()
		}
		m.mu.Unlock()
	}
}

func (g sliceGate) Unlock() {
	m := g.queue.vm.p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spaces.room.cores.give(1)
	m.spaces.slices--
	if m.spaces.slices == 0 && m.held.Load() {
		m.kernelDone.Broadcast()
	}
}
