package queue

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Scratch holds the private memory of waves: stacks, spills and arrays. When a
// dispatch needs more than the queue has, the firmware lets earlier ones finish,
// stops, and raises the inactive signal. The host then swaps in a larger pool
// and clears the signal. This is ROCr's handshake; ReserveScratch only moves
// the allocation ahead of it, to where running out of memory can be survived.

const (
	// ROCr's limits.
	maxWaveScratch = 8387584
	maxXCCScratch  = 1<<32 - 1

	maxWorkgroup = 1024
	wavesBits    = 12 // of COMPUTE_TMPRING_SIZE, below the size of a wave
)

// A scratchPool has room for the same number of bytes in each of its waves.
type scratchPool struct {
	memory *kfd.Memory
	addr   uint64
	wave   int // bytes
	waves  int // over all XCCs
}

type scratchState struct {
	alloc     func(size int) (*kfd.Memory, error) // may be nil
	stopWatch func()                              // the producer's alone
	helpers   sync.WaitGroup                      // the goroutines that call the driver for Err

	// growing is held across calls of the driver, so a wait never takes it.
	growing sync.Mutex

	// The queue's mu guards the rest.
	current, next scratchPool
	answering     bool // a helper allocates what the firmware has asked for
}

// scratchLayout holds the figures of a GPU that size its scratch.
type scratchLayout struct {
	gfx.Scratch
	xccs, engines   int
	slots, maxWaves int
	maxWave         int // bytes
}

func (q *AQL) scratchLayout() scratchLayout {
	return scratchLayoutOf(q.gpu.Info().Node, q.family().Scratch)
}

func scratchLayoutOf(n *topology.Node, format gfx.Scratch) scratchLayout {
	perCU := n.Properties.Int("max_slots_scratch_cu")
	return scratchLayout{
		Scratch: format,
		xccs:    n.XCCs,
		engines: n.ShaderEngines,
		// Engines with fewer CUs than others are given as many slots.
		slots:    roundUp(n.ComputeUnits, n.ShaderEngines) * perCU,
		maxWaves: n.ComputeUnits * perCU,
		maxWave:  min((1<<format.SizeBits-1)*format.Unit, maxWaveScratch),
	}
}

// fields returns the descriptor's fields for a pool, which may be the zero one.
func (l scratchLayout) fields(p scratchPool) scratchFields {
	waves := p.waves / l.xccs
	if l.WavesPerEngine {
		waves = p.waves / l.engines
	}
	perXCC := uint32(p.wave * p.waves / l.xccs)
	return scratchFields{
		tmpringSize:    uint32(min(waves, l.maxWaves) | p.wave/l.Unit<<wavesBits),
		resource:       [4]uint32{uint32(p.addr), uint32(p.addr>>32) | l.Swizzle, perXCC, l.Format},
		address:        [2]uint32{uint32(p.addr), uint32(p.addr >> 32)},
		bytesPerXCC:    [2]uint32{perXCC},
		wave64LaneSize: uint32(p.wave / 64),
	}
}

// ReserveScratch prepares the queue for dispatches whose PrivateSegmentSize is
// laneBytes, by allocating scratch, the private memory of work-items. lanes is the
// size of a wave, 32 or 64. The call is optional. Without it, the memory is
// allocated when the GPU asks for it and someone waits, and a failure then stops the
// queue.
func (q *AQL) ReserveScratch(laneBytes, lanes int) error {
	if q.isNil() {
		return errNilQueue
	}
	if laneBytes < 0 || lanes != 32 && lanes != 64 {
		return fmt.Errorf("scratch of %d bytes for each of %d lanes: a wave has 32 or 64 lanes, and the size cannot be negative", laneBytes, lanes)
	}
	if err := q.prepareScratch(laneBytes, lanes); err != nil {
		return err
	}
	// The handshake must be answered even if nobody waits.
	q.stopScratchWatch()
	q.scratch.stopWatch = q.signals.Watch(func() (bool, error) {
		err := q.Err()
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.scratch.next.memory == nil, err
	})
	return nil
}

func (q *AQL) stopScratchWatch() {
	if q.scratch.stopWatch != nil {
		q.scratch.stopWatch()
	}
}

// prepareScratch sees to it that the current or the next pool is large enough.
func (q *AQL) prepareScratch(laneBytes, lanes int) error {
	s, layout := &q.scratch, q.scratchLayout()
	if laneBytes > layout.maxWave/lanes {
		return fmt.Errorf("%d bytes of scratch for each work-item exceed the limit of %v, %d", laneBytes, q.gpu.Info(), layout.maxWave/lanes)
	}
	wave := roundUp(laneBytes*lanes, layout.Unit)

	s.growing.Lock()
	defer s.growing.Unlock()
	q.mu.Lock()
	err := q.stateErr()
	enough := wave <= max(s.current.wave, s.next.wave)
	q.mu.Unlock()
	if err != nil || enough {
		return err
	}
	pool, err := q.newScratchPool(layout, wave)
	if err != nil {
		return err
	}
	q.mu.Lock()
	unused := s.next.memory
	s.next = pool
	q.mu.Unlock()
	if unused != nil {
		return unused.Free()
	}
	return nil
}

// newScratchPool returns a pool with a slot for every wave that the GPU can
// hold. If memory is short it has fewer, down to one workgroup for each engine,
// and fewer waves run at once.
func (q *AQL) newScratchPool(l scratchLayout, wave int) (scratchPool, error) {
	alloc := q.scratch.alloc
	if alloc == nil {
		alloc = func(size int) (*kfd.Memory, error) { return q.gpu.Alloc(size, kfd.Scratch) }
	}
	// The pool also serves smaller kernels, which may have the narrowest waves.
	fewest := maxWorkgroup / q.gpu.Info().Properties.Int("wave_front_size")
	perEngine := min(l.slots/l.engines, int(maxXCCScratch/uint64(wave))*l.xccs/l.engines)
	for {
		waves := perEngine * l.engines
		memory, err := alloc(wave * waves)
		if err == nil {
			return scratchPool{memory: memory, addr: memory.Addr(), wave: wave, waves: waves}, nil
		}
		if !errors.Is(err, kfd.ErrOutOfMemory) || perEngine <= fewest {
			return scratchPool{}, err
		}
		perEngine = max(perEngine/2, fewest)
	}
}

// answerScratch is the host's half of the handshake. q.mu is held, and the
// caller may be a wait, so calls of the driver are left to a goroutine.
func (q *AQL) answerScratch(wave32 bool) {
	s := &q.scratch
	if s.answering {
		return
	}
	lanes := 64
	if wave32 {
		lanes = 32
	}
	laneBytes := q.unmetScratch(lanes)
	if laneBytes == 0 {
		q.swapScratch()
		return
	}
	s.answering = true
	s.helpers.Go(func() {
		err := q.prepareScratch(laneBytes, lanes)
		q.mu.Lock()
		s.answering = false
		q.err = cmp.Or(q.err, err)
		if q.err == nil && !q.closed {
			q.swapScratch()
		}
		q.mu.Unlock()
		q.signals.Wake()
	})
}

// unmetScratch returns the private segment size of the dispatch that the
// firmware has stopped at, or 0 if a pool for it is ready. q.mu is held.
func (q *AQL) unmetScratch(lanes int) (laneBytes int) {
	if q.scratch.next.memory != nil {
		return 0
	}
	// The read index may lag, so the dispatch that asks need not be the first.
	end := mmio.Load64(q.writePointer)
	for i := mmio.Load64(q.readPointer); i != end; i++ {
		p := q.slots[i&uint64(len(q.slots)-1)].AsDispatch()
		size := int(p.PrivateSegmentSize)
		if p.Header.Type() == aql.TypeDispatch && size*lanes > q.scratch.current.wave {
			return size
		}
	}
	return 0
}

// swapScratch gives the firmware the next pool, and lets it go on. q.mu is held.
func (q *AQL) swapScratch() {
	s := &q.scratch
	var unused *kfd.Memory
	if s.next.memory != nil {
		unused = s.current.memory
		s.current, s.next = s.next, scratchPool{}
	}
	q.descriptor.scratch = q.scratchLayout().fields(s.current)
	if q.inactive.Load()&needsScratch != 0 { // or else the trap handler has written it since
		q.inactive.Store(0)
	}
	if unused != nil {
		s.helpers.Go(func() {
			_ = unused.Free() // what fails here, the process frees when it closes
		})
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
