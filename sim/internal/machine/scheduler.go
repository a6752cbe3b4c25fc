package machine

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Doorbells are plain memory, so the scheduler polls. After work it spins for a
// while, and then sleeps for a fraction of the time that it has been idle. An
// ioctl that suggests new work wakes it at once.
const (
	spinTime     = 50 * time.Microsecond
	nullSpinTime = 2 * time.Millisecond
	idleFraction = 8
	maxSleep     = 20 * time.Millisecond
)

func (m *Machine) wake() { notify(m.kick) }

// spinAfter returns how long to spin after a turn that has copied so many bytes. A
// host that stages a large transfer uses every core, and a real GPU takes none of them.
func (m *Machine) spinAfter(copied uint64) time.Duration {
	const bulk = 1 << 20
	switch {
	case !m.cfg.Null:
		return spinTime
	case copied >= bulk:
		return 0
	}
	return nullSpinTime
}

func (m *Machine) schedule() {
	defer close(m.stopped)
	spin := m.spinAfter(0)
	timer := time.NewTimer(maxSleep)
	defer timer.Stop()
	var (
		calls    uint64 // ioctls so far
		lastCall time.Time
	)
	for lastWork := time.Now(); ; {
		m.mu.Lock()
		if calls != m.count.Ioctls {
			calls, lastCall = m.count.Ioctls, time.Now()
		}
		copiedBefore := m.count.CopiedBytes
		worked := m.stepQueues()
		closed, parked, kernels := m.closed, m.held.Load() || len(m.queues) == 0, m.running > 0
		copied := m.count.CopiedBytes - copiedBefore
		m.mu.Unlock()

		if worked {
			lastWork, spin = time.Now(), m.spinAfter(copied)
		}
		switch idle := time.Since(lastWork); {
		case closed:
			return
		case parked:
			<-m.kick
			lastWork = time.Now()
		case idle < spin && (worked || !kernels):
			runtime.Gosched()
			// A client that makes calls may be waiting for this very CPU, which no real GPU
			// would take. One that only spins would keep it, and so delay its own work.
			if idle > spinTime && time.Since(lastCall) < 2*nullSpinTime {
				yieldCPU()
			}
		default:
			timer.Reset(min(max(idle/idleFraction, spinTime), maxSleep))
			select {
			case <-m.kick:
			case <-timer.C:
			}
		}
	}
}

// stepQueues gives each queue a turn. A round that a hold cuts short goes on
// where it was, so that the last queues are not starved.
func (m *Machine) stepQueues() (worked bool) {
	for ; m.turn < len(m.queues); m.turn++ {
		if m.held.Load() {
			return worked
		}
		worked = m.queues[m.turn].step() || worked
	}
	m.turn = 0
	return worked
}

// step looks at a queue's doorbell, and lets its engine work.
func (q *queue) step() bool {
	m := q.vm.p.m
	if q.stopped || !q.active || q.vm.evicted || m.knobs.DeadDoorbell || q.onDeadEngine() {
		return false
	}
	var err error
	value := atomic.LoadUint64(q.doorbell())
	worked := value != q.rung
	if worked {
		m.count.Doorbells++
		if see := m.cfg.Observer.Doorbell; see != nil {
			see(View{q.vm.p}, q.QueueInfo, value)
		}
		if m.knobs.Latency > 0 && q.read >= q.limit {
			q.restUntil = time.Now().Add(m.knobs.Latency)
		}
		err = q.engine.doorbell(value)
		q.rung = value
	}
	if err == nil && q.noCUs && q.read < q.limit {
		err = hangf(emptyCUMask, "it has work, and a mask with none of the %d compute units", q.vm.gpu.cus)
	}
	if err == nil && !q.resting() {
		var advanced bool
		advanced, err = q.engine.advance()
		worked = worked || advanced
	}
	if err != nil {
		q.fail(err)
	}
	return worked
}

func (q *queue) onDeadEngine() bool {
	k := &q.vm.p.m.knobs
	return q.sdmaSlot != nil && (k.DeadSDMA || k.DeadEngine != nil && k.DeadEngine(q.copyEngine()))
}

func (q *queue) resting() bool {
	if !q.restUntil.IsZero() && time.Now().After(q.restUntil) {
		q.restUntil = time.Time{}
	}
	return !q.restUntil.IsZero()
}

// maybePause now and then preempts the queue for a while.
func (q *queue) maybePause() error {
	pause := q.vm.p.m.dice.pause()
	if pause == 0 {
		return nil
	}
	q.restUntil = time.Now().Add(pause)
	return q.preempt()
}

// reloadWritePointer lets the queue run up to the write pointer in memory,
// doorbell or not, as it does whenever it is put on the hardware.
func (q *queue) reloadWritePointer() error {
	write, err := q.vm.load64(q.Args.WritePointerAddress)
	q.limit = max(q.limit, write)
	return err
}

// observe reports a packet that is about to run.
func (q *queue) observe(packet []byte) {
	if see := q.vm.p.m.cfg.Observer.Packet; see != nil {
		see(View{q.vm.p}, q.QueueInfo, q.read, packet)
	}
}
