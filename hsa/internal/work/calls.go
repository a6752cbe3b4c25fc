package work

import (
	"sync"

	"github.com/gokfd/gokfd/hsa/internal/mem"
)

// pendingCalls are the functions of one device's [Stream.Call] that have yet to
// return. While the device is well, a free waits for them as for any queued work.
// Once it has failed its fences count for nothing, and a function may still run.
type pendingCalls struct {
	mu    sync.Mutex // guards the rest
	count int
	kept  []*mem.Allocation // freed since the failure
}

func (c *pendingCalls) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count++
}

// end returns what was kept, if no other function is left.
func (c *pendingCalls) end() (kept []*mem.Allocation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count--
	if c.count == 0 {
		kept, c.kept = c.kept, nil
	}
	return kept
}

// keep takes an allocation, if a function may still touch it.
func (c *pendingCalls) keep(a *mem.Allocation) (taken bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count > 0 {
		c.kept = append(c.kept, a)
	}
	return c.count > 0
}

// keepForCalls takes freed host memory that no GPU uses any more, if a function of a
// failed device may. The last of those puts it back.
func (s *System) keepForCalls(a *mem.Allocation) (taken bool) {
	if !a.Host() {
		return false
	}
	for _, d := range s.devices.all() {
		taken = d.stopped() && d.calls.keep(a)
		if taken {
			return true
		}
	}
	return false
}

// putAfterCalls puts back memory that no GPU uses any more. It never waits.
func (s *System) putAfterCalls(a *mem.Allocation) {
	taken := s.keepForCalls(a)
	if !taken {
		a.Put()
	}
}

// endCall follows each function of [Stream.Call], whether it was called or not.
func (d *Device) endCall() {
	s := d.system
	for _, a := range d.calls.end() {
		s.gatekeeper.use(func() { s.putAfterCalls(a) }) // or else Close frees it
	}
	s.gatekeeper.calls.Add(-1)
	if s.state.Load() == draining {
		s.dropUnsignalled() // which Close has put off, in case the function would signal
	}
}
