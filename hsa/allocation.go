package hsa

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// An allocation is the life of a block as a buffer or a module.
//
// Free clears key and then visits every queue under its lock, and a launch
// reads key under that lock: so either the launch fails, or Free waits for
// it. Slower operations pin the allocation instead.
type allocation struct {
	dev   *Device
	block *block
	// key is all that a launch needs to check: the device's key, with hostKey
	// added for host memory, and 0 once freed.
	key    atomic.Uint64
	guests atomic.Pointer[[]guest]
	pins   atomic.Int32 // besides the owner's; -1 once that has gone too
	host   bool
}

// A guest is another device that maps an allocation.
type guest struct {
	dev     *Device
	invited bool // kernels may take it as an argument
}

// obtain gets a block by get. When memory is short it first gives up what is
// cached, and then waits for what queued work keeps from being freed.
func (d *Device) obtain(get func() (*block, error)) (*block, error) {
	d.chores.runOldest()
	b, err := get()
	if err != nil {
		err = d.retryWhenShort(err, func() (err error) {
			b, err = get()
			return err
		})
	}
	return b, err
}

// retryWhenShort follows a first try, which ended with err.
func (d *Device) retryWhenShort(err error, try func() error) error {
	for attempt := 0; attempt < 2 && errors.Is(err, ErrOutOfMemory); attempt++ {
		if attempt > 0 {
			for _, f := range d.chores.awaited() {
				if waitErr := f.wait(inPassing, "waiting for freed memory"); waitErr != nil {
					return errors.Join(err, waitErr)
				}
			}
		}
		for _, other := range d.rt.devices.all() { // host memory is common to all
			_ = other.trim() // only the next try matters
		}
		err = try()
	}
	return err
}

func (a *allocation) init(d *Device, b *block) {
	a.dev, a.block, a.host = d, b, b.region.pool.kind == kfd.Host
	key := d.key
	if a.host {
		key |= hostKey
	}
	a.key.Store(key)
}

const hostKey = 1

var lastDeviceKey atomic.Uint64

func newDeviceKey() uint64 { return lastDeviceKey.Add(2 * hostKey) }

func (a *allocation) freed() bool { return a.key.Load() == 0 }

func (a *allocation) pin() bool {
	for n := a.pins.Load(); n >= 0 && !a.freed(); n = a.pins.Load() {
		if a.pins.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (a *allocation) unpin() error {
	if a.pins.Add(-1) >= 0 {
		return nil
	}
	// Pointers hide in structs and tables, so any queued work may use it.
	busy, err := a.dev.busy(nil)
	for _, g := range a.guestList() {
		if err == nil {
			busy, err = g.dev.busy(busy)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("the memory stays allocated until the runtime closes: %w", err)
	case len(busy) == 0:
		a.block.put()
	default:
		a.dev.chores.add(a.block.put, busy...)
	}
	return nil
}

// free releases the memory once the work queued so far has finished.
func (a *allocation) free(already error) error {
	if a.key.Swap(0) == 0 {
		return already
	}
	a.dev.rt.frees.Add(1)
	return a.unpin()
}

func (a *allocation) guestList() []guest {
	if guests := a.guests.Load(); guests != nil {
		return *guests
	}
	return nil
}

// admit lets the engines of d reach the allocation.
func (a *allocation) admit(d *Device, invite bool) error {
	if d == a.dev || slices.ContainsFunc(a.guestList(), func(g guest) bool { return g.dev == d && (g.invited || !invite) }) {
		return nil
	}
	if d.rt != a.dev.rt {
		return invalid("the buffer belongs to another runtime")
	}
	if !a.host && !d.CanAccess(a.dev) {
		return fmt.Errorf("%w: the topology has no link by which %v can reach the memory of %v", ErrNoPeerAccess, d, a.dev)
	}
	if err := a.block.region.memory.MapTo(d.gpu); !a.host && errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("%w: the kernel refuses to map the memory of %v on %v: %w", ErrNoPeerAccess, a.dev, d, err)
	} else if err != nil {
		return err
	}
	for {
		old := a.guests.Load()
		guests := []guest{{d, invite}}
		if old != nil {
			guests = append(guests, *old...)
		}
		if a.guests.CompareAndSwap(old, &guests) {
			return nil
		}
	}
}

// admitKernels checks that a kernel on another device may take the allocation.
func (a *allocation) admitKernels(d *Device) error {
	if a.host || a.dev.rt != d.rt {
		return a.admit(d, true)
	}
	if !slices.Contains(a.guestList(), guest{d, true}) {
		return invalid("the buffer is on %v, not %v: call its Share method first, or copy it", a.dev, d)
	}
	return nil
}

// CanAccess reports whether the topology lets d reach the device memory of peer,
// over xGMI or PCIe. See [Buffer.Share].
func (d *Device) CanAccess(peer *Device) bool {
	if peer == nil || peer == d {
		return peer == d
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	ok, known := d.peers[peer]
	if !known {
		links, _ := d.node.Links() // a link that cannot be read is not used
		ok = slices.ContainsFunc(links, func(l topology.Link) bool {
			return l.To == peer.node.ID && l.Flags&topology.LinkNoPeerDMA == 0 && (l.Type == topology.LinkXGMI || peer.node.LargeBAR)
		})
		if d.peers == nil {
			d.peers = make(map[*Device]bool)
		}
		d.peers[peer] = ok
	}
	return ok
}
