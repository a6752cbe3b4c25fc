package machine

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/gokfd/gokfd/internal/simcause"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A violation that stops a queue must not leave its client waiting. The client
// gets the first of these that it can hear: a queue error, the event of a GPU
// that has hung, and its own end.

// fail stops the queue, and tells the client.
func (q *queue) fail(err error) {
	q.stop()
	if errors.Is(err, syscall.ESRCH) {
		return // the client has died
	}
	pc, source := q.failed.stoppedAt()
	v, detail := q.vm, q.describe(err)+source
	if f, ok := errors.AsType[*pageFault](err); ok {
		v.driver.pageFault(f, detail)
	} else if e, ok := errors.AsType[*queueError](err); ok {
		v.stopFor(e.Name, detail)
		if aql, ok := q.engine.(*aqlEngine); !ok || !aql.report(e.code) {
			v.driver.hang()
		}
	} else if h, ok := errors.AsType[*hang](err); ok {
		v.stopFor(h.Name, detail)
		v.driver.hang()
	} else if _, ok := errors.AsType[*isa.HaltError](err); ok { // its trap handler has told the client
		v.p.m.log("%s", detail)
		v.cause = simcause.Cause{Text: detail}
	} else {
		v.stopFor(unsupported, detail)
		v.driver.hang()
	}
	v.cause.PC = pc
	v.cause.Text = strings.TrimSuffix(v.cause.Text, source) // the runtime finds that by the PC
}

// logTrap prints the trap of a kernel whose queue was destroyed before it could fail.
// A client that hears of the trap from its handler may be that quick.
func (k *kernelRun) logTrap() {
	if _, ok := errors.AsType[*isa.HaltError](k.err); ok {
		_, source := k.stoppedAt()
		k.queue.vm.p.m.log("%s", k.queue.describe(k.err)+source)
	}
}

// describe places an error in the queue.
func (q *queue) describe(err error) string {
	return fmt.Sprintf("%v, at index %d: %v", q, q.read, err)
}

// stopFor records a violation that has stopped a queue, as even a null device does.
func (v *vm) stopFor(name, detail string) {
	v.p.m.violate(name, "%s", detail)
	v.cause = simcause.Cause{Text: name + ": " + detail, Violation: true}
}

// reportHang does at once what the kernel does when it finds that a queue has
// hung, but to this process alone.
func (v *vm) reportHang() {
	cause := v.cause
	v.evict()
	v.cause = cause
	data := &ioctl.HWExceptionData{
		ResetType:  ioctl.KFD_HW_EXCEPTION_PER_ENGINE_RESET,
		ResetCause: ioctl.KFD_HW_EXCEPTION_GPU_HANG,
		GPUID:      v.gpu.ID,
	}
	if !v.p.raise(ioctl.KFD_IOC_EVENT_HW_EXCEPTION, bytesOf(data)) {
		v.p.abort()
	}
}

// abort ends a client that would otherwise wait for ever.
func (p *Process) abort() {
	if p.client.Kill() {
		p.m.log("killed the process, which had no event to hear that its queue had stopped")
	}
}

// Cause is a [simcause.Source].
func (d *Local) Cause(gpuID uint32) simcause.Cause {
	d.p.m.mu.Lock()
	defer d.p.m.mu.Unlock()
	if v := d.p.vm(gpuID); v != nil {
		cause := v.cause
		cause.Running = v.running()
		return cause
	}
	return simcause.Cause{}
}
