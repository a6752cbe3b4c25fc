package machine

// nullEngine completes AQL packets as cheaply as it can. Barriers still wait,
// since a runtime reuses signals on the strength of them.
type nullEngine struct {
	*queue
	packet packet
	seen   bool // the current packet has been counted
}

func (e *nullEngine) doorbell(uint64) error { return e.reloadWritePointer() }

func (e *nullEngine) remap() {}

func (e *nullEngine) advance() (bool, error) {
	first := e.read
	for e.read < e.limit && e.read-first < 16*packetsPerTurn {
		if done, err := e.next(); err != nil {
			return true, err
		} else if !done {
			break
		}
	}
	if e.read == first {
		return false, nil
	}
	return true, e.vm.store64(e.Args.ReadPointerAddress, e.read)
}

func (e *nullEngine) next() (bool, error) {
	v, m, p, slot := e.vm, e.vm.p.m, &e.packet, e.slotAddress(e.read)
	header, err := v.load32(slot)
	if err != nil || byte(header) == typeInvalid {
		return false, err
	}
	if err := v.read(slot, p[:]); err != nil {
		return false, err
	}
	if !e.seen {
		e.seen = true
		m.count.Packets++
		e.observe(p[:])
	}
	switch {
	case p.kind() == typeDispatch:
		m.count.Dispatches++
	case p.kind() == typeBarrierAnd || p.kind() == typeBarrierOr:
		if open, err := v.barrierOpen(p); !open || err != nil {
			return false, err
		}
	}
	if p.acquire() == scopeSystem {
		m.count.SystemAcquires++
	}
	if p.release() == scopeSystem {
		m.count.SystemReleases++
	}
	e.read++
	e.seen = false
	if err := v.store32(slot, header&^0xffff|typeInvalid); err != nil || p.signal() == 0 {
		return true, err
	}
	if err := v.store64(e.Args.ReadPointerAddress, e.read); err != nil {
		return true, err
	}
	var times [16]byte
	now := m.ticks(v.gpu)
	le.PutUint64(times[:], now)
	le.PutUint64(times[8:], now+1)
	if err := v.write(p.signal()+signalStart, times[:]); err != nil {
		return true, err
	}
	if err := v.completeSignal(p.signal()); err != nil {
		return true, err
	}
	return true, e.notifySignal(p.signal())
}
