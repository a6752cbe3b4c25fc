package freebsd

import (
	"fmt"

	"github.com/gokfd/gokfd/internal/feature"
)

// refuse returns the error for a call with the given hazard, or 0 to let it go.
func (b *Backend) refuse(hazard string) Errno {
	if hazard == "" {
		return 0
	}
	if b.opts.Refused != nil {
		b.opts.Refused(hazard)
	}
	return EOPNOTSUPP
}

// hazard says how a KFD ioctl could take the machine down, or returns "". The
// layers above never make these calls, but a user of package ioctl might.
func (b *Backend) hazard(c call) string {
	if a := argOf[createEventArgs](c, cmdCreateEvent); a != nil {
		if a.EventType != eventSignal && !b.bears(feature.Faults) {
			return fmt.Sprintf("CREATE_EVENT of type %d: an id from 2^30 overflows linuxkpi's idr and panics the kernel", a.EventType)
		}
		if a.EventType == eventSignal && a.EventPageOffset == 0 && b.held.eventPage == 0 && !b.bears(feature.EventPage) {
			return "the first CREATE_EVENT has no buffer handle: the kernel's own event page panics it when mapped"
		}
	}
	if a := argOf[createQueueArgs](c, cmdCreateQueue); a != nil && a.EOPBufferAddress != 0 && a.EOPBufferSize != eopSize {
		return fmt.Sprintf("CREATE_QUEUE with an EOP buffer of %d bytes: the debug message for any size but %d reads through NULL and panics the kernel",
			a.EOPBufferSize, eopSize)
	}
	if c.is(cmdRuntimeEnable) && !b.bears(feature.Faults) {
		return "RUNTIME_ENABLE: the MES firmware would keep a process context that the port never cleared"
	}
	return ""
}

// mmapHazard is hazard for an mmap of the KFD device.
func (b *Backend) mmapHazard(offset uint64) string {
	if b.bears(feature.EventPage) {
		return ""
	}
	if t := offset >> mmapTypeShift; t == mmapTypeEvents || t == mmapTypeReserved {
		return fmt.Sprintf("mmap of /dev/kfd at %#x: remap_pfn_range locks a NULL object and panics the kernel", offset)
	}
	return ""
}
