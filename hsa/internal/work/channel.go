package work

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
)

// maxSkippedCopies bounds how many copies use kernels between two requests for an
// SDMA queue. A refused request costs a few calls of the driver.
const maxSkippedCopies = 31

// A channel is the SDMA queues for one kind of copy. A whole queue waits when one
// of its copies does, so a channel gets another whenever a stream finds them all
// waiting for other streams.
type channel struct {
	config  queue.Config
	copiers list[*copier]
}

// copiers are all of a device's SDMA queues, which are made on first use.
type copiers struct {
	live list[*copier]
	skip atomic.Int32 // copies that are to use kernels before the next request

	making  turn  // held while one is made; guards the rest
	backoff int32 // what skip becomes after the next refusal
	warned  bool
}

// available returns a copier that would not hold up a stream's copy, or nil. One
// that waits for that very stream is best, since it serves no other.
func (ch *channel) available(client *Stream) (found *copier) {
	for _, c := range ch.copiers.all() {
		switch keeper := c.keptBy(); {
		case keeper == client:
			return c
		case keeper == nil && found == nil:
			found = c
		}
	}
	return found
}

// copiersFor returns a copier of each channel of a route that can offer one.
func (d *Device) copiersFor(limit Limit, r route, client *Stream) (gang []*copier, err error) {
	for _, ch := range r {
		c := ch.available(client)
		if c == nil {
			c, err = d.widen(limit, ch, client)
		}
		if err != nil {
			return nil, err
		}
		if c != nil {
			gang = append(gang, c)
		}
	}
	return gang, nil
}

// maxChannelWidth is a quarter of the queues that all processes share for copies
// over PCIe, and no more than there are hardware queues for streams.
func (d *Device) maxChannelWidth() int {
	properties := d.gpu.Info().Properties
	all := properties.Int("num_sdma_engines") * properties.Int("num_sdma_queues_per_engine")
	return min(max(all/4, 1), sharedQueues)
}

// widen adds a copier to a channel and returns it, or nil if there is none to have.
func (d *Device) widen(limit Limit, ch *channel, client *Stream) (*copier, error) {
	cs := &d.copiers
	isFull := func() bool { return len(ch.copiers.all()) >= d.maxChannelWidth() }
	if d.stopped() || isFull() {
		return nil, d.Err()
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
	if c := ch.available(client); c != nil || isFull() {
		return c, nil
	}
	var err error
	// ROCr makes them in this order too, and it decides which engine each gets.
	if uploads := d.routes.uploads[0]; ch == d.routes.downloads[0] && len(uploads.copiers.all()) == 0 {
		err = d.makeCopier(limit, uploads)
	}
	if err == nil {
		err = d.makeCopier(limit, ch)
	}
	if lacksQueue(err) {
		d.backOff(limit, ch, err)
		return nil, nil
	}
	return ch.available(client), d.explain(err)
}

// backOff follows a refusal, which may pass: all processes share a dozen queues.
func (d *Device) backOff(limit Limit, ch *channel, refusal error) {
	cs := &d.copiers
	if !cs.warned && len(ch.copiers.all()) == 0 {
		cs.warned = true
		d.system.warn(fmt.Sprintf("%v has no SDMA queue to spare, so kernels copy until it has: %v", d.owner, refusal))
		d.system.awaitWarnings(limit)
	}
	cs.backoff = min(2*cs.backoff+1, maxSkippedCopies)
	cs.skip.Store(cs.backoff)
}

// makeCopier is called with the turn to make one.
func (d *Device) makeCopier(limit Limit, ch *channel) error {
	s, config := d.system, ch.config
	config.StartTimeout = s.startTimeout()
	var (
		sdma    *queue.SDMA
		refusal error
	)
	create := func() (err error) {
		sdma, err = queue.NewSDMA(s.lifetime(), d.gpu, s.signals, config)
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
	c := &copier{engine: engine{dev: d, hardware: sdma}, channel: ch, sdma: sdma}
	c.lasting = config.XGMIEngine == 0 && len(ch.copiers.all()) == 0
	d.copiers.live.add(c)
	ch.copiers.add(c)
	return nil
}

// trimCopiers gives back the idle SDMA queues, but for the two that most programs need.
func (d *Device) trimCopiers() error {
	var errs []error
	for _, c := range d.copiers.live.all() {
		if !c.lasting {
			errs = append(errs, c.trim())
		}
	}
	return errors.Join(errs...)
}
