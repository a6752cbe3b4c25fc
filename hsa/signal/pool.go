package signal

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

const slabSize = 64 << 10

// A Pool makes signals, owns their memory, and waits for them. All its signals share
// one [kfd.Event]. It comes from [NewPool], and the zero value is not usable. The
// caller closes it after the queues that use it, and before the [kfd.Process]. It is
// safe for concurrent use.
type Pool struct {
	process *kfd.Process
	event   *kfd.Event // nil where the kernel has none to give
	waits   waits

	holders sync.RWMutex // guards stopped; read-locked by hold
	stopped bool

	// mapping is held across calls of the driver, so a wait never takes it.
	// Whoever changes closed or gpus holds both locks, this one first.
	mapping sync.Mutex // guards slabs
	slabs   []*kfd.Memory

	mu     sync.Mutex // guards the rest
	closed bool
	gpus   []*kfd.GPU
	last   *kfd.Memory // the newest slab
	unused []record    // the rest of it
	free   []*Signal
}

var errNilPool = errors.New("the signal pool is nil or was not made by NewPool from a GPU")

func (p *Pool) isNil() bool { return p == nil || p.process == nil }

// hasEnded reports whether the pool or its process has closed. p.mu is held.
func (p *Pool) hasEnded() bool { return p.closed || p.last != nil && p.last.Freed() }

// NewPool returns a pool whose signals the GPU can reach.
func NewPool(g *kfd.GPU) *Pool {
	if g.Process() == nil {
		return new(Pool) // whose methods say what is wrong
	}
	p := &Pool{process: g.Process(), gpus: []*kfd.GPU{g}}
	p.waits.maxSpinners = int32(max(1, runtime.GOMAXPROCS(0)/2))
	p.SetSpin(DefaultSpin)
	p.waits.kick = make(chan struct{}, 1)
	if !p.process.Capabilities().NoEvents {
		p.event, _ = g.NewEvent() // without one, waits poll
	}
	return p
}

// Share lets another GPU of the process reach the pool's signals.
func (p *Pool) Share(g *kfd.GPU) error {
	switch {
	case p.isNil():
		return errNilPool
	case g.Process() == nil:
		return errors.New("the GPU is nil or was not made by Process.Acquire")
	}
	p.mapping.Lock()
	defer p.mapping.Unlock()
	if slices.Contains(p.gpus, g) {
		return nil
	}
	for _, slab := range p.slabs {
		if err := slab.MapTo(g); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gpus = append(p.gpus, g)
	return nil
}

// Event returns the event that the pool's signals set, or nil if waits poll.
func (p *Pool) Event() *kfd.Event {
	if p.isNil() {
		return nil
	}
	return p.event
}

// New returns a signal that holds value. Now and then it allocates memory.
func (p *Pool) New(value int64) (*Signal, error) {
	if p.isNil() {
		return nil, errNilPool
	}
	for {
		s := p.TryNew(value)
		if s != nil {
			return s, nil
		}
		if err := p.grow(); err != nil {
			return nil, err
		}
	}
}

// TryNew is [Pool.New] for a caller that cannot wait for the driver. It returns
// nil if the pool is closed or would have to allocate.
func (p *Pool) TryNew(value int64) *Signal {
	if p.isNil() {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var s *Signal
	switch {
	case p.hasEnded():
		return nil
	case len(p.free) > 0:
		last := len(p.free) - 1
		s, p.free = p.free[last], p.free[:last]
		s.r.start, s.r.end, s.r.copyEnd = 0, 0, 0
	case len(p.unused) > 0:
		s = &Signal{r: &p.unused[0], slab: p.last, pool: p}
		p.unused = p.unused[1:]
		*s.r = record{kind: kindUser}
		if p.event != nil {
			s.r.mailbox, s.r.eventID = p.event.Mailbox(), p.event.ID()
		}
	default:
		return nil
	}
	mmio.Store64(&s.r.value, uint64(value))
	return s
}

// grow adds a slab of signals, unless another goroutine has just done so.
func (p *Pool) grow() error {
	p.mapping.Lock()
	defer p.mapping.Unlock()
	p.mu.Lock()
	ended, left := p.hasEnded(), len(p.unused)
	p.mu.Unlock()
	if ended {
		return errStopped
	}
	if left > 0 {
		return nil
	}
	slab, err := p.gpus[0].Alloc(slabSize, kfd.Host)
	if err != nil {
		return err
	}
	for _, g := range p.gpus[1:] {
		if err := slab.MapTo(g); err != nil {
			return errors.Join(err, slab.Free())
		}
	}
	p.slabs = append(p.slabs, slab)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = slab
	p.unused = rawmem.Slice[record](uintptr(slab.Addr()), slab.Size()/int(unsafe.Sizeof(record{})))
	return nil
}

// Close ends every wait and frees the signals, which nothing may be using.
// Close the queues first: a GPU may still read a signal after it has reached 0.
func (p *Pool) Close() error {
	if p.isNil() {
		return errNilPool
	}
	p.Stop()
	p.mapping.Lock()
	defer p.mapping.Unlock()
	if p.closed {
		return nil
	}
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	var errs []error
	for _, slab := range p.slabs {
		errs = append(errs, slab.Free())
	}
	if p.event != nil {
		errs = append(errs, p.event.Close())
	}
	return errors.Join(errs...)
}

func init() {
	lifetime.HoldPool = func(pool any) (release func(), ok bool) { return pool.(*Pool).hold() }
	lifetime.SignalFreed = func(signal any) bool { return signal.(*Signal).isFreed() }
	lifetime.RecycleSignal = func(signal any) { signal.(*Signal).recycle() }
}

// hold is [lifetime.HoldPool].
func (p *Pool) hold() (release func(), ok bool) {
	p.holders.RLock()
	if p.stopped {
		p.holders.RUnlock()
		return nil, false
	}
	return p.holders.RUnlock, true
}
