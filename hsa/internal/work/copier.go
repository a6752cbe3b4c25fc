package work

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
)

// A purpose selects an SDMA queue. As in ROCr, uploads have one to themselves,
// so that the bus works in both directions at once.
type purpose int

const (
	forUploads purpose = iota
	forOtherCopies
	purposes
)

// maxSkippedCopies bounds how many copies use kernels between two requests for an
// SDMA queue. A refused request costs a few calls of the driver.
const maxSkippedCopies = 31

// A copier is an SDMA queue that all the device's streams share.
type copier struct {
	engine
	sdma *queue.SDMA
	last atomic.Pointer[fence]

	mu     sync.Mutex // guards closed, the engine's fences and the producer's side of sdma
	closed bool
}

// copiers are a device's SDMA queues, which are made on first use.
type copiers struct {
	live      list[*copier]
	byPurpose [purposes]atomic.Pointer[copier]
	skip      atomic.Int32 // copies that are to use kernels before the next request

	making  turn  // held while one is made; guards backoff
	backoff int32 // what skip becomes after the next refusal
}

// copierFor returns a copier, or nil if kernels must do the copying.
func (d *Device) copierFor(limit Limit, p purpose) (*copier, error) {
	cs := &d.copiers
	if c := cs.byPurpose[p].Load(); c != nil || d.system.config.NoSDMA {
		return c, nil
	}
	skipsLeft := cs.skip.Add(-1)
	if skipsLeft >= 0 {
		return nil, nil
	}
	cs.skip.Store(0)
	if err := d.system.take(limit, cs.making, "an SDMA queue"); err != nil {
		return nil, err
	}
	defer cs.making.release()
	// ROCr makes them in this order too, and it decides which engine each gets.
	for next := forUploads; next <= p; next++ {
		err := d.makeCopier(limit, next)
		if lacksQueue(err) {
			d.backOff(limit, err)
			return nil, nil
		}
		if err != nil {
			return nil, d.explain(err)
		}
	}
	return cs.byPurpose[p].Load(), nil
}

// backOff follows a refusal, which may pass: all processes share a dozen queues.
func (d *Device) backOff(limit Limit, refusal error) {
	cs := &d.copiers
	if cs.backoff == 0 {
		d.system.warn(fmt.Sprintf("%v has no SDMA queue to spare, so kernels copy until it has: %v", d.owner, refusal))
		d.system.awaitWarnings(limit)
	}
	cs.backoff = min(2*cs.backoff+1, maxSkippedCopies)
	cs.skip.Store(cs.backoff)
}

// makeCopier is called with the turn to make one.
func (d *Device) makeCopier(limit Limit, p purpose) error {
	cs, s := &d.copiers, d.system
	if cs.byPurpose[p].Load() != nil {
		return nil
	}
	var (
		sdma    *queue.SDMA
		refusal error
	)
	create := func() (err error) {
		sdma, err = queue.NewSDMA(s.lifetime(), d.gpu, s.signals, queue.Config{StartTimeout: s.startTimeout(), Uploads: p == forUploads})
		switch {
		case lacksQueue(err) && !errors.Is(err, kfd.ErrOutOfMemory):
			refusal = err // which no trimming would mend
			return nil
		case errors.Is(err, queue.ErrStalled):
			return fmt.Errorf("%w; HSA_ENABLE_SDMA=0 copies with kernels instead", err)
		}
		return closedIfCancelled(err)
	}
	undo := func() {
		if sdma != nil {
			_ = sdma.Close() // what the driver refuses, the process asks for again
		}
	}
	w := waiter{system: s, limit: limit, hasty: true, grace: s.startTimeout()}
	if err := s.memory.Retry(w, mem.Place{Host: true}, create, undo); err != nil {
		return err
	}
	if refusal != nil {
		return refusal
	}
	c := &copier{engine: engine{dev: d, hardware: sdma}, sdma: sdma}
	cs.live.add(c)
	cs.byPurpose[p].Store(c)
	return nil
}

// submit starts a copy after some fences, with a signal that it then owns. If the
// ring is full it starts nothing, and returns the fence to wait for.
func (c *copier) submit(dst, src Region, after []*fence, done *signal.Signal) (started, blocker *fence, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		done.Free()
		return nil, nil, errStopped
	}
	for c.oldestHasFinished() {
		c.retireOldest()
	}
	holds := holdUnfinished(nil, after...)
	command := queue.Copy{Dst: dst.Addr, Src: src.Addr, Size: uint64(dst.Size()), Done: done, Timed: c.dev.system.timeline != nil}
	for _, f := range holds {
		command.After = append(command.After, f.signal)
	}
	ok, err := c.sdma.TrySubmit(command)
	if !ok {
		releaseAll(holds)
		done.Free()
		if err == nil && c.oldest == nil {
			err = errors.New("the GPU completed its copies and did not advance the queue's read index")
		}
		return nil, c.oldest, err
	}
	f := &fence{holds: holds}
	c.arm(f, done)
	c.last.Store(f)
	return f, nil, nil
}

// shutDown takes the queue off the GPU, and drops its work. If the driver refuses,
// the copier stays listed for another try.
func (c *copier) shutDown() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	err := c.sdma.Close()
	if !c.sdma.KFD().Destroyed() {
		return err
	}
	c.destroyed.Store(true)
	c.dev.copiers.live.remove(c)
	return err
}
