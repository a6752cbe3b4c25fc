package machine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gokfd/gokfd/internal/simcause"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/isa"
)

const capabilitySRAMECC = 1 << 26

// doorbellBits is the width of the doorbell id in a trap handler's message.
const doorbellBits = 10

// launch adds what the device knows to a dispatch, and runs it on a goroutine of its own.
func (q *queue) launch(dispatch *isa.Dispatch, where string) {
	v, m, g := q.vm, q.vm.p.m, q.vm.gpu
	ctx, cancel := context.WithCancel(context.Background())
	k := &kernelRun{queue: q, cancel: cancel, where: where, dispatch: dispatch, index: q.read}
	if dispatch.PrivateSize > 0 {
		k.scratch = v.bufferAt(dispatch.Scratch.Base)
	}
	dispatch.Target = g.Target
	dispatch.SRAMECC = g.Properties["capability"]&capabilitySRAMECC != 0
	dispatch.LenientLDS = !v.p.policy
	dispatch.Memory = k
	dispatch.LastPC = &k.lastPC
	dispatch.GWS = q.gws
	dispatch.DoorbellID = q.doorbellID
	dispatch.Clock = func() uint64 { return m.ticks(g) }
	dispatch.Seed = m.dice.below(1 << 63)
	v.driver.equip(k, dispatch)
	if m.cfg.Sanitize {
		dispatch.Sanitizer, dispatch.Bounds = k, k.bounds
		dispatch.Shadow, dispatch.CopiesMemory = k.shadow, sync.OnceValue(k.copiesMemory)
	}

	q.kernel = k
	m.running++
	v.kernels++
	go func() {
		defer cancel()
		err := v.driver.run(ctx, dispatch)
		m.mu.Lock()
		defer m.mu.Unlock()
		k.letGo()
		k.err, k.ended = err, true
		m.running--
		v.kernels--
		m.kernelDone.Broadcast()
		m.wake()
	}()
}

// interrupt serves a wave's s_sendmsg. m0 is an event id, or a trap handler's
// exception mask above the queue's doorbell id. Hardware tells them apart by
// the wave's privilege; here, an event is one whose slot has been written.
func (k *kernelRun) interrupt(m0 uint32, trap isa.HaltError) {
	const dataBits = 24
	e, p := k.queue, k.queue.vm.p
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	m0 &= 1<<dataBits - 1
	mask := uint64(m0>>doorbellBits) & ioctl.KFD_EC_MASK_QUEUE
	switch {
	case e.stopped:
	case mask != 0 && m0&(1<<doorbellBits-1) == e.doorbellID && !p.slotWritten(m0):
		if trap.Cause != "" { // the client may ask why before the wave has halted
			e.vm.cause = simcause.Cause{Text: e.describe(&trap), PC: trap.PC}
		}
		k.reported = e.sendException(mask) || k.reported
	default:
		p.interrupt(m0)
	}
}

// failure says what the end of a kernel means for its queue. What hardware
// would get silently wrong is also made a queue error, so that no one waits.
func (k *kernelRun) failure() error {
	if k.err != nil {
		k.queue.failed = k
	}
	if v, ok := errors.AsType[*isa.Violation](k.err); ok {
		detail := v.Detail
		if v.PC != 0 {
			detail = fmt.Sprintf("%s: %v", detail, v.Location)
		}
		if missed, ok := errors.AsType[*isa.MissedAbortError](k.err); ok {
			detail = missed.Explain(detail)
		}
		return &queueError{Violation{v.Name, detail}, errStopped}
	}
	if _, ok := errors.AsType[*isa.UnimplementedError](k.err); ok {
		return &queueError{Violation{unsupported, k.err.Error()}, errStopped}
	}
	if _, ok := errors.AsType[*isa.HaltError](k.err); ok && !k.reported && !k.inactiveRaised() {
		return hangf(silentHalt, "%v, and no one was told: that takes a trap handler, RUNTIME_ENABLE, a save-area header, and a GPU other than gfx1100 to gfx1103, which Linux runs with traps off", k.err)
	}
	return k.err
}

// inactiveRaised reports whether a trap handler has written the queue's
// inactive signal, which is the only way before KFD 1.13.
func (k *kernelRun) inactiveRaised() bool {
	e, ok := k.queue.engine.(*aqlEngine)
	if !ok {
		return false
	}
	handle := e.cached.inactiveSignal()
	value, err := e.vm.load64(handle + signalValue)
	return handle != 0 && err == nil && value != 0
}
