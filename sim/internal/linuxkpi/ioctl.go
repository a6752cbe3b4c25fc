package linuxkpi

import (
	"unsafe"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The fields of a request number, from sys/ioccom.h.
const (
	iocVoid      = 0x20000000
	iocOut       = 0x40000000
	iocIn        = 0x80000000
	iocSizeShift = 16
	iocSizeMask  = 0x1fff
)

// Ioctl implements [freebsd.Syscalls]. It is sys_ioctl and linux_file_ioctl_sub.
func (k *Kernel) Ioctl(fd int, cmd uint32, arg unsafe.Pointer) freebsd.Errno {
	size := int(cmd >> iocSizeShift & iocSizeMask)
	if cmd&(iocVoid|iocIn|iocOut) == 0 || cmd&iocOut != 0 && size == 0 || cmd&iocVoid != 0 && size != 0 && size != 4 {
		return freebsd.ENOTTY
	}
	f := k.file(fd)
	if f == nil {
		return freebsd.EBADF
	}
	user := unsafe.Slice((*byte)(arg), size)
	if !k.config.Bounce {
		return k.driverIoctl(fd, f, cmd, user)
	}
	buffer := make([]byte, size)
	if cmd&iocIn != 0 {
		copy(buffer, user)
	}
	e := k.driverIoctl(fd, f, cmd, buffer)
	if e == 0 && cmd&iocOut != 0 {
		copy(user, buffer)
	}
	return e
}

// driverIoctl is kfd_ioctl or drm_ioctl. They go by the low byte and the size,
// and take the direction from their own tables.
func (k *Kernel) driverIoctl(fd int, f *file, cmd uint32, user []byte) freebsd.Errno {
	const linuxOut = 1 << 31
	group := ioctl.Request('d')
	if f.kfd {
		group = ioctl.AMDKFD_IOCTL_BASE
	}
	req, ok := (group<<8 | ioctl.Request(cmd&0xff)).Canonical()
	tooNew := f.kfd && cmd&0xff >= ioctl.AMDKFD_COMMAND_END
	if !ok || tooNew || req == ioctl.AMDKFD_IOC_CRIU_OP {
		return freebsd.EINVAL
	}
	if req == ioctl.AMDKFD_IOC_SVM && len(user) > req.Size() { // its attributes follow it
		req += ioctl.Request(len(user)-req.Size()) << iocSizeShift
	}
	args := rawmem.Bytes(make([]uint64, (max(req.Size(), len(user))+7)/8))
	copy(args, user)
	var e freebsd.Errno
	if f.kfd {
		e = k.kfdIoctl(fd, req, unsafe.Pointer(&args[0]))
	} else {
		e = errno(k.linux.Ioctl(fd, req, unsafe.Pointer(&args[0])))
	}
	if req&linuxOut != 0 {
		copy(user, args)
	}
	return e
}

func (k *Kernel) kfdIoctl(fd int, req ioctl.Request, args unsafe.Pointer) freebsd.Errno {
	k.mu.Lock()
	leader := k.leader
	k.mu.Unlock()
	if ThreadID() != leader && !k.config.Repaired {
		return freebsd.EBADF // each thread is its own group leader
	}
	if e := k.defect(req, args); e != 0 {
		return e
	}
	if err := k.linux.Ioctl(fd, req, args); err != nil {
		return errno(err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch req {
	case ioctl.AMDKFD_IOC_GET_VERSION:
		if a := (*ioctl.GetVersionArgs)(args); a.MajorVersion == 1 && !k.config.Repaired {
			a.MinorVersion = 22 // of the header, not of the handlers
		}
	case ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU:
		a := (*ioctl.AllocMemoryOfGPUArgs)(args)
		k.buffers[a.Handle] = &buffer{offset: a.MmapOffset, size: a.Size}
	case ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU:
		delete(k.buffers, (*ioctl.FreeMemoryOfGPUArgs)(args).Handle)
	}
	return 0
}

// defect answers the calls that the port lacks or cannot survive.
func (k *Kernel) defect(req ioctl.Request, args unsafe.Pointer) freebsd.Errno {
	if k.config.Repaired {
		return 0
	}
	switch known, _ := req.Canonical(); known {
	case ioctl.AMDKFD_IOC_SVM:
		return freebsd.EPERM
	case ioctl.AMDKFD_IOC_DBG_TRAP, ioctl.AMDKFD_IOC_SMI_EVENTS:
		return freebsd.ENOSYS
	case ioctl.AMDKFD_IOC_RUNTIME_ENABLE:
		k.violate(Unsafe, "RUNTIME_ENABLE has the MES firmware keep a process context that the port never clears")
	case ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU:
		if (*ioctl.AllocMemoryOfGPUArgs)(args).Flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR != 0 {
			return freebsd.ENODEV
		}
	case ioctl.AMDKFD_IOC_ACQUIRE_VM:
		for _, gpu := range k.gpus() {
			if uint32(gpu.id) == (*ioctl.AcquireVMArgs)(args).GPUID && gpu.target/10000 != 11 {
				return k.crash("ACQUIRE_VM on target %d: only gfx11 has callbacks, and the others are NULL", gpu.target)
			}
		}
	case ioctl.AMDKFD_IOC_CREATE_EVENT:
		if t := (*ioctl.CreateEventArgs)(args).EventType; t != ioctl.KFD_IOC_EVENT_SIGNAL && t != ioctl.KFD_IOC_EVENT_DEBUG_EVENT {
			return k.crash("CREATE_EVENT of type %d: an id from 2^30 overflows idr_max", t)
		}
	case ioctl.AMDKFD_IOC_CREATE_QUEUE:
		if a := (*ioctl.CreateQueueArgs)(args); a.EOPBufferAddress != 0 && a.EOPBufferSize != 4096 {
			return k.crash("CREATE_QUEUE with an EOP size of %d: the debug message reads through NULL", a.EOPBufferSize)
		}
	case ioctl.AMDKFD_IOC_WAIT_EVENTS:
		if (*ioctl.WaitEventsArgs)(args).Timeout == 0xffffffff {
			k.violate(Unsafe, "WAIT_EVENTS without a timeout: no other thread can end it, not even by exit")
			return freebsd.EIO
		}
	}
	return 0
}
