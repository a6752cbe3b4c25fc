package freebsd

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"unsafe"
)

// A ledger lists what the process holds in the kernel. The stable port frees
// nothing at exit: a queue that is left stays on the GPU until a reboot.
type ledger struct {
	queues, events map[uint32]bool
	buffers        map[uint64][]uint32 // by handle, the GPUs on which each is mapped
	eventPage      uint64              // the handle of a buffer that can never be freed
	released       bool
}

func newLedger() ledger {
	return ledger{queues: map[uint32]bool{}, events: map[uint32]bool{}, buffers: map[uint64][]uint32{}}
}

func (l *ledger) setMapped(handle uint64, gpu uint32, mapped bool) {
	gpus := slices.DeleteFunc(l.buffers[handle], func(id uint32) bool { return id == gpu })
	if mapped {
		gpus = append(gpus, gpu)
	}
	l.buffers[handle] = gpus
}

// issueAndRecord issues a call and notes what it made or destroyed.
func (b *Backend) issueAndRecord(c call) Errno {
	l := &b.held
	var page uint64
	event := argOf[createEventArgs](c, cmdCreateEvent)
	if event != nil {
		page = event.EventPageOffset // the kernel overwrites it
	}
	errno := b.issue(c)
	// A queue is gone even if its preemption failed.
	if a := argOf[idArgs](c, cmdDestroyQueue); a != nil && (errno == 0 || errno == ETIMEDOUT || errno == EIO) {
		delete(l.queues, a.ID)
	}
	if errno != 0 {
		return errno
	}
	if event != nil {
		l.events[event.EventID] = true
		if page != 0 {
			l.eventPage = page
		}
	} else if a := argOf[idArgs](c, cmdDestroyEvent); a != nil {
		delete(l.events, a.ID)
	} else if a := argOf[createQueueArgs](c, cmdCreateQueue); a != nil {
		l.queues[a.QueueID] = true
	} else if a := argOf[allocArgs](c, cmdAlloc); a != nil {
		l.buffers[a.Handle] = nil
	} else if a := argOf[importArgs](c, cmdImportDmabuf); a != nil {
		l.buffers[a.Handle] = nil
	} else if a := argOf[freeArgs](c, cmdFree); a != nil {
		delete(l.buffers, a.Handle)
	}
	return 0
}

// Release destroys every queue, event and buffer that the process still
// holds, as Linux does at exit. It is final: afterwards calls that release
// something succeed without effect, and the others fail with ECANCELED.
// CPU mappings stay valid, since they keep their pages alive.
func (b *Backend) Release() error {
	var err error
	if stopped := b.OnThread(func() { err = b.release() }); stopped != nil {
		return stopped
	}
	return err
}

func (b *Backend) release() error {
	l := &b.held
	if l.released {
		return nil
	}
	l.released = true
	delete(l.buffers, l.eventPage)
	if len(l.queues)+len(l.events)+len(l.buffers) == 0 {
		return nil
	}
	// Any descriptor leads to the process's one record, and the owner may
	// have closed its own.
	fd, errno := b.sys.Open(b.NodePath(kfdPath), O_RDWR|O_CLOEXEC)
	if errno != 0 {
		return fmt.Errorf("open %s: %w", kfdPath, errno.Err())
	}
	defer b.sys.Close(fd)

	var errs []error
	check := func(what string, id uint64, errno Errno) {
		if errno != 0 {
			errs = append(errs, fmt.Errorf("%s %#x: %w", what, id, errno.Err()))
		}
	}
	issue := func(cmd uint32, arg unsafe.Pointer) Errno {
		for {
			if errno := b.issue(call{fd, cmd, arg}); errno != EINTR {
				return errno
			}
		}
	}
	// Queues go first: their buffers cannot be unmapped while they live.
	for _, id := range slices.Sorted(maps.Keys(l.queues)) {
		check("destroy queue", uint64(id), issue(cmdDestroyQueue, unsafe.Pointer(&idArgs{ID: id})))
	}
	for _, id := range slices.Sorted(maps.Keys(l.events)) {
		check("destroy event", uint64(id), issue(cmdDestroyEvent, unsafe.Pointer(&idArgs{ID: id})))
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	for _, handle := range slices.Sorted(maps.Keys(l.buffers)) {
		if gpus := slices.Clone(l.buffers[handle]); len(gpus) > 0 {
			pin.Pin(&gpus[0])
			a := &mapArgs{Handle: handle, DeviceIDsArrayPtr: uint64(uintptr(unsafe.Pointer(&gpus[0]))), NDevices: uint32(len(gpus))}
			check("unmap buffer", handle, b.mapEach(call{fd, cmdUnmap, unsafe.Pointer(a)}, a))
		}
		check("free buffer", handle, issue(cmdFree, unsafe.Pointer(&freeArgs{Handle: handle})))
	}
	return errors.Join(errs...)
}

// afterRelease answers a KFD ioctl once [Backend.Release] has run.
func afterRelease(c call) Errno {
	if a := argOf[mapArgs](c, cmdUnmap); a != nil {
		a.NSuccess = a.NDevices
		return 0
	}
	if c.is(cmdDestroyQueue) || c.is(cmdDestroyEvent) || c.is(cmdFree) {
		return 0
	}
	return ECANCELED
}
