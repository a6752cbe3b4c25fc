package pcigpu

import (
	"fmt"

	"github.com/gokfd/gokfd/sim/internal/machine"
)

// maxQueues is KFD's own limit for a device.
const maxQueues = 4096

// A scheduler keeps the queues of user processes.
//
// The kernel never says that a queue is gone, only that it is off the hardware.
// But it clears the descriptor of each new one. So a queue's descriptor gets a
// mark in a spare dword, and a queue whose mark has gone is gone too.
type scheduler struct {
	processes map[uint32]*process   // by PASID; each has a queue
	queues    map[uint32]*userQueue // by doorbell
	lastMark  uint32
	visits    uint64 // to queues and processes, for which no budget has paid yet
}

// processInfo is what the kernel says of a queue's process.
type processInfo struct {
	pasid    uint32
	root     uint64 // of the page table
	trapData uint64 // of the kernel's trap handler, or 0 if traps are off
}

// queueInfo is what it says of a queue, beside the descriptor.
type queueInfo struct {
	processInfo
	doorbell     uint32
	mqd          uint64
	sdma, gws    bool
	writePointer uint64 // with the MES, the descriptor has it
	gang         uint64 // with the MES
}

// A userQueue is a queue of a process, on the hardware or off it.
type userQueue struct {
	queueInfo
	process    *process
	engine     *machine.Queue
	descriptor machine.QueueDescriptor
	mark       uint32

	mapped, suspended bool
}

func (q *userQueue) running() bool { return q.mapped && !q.suspended }

func (q *userQueue) setSuspended(suspended bool) {
	q.suspended = suspended
	if suspended {
		q.engine.Preempt()
	} else {
		q.engine.Resume(q.descriptor)
	}
}

func (i *queueInfo) markAddress() uint64 {
	if i.sdma {
		return i.mqd + 4*sdmaMQDSpare
	}
	return i.mqd + 4*mqdSpare
}

func (d *Device) isMarked(q *userQueue) bool {
	mark, err := d.memory.kernel().load32(q.markAddress())
	return err == nil && mark == q.mark
}

// mapUserQueue puts a queue on the hardware: a new one, or one that was there before.
func (s *stream) mapUserQueue(info queueInfo) error {
	if err := s.budget.spend(costOfQueues); err != nil {
		return err
	}
	args, err := s.readDescriptor(info.mqd, info.sdma)
	if err != nil {
		return err
	}
	if s.chip.MES {
		info.writePointer = args.WritePointerAddress
	}
	args.WritePointerAddress = info.writePointer
	descriptor := machine.QueueDescriptor{Args: args, Doorbell: info.doorbell, FirstLevelTMA: info.trapData, GWS: info.gws}

	s.unmapDoorbell(info.doorbell)
	q := s.queues[info.doorbell]
	if q == nil || q.pasid != info.pasid || q.markAddress() != info.markAddress() || !s.isMarked(q) {
		return s.addUserQueue(info, descriptor)
	}
	s.log.trace(traceQueues, "the queue with the doorbell %#x is back", info.doorbell)
	q.queueInfo, q.descriptor = info, descriptor
	s.enter(q)
	q.setSuspended(false)
	return nil
}

func (s *stream) addUserQueue(info queueInfo, descriptor machine.QueueDescriptor) error {
	if err := s.budget.spend(costOfDword * uint64(len(s.queues))); err != nil {
		return err
	}
	for _, q := range s.queues {
		if !q.mapped && (q.doorbell == info.doorbell || !s.isMarked(q)) {
			s.destroyQueue(q)
		}
	}
	if len(s.queues) >= maxQueues {
		return fmt.Errorf("there are more than %d queues", maxQueues)
	}
	s.lastMark = max(s.lastMark+1, 1)
	if err := s.memory.kernel().store32(info.markAddress(), s.lastMark); err != nil {
		return fmt.Errorf("the queue's descriptor: %w", err)
	}
	p, err := s.processOf(info.pasid)
	if err != nil {
		return err
	}
	a := &descriptor.Args
	s.log.trace(traceQueues, "a new queue of PASID %#x has the type %d, %d bytes at %#x and the doorbell %#x",
		info.pasid, a.QueueType, a.RingSize, a.RingBaseAddress, info.doorbell)
	q := &userQueue{queueInfo: info, process: p, descriptor: descriptor, mark: s.lastMark}
	s.queues[info.doorbell] = q
	p.queues++
	s.enter(q)
	q.engine = p.space.NewQueue(descriptor)
	return nil
}

// enter makes a queue's process ready for it to run.
func (d *Device) enter(q *userQueue) {
	p := q.process
	moved := p.root.Swap(q.root) != q.root
	if moved || p.mapped == 0 { // without a VMID it has missed the flushes
		p.space.Flush()
	}
	if p.mapped == 0 {
		d.assignVMID(p)
	}
	p.mapped++
	q.mapped = true
}

// unmapDoorbell takes whatever has a doorbell off the hardware.
func (d *Device) unmapDoorbell(doorbell uint32) {
	d.removeRing(doorbell)
	if q := d.queues[doorbell]; q != nil {
		d.unmapQueue(q)
	}
}

func anyQueue(*userQueue) bool { return true }

func (d *Device) unmapQueuesIf(chosen func(*userQueue) bool) {
	d.visits += uint64(len(d.queues))
	for _, q := range d.queues {
		if chosen(q) {
			d.unmapQueue(q)
		}
	}
}

// unmapQueue returns once neither the queue nor its waves touch memory.
func (d *Device) unmapQueue(q *userQueue) {
	if !q.mapped {
		return
	}
	d.log.trace(traceQueues, "the queue with the doorbell %#x is off the hardware", q.doorbell)
	q.engine.Preempt()
	q.mapped = false
	q.process.mapped--
	if q.process.mapped == 0 {
		d.releaseVMID(q.process)
	}
}

func (d *Device) destroyQueue(q *userQueue) {
	d.unmapQueue(q)
	q.engine.Destroy()
	delete(d.queues, q.doorbell)
	q.process.queues--
	if q.process.queues == 0 {
		q.process.space.Close()
		delete(d.processes, q.pasid)
	}
}

// haltScheduler comes before a suspend, and in a reset, where the kernel cannot
// remove the queues. The MES is deaf until its ring is mapped anew.
func (d *Device) haltScheduler() {
	d.visits += uint64(len(d.rings))
	for _, r := range d.rings {
		r.halted = r.language == mes
	}
	d.unmapQueuesIf(anyQueue)
}
