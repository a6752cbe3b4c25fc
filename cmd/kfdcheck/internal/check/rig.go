package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A rig is what one run of one probe works with.
type rig struct {
	*worker
	ctx      context.Context // ends at the probe's limit
	features feature.Set
	driver   ioctl.Driver // the worker's, with those features

	note   string // what the probe saw
	defect *Defect
	undo   []func() error

	gpu     *kfd.GPU     // set by acquire
	signals *signal.Pool // set by acquire
	held    *bench       // set by the step stepHold
}

// A skip is the error of a probe that does not apply.
type skip string

func (s skip) Error() string { return string(s) }

func (r *rig) notef(format string, args ...any) { r.note = fmt.Sprintf(format, args...) }

// later has f run when the probe ends. The last comes first.
func (r *rig) later(f func() error) { r.undo = append(r.undo, f) }

func (r *rig) tidy() error {
	undo := r.undo
	r.undo, r.gpu, r.signals = nil, nil, nil
	var errs []error
	for _, f := range slices.Backward(undo) {
		errs = append(errs, f())
	}
	return errors.Join(errs...)
}

// open opens a device node for the length of the probe.
func (r *rig) open(path string) (int, error) {
	fd, err := r.driver.Open(path)
	for errors.Is(err, syscall.EINTR) {
		fd, err = r.driver.Open(path)
	}
	if err != nil {
		return -1, topology.ExplainOpen(r.driver, path, err)
	}
	r.later(func() error { return r.driver.CloseFD(fd) })
	return fd, nil
}

func (r *rig) node() (*topology.GPU, error) {
	c, err := r.target.pickGPU(r.driver)
	return c.GPU, err
}

// polling is a Driver on which waits poll, so that only the probes of events
// depend on events.
type polling struct{ ioctl.Driver }

func (d polling) Capabilities() ioctl.Capabilities {
	c := d.Driver.Capabilities()
	c.NoEvents = true
	return c
}

// acquire connects to KFD and takes the GPU's address space.
func (r *rig) acquire() error { return r.acquireOn(r.driver) }

func (r *rig) acquireOn(d ioctl.Driver) error {
	node, err := r.node()
	if err != nil {
		return err
	}
	p, err := kfd.Open(polling{d})
	if err != nil {
		return err
	}
	r.later(p.Close)
	if r.gpu, err = p.Acquire(node); err != nil {
		return err
	}
	r.signals = signal.NewPool(r.gpu)
	r.later(r.signals.Close)
	return nil
}

// queueConfig has a silent queue report where it stands before the probe's
// time is up.
func (r *rig) queueConfig() queue.Config {
	return queue.Config{Packets: 64, StartTimeout: r.target.Limit * 3 / 4}
}

// newQueue makes a compute queue, which has completed one barrier packet.
func (r *rig) newQueue() (*queue.AQL, error) {
	if r.gpu == nil {
		if err := r.acquire(); err != nil {
			return nil, err
		}
	}
	q, err := queue.NewAQL(r.ctx, r.gpu, r.signals, r.queueConfig())
	if err == nil {
		r.later(q.Close)
	}
	return q, err
}

// await waits for a signal, and says where the queue stood if it never comes.
func (r *rig) await(q interface {
	Wait(context.Context, *signal.Signal) error
	Indices() (read, write uint64)
}, s *signal.Signal, what string) error {
	if err := q.Wait(r.ctx, s); err != nil {
		read, write := q.Indices()
		return fmt.Errorf("%s did not complete (write index %d, read index %d, signal %d): %w", what, write, read, s.Load(), err)
	}
	return nil
}

// pattern is the test value of word i. No two are alike and none is 0.
func pattern(i int) uint32 { return uint32(i+1) * 0x9e3779b1 }

func fill(words []uint32, value func(int) uint32) {
	for i := range words {
		words[i] = value(i)
	}
}

// compare says how many words are wrong, and shows the first.
func compare(what string, got []uint32, want func(int) uint32) error {
	first, wrong := 0, 0
	for i, word := range slices.Backward(got) {
		if word != want(i) {
			first, wrong = i, wrong+1
		}
	}
	if wrong == 0 {
		return nil
	}
	return fmt.Errorf("%s: %d of %d words are wrong; word %d is %#08x, not %#08x", what, wrong, len(got), first, got[first], want(first))
}
