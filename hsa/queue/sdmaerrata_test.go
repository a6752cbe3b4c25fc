package queue_test

import (
	"errors"
	"testing"

	"github.com/gokfd/gokfd/hsa/internal/inparts"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/sim"
)

// The simulator objects to any erratum that these copies ignore.
func TestCopiesWaitInOrderOnChipsWithErrata(t *testing.T) {
	for _, profile := range []string{"gfx900", "gfx908", "gfx1010"} {
		b := newBench(t, sim.Config{Seed: 1}, profile)
		q, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{})
		simtest.Must(t, err)
		from, via, to := b.host(8), b.host(8), b.host(8)
		for round := range byte(2) { // the second needs a new goroutine
			ready, never := b.signal(1), b.signal(1)
			first := queue.Copy{Dst: via.Addr(), Src: from.Addr(), Size: 8, Done: b.signal(1)}
			first.After = append(first.After, b.signal(0), ready)
			second := queue.Copy{Dst: to.Addr(), Src: via.Addr(), Size: 8, Done: b.signal(1)}
			last := queue.Copy{Done: b.signal(1)}
			last.After = append(last.After, never)
			for _, c := range []queue.Copy{first, second, last} {
				simtest.Must(t, q.Submit(t.Context(), c))
			}
			b.download(b.sdma()) // time for a copy that does not wait to run

			from.Bytes()[0] = round + 7
			ready.Store(0)
			b.signals.Wake()
			simtest.Must(t, q.Wait(t.Context(), second.Done))
			if got := to.Bytes()[0]; got != round+7 || last.Done.Load() != 1 {
				t.Errorf("%s: the copies gave %d, and the one that still waits has signal %d", profile, got, last.Done.Load())
			}
			if round == 0 {
				never.Store(0)
				b.signals.Wake()
				simtest.Must(t, q.Wait(t.Context(), last.Done))
			}
		}
		simtest.Must(t, q.Close()) // with a copy that waits
	}
}

func (b *bench) sdma() *queue.SDMA {
	q, err := queue.NewSDMA(b.Context(), b.gpu, b.signals, queue.Config{})
	simtest.Must(b, err)
	b.Cleanup(func() { simtest.Must(b, q.Close()) })
	return q
}

func TestGfx1013HasNoSDMAQueue(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx1013")
	_, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{})
	simtest.WantError(t, err, errors.ErrUnsupported, "gfx1013", "copy with a kernel")
}

func TestEachPartOfACopyIsPaddedAndHeldBack(t *testing.T) {
	b := newBench(t, sim.Config{}, "gfx900")
	q, from, to, ready := b.sdma(), b.host(3), b.host(3), b.signal(1)
	c := queue.Copy{Dst: to.Addr(), Src: from.Addr(), Size: 3, Done: b.signal(1)}
	c.After = append(c.After, ready)
	_, before := q.Indices()
	submitInParts(t, q, c, 1)
	for inparts.Continue(q) {
	}
	if _, write := q.Indices(); write != before {
		t.Errorf("the write pointer moved by %d before the signal", write-before)
	}
	copy(from.Bytes(), "abc")
	ready.Store(0)
	b.signals.Wake()
	simtest.Must(t, q.Wait(t.Context(), c.Done))
	if _, write := q.Indices(); string(to.Bytes()[:3]) != "abc" || write-before != 3*256 {
		t.Errorf("copied %q with %d bytes of commands", to.Bytes()[:3], write-before)
	}
}
