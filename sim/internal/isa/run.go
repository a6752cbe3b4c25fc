package isa

import (
	"cmp"
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"
)

// Run executes a dispatch and returns when all its waves have ended. Its
// error is the context's, or a [*MemoryFault], [*HaltError],
// [*UnimplementedError] or [*Violation]; the other waves are then stopped.
//
// Dispatches that use the same scratch memory must not run at the same time.
func Run(ctx context.Context, d *Dispatch) error {
	l, err := newLaunch(d)
	if err != nil {
		return err
	}
	s := newScheduler(l)
	workers := min(cmp.Or(d.Workers, runtime.GOMAXPROCS(0)), s.limit)
	var wg sync.WaitGroup
	for range workers - 1 {
		wg.Go(func() { s.work(ctx) })
	}
	s.work(ctx)
	wg.Wait()
	for _, g := range s.free {
		g.retire()
	}
	return s.err
}

// A scheduler hands workgroups to workers, a time slice at a time.
type scheduler struct {
	*launch
	limit int // of resident workgroups

	mu      sync.Mutex // guards the fields below
	started uint64
	rng     *rand.Rand
	batch   []uint64 // the indexes that start next
	made    int
	free    []*group
	ready   []*group // resident, and waiting for their next slice
	sleepy  int      // slices in a row that ended in s_sleep
	err     error
}

func newScheduler(l *launch) *scheduler {
	s := &scheduler{launch: l, limit: l.resident()}
	s.rng = rand.New(rand.NewPCG(l.Seed, l.ID))
	return s
}

// nextIndex picks the workgroup to start. Hardware starts them in order, and
// libraries let one wait for those before it. So they are shuffled only within
// a batch, all of which can be resident.
func (s *scheduler) nextIndex() uint64 {
	const maxBatch = 16
	if len(s.batch) == 0 {
		for n := range min(maxBatch, uint64(s.limit), s.groupCount-s.started) {
			s.batch = append(s.batch, s.started+n)
		}
	}
	pick, last := s.rng.IntN(len(s.batch)), len(s.batch)-1
	index := s.batch[pick]
	s.batch[pick] = s.batch[last]
	s.batch = s.batch[:last]
	s.started++
	return index
}

func (s *scheduler) work(ctx context.Context) {
	c := newCore(s.launch)
	defer c.retire()
	defer c.report()
	for g := s.next(); g != nil; g = s.next() {
		state, err := s.runSlice(ctx, c, g)
		if pause := s.put(g, state, err); pause > 0 {
			time.Sleep(pause)
		} else if state != stateEnded {
			runtime.Gosched()
		}
	}
}

func (s *scheduler) runSlice(ctx context.Context, c *core, g *group) (runState, error) {
	if s.Gate != nil {
		s.Gate.Lock()
		defer s.Gate.Unlock()
	}
	if err := ctx.Err(); err != nil {
		return stateEnded, err
	}
	state, err := c.runGroup(g)
	if state != stateEnded && s.LastPC != nil {
		s.LastPC.Store(c.location().PC)
	}
	return state, err
}

// next returns a workgroup to run, or nil if other workers have all that is
// left. New ones go first, so that no resident one waits for them in vain.
func (s *scheduler) next() *group {
	s.mu.Lock()
	defer s.mu.Unlock()
	var g *group
	switch {
	case s.err != nil:
	case s.started < s.groupCount && (len(s.free) > 0 || s.made < s.limit):
		if n := len(s.free); n > 0 {
			g, s.free = s.free[n-1], s.free[:n-1]
		} else {
			g = s.newGroup()
			g.slot = s.made
			s.made++
		}
		g.index, g.begun = s.nextIndex(), false
	case len(s.ready) > 0:
		g, s.ready = s.ready[0], s.ready[1:]
	}
	return g
}

// put takes a workgroup back. If all resident ones have done nothing but sleep
// for a while, they are waiting for the host, and it returns how long to pause.
func (s *scheduler) put(g *group, state runState, err error) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	if state == stateEnded {
		s.free = append(s.free, g)
	} else {
		s.ready = append(s.ready, g)
	}
	if state != stateSleeping {
		s.sleepy = 0
		return 0
	}
	if s.sleepy++; s.sleepy < max(2*s.made, 64) {
		return 0
	}
	s.sleepy = 0
	return 500 * time.Microsecond
}
