package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/hsa/internal/inparts"
	"github.com/gokfd/gokfd/hsa/sdma"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

const (
	sdmaRingSize = 1 << 20
	// These keep a copy's commands well under half of the ring.
	maxCopySize  = 16 << 30
	maxCopyWaits = 1024
)

// A Copy moves bytes between two ranges that the GPU maps and that do not overlap.
type Copy struct {
	Dst, Src uint64
	Size     uint64 // at most 16 GiB
	// After lists up to 1024 signals that must be 0 before the copy starts. The whole
	// queue waits for them, so the work that completes them must already be submitted.
	// From gfx900 to gfx90c, except on gfx90a, a goroutine does the waiting in place of
	// the engine.
	After []*signal.Signal
	// Done must hold 1. It goes to 0 after the copy.
	Done *signal.Signal
	// Timed records the copy's start and end, for [signal.Signal.Timestamps] of Done.
	Timed bool
}

// An SDMA is a queue on one of the GPU's copy engines. A GPU has only a dozen or so
// such queues for all processes together.
//
// It comes from [NewSDMA], whose caller closes it, and the zero value is not usable.
// Only one goroutine at a time may add work.
type SDMA struct {
	ring
	engine   sdma.Engine
	dwords   []uint32
	commands []uint32 // reused by each submission, as are unpadded, ends and after
	unpadded []uint32
	ends     []int
	after    []uint64
	minSize  int       // of a submission, in dwords
	holdBack *holdBack // nil where the engine can poll
	stops    []uint64  // the write index after each part that has yet to continue
}

// NewSDMA creates a queue and tests it by having it complete one signal. If that
// does not happen within [Config.StartTimeout], the error is a [*StallError]. If the
// GPU has no SDMA queue left, the error matches ENOMEM.
//
// On gfx90a the first engine has a hardware bug, so only a queue for
// [Config.Uploads] gets that engine. On gfx1013 the error matches
// [errors.ErrUnsupported], because AMD's own runtime uses no SDMA queue there
// either.
func NewSDMA(ctx context.Context, g *kfd.GPU, signals *signal.Pool, c Config) (*SDMA, error) {
	if err := signals.Share(g); err != nil {
		return nil, err
	}
	q := &SDMA{ring: ring{kind: kfd.SDMA, gpu: g, signals: signals}}
	var proof *signal.Signal
	err := q.create(c)
	if err == nil {
		proof, err = q.prove(ctx, c.StartTimeout, "waiting for a new queue's first signal", q.Err, func(s *signal.Signal) { q.push(Copy{Done: s}, 0) })
	}
	if err != nil {
		return nil, errors.Join(err, q.Close())
	}
	proof.Free()
	return q, nil
}

func (q *SDMA) create(config Config) error {
	const writeOffset, readOffset = 8, 16
	chip := q.chip()
	if chip.NoSDMA {
		return fmt.Errorf("%w: the SDMA engines of %v serve no process, so copy with a kernel", errors.ErrUnsupported, q.gpu.Info())
	}
	if err := config.checkEngine(q.gpu.Info()); err != nil {
		return err
	}
	link, err := q.gpu.HostLink()
	if err != nil {
		return err
	}
	q.engine = sdma.Engine{Major: q.gpu.Info().Target.Major, Atomics: link.Atomics(), LongCopies: chip.Family.LongCopies}
	q.engine.HDP = link.Type != topology.LinkXGMI && !chip.Family.NoHDPFlush
	if chip.PaddedSDMA {
		q.minSize = minPaddedDwords
	}
	if chip.Family.EarlyPolls {
		q.holdBack = new(holdBack)
	}
	if err := q.allocate(sdmaRingSize, writeOffset, readOffset); err != nil {
		return err
	}
	q.dwords = rawmem.Slice[uint32](uintptr(q.memory.Addr()), sdmaRingSize/4)
	c := kfd.QueueConfig{WriteOffset: writeOffset, ReadOffset: readOffset}
	c.Type, c.Engine = q.chooseEngine(config)
	if c.Type == kfd.SDMA && !config.Uploads && q.family().Engine0OnlyUploads {
		return q.startOffEngine0(c)
	}
	return q.start(c)
}

// startOffEngine0 starts the queue where the kernel picks the engine. It gives
// out the lowest free slot, and slots alternate between the engines, so a queue
// that lands on the first engine holds its slot until another has not.
func (q *SDMA) startOffEngine0(c kfd.QueueConfig) error {
	var placeholders []*kfd.Queue
	err := q.start(c)
	for err == nil && onEngine0(q.hw) {
		placeholders = append(placeholders, q.hw)
		err = q.start(c)
	}
	for _, p := range placeholders {
		err = errors.Join(err, p.Close())
	}
	return err
}

// onEngine0 goes by the kernel's allocate_doorbell, which gives each engine ten
// doorbells and ten more in a mirror, from AMDGPU_VEGA20_DOORBELL_sDMA_ENGINE0 on.
func onEngine0(q *kfd.Queue) bool {
	const first, perEngine, mirror = 0x100, 10, 0x200
	id := q.DoorbellID() % mirror
	return first <= id && id < first+perEngine
}

func (c Config) checkEngine(node *topology.GPU) error {
	first, count := node.Properties.Int("num_sdma_engines"), node.Properties.Int("num_sdma_xgmi_engines")
	switch {
	case c.XGMIEngine == 0 || first <= c.XGMIEngine && c.XGMIEngine < first+count:
		return nil
	case count == 0:
		return fmt.Errorf("%v has no SDMA engine for xGMI: leave Config.XGMIEngine 0", node)
	}
	return fmt.Errorf("%v has no xGMI engine %d: choose one from %d to %d", node, c.XGMIEngine, first, first+count-1)
}

// chooseEngine follows ROCr's GpuAgent::InitDma.
func (q *SDMA) chooseEngine(c Config) (_ kfd.QueueType, engine int) {
	const byEngineMinor = 17
	properties := q.gpu.Info().Properties
	engines := properties.Int("num_sdma_engines")
	_, minor := q.gpu.Process().Version()
	mayChoose := minor >= byEngineMinor && !q.family().AnyEngine
	switch {
	case c.XGMIEngine != 0 && !mayChoose:
		return kfd.SDMAXGMI, 0
	case c.XGMIEngine != 0:
		return kfd.SDMAByEngine, c.XGMIEngine
	case !mayChoose || engines == 0 || properties.Int("num_sdma_xgmi_engines") == 0:
		return kfd.SDMA, 0
	case c.Uploads:
		return kfd.SDMAByEngine, q.family().UploadEngine % engines
	}
	return kfd.SDMAByEngine, q.family().DownloadEngine % engines
}

// TrySubmit starts a copy, unless the ring is full.
func (q *SDMA) TrySubmit(c Copy) (started bool, err error) { return q.trySubmit(c, 0) }

func init() {
	inparts.TrySubmit = func(queue, c any, part uint64) (bool, error) { return queue.(*SDMA).trySubmit(c.(Copy), part) }
	inparts.Continue = func(queue any) bool { return queue.(*SDMA).continueCopy() }
}

// trySubmit is [inparts.TrySubmit], with one part if part is 0.
func (q *SDMA) trySubmit(c Copy, part uint64) (started bool, err error) {
	switch {
	case c.Done == nil:
		return false, errors.New("a copy needs a Done signal")
	case c.Size > maxCopySize || len(c.After) > maxCopyWaits:
		return false, fmt.Errorf("a copy of %d bytes after %d signals: split it to stay within 16 GiB and %d signals", c.Size, len(c.After), maxCopyWaits)
	case c.Dst < c.Src+c.Size && c.Src < c.Dst+c.Size:
		return false, errors.New("the source and the destination of a copy overlap")
	}
	if err := cmp.Or(q.Err(), checkSignals(c.Done), checkSignals(c.After...)); err != nil {
		return false, err
	}
	if len(q.stops) > 0 {
		return false, errors.New("the queue still holds back parts of a copy: call Continue for each of them first")
	}
	return q.push(c, part), nil
}

// continueCopy is [inparts.Continue].
func (q *SDMA) continueCopy() (more bool) {
	if q.Err() != nil || len(q.stops) == 0 {
		return false
	}
	q.publishPart(nil)
	return len(q.stops) > 0
}

func (q *SDMA) publishPart(after []*signal.Signal) {
	q.publish(after, q.stops[0])
	q.stops = slices.Delete(q.stops, 0, 1)
}

// Submit starts a copy, waiting while the ring is full.
func (q *SDMA) Submit(ctx context.Context, c Copy) error {
	if q.isNil() {
		return errNilQueue
	}
	return q.signals.Wait(ctx, func() (bool, error) { return q.TrySubmit(c) })
}

func (q *SDMA) push(c Copy, part uint64) bool {
	q.after = q.after[:0]
	if q.holdBack == nil {
		for _, s := range c.After {
			q.after = append(q.after, s.Handle()+signal.ValueOffset)
		}
	}
	done := c.Done.Handle()
	command := sdma.Copy{Dst: c.Dst, Src: c.Src, Size: c.Size, After: q.after, Done: done + signal.ValueOffset}
	if e := q.signals.Event(); e != nil {
		command.Mailbox, command.EventID = e.Mailbox(), e.ID()
	}
	if c.Timed {
		command.Start, command.End = done+signal.CopyStartOffset, done+signal.CopyEndOffset
	}
	ends := q.encode(command, part)

	// A command must not wrap round the end, so the tail becomes NOPs.
	at, padding := int(q.write%sdmaRingSize/4), 0
	if at+len(q.commands) > len(q.dwords) {
		padding = len(q.dwords) - at
	}
	size := uint64(4 * (padding + len(q.commands)))
	if !q.hasRoom(size, sdmaRingSize) {
		return false
	}
	clear(q.dwords[at : at+padding])
	copy(q.dwords[(at+padding)%len(q.dwords):], q.commands)
	for _, end := range ends {
		q.stops = append(q.stops, q.write+uint64(4*(padding+end)))
	}
	q.write += size
	q.publishPart(c.After)
	return true
}

// encode sets q.commands, and returns where in them each part ends. To the engine,
// each is a submission.
func (q *SDMA) encode(c sdma.Copy, part uint64) (ends []int) {
	if part == 0 {
		q.unpadded = q.engine.Append(q.unpadded[:0], c) // which allocates nothing
	} else {
		q.unpadded, ends = inparts.Append(q.engine, q.unpadded[:0], c, part)
	}
	q.ends = append(append(q.ends[:0], ends...), len(q.unpadded))
	q.commands = q.commands[:0]
	start := 0
	for i, end := range q.ends {
		q.commands = q.padded(append(q.commands, q.unpadded[start:end]...), end-start)
		start, q.ends[i] = end, len(q.commands)
	}
	return q.ends
}

// Wait waits until the signal is 0, or the queue fails.
func (q *SDMA) Wait(ctx context.Context, s *signal.Signal) error {
	if q.isNil() {
		return errNilQueue
	}
	return q.waitForSignal(ctx, q.Err, s)
}

// Err returns the fault that has stopped the queue's GPU for good, or nil.
func (q *SDMA) Err() error {
	if q.isNil() {
		return errNilQueue
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.stateErr()
}

// Close destroys the queue, dropping its pending work, and frees its memory.
func (q *SDMA) Close() error {
	if q.isNil() {
		return errNilQueue
	}
	q.markClosed()
	q.stopHoldingBack()
	return q.destroy(nil, nil)
}
