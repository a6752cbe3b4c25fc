package freebsd

import (
	"structs"
	"unsafe"
)

// The KFD requests that the backend watches, in FreeBSD's encoding. Tests hold
// these and the structs below to the generated ABI.
const (
	cmdCreateQueue   = 0xc0604b02
	cmdDestroyQueue  = 0xc0084b03
	cmdCreateEvent   = 0xc0204b08
	cmdDestroyEvent  = 0x80084b09
	cmdWaitEvents    = 0xc0184b0c
	cmdAlloc         = 0xc0284b16
	cmdFree          = 0x80084b17
	cmdMap           = 0xc0184b18
	cmdUnmap         = 0xc0184b19
	cmdImportDmabuf  = 0xc0184b1d
	cmdRuntimeEnable = 0xc0104b25
)

// A call is one ioctl on its way to the kernel.
type call struct {
	fd  int
	cmd uint32
	arg unsafe.Pointer
}

// is compares as kfd_ioctl does, by the low byte alone.
func (c call) is(cmd uint32) bool { return uint8(c.cmd) == uint8(cmd) }

// argOf returns the argument of c if it is the request cmd, or else nil. A
// struct too short to hold a T is left to the kernel.
func argOf[T any](c call, cmd uint32) *T {
	const sizeShift, sizeMask = 16, 0x1fff
	var t T
	if !c.is(cmd) || uintptr(c.cmd>>sizeShift&sizeMask) < unsafe.Sizeof(t) {
		return nil
	}
	return (*T)(c.arg)
}

// createQueueArgs is the start of kfd_ioctl_create_queue_args.
type createQueueArgs struct {
	_                structs.HostLayout
	_                [52]byte
	QueueID          uint32
	EOPBufferAddress uint64
	EOPBufferSize    uint64
}

// idArgs is kfd_ioctl_destroy_queue_args and kfd_ioctl_destroy_event_args.
type idArgs struct {
	_  structs.HostLayout
	ID uint32
	_  uint32
}

// createEventArgs is the start of kfd_ioctl_create_event_args.
type createEventArgs struct {
	_               structs.HostLayout
	EventPageOffset uint64
	_               uint32
	EventType       uint32
	_               [8]byte
	EventID         uint32
}

// waitArgs is kfd_ioctl_wait_events_args.
type waitArgs struct {
	_          structs.HostLayout
	_          [16]byte
	Timeout    uint32 // milliseconds
	WaitResult uint32
}

// allocArgs is the start of kfd_ioctl_alloc_memory_of_gpu_args.
type allocArgs struct {
	_      structs.HostLayout
	_      [16]byte
	Handle uint64
}

// importArgs is the start of kfd_ioctl_import_dmabuf_args.
type importArgs struct {
	_      structs.HostLayout
	_      uint64
	Handle uint64
}

// freeArgs is kfd_ioctl_free_memory_of_gpu_args.
type freeArgs struct {
	_      structs.HostLayout
	Handle uint64
}

// mapArgs is kfd_ioctl_map_memory_to_gpu_args and its twin for unmapping.
type mapArgs struct {
	_                 structs.HostLayout
	Handle            uint64
	DeviceIDsArrayPtr uint64
	NDevices          uint32
	NSuccess          uint32
}

const (
	eventSignal = 0 // KFD_IOC_EVENT_SIGNAL

	waitTimedOut = 1 // KFD_IOC_WAIT_RESULT_TIMEOUT
	waitFailed   = 2 // KFD_IOC_WAIT_RESULT_FAIL
	waitForever  = 0xffffffff

	eopSize = 4096

	// The top two bits of an mmap offset on the KFD device select what is mapped.
	mmapTypeShift    = 62
	mmapTypeReserved = 1
	mmapTypeEvents   = 2
)
