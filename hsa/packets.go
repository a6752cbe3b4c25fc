package hsa

import (
	"fmt"

	"github.com/gokfd/gokfd/hsa/aql"
)

// packetFlaw says why the firmware would refuse a raw packet, and so stop the queue
// for good. It is empty if the packet's own fields show no reason.
func packetFlaw(p *aql.Packet, ldsLimit uint64) string {
	const bothAcquires, bothReleases = aql.AcquireAgent | aql.AcquireSystem, aql.ReleaseAgent | aql.ReleaseSystem
	if p.Header&bothAcquires == bothAcquires || p.Header&bothReleases == bothReleases {
		return "has a fence at both agent and system scope; choose one"
	}
	switch t := p.Header.Type(); t {
	case aql.TypeDispatch:
		return dispatchFlaw(p.AsDispatch(), ldsLimit)
	case aql.TypeBarrierAnd, aql.TypeBarrierOr:
		return ""
	case aql.TypeVendor:
		return vendorFlaw(p)
	default:
		return fmt.Sprintf("has the type %q, which would stop the queue for good", t)
	}
}

func vendorFlaw(p *aql.Packet) string {
	empty := aql.Indirect{}.Packet()
	switch addr, size := p.Body[0], p.Body[1]; {
	case p.Setup == 0:
		return "has no type; make it with the Packet method of an aql.Dispatch, Barrier or Indirect"
	case p.Setup == empty.Setup && (addr == 0 || addr%4 != 0 || size == empty.Body[1]):
		return "jumps to no commands; an aql.Indirect needs Dwords, and an Addr that is a multiple of 4"
	}
	return ""
}

func dispatchFlaw(d *aql.Dispatch, ldsLimit uint64) string {
	const descriptorAlign, kernargAlign, mostItems = 64, 16, 1024
	switch {
	case d.KernelObject == 0 || d.KernelObject%descriptorAlign != 0:
		return fmt.Sprintf("has the KernelObject %#x, which is no kernel's descriptor; take it from Kernel.Addr", d.KernelObject)
	case d.Dimensions < 1 || int(d.Dimensions) > len(d.Grid):
		return fmt.Sprintf("has %d Dimensions, and needs 1 to 3", d.Dimensions)
	case d.Kernarg%kernargAlign != 0:
		return fmt.Sprintf("has the Kernarg %#x, which is not a multiple of %d", d.Kernarg, kernargAlign)
	case uint64(d.GroupSegmentSize) > ldsLimit:
		return fmt.Sprintf("has a GroupSegmentSize of %d, and the GPU has %d bytes of LDS", d.GroupSegmentSize, ldsLimit)
	}
	items := uint64(1)
	for i, size := range d.Workgroup {
		unused := i >= int(d.Dimensions)
		if size == 0 || d.Grid[i] == 0 || unused && (size != 1 || d.Grid[i] != 1) {
			return fmt.Sprintf("has the Grid %v and the Workgroup %v in %d Dimensions; no size may be 0, and an unused dimension has 1", d.Grid, d.Workgroup, d.Dimensions)
		}
		items *= uint64(size)
	}
	if items > mostItems {
		return fmt.Sprintf("has the Workgroup %v, of more than %d work-items", d.Workgroup, mostItems)
	}
	return ""
}
