package machine

import (
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// trapHandler returns the address of the second-level handler that waves
// reach, or 0. Linux adds the queues of GC 11.0.0 to 11.0.3 with traps off
// (kfd_dbg_has_cwsr_workaround). That they then have no handler is a guess.
func (v *vm) trapHandler() uint64 {
	if v.gpu.version >= 110000 && v.gpu.version <= 110003 {
		return 0
	}
	return v.tba
}

// signalBadOpcode is how kernels without queue exceptions pass on a packet
// that the firmware refuses: as a hardware exception with no data, like a reset.
func (q *queue) signalBadOpcode(code errorCode) {
	p := q.vm.p
	if p.m.cfg.Minor < minorRuntimeEnable && code == errFormat {
		p.raise(ioctl.KFD_IOC_EVENT_HW_EXCEPTION, nil)
	}
}

// writeToScheduler is what RUNTIME_ENABLE does to a GPU from gfx11 on, without
// waking it. A suspended one does not answer, which Linux 7.3 passes on.
func (v *vm) writeToScheduler() error {
	m := v.p.m
	if v.gpu.major < 11 || v.awake || m.knobs.AlwaysOn>>v.gpu.index&1 != 0 {
		return nil
	}
	v.p.disapprove(sleepingGPU, "RUNTIME_ENABLE writes to the scheduler of %v, which may be suspended: call ACQUIRE_VM and SET_MEMORY_POLICY first", v.gpu)
	if !m.forbidden(v.gpu) {
		return nil // whoever opened the render node woke the GPU
	}
	m.log("%v: MES failed to respond", v.gpu)
	if m.linux73() {
		return syscall.ETIMEDOUT
	}
	return nil
}

// checkAllAcquired objects to what makes an old kernel crash at the process's next
// eviction: restore_process_queues_cpsch takes the page table of every GPU.
func (p *Process) checkAllAcquired() {
	if p.m.cfg.Minor >= minorRuntimeEnable {
		return
	}
	for _, v := range p.vms {
		if v.render == nil && !p.m.forbidden(v.gpu) {
			p.disapprove(unacquiredGPU, "the process has a queue and has not acquired %v, so an eviction would crash this kernel", v.gpu)
		}
	}
}

func (m *Machine) forbidden(g *gpu) bool { return m.knobs.Forbidden>>g.index&1 != 0 }
