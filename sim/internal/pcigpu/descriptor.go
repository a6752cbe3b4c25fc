package pcigpu

import (
	"fmt"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The dwords of a compute queue's descriptor, the MQD. A graphics ring's has its
// ring, read pointer, doorbell and size in the same places.
const (
	mqdMirrored     = 128 // registers mirror it from here on
	mqdActive       = 130
	mqdVMID         = 131
	mqdRing         = 136
	mqdSavedRead    = 138 // the read pointer, while the queue is off the hardware
	mqdReadPointer  = 139
	mqdWritePointer = 141
	mqdDoorbell     = 143
	mqdControl      = 145
	mqdEOP          = 165
	mqdSaveArea     = 171
	mqdStackSize    = 175
	mqdSaveSize     = 177
	mqdAQLControl   = 181
	mqdUsed         = 182 // how many are read
	mqdSpare        = 500
)

// The dwords of an SDMA queue's. The read pointer's place depends on the family.
const (
	sdmaMQDControl      = 0
	sdmaMQDRing         = 1
	sdmaMQDWritePointer = 26 // with the MES; the high half is first
	sdmaMQDUsed         = 28
	sdmaMQDSpare        = 100
)

// addressMask drops the bits that the registers for a ring's address lack.
const addressMask = 1<<48 - 1

// ringAddress decodes an address that is stored in units of 256 bytes.
func ringAddress(field uint64) uint64 { return field << 8 & addressMask }

func ringBytes(log2 uint32) (uint32, error) {
	if log2 >= 32 {
		return 0, fmt.Errorf("a ring cannot have 2 to the power of %d bytes", log2)
	}
	return 1 << log2, nil
}

// readDescriptor returns what an MQD in VMID 0 says of its queue.
func (d *Device) readDescriptor(addr uint64, sdma bool) (ioctl.CreateQueueArgs, error) {
	count, decode := uint64(mqdUsed), decodeComputeMQD
	if sdma {
		count, decode = sdmaMQDUsed, d.decodeSDMAMQD
	}
	mqd, err := d.memory.kernel().loadDwords(addr, count)
	if err != nil {
		return ioctl.CreateQueueArgs{}, fmt.Errorf("the queue's descriptor: %w", err)
	}
	return decode(mqd)
}

func decodeComputeMQD(mqd dwords) (ioctl.CreateQueueArgs, error) {
	size, err := ringBytes(mqd.bits(mqdControl, 0, 6) + 3)
	a := ioctl.CreateQueueArgs{
		QueueType:             ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE,
		RingBaseAddress:       ringAddress(mqd.qword(mqdRing)),
		RingSize:              size,
		ReadPointerAddress:    mqd.qword(mqdReadPointer),
		WritePointerAddress:   mqd.qword(mqdWritePointer),
		EOPBufferAddress:      ringAddress(mqd.qword(mqdEOP)),
		CtxSaveRestoreAddress: mqd.qword(mqdSaveArea),
		CtxSaveRestoreSize:    mqd[mqdSaveSize],
		CtlStackSize:          mqd[mqdStackSize],
	}
	if mqd.bit(mqdAQLControl, 0) {
		a.QueueType = ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL
	}
	return a, err
}

func (d *Device) decodeSDMAMQD(mqd dwords) (ioctl.CreateQueueArgs, error) {
	size, err := ringBytes(mqd.bits(sdmaMQDControl, 1, 5) + 2)
	return ioctl.CreateQueueArgs{
		QueueType:           ioctl.KFD_IOC_QUEUE_TYPE_SDMA,
		RingBaseAddress:     ringAddress(mqd.qword(sdmaMQDRing)),
		RingSize:            size,
		ReadPointerAddress:  mqd.highFirst(d.chip.SDMAReadPointer) &^ 3,
		WritePointerAddress: mqd.highFirst(sdmaMQDWritePointer),
	}, err
}
