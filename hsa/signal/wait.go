package signal

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gokfd/gokfd/kfd"
)

// DefaultSpin is how long a wait spins, unless [Pool.SetSpin] says otherwise. It covers
// a short kernel, for which a sleep would double the wait.
const DefaultSpin = 100 * time.Microsecond

const (
	// A sleep is a fraction of the time since the last waiter came, within
	// bounds. With an event, its length is what a lost interrupt costs.
	sleepFraction      = 8
	minSleep, maxSleep = 25 * time.Millisecond, 200 * time.Millisecond
	minPause, maxPause = 50 * time.Microsecond, 50 * time.Millisecond
)

// A Condition says whether a wait is over. An error also ends the wait. It may be
// called on another goroutine, though never on two at once; it must be quick, and
// must not call [Pool.Wait] or [Pool.Watch].
type Condition func() (done bool, err error)

type waiter struct {
	check  Condition
	result chan error
}

// waits is the part of a pool that sleeps.
type waits struct {
	callers     atomic.Int32 // of Wait, whose conditions may read signals, and of the event's Set
	stopped     atomic.Bool
	spinners    atomic.Int32
	maxSpinners int32
	spin        atomic.Int64  // a time.Duration
	kick        chan struct{} // ends a pause
	sleeping    atomic.Bool   // the sleeper is in the kernel, or about to be
	woken       atomic.Bool   // Wake was called since the last checks began
	setting     atomic.Bool   // a goroutine is about to set the event
	deep        atomic.Bool   // the sleep is longer than minSleep
	sleeper     sync.WaitGroup

	mu      sync.Mutex // guards the rest, and is held while conditions run
	pending map[*waiter]struct{}
	running bool
}

var errStopped = fmt.Errorf("signal pool: %w", kfd.ErrClosed)

// Wait waits until the condition holds or fails, or the context ends. It checks the
// condition at once when the GPU completes one of the pool's signals. It notices any
// other change within 25 ms or an eighth of the time waited, up to 200 ms.
//
// If it returns the context's error, the condition has never held.
func (p *Pool) Wait(ctx context.Context, check Condition) error {
	if p.isNil() {
		return errNilPool
	}
	p.waits.callers.Add(1)
	defer p.waits.callers.Add(-1)
	if p.waits.stopped.Load() {
		return errStopped
	}
	done, err := p.spin(ctx, check)
	if done || err != nil {
		return err
	}
	w := p.add(check)
	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
		p.remove(w)
	}
	// The condition may have held, and had its effect, just before the removal.
	select {
	case err := <-w.result:
		return err
	default:
		return ctx.Err()
	}
}

// Watch checks the condition in the background, until it holds or fails or stop
// is called.
func (p *Pool) Watch(check Condition) (stop func()) {
	if p.isNil() {
		return func() {}
	}
	w := p.add(check)
	return func() { p.remove(w) }
}

// Wake has all conditions checked soon. Call it after the host has changed
// something that one of them reads. It never waits for the driver.
func (p *Pool) Wake() {
	if p.isNil() {
		return
	}
	w := &p.waits
	w.woken.Store(true)
	w.endPause()
	if !w.sleeping.Load() {
		return
	}
	underWay := w.setting.Swap(true)
	if underWay {
		return
	}
	w.callers.Add(1)
	go func() {
		defer w.callers.Add(-1)
		w.setting.Store(false)
		_ = p.event.Set() // if this fails, the sleep times out
	}()
}

func (w *waits) endPause() {
	select {
	case w.kick <- struct{}{}:
	default:
	}
}

// SetSpin sets how long later waits spin before they sleep. At most GOMAXPROCS/2
// waits (but at least one) spin at a time, and the others sleep at once.
func (p *Pool) SetSpin(d time.Duration) {
	if !p.isNil() {
		p.waits.spin.Store(int64(d))
	}
}

func (p *Pool) spin(ctx context.Context, check Condition) (done bool, err error) {
	limit := time.Duration(p.waits.spin.Load())
	done, err = check()
	if done || err != nil || limit <= 0 {
		return done, err
	}
	defer p.waits.spinners.Add(-1)
	spinners := p.waits.spinners.Add(1)
	if spinners > p.waits.maxSpinners {
		return false, nil
	}
	done, err = p.spinFor(ctx, min(limit, DefaultSpin), check)
	if done || err != nil || limit <= DefaultSpin {
		return done, err
	}
	// Only the sleeper hears of faults, so it must run beside a long spin.
	stop := p.Watch(func() (bool, error) { return false, nil })
	defer stop()
	return p.spinFor(ctx, limit-DefaultSpin, check)
}

func (p *Pool) spinFor(ctx context.Context, limit time.Duration, check Condition) (done bool, err error) {
	const checksPerYield = 128 // a yield takes longer than a short kernel, since it wakes a thread
	var start time.Time
	for {
		for range checksPerYield {
			done, err = check()
			if done || err != nil {
				return done, err
			}
		}
		if start.IsZero() {
			start = time.Now()
		} else if time.Since(start) > limit || ctx.Err() != nil || p.waits.stopped.Load() {
			return false, ctx.Err()
		}
		runtime.Gosched()
	}
}

func (p *Pool) add(check Condition) *waiter {
	w, ws := &waiter{check, make(chan error, 1)}, &p.waits
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.stopped.Load() {
		w.result <- errStopped
		return w
	}
	// The sleeper may already have used up this waiter's interrupt.
	done, err := check()
	if done || err != nil {
		w.result <- err
		return w
	}
	if ws.pending == nil {
		ws.pending = make(map[*waiter]struct{})
	}
	ws.pending[w] = struct{}{}
	ws.endPause()
	if ws.deep.Load() {
		p.Wake()
	}
	if !ws.running {
		ws.running = true
		ws.sleeper.Go(p.sleep)
	}
	return w
}

func (p *Pool) remove(w *waiter) {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	delete(p.waits.pending, w)
}

// sleep is the one goroutine that sleeps. It runs only while someone waits.
func (p *Pool) sleep() {
	ws := &p.waits
	for since := time.Now(); ; {
		ws.deep.Store(true) // first, so that a waiter whose kick comes too late wakes the sleep
		select {
		case <-ws.kick:
			since = time.Now()
		default:
		}
		length := time.Since(since) / sleepFraction
		ws.deep.Store(length > minSleep)
		slept := p.sleepOnEvent(min(max(length, minSleep), maxSleep))
		if !slept {
			select {
			case <-ws.kick:
				since = time.Now()
			case <-time.After(min(max(length, minPause), maxPause)):
			}
			_ = p.process.PollFaults() // tried again after the next pause
		}
		anyLeft := p.checkAll()
		if !anyLeft {
			return
		}
	}
}

// sleepOnEvent reports whether the kernel let it sleep.
func (p *Pool) sleepOnEvent(length time.Duration) bool {
	if p.event == nil {
		return p.waits.woken.Load()
	}
	p.waits.sleeping.Store(true)
	defer p.waits.sleeping.Store(false)
	if p.waits.woken.Load() {
		return true
	}
	_, err := p.event.Wait(length)
	return err == nil
}

// checkAll ends the waits that are over, and reports whether any are left.
func (p *Pool) checkAll() bool {
	ws := &p.waits
	ws.woken.Store(false)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.pending {
		done, err := w.check()
		if done || err != nil {
			w.result <- err
			delete(ws.pending, w)
		}
	}
	ws.running = len(ws.pending) > 0
	ws.deep.Store(false)
	return ws.running
}

// Stop ends every present and future wait with [kfd.ErrClosed], but leaves the
// signals' memory mapped. Use it in place of [Pool.Close] when a queue that could
// not be destroyed may still touch them. Closing the [kfd.Process] then frees the
// memory.
func (p *Pool) Stop() {
	if p.isNil() {
		return
	}
	p.holders.Lock()
	p.stopped = true
	p.holders.Unlock()
	ws := &p.waits
	ws.mu.Lock()
	ws.stopped.Store(true)
	for w := range ws.pending {
		w.result <- errStopped
	}
	clear(ws.pending)
	ws.mu.Unlock()
	p.Wake()
	ws.sleeper.Wait()
	for ws.callers.Load() > 0 {
		time.Sleep(DefaultSpin)
	}
}
