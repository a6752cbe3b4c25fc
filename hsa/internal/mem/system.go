// Package mem owns every allocation of a runtime: buffers, code, staging, and
// the memory of queues and of device malloc. It keeps what comes back for
// reuse, and it is the one place that trims and retries when memory is short.
//
// It knows nothing of queues. Its [Holder] tells it when queued work has let go
// of memory. It never calls the driver under a lock that a wait needs.
package mem

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd"
)

// A Holder keeps memory in use for queued work.
type Holder interface {
	// Collect returns the blocks whose work has finished.
	Collect()
	// ReleaseQueues frees the memory of the GPU's queues that nothing needs.
	ReleaseQueues(g *GPU) error
	// Background runs f on a goroutine that the runtime's Close waits for.
	Background(f func())
}

// A System is all the memory of one runtime.
type System struct {
	// StaleCoherent is set, before any allocation, if some GPU's next kernel could find
	// old lines of [kfd.HostCoherent] memory in its cache.
	StaleCoherent bool

	holder Holder
	guard  bool
	notes  simnote.Listener // nil unless a simulator sanitizes
	frees  atomic.Uint64
	// flushPending is set while a goroutine is on its way to flush.
	flushPending atomic.Bool

	// releasing is held across calls of the driver, so that a flush returns only
	// once the memory that another flush has taken is free.
	releasing sync.Mutex

	mu      sync.Mutex // guards the rest
	gpus    []*GPU
	surplus []*kfd.Memory // that no pool wants, and the driver does not yet have
}

// NewSystem returns a system with no GPUs. With guard set, every buffer ends at
// an unmapped page. notes, unless nil, hears of every buffer.
func NewSystem(holder Holder, guard bool, notes simnote.Listener) *System {
	return &System{holder: holder, guard: guard, notes: notes}
}

// Holder returns what the system was made with.
func (s *System) Holder() Holder { return s.holder }

// Frees returns how many allocations have been freed after [Allocation.CountFree], so
// that a caller with a long list of them need look at it only when the number has changed.
func (s *System) Frees() uint64 { return s.frees.Load() }

func (s *System) allGPUs() []*GPU {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gpus
}

func (s *System) addSurplus(m *kfd.Memory) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.surplus = append(s.surplus, m)
}

// flush gives the surplus to the driver. What the driver refuses stays with the
// process, whose Close asks again.
func (s *System) flush() error {
	s.releasing.Lock()
	defer s.releasing.Unlock()
	s.flushPending.Store(false)
	s.mu.Lock()
	surplus := s.surplus
	s.surplus = nil
	s.mu.Unlock()
	var errs []error
	for _, m := range surplus {
		errs = append(errs, m.Free())
	}
	return errors.Join(errs...)
}

// flushSoon is flush for a caller that must not wait for the driver.
func (s *System) flushSoon() {
	idle := s.flushPending.CompareAndSwap(false, true)
	if !idle {
		return
	}
	s.holder.Background(func() { _ = s.flush() })
}
