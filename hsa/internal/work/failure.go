package work

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A problem is a reason why a device's work will never finish, as a wait's
// condition finds it. Describing it takes locks that a condition may not, so that
// is left to [Device.fail].
type problem struct {
	cause error // the device's own, or else:

	peer        *Device // one that it waits for
	peerProblem *problem
}

func (p *problem) Error() string { return "the device has stopped" }

// A failure is what has stopped a device for good.
type failure struct {
	err      error
	peer     *Device // whose failure it wraps, if any
	reported atomic.Bool
}

// stopped reports whether a call has found that the device has failed.
func (d *Device) stopped() bool { return d.failure.Load() != nil }

// Err returns what has stopped the device, as far as is known without asking the
// driver. No queue's lock may be held.
func (d *Device) Err() error {
	if d.stopped() {
		return d.report()
	}
	if fault := d.gpu.Err(); fault != nil { // another device's wait has collected it
		return d.fail(&problem{cause: fault})
	}
	return nil
}

// explain translates an error of the layers below: once the device has failed,
// that is the cause.
func (d *Device) explain(err error) error {
	if err == nil {
		return nil
	}
	if known := d.knownFailure(); known != nil {
		return known
	}
	return err
}

// knownFailure is [Device.Err] with a look at the device's queues, and at the
// devices that it waits for.
func (d *Device) knownFailure() error {
	if p := d.problem(); p != nil {
		return d.fail(p)
	}
	return nil
}

// closedIfCancelled translates the error of what ran under [System.lifetime].
func closedIfCancelled(err error) error {
	if errors.Is(err, context.Canceled) {
		return ErrRuntimeClosed
	}
	return err
}

// problem looks for one. It also looks after what would keep the device's queues
// stopped: a request for scratch, or a relay that cannot go on.
func (d *Device) problem() *problem {
	if cause := d.ownProblem(); cause != nil {
		return &problem{cause: cause}
	}
	if !d.peers.prune() {
		return nil
	}
	problems := d.system.problems()
	if len(problems) == 0 {
		return nil
	}
	troubled := slices.Collect(maps.Keys(problems))
	for _, helper := range d.system.devices.all() {
		for _, r := range helper.helpedRelays() {
			r.check(troubled)
		}
	}
	return problems[d]
}

// problems returns those of all devices, with those that waiting spreads.
func (s *System) problems() (found map[*Device]*problem) {
	devices := s.devices.all()
	for _, d := range devices {
		cause := d.ownProblem()
		if cause == nil {
			continue
		}
		if found == nil {
			found = make(map[*Device]*problem)
		}
		found[d] = &problem{cause: cause}
	}
	for known := 0; known < len(found); {
		known = len(found)
		for _, d := range devices {
			for _, peer := range d.awaitedPeers() {
				if found[d] == nil && found[peer] != nil {
					found[d] = &problem{peer: peer, peerProblem: found[peer]}
				}
			}
		}
	}
	return found
}

func (d *Device) ownProblem() error {
	if f := d.failure.Load(); f != nil {
		return f.err
	}
	if err := d.gpu.Err(); err != nil {
		return err
	}
	for _, r := range d.rings.all() {
		err := r.aql.Err()
		if err != nil && !errors.Is(err, kfd.ErrClosed) { // closed: it was idle, and is being given back
			return err
		}
	}
	return nil
}

// progress returns a number that changes when a queue fetches a packet, on the
// devices or on those that they wait for. Other devices have no part in it.
func progress(devices ...*Device) (sum uint64) {
	var seen []*Device
	for next := slices.Clone(devices); len(next) > 0; next = next[1:] {
		d := next[0]
		if slices.Contains(seen, d) {
			continue
		}
		seen = append(seen, d)
		next = append(next, d.awaitedPeers()...)
		for _, r := range d.helpedRelays() {
			next = append(next, r.devices...)
		}
		sum += d.fetched()
	}
	return sum
}

func (d *Device) fetched() (sum uint64) {
	for _, r := range d.rings.all() {
		read, _ := r.aql.Indices()
		sum += read
	}
	for _, c := range d.copiers.live.all() {
		read, _ := c.sdma.Indices()
		sum += read
	}
	return sum
}

// poll looks for a failure without waiting, and asks the kernel only now and then.
func (d *Device) poll() error {
	const interval = int64(10 * time.Millisecond)
	now := time.Now().UnixNano()
	if uint64(now-d.lastPoll.Load()) > uint64(interval) {
		d.lastPoll.Store(now)
		_ = d.system.process.PollFaults() // the next query tries again
	}
	return d.knownFailure()
}

// fail makes a problem the device's error, unless it has one, and returns that for
// the user.
func (d *Device) fail(p *problem) error {
	_ = d.record(p)
	return d.report()
}

// record is fail for when no user will see the error, which Close then reports.
func (d *Device) record(p *problem) error {
	if !d.stopped() {
		d.failure.CompareAndSwap(nil, &failure{err: d.describe(p), peer: p.peer})
	}
	return d.failure.Load().err
}

// report returns the error of a device that has stopped, and notes that the user
// has seen it, and any other device's that it holds.
func (d *Device) report() error {
	f := d.failure.Load()
	for link := f; !link.reported.Load(); link = link.peer.failure.Load() {
		link.reported.Store(true)
		if link.peer == nil {
			break
		}
	}
	return f.err
}

// retire shuts the device down if it has a problem, so that its unfinished work
// keeps nothing any more. It calls the driver.
func (d *Device) retire() error {
	p := d.problem()
	if p == nil {
		return nil
	}
	_ = d.record(p)
	return d.shutDown()
}

func (d *Device) describe(p *problem) error {
	if p.peer != nil {
		return fmt.Errorf("%v waits for work that will never finish: %w", d.owner, p.peer.record(p.peerProblem))
	}
	cause := p.cause
	trap, ok := errors.AsType[*queue.Trap](cause)
	if ok && trap.Code == ioctl.EC_QUEUE_WAVE_MEMORY_VIOLATION {
		cause = d.awaitPageFault(cause)
	}
	// A short kernel may finish before its fault is reported.
	return d.owner.Describe(cause, d.unfinishedKernels(math.MaxUint64))
}

// unfinishedKernels asks the rings, so that a launch need record nothing. It looks
// back at most so many packets from those that they have yet to fetch.
func (d *Device) unfinishedKernels(lookback uint64) (objects []uint64) {
	for _, r := range d.rings.all() {
		objects = append(objects, r.unfinishedKernels(lookback)...)
	}
	return objects
}

// awaitPageFault gives the kernel's report of a bad access, which has the
// address, a moment to catch up with the wave's.
func (d *Device) awaitPageFault(trap error) error {
	for range 20 {
		_ = d.system.process.PollFaults() // tried again after the pause
		if fault := d.gpu.Err(); fault != nil {
			return fault
		}
		time.Sleep(5 * time.Millisecond)
	}
	return trap
}
