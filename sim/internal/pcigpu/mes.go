package pcigpu

import (
	"errors"
	"fmt"
)

// mesMessageSize is the size in dwords of every message to the MES, the
// scheduler of gfx11. The MES here accepts all, and runs all queues at once.
const mesMessageSize = 64

// mesRules has the messages by opcode, as amdgpu's mes_v11_api_def.h names them.
var mesRules = map[uint32]rule{
	0:  mesRule("SET_HW_RSRC", 50, nil),
	2:  mesRule("ADD_QUEUE", 37, (*stream).mesAddQueue),
	3:  mesRule("REMOVE_QUEUE", 5, (*stream).mesRemoveQueue),
	6:  mesRule("SUSPEND", 7, (*stream).mesSuspend),
	7:  mesRule("RESUME", 4, (*stream).mesResume),
	8:  mesRule("RESET", 24, (*stream).mesReset),
	11: mesRule("QUERY_SCHEDULER_STATUS", 2, nil),
	14: mesRule("MISC", 2, (*stream).mesMisc),
	19: mesRule("SET_HW_RSRC_1", 1, nil),
}

// mesRule returns the rule of a message that has, from the dword status on, an
// address and the value to store there when it is done.
func mesRule(name string, status int, run func(*stream, dwords) error) rule {
	return rule{name, mesMessageSize, func(s *stream, p dwords) error {
		err := s.budget.spend(costOfQueues)
		if err == nil && run != nil {
			err = run(s, p)
		}
		return errors.Join(err, s.view.store64(p.qword(status), p.qword(status+2)))
	}}
}

func decodeMES(p dwords) (rule, int, error) {
	opcode, size := p.bits(0, 4, 8), int(p.bits(0, 12, 8))
	if size == 0 {
		return padding, 1, nil
	}
	r, ok := mesRules[opcode]
	if !ok {
		return rule{name: fmt.Sprint(opcode)}, size, unmodelledf("it got no answer")
	}
	return r, size, nil
}

// The dwords of ADD_QUEUE.
const (
	addPASID        = 1
	addRoot         = 2
	addGang         = 14
	addDoorbell     = 18 // in dwords
	addMQD          = 19
	addWritePointer = 21 // in VMID 0
	addType         = 27
	addFlags        = 36
	addTrapData     = 41
	addPipe         = 48
	addQueue        = 49
)

// The bits of its flags.
const (
	addForKFD    = 9
	addTrapsOn   = 10
	addForKernel = 13
	addExclusive = 14 // as for global wave sync
)

// addTypeSDMA follows the types of graphics and compute, which number their micro-engines too.
const addTypeSDMA = 2

func (s *stream) mesAddQueue(p dwords) error {
	if p[addType] > addTypeSDMA {
		return unmodelledf("a queue of the type %d", p[addType])
	}
	if !p.bit(addFlags, addForKFD) {
		return s.mesAddRing(p)
	}
	info := queueInfo{
		processInfo: processInfo{pasid: p.bits(addPASID, 0, 16), root: p.qword(addRoot)},
		doorbell:    4 * p[addDoorbell],
		mqd:         p.qword(addMQD),
		sdma:        p[addType] == addTypeSDMA,
		gws:         p.bit(addFlags, addExclusive),
		gang:        p.qword(addGang),
	}
	if p.bit(addFlags, addTrapsOn) { // that a queue otherwise has no handler is a guess
		info.trapData = p.qword(addTrapData)
	}
	if err := s.mapUserQueue(info); err != nil {
		return err
	}
	return s.checkWritePointer(s.queues[info.doorbell], p.qword(addWritePointer))
}

// checkWritePointer makes sure that the address at which firmware would poll a
// queue's write pointer has the memory that the process writes.
func (d *Device) checkWritePointer(q *userQueue, polled uint64) error {
	theirs, err := view{d.memory, q.root}.bytes(q.writePointer, false)
	if err != nil {
		return fmt.Errorf("the write pointer: %w", err)
	}
	ours, err := d.memory.kernelBytes(polled)
	if err != nil || &ours[0] != &theirs[0] {
		return fmt.Errorf("the write pointer at %#x in the process is not the memory at %#x in VMID 0", q.writePointer, polled)
	}
	return nil
}

// mesAddRing adds a ring of the kernel's. Those of its self-test live in a process.
func (s *stream) mesAddRing(p dwords) error {
	isSDMA := p[addType] == addTypeSDMA
	a, err := s.readDescriptor(p.qword(addMQD), isSDMA)
	if err != nil {
		return err
	}
	l, fence := pm4, s.pipeFence(p[addType], p[addPipe], p[addQueue])
	if isSDMA {
		l, fence = sdma, s.chip.SDMA[0].Fence
	}
	r := s.newRing(l, a, fence)
	if !p.bit(addFlags, addForKernel) {
		r.view.root = p.qword(addRoot)
	}
	if isSDMA {
		return s.addRing(4*p[addDoorbell], r)
	}
	return s.resumeRing(4*p[addDoorbell], r, p.qword(addMQD))
}

func (s *stream) mesRemoveQueue(p dwords) error {
	s.unmapDoorbell(4 * p[1])
	return nil
}

func (s *stream) mesSuspend(p dwords) error { return s.suspendGangs(p, true) }
func (s *stream) mesResume(p dwords) error  { return s.suspendGangs(p, false) }

func (s *stream) suspendGangs(p dwords, suspended bool) error {
	all, gang := p.bit(1, 0), p.qword(2)
	s.visits += uint64(len(s.queues))
	for _, q := range s.queues {
		if q.mapped && (all || q.gang == gang) {
			q.setSuspended(suspended)
		}
	}
	return nil
}

func (s *stream) mesReset(dwords) error {
	return unmodelledf("no queue is found to be hung, and none is reset")
}

func (s *stream) mesMisc(p dwords) error {
	const (
		writeRegister, readRegister, waitForRegister = 0, 3, 4
		setShaderDebugger, changeConfig              = 5, 8
		writeFirst                                   = 1
		equal                                        = 3
	)
	switch operation := p[1]; operation {
	case writeRegister:
		s.writeRegister(p[6], p[7])
	case readRegister:
		return s.view.store32(p.qword(7), s.readRegister(p[6]))
	case waitForRegister:
		want, mask, register := p[7], p[8], p[9]
		if p[6] != writeFirst {
			return await(equal, s.readRegister(register)&mask, want)
		}
		s.writeRegister(register, want)
	case setShaderDebugger, changeConfig: // there is no debugger, and no time slice
	default:
		return unmodelledf("the operation %d", operation)
	}
	return nil
}
