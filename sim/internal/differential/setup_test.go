//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"encoding/binary"
	"fmt"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

func decode[T any](arg []byte) (v T) {
	if _, err := binary.Decode(arg, le, &v); err != nil {
		panic(err)
	}
	return v
}

// ioctl states the facts of a request that sets up the process.
func (w *witness) ioctl(req ioctl.Request, arg []byte) {
	switch req, _ = req.Canonical(); req {
	case ioctl.AMDKFD_IOC_SET_MEMORY_POLICY:
		a := decode[ioctl.SetMemoryPolicyArgs](arg)
		w.state("SET_MEMORY_POLICY default", a.DefaultPolicy)
		w.state("SET_MEMORY_POLICY alternate", a.AlternatePolicy)
	case ioctl.AMDKFD_IOC_RUNTIME_ENABLE:
		if a := decode[ioctl.RuntimeEnableArgs](arg); a.ModeMask != 0 {
			w.state("RUNTIME_ENABLE mode", a.ModeMask)
		}
	case ioctl.AMDKFD_IOC_SET_TRAP_HANDLER:
		if a := decode[ioctl.SetTrapHandlerArgs](arg); a.TBAAddr != 0 {
			w.role("trap handler", a.TBAAddr)
			w.state("SET_TRAP_HANDLER tma", w.pointee(a.TMAAddr))
		}
	case ioctl.AMDKFD_IOC_SET_SCRATCH_BACKING_VA:
		w.state("SET_SCRATCH_BACKING_VA", "called")
	}
}

// queue states how a queue that carries some of the job was made.
func (w *witness) queue(kind string, a ioctl.CreateQueueArgs) {
	for name, value := range map[string]any{
		"queue_type": a.QueueType, "queue_percentage": a.QueuePercentage, "queue_priority": a.QueuePriority,
		"ring_size": a.RingSize, "eop_buffer_size": a.EOPBufferSize, "sdma_engine_id": int32(a.SDMAEngineID), "pad": a.Pad,
		"ctx_save_restore_size": a.CtxSaveRestoreSize, "ctl_stack_size": a.CtlStackSize,
		"write pointer offset": a.WritePointerAddress % pageSize, "read pointer offset": a.ReadPointerAddress % pageSize,
	} {
		w.state(kind+" CREATE_QUEUE "+name, value)
	}
	w.role(kind+" ring", a.RingBaseAddress)
	w.role(kind+" pointers", a.WritePointerAddress)
	w.role(kind+" EOP buffer", a.EOPBufferAddress)
	w.role(kind+" save area", a.CtxSaveRestoreAddress)
	if a.QueueType != ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL {
		return
	}
	area, _ := w.view.BufferAt(a.CtxSaveRestoreAddress)
	w.state("save area size", area.Size)
	for xcc := range max(w.gpus[w.device(a.GPUID)].Properties["num_xcc"], 1) {
		header := w.read(a.GPUID, a.CtxSaveRestoreAddress+xcc*uint64(a.CtxSaveRestoreSize), saveHeaderLayout.size())
		prefix := fmt.Sprint("save header ", xcc)
		w.fields(prefix, saveHeaderLayout, header)
		w.state(prefix+" has err_payload_addr", le.Uint64(header[24:]) != 0)
		w.state(prefix+" has err_event_id", le.Uint32(header[32:]) != 0)
	}
}

const pageSize = 4096

// descriptorOf returns the address of a queue's amd_queue_t.
func descriptorOf(a ioctl.CreateQueueArgs) uint64 { return a.ReadPointerAddress - 128 }
