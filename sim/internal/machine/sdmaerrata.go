package machine

import "github.com/gokfd/gokfd/kfd/ioctl"

// These checks hold a client to what current ROCr does for the errata of SDMA
// engines. They are policy, since older releases and kfdtest ignore some.

// checkEngine holds a copy against the erratum for which ROCr confines the
// first engine of gfx90a to uploads (GpuAgent::InitDma).
func (e *sdmaEngine) checkEngine(dst, src uint64) {
	v := e.vm
	if v.gpu.version != 90010 || e.sdmaSlot.engine != 0 {
		return
	}
	to, from := v.bufferAt(dst), v.bufferAt(src)
	if to != nil && from != nil && (from.local() || !to.local()) {
		v.p.disapprove(sdmaErratum, "%v is on engine 0, which may only upload, and copies from the %v to the %v", e.queue, from, to)
	}
}

// checkSDMAQueue holds a new queue against the rest of InitDma.
func (q *queue) checkSDMAQueue() {
	g, p := q.vm.gpu, q.vm.p
	chosen := q.Args.QueueType == ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID
	switch {
	case g.version == 100103:
		p.disapprove(sdmaErratum, "%v is on a chip whose engines serve no process", q)
	case g.earlyGFX9() && chosen && uint64(q.sdmaSlot.engine) < g.Properties["num_sdma_engines"]:
		p.disapprove(sdmaErratum, "%v names engine %d, and on this chip the kernel must choose it", q, q.sdmaSlot.engine)
	}
}

// checkSubmission holds a doorbell against the least that BlitSdma submits.
func (e *sdmaEngine) checkSubmission(value uint64) {
	const least = 256
	g, previous := e.vm.gpu, e.rung
	if previous == unrung {
		previous = 0
	}
	needsPadding := g.earlyGFX9() && g.version != 90006 && g.version != 90008
	if size := value - previous; needsPadding && size > 0 && size < least {
		e.vm.p.disapprove(sdmaErratum, "%v got a submission of %d bytes, which must be padded to %d", e.queue, size, least)
	}
}

// checkWaitingPoll objects to a poll that has to wait, where it may end too early.
func (e *sdmaEngine) checkWaitingPoll(addr uint64) {
	if e.vm.gpu.earlyGFX9() && !e.polled {
		e.polled = true
		e.vm.p.disapprove(sdmaErratum, "%v polls %#x, and on this chip may run on too early: wait on the host", e.queue, addr)
	}
}

func (e *sdmaEngine) checkHDPFlush() {
	if e.vm.gpu.rdna1() {
		e.vm.p.disapprove(sdmaErratum, "%v flushes the HDP, which is unsafe on this chip", e.queue)
	}
}
