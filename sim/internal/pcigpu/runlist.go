package pcigpu

import "errors"

// The PM4 packets with which the kernel puts queues on the hardware and takes
// them off: its own through the KIQ, and before gfx11 those of users through the
// HIQ. On each change KFD unmaps all of those, and sends a new run list.

func (s *stream) runList(p dwords) error {
	list := p.qword(1) &^ 3
	if s.depth == 0 {
		return s.call(list, p.bits(3, 0, 20), 0)
	}
	// With more queues than the hardware has, a list ends in a jump to its start.
	s.rest = nil
	if list != s.start {
		return unmodelledf("a jump from one run list to another")
	}
	return nil
}

func (s *stream) mapProcess(p dwords) error {
	if s.depth == 0 {
		return errors.New("it is outside a run list")
	}
	s.process = &processInfo{pasid: p.bits(1, 0, 16), root: p.qword(2), trapData: p.qword(8) << 8}
	return nil
}

func (s *stream) mapQueues(p dwords) error {
	const firstSDMAEngine, mesEngine = 2, 5
	engine, extendedEngine := p.bits(1, 26, 3), p.bits(1, 2, 2)
	doorbell, mqd := p.doorbell(2), p.qword(3)
	if s.process != nil {
		return s.mapUserQueue(queueInfo{
			processInfo:  *s.process,
			doorbell:     doorbell,
			mqd:          mqd,
			sdma:         engine >= firstSDMAEngine || extendedEngine != 0,
			gws:          p.bit(1, 12),
			writePointer: p.qword(5),
		})
	}

	a, err := s.readDescriptor(mqd, false)
	if err != nil {
		return err
	}
	l, microEngine := pm4, p.bits(1, 18, 2)
	switch {
	case !s.chip.MES:
		microEngine++ // it counts only those for compute
	case engine == mesEngine:
		l = mes
	}
	fence := s.pipeFence(microEngine, p.bits(1, 16, 2), p.bits(1, 13, 3))
	return s.resumeRing(doorbell, s.newRing(l, a, fence), mqd)
}

func (s *stream) unmapQueues(p dwords) error {
	const (
		byDoorbell, byPASID = 0, 1
		onlyPreempt         = 3
	)
	if err := s.budget.spend(costOfQueues); err != nil {
		return err
	}
	switch action, selection := p.bits(1, 0, 2), p.bits(1, 4, 2); {
	case action == onlyPreempt:
		return unmodelledf("preemption within a buffer")
	case selection == byDoorbell:
		for i := range min(int(p.bits(1, 29, 3)), 4) {
			s.unmapDoorbell(p.doorbell(2 + i))
		}
	case selection == byPASID:
		s.unmapQueuesIf(func(q *userQueue) bool { return q.pasid == p.bits(2, 0, 16) })
	default:
		s.unmapQueuesIf(anyQueue)
	}
	return nil
}

// queryStatus is the fence of the packets before it.
func (s *stream) queryStatus(p dwords) error { return s.view.store64(p.qword(3), p.qword(5)) }

func (s *stream) invalidateTLBs(p dwords) error {
	if process := s.processes[p.bits(1, 5, 16)]; process != nil {
		process.space.Flush()
	}
	return s.budget.spend(costOfQueues)
}
