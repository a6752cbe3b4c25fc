package work

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/simcause"
)

// A Limit says when a wait is given up: when a context ends or, for a call that
// has none, when what it waits for stalls.
type Limit struct {
	ctx context.Context // nil for a stall
}

// InPassing is the limit of a call that waits only in passing.
var InPassing = Limit{}

// Until returns the limit of a call that has a context. A nil one never ends.
func Until(ctx context.Context) Limit {
	if ctx == nil {
		ctx = context.Background()
	}
	return Limit{ctx: ctx}
}

// looksPerStall is how often, within the stall timeout, a wait looks for progress.
const looksPerStall = 4

// errNoProgress is how awaitProgress says that the stall timeout has passed.
var errNoProgress = errors.New("no progress")

// awaitProgress calls wait with one short context after another, until it returns
// anything but the context's error, or progress has stood still for so long.
func awaitProgress(patience time.Duration, progress func() uint64, wait func(context.Context) error) error {
	before, stillLooks := progress(), 0
	for stillLooks < looksPerStall {
		ctx, cancel := context.WithTimeout(context.Background(), patience/looksPerStall)
		err := wait(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		stillLooks++
		if now := progress(); now != before {
			before, stillLooks = now, 0
		}
	}
	return errNoProgress
}

// A gpuWait is a wait for something that a GPU will do.
type gpuWait struct {
	stage  string         // what is going on, for the report of a stall
	engine *engine        // where, likewise
	signal *signal.Signal // and what it should complete, if anything
}

// awaitGPU is the one way to wait for a GPU. It ends when the condition holds or
// fails, the runtime closes or the limit is reached.
func (s *System) awaitGPU(limit Limit, w gpuWait, condition signal.Condition, progress func() uint64) error {
	check := func() (bool, error) {
		done, err := condition()
		if !done && s.state.Load() == evicting {
			return false, ErrRuntimeClosed
		}
		return done, err
	}
	if limit.ctx != nil {
		err := s.signals.Wait(limit.ctx, check)
		if errors.Is(err, context.DeadlineExceeded) {
			// The work may simply be long, so this is not ErrStalled.
			return fmt.Errorf("%w %s", err, w.stall(0).State())
		}
		return err
	}
	wait := func(ctx context.Context) error { return s.signals.Wait(ctx, check) }
	err := awaitProgress(s.config.StallTimeout, progress, wait)
	if errors.Is(err, errNoProgress) {
		return w.stall(s.config.StallTimeout)
	}
	return err
}

func (w gpuWait) stall(after time.Duration) *queue.StallError {
	value := int64(0)
	if w.signal != nil {
		value = w.signal.Load()
	}
	stall := w.engine.hardware.Stall(w.stage, value, after)
	d := w.engine.dev
	stall.Queue = strings.Replace(stall.Queue, d.gpu.Info().String(), d.owner.String(), 1)
	if reasons := w.engine.holdups(); len(reasons) > 0 {
		stall.Stage += " (" + strings.Join(reasons, "; ") + ")"
	}
	if running := simcause.Of(d.gpu.Process().Driver(), d.gpu.Info().GPUID).Running; running != "" {
		stall.Hints = strings.TrimSuffix("the simulator is still executing "+running+"; "+stall.Hints, "; ")
	}
	stall.Kernels = strings.Join(d.owner.KernelNames(d.unfinishedKernels(stallLookback)), ", ")
	return stall
}

// stallLookback is how far behind a ring's read index a stall looks for kernels.
// Each waits for the one before, so those far behind have finished, and would
// crowd out the one that runs.
const stallLookback = 4

// holdups returns the reasons outside its GPU why the engine may stand still.
func (e *engine) holdups() (reasons []string) {
	d := e.dev
	if !e.gated.Load().finished() {
		reasons = append(reasons, "the queue waits for a host event, a signal of the program's or a function of Stream.Call")
	}
	for _, peer := range d.awaitedPeers() {
		reasons = append(reasons, fmt.Sprintf("%v waits for work of %v", d.owner, peer.owner))
	}
	if d.system.text.queue.Writing() {
		reasons = append(reasons, "the writer of hsa.WithOutput has not returned, and a kernel that prints waits for it")
	}
	return reasons
}

// A hostWait is a wait for another goroutine, which may be held up by the driver
// or by a user's writer.
type hostWait struct {
	stage    string
	progress func() uint64 // nil if there is no sign of any
	grace    time.Duration // added to the stall timeout
	lasting  bool          // the runtime's Close does not end it
}

// awaitHost receives from a channel, unless the runtime closes or the limit is
// reached first.
func (s *System) awaitHost(limit Limit, w hostWait, ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	default:
	}
	var closing <-chan struct{}
	if !w.lasting {
		closing = s.lifetime().Done()
	}
	wait := func(ctx context.Context) error {
		select {
		case <-ready:
			return nil
		case <-closing:
			return ErrRuntimeClosed
		case <-ctx.Done():
			return fmt.Errorf("%w while %s", ctx.Err(), w.stage)
		}
	}
	if limit.ctx != nil {
		return wait(limit.ctx)
	}
	if w.progress == nil {
		w.progress = func() uint64 { return 0 }
	}
	patience := s.config.StallTimeout + w.grace
	if patience < 0 { // it overflowed
		patience = s.config.StallTimeout
	}
	err := awaitProgress(patience, w.progress, wait)
	if errors.Is(err, errNoProgress) {
		return hostStall{&queue.StallError{Stage: w.stage, After: patience}}
	}
	return err
}

// A hostStall is a stall in which no GPU's queue has a part.
type hostStall struct{ stall *queue.StallError }

func (e hostStall) Error() string {
	return fmt.Sprintf("stalled for %v while %s", e.stall.After, e.stall.Stage)
}

func (e hostStall) Unwrap() error { return e.stall }

// A turn is a lock for slow work, such as making something on first use. Unlike
// a mutex, it can be waited for within a limit.
type turn chan struct{}

func newTurn() turn {
	t := make(turn, 1)
	t.release()
	return t
}

func (t turn) release() { t <- struct{}{} }

// take waits for a turn.
func (s *System) take(limit Limit, t turn, what string) error {
	return s.awaitHost(limit, hostWait{stage: "waiting for another goroutine to make " + what, grace: s.startTimeout()}, t)
}

// startTimeout bounds a new queue's proof that it runs.
func (s *System) startTimeout() time.Duration { return min(s.config.StallTimeout, 10*time.Second) }
