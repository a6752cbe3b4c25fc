package machine

import (
	"fmt"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Usage returns the files of the process's directory in /sys/class/kfd/kfd/proc,
// by name. It answers for kfd_procfs_show and kfd_procfs_queue_show.
func (p *Process) Usage() map[string]string {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	files := map[string]string{}
	for _, v := range p.vms {
		var vram uint64
		for _, b := range v.handles.items {
			if b.kind == vramMemory {
				vram += b.size()
			}
		}
		files[fmt.Sprint("vram_", v.gpu.ID)] = fmt.Sprintln(vram)
	}
	// sysfs shows the kernel's own enum kfd_queue_type, in which compute is 0.
	types := map[uint32]int{
		ioctl.KFD_IOC_QUEUE_TYPE_SDMA: 1, ioctl.KFD_IOC_QUEUE_TYPE_SDMA_XGMI: 4, ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID: 5,
	}
	for _, q := range p.queues.items {
		dir := fmt.Sprint("queues/", q.Args.QueueID, "/")
		files[dir+"gpuid"] = fmt.Sprint(q.Args.GPUID)
		files[dir+"size"] = fmt.Sprint(q.Args.RingSize)
		files[dir+"type"] = fmt.Sprint(types[q.Args.QueueType])
	}
	return files
}
