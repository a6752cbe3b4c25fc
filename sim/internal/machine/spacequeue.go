package machine

import (
	"sync/atomic"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A QueueDescriptor is what a real kernel tells the hardware of a user's queue.
type QueueDescriptor struct {
	// Args has the type, the addresses and the sizes.
	Args ioctl.CreateQueueArgs
	// Doorbell is the doorbell's offset in bytes.
	Doorbell uint32
	// FirstLevelTMA is the data of the kernel's trap handler, or 0 if traps are off.
	FirstLevelTMA uint64
	// GWS is set for a queue that may use global wave sync.
	GWS bool
}

// A Queue is a queue of a [Space].
type Queue struct{ q *queue }

// NewQueue puts a new queue on the hardware.
func (s *Space) NewQueue(d QueueDescriptor) *Queue {
	v, m := s.v, s.v.p.m
	m.lockStill()
	defer m.mu.Unlock()
	q := &queue{QueueInfo: QueueInfo{Serial: m.serial, Args: d.Args}, vm: v, rung: unrung, habits: m.dice.habits()}
	q.doorbellID = d.Doorbell % doorbellSliceSize / 8
	if !isCompute(d.Args.QueueType) {
		q.sdmaSlot = &sdmaSlot{}
	}
	q.update(d)
	q.Args.QueueID = v.p.queues.add(q)
	q.enlist()
	return &Queue{q}
}

// update takes what may change while a queue is off the hardware.
func (q *queue) update(d QueueDescriptor) {
	q.setRing(d.Args.RingBaseAddress, d.Args.RingSize, ioctl.KFD_MAX_QUEUE_PERCENTAGE)
	q.firstLevelTMA = d.FirstLevelTMA
	switch {
	case !d.GWS:
		q.gws = nil
	case q.gws == nil:
		q.gws = new(isa.GWS)
	}
}

// Preempt takes the queue off the hardware. When it returns, neither the queue
// nor its waves touch memory. Waves are not saved: they stand still.
func (h *Queue) Preempt() {
	m := h.q.vm.p.m
	m.lockStill()
	defer m.mu.Unlock()
	h.q.active = false
}

// Resume puts the queue back, where it takes up what was written meanwhile.
func (h *Queue) Resume(d QueueDescriptor) {
	q, m := h.q, h.q.vm.p.m
	m.lockStill()
	defer m.mu.Unlock()
	q.update(d)
	if q.stopped || !q.active || !q.checkRingShape() {
		return
	}
	if err := q.reloadWritePointer(); err != nil {
		q.fail(err)
	}
	q.engine.remap()
}

// Ring writes the queue's doorbell.
func (h *Queue) Ring(value uint64) {
	atomic.StoreUint64(h.q.doorbell(), value)
	h.q.vm.p.m.wake()
}

// Destroy ends the queue and its waves.
func (h *Queue) Destroy() {
	m := h.q.vm.p.m
	m.lockStill()
	defer m.mu.Unlock()
	h.q.destroy()
}
