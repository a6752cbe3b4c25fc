package signal_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/sim"
)

func newPool(t *testing.T, withEvent bool) (*simtest.Machine, *signal.Pool) {
	m := simtest.New(t, sim.Config{}, "gfx1100")
	p, err := kfd.Open(m)
	simtest.Must(t, err)
	g, err := p.Acquire(p.System().GPUs[0])
	simtest.Must(t, err)
	for !withEvent && err == nil {
		_, err = g.NewEvent()
	}
	if err != nil && !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	pool := signal.NewPool(g)
	t.Cleanup(func() { simtest.Must(t, errors.Join(pool.Close(), p.Close())) })
	if (pool.Event() != nil) != withEvent {
		t.Fatalf("the pool's event is %v", pool.Event())
	}
	return m, pool
}

func bothWays(t *testing.T, test func(*testing.T, *simtest.Machine, *signal.Pool)) {
	for name, withEvent := range map[string]bool{"event": true, "no events left": false} {
		t.Run(name, func(t *testing.T) {
			m, pool := newPool(t, withEvent)
			test(t, m, pool)
		})
	}
}

func TestThousandWaitersShareAThread(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *simtest.Machine, pool *signal.Pool) {
		threads := pprof.Lookup("threadcreate").Count()
		var wg sync.WaitGroup
		signals := make([]*signal.Signal, 1000)
		for i := range signals {
			s, err := pool.New(1)
			simtest.Must(t, err)
			signals[i] = s
			wg.Go(func() {
				if err := s.Wait(t.Context()); err != nil || s.Load() != 0 {
					t.Errorf("the wait ended at %d: %v", s.Load(), err)
				}
			})
		}
		time.Sleep(30 * time.Millisecond)
		for _, s := range signals {
			s.Store(0) // with no wake-up, as when an interrupt is lost
		}
		wg.Wait()
		if n := pprof.Lookup("threadcreate").Count() - threads; n > 100 {
			t.Errorf("%d new threads", n)
		}
	})
}

func TestAWaitSleepsAndEndsWithItsContext(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *simtest.Machine, pool *signal.Pool) {
		ctx, cancel := context.WithCancel(t.Context())
		var checks atomic.Int64
		time.AfterFunc(100*time.Millisecond, func() { checks.Store(0) })
		time.AfterFunc(200*time.Millisecond, cancel)
		began := time.Now()
		err := pool.Wait(ctx, func() (bool, error) { checks.Add(1); return false, nil })
		simtest.WantError(t, err, context.Canceled)
		if n, most := checks.Load(), int64(time.Since(began)/time.Millisecond); n > most {
			t.Errorf("%d checks in %d ms", n, most)
		}
	})
}

func TestFaultAndCloseEndWaits(t *testing.T) {
	bothWays(t, func(t *testing.T, m *simtest.Machine, pool *signal.Pool) {
		s, err := pool.New(1)
		simtest.Must(t, err)
		m.Control.Reset(0)
		if err := s.Wait(t.Context()); !errors.As(err, new(*kfd.Reset)) {
			t.Errorf("after a reset: %v", err)
		}
		time.AfterFunc(5*time.Millisecond, func() { _ = pool.Close() })
		simtest.WantError(t, pool.Wait(t.Context(), func() (bool, error) { return false, nil }), kfd.ErrClosed)
	})
}

func TestCloseUnderASpinningWaiter(t *testing.T) {
	for range 20 {
		_, pool := newPool(t, true)
		s, err := pool.New(1)
		simtest.Must(t, err)
		spinning, result := make(chan struct{}), make(chan error)
		started := sync.OnceFunc(func() { close(spinning) })
		go func() {
			result <- pool.Wait(t.Context(), func() (bool, error) { started(); return s.Load() == 0, nil })
		}()
		<-spinning
		simtest.Must(t, pool.Close())
		simtest.WantError(t, <-result, kfd.ErrClosed)
		simtest.WantError(t, s.Wait(t.Context()), kfd.ErrClosed)
	}
}

func TestSignalsAreRecycledOnce(t *testing.T) {
	_, pool := newPool(t, true)
	first, err := pool.New(1)
	simtest.Must(t, err)
	first.Free()
	first.Free()
	second, _ := pool.New(2)
	third, _ := pool.New(3)
	if second.Handle() != first.Handle() || third.Handle() == second.Handle() || third.Handle()%64 != 0 || second.Load() != 2 {
		t.Errorf("handles %#x, %#x, %#x", first.Handle(), second.Handle(), third.Handle())
	}
}

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	driver, err := sim.New("gfx1100")
	check(err)
	defer driver.Close()
	p, err := kfd.Open(driver)
	check(err)
	defer p.Close()
	gpu, err := p.Acquire(p.System().GPUs[0])
	check(err)

	pool := signal.NewPool(gpu)
	defer pool.Close()
	s, err := pool.New(1)
	check(err)
	go func() { // a packet that names s.Handle() does the same
		s.Store(0)
		pool.Wake()
	}()
	fmt.Println(s.Wait(context.Background()), s.Load())
	// Output: <nil> 0
}

// A condition may have an effect, as submitting a copy has, so a wait whose
// condition has held must not report the context's error.
func TestConditionThatHoldsAsTheContextEnds(t *testing.T) {
	_, pool := newPool(t, true)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	began := time.Now()
	err := pool.Wait(ctx, func() (bool, error) {
		if time.Since(began) < 30*time.Millisecond { // by then the sleeper checks it
			return false, nil
		}
		cancel()
		time.Sleep(10 * time.Millisecond)
		return true, nil
	})
	simtest.Must(t, err)
}

func TestSetSpin(t *testing.T) {
	_, pool := newPool(t, true)
	var checks atomic.Int64
	wait := func(spin, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		checks.Store(0)
		pool.SetSpin(spin)
		return pool.Wait(ctx, func() (bool, error) { return checks.Add(1) == 200_000, nil })
	}
	if err := wait(time.Hour, time.Minute); err != nil {
		t.Errorf("a wait that spins made only %d checks: %v", checks.Load(), err)
	}
	if err := wait(0, time.Millisecond); err == nil || checks.Load() > 30 {
		t.Errorf("a wait that sleeps at once made %d checks: %v", checks.Load(), err)
	}
}
