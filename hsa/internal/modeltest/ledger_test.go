package modeltest

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A ledger follows what the runtime holds of the driver.
type ledger struct {
	mu          sync.Mutex // guards the rest, and is held across the calls that change it
	allocations map[uint64]*allocation
	masked      map[uint32]bool // queues
}

type allocation struct {
	ioctl.AllocMemoryOfGPUArgs
	used bool // it has held a buffer or a module of the program
}

func newLedger() *ledger {
	return &ledger{allocations: make(map[uint64]*allocation), masked: make(map[uint32]bool)}
}

// record makes a call, and notes what it has done.
func (l *ledger) record(req ioctl.Request, arg unsafe.Pointer, call func() error) error {
	var note func()
	switch req {
	case ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU:
		args := (*ioctl.AllocMemoryOfGPUArgs)(arg)
		note = func() { l.allocations[args.Handle] = &allocation{AllocMemoryOfGPUArgs: *args} }
	case ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU:
		note = func() { delete(l.allocations, (*ioctl.FreeMemoryOfGPUArgs)(arg).Handle) }
	case ioctl.AMDKFD_IOC_SET_CU_MASK:
		note = func() { l.masked[(*ioctl.SetCUMaskArgs)(arg).QueueID] = true }
	case ioctl.AMDKFD_IOC_DESTROY_QUEUE:
		note = func() { delete(l.masked, (*ioctl.DestroyQueueArgs)(arg).QueueID) }
	default:
		return call()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := call()
	if err == nil {
		note()
	}
	return err
}

func (l *ledger) noteUse(addr hsa.Address) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.allocations {
		if uint64(addr)-a.VAAddr < a.Size {
			a.used = true
		}
	}
}

// allBut describes the allocations that are not of that size.
func (l *ledger) allBut(size uint64) (held []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.allocations {
		if a.Size != size {
			held = append(held, fmt.Sprintf("%d bytes with flags %#x", a.Size, a.Flags))
		}
	}
	return held
}

// leftovers describes what an idle runtime should not hold after Trim. It may
// keep its shared queues, signals and own code, none of which comes in whole
// slabs or takes much VRAM. With heaps, each GPU may keep the slab that holds
// the state of device malloc.
func (l *ledger) leftovers(heaps bool) (held []string) {
	const slab, littleVRAM = 2 << 20, 64 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	hasHeap := make(map[uint32]bool)
	for _, a := range l.allocations {
		vram := a.Flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM != 0
		switch {
		case heaps && vram && a.Size == slab && !hasHeap[a.GPUID]:
			hasHeap[a.GPUID] = true
		case a.used:
			held = append(held, fmt.Sprintf("%d bytes that were a buffer's or a module's", a.Size))
		case vram && a.Size > littleVRAM:
			held = append(held, fmt.Sprintf("%d bytes of VRAM, such as scratch", a.Size))
		case a.Size%slab == 0:
			held = append(held, fmt.Sprintf("%d bytes of host memory, such as staging", a.Size))
		}
	}
	for id := range l.masked {
		held = append(held, fmt.Sprintf("queue %d, which has a CU mask", id))
	}
	return held
}
