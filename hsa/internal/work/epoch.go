package work

import "sync/atomic"

// An epoch says when a device's kernels must acquire at system scope, because the
// GPU may have cached what SDMA, another GPU or the host has written since.
type epoch struct {
	// number rises whenever the host learns of such a write. Each stream's next
	// kernel then acquires. It starts at 1.
	number atomic.Uint64
	// debts counts the calls of [Stream.oweAcquire], and settled is how many of them
	// a [Device.Sync] has begun a new epoch for.
	debts, settled atomic.Uint64
}

// newEpoch has the next kernel of each stream acquire, but on a device that has just
// done so itself, which may be nil. The barrier that a wait ends with acquires after
// all that came before it, and HIP relies on that (rocvirtual.cpp, dispatchBarrierPacket).
func (s *System) newEpoch(acquiredBy *Device) {
	for _, d := range s.devices.all() {
		if d == acquiredBy {
			d.epoch.number.Add(0) // which still orders goroutines: see [gate.open]
		} else {
			d.epoch.number.Add(1)
		}
	}
}

// oweAcquire has the stream's next kernel acquire. The lock is held.
func (s *Stream) oweAcquire() {
	s.epoch = 0
	s.dev.epoch.debts.Add(1)
}

// acquiredBy returns the stream's device if a fence after the stream's work is sure
// to acquire after all of that work, and otherwise nil. The lock is held.
func (s *Stream) acquiredBy() *Device {
	if s.epoch == 0 {
		return nil
	}
	return s.dev
}

// settle follows a wait for all the device's work, which began with so many debts.
func (e *epoch) settle(debts uint64) {
	if e.settled.Load() < debts {
		e.number.Add(1)
		e.settled.Store(debts)
	}
}
