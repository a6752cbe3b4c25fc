package simfault

import (
	"maps"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// oneLock is a driver that keeps one lock across each call, even a wait.
func oneLock() Fault {
	var mu sync.Mutex
	return Fault{Ioctl: func(c Call) error {
		mu.Lock()
		defer mu.Unlock()
		return c.Forward()
	}}
}

// limitQueues refuses a compute queue while another lives whose owner is in its way.
func limitQueues(inTheWay func(owner, caller any) bool) Fault {
	type queue struct {
		owner any
		id    uint32
	}
	var mu sync.Mutex // guards live
	live := map[queue]bool{}
	create := func(c Call) error {
		mu.Lock()
		defer mu.Unlock()
		for q := range live {
			if inTheWay(q.owner, c.Process) {
				return syscall.ENOMEM
			}
		}
		err := c.Forward()
		if err == nil {
			live[queue{c.Process, ArgOf[ioctl.CreateQueueArgs](c).QueueID}] = true
		}
		return err
	}
	forget := func(match func(queue) bool) {
		mu.Lock()
		defer mu.Unlock()
		maps.DeleteFunc(live, func(q queue, _ bool) bool { return match(q) })
	}
	return Fault{
		Ioctl: func(c Call) error {
			switch {
			case c.Is(ioctl.AMDKFD_IOC_CREATE_QUEUE) && ArgOf[ioctl.CreateQueueArgs](c).QueueType == ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL:
				return create(c)
			case c.Is(ioctl.AMDKFD_IOC_DESTROY_QUEUE):
				forget(func(q queue) bool { return q == queue{c.Process, ArgOf[ioctl.DestroyQueueArgs](c).QueueID} })
			}
			return c.Forward()
		},
		Exit: func(process any) { forget(func(q queue) bool { return q.owner == process }) },
	}
}

// fewEvents is a driver that stays with the 256 events of a page that is not yet mapped.
func fewEvents() Fault {
	const most = 256
	var live atomic.Int64
	return Fault{Ioctl: func(c Call) error {
		creates := c.Is(ioctl.AMDKFD_IOC_CREATE_EVENT)
		if creates && live.Load() >= most {
			return syscall.ENOSPC
		}
		err := c.Forward()
		switch {
		case err == nil && creates:
			live.Add(1)
		case err == nil && c.Is(ioctl.AMDKFD_IOC_DESTROY_EVENT):
			live.Add(-1)
		}
		return err
	}}
}

// unsharedHostMemory is a driver that maps host memory on one GPU only. It spares
// the event page, without which a second GPU could not be acquired at all.
func unsharedHostMemory() Fault {
	const (
		eventPageSize = 8 * ioctl.KFD_SIGNAL_EVENT_LIMIT
		host          = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT | ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR
	)
	type buffer struct {
		owner  any
		handle uint64
	}
	var mu sync.Mutex            // guards mappings
	mappings := map[buffer]int{} // of each host buffer, how many it has had
	mapOnce := func(b buffer, gpus int) error {
		had, isHost := mappings[b]
		if isHost && had+gpus > 1 {
			return syscall.EINVAL
		}
		if isHost {
			mappings[b] = had + gpus
		}
		return nil
	}
	return Fault{MoreGPUs: []string{"gfx1100"}, Ioctl: func(c Call) error {
		if c.Is(ioctl.AMDKFD_IOC_WAIT_EVENTS) {
			return c.Forward()
		}
		mu.Lock()
		defer mu.Unlock()
		if c.Is(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU) {
			a := ArgOf[ioctl.MapMemoryToGPUArgs](c)
			if err := mapOnce(buffer{c.Process, a.Handle}, int(a.NDevices)); err != nil {
				return err
			}
		}
		err := c.Forward()
		switch a := ArgOf[ioctl.AllocMemoryOfGPUArgs](c); {
		case err != nil:
		case c.Is(ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU) && a.Flags&host != 0 && a.Size != eventPageSize:
			mappings[buffer{c.Process, a.Handle}] = 0
		case c.Is(ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU):
			delete(mappings, buffer{c.Process, ArgOf[ioctl.FreeMemoryOfGPUArgs](c).Handle})
		}
		return err
	}}
}
