// Package aql has the layouts of the 64-byte packets that an AMD GPU's compute queue
// runs. AQL is the Architected Queuing Language, which the Heterogeneous System
// Architecture (HSA) specification and hsa_ext_amd.h define.
//
// The package does no I/O: package hsa/queue puts packets on a ring. Its types are
// plain values. They own none of the memory or signals that they name.
package aql

import (
	"fmt"
	"structs"
	"unsafe"
)

// A Type says what a packet is.
type Type uint8

// The packet types that a GPU knows.
const (
	TypeVendor     Type = 0 // one of AMD's own, such as an Indirect
	TypeInvalid    Type = 1 // marks a free slot of a ring
	TypeDispatch   Type = 2 // runs a kernel
	TypeBarrierAnd Type = 3 // waits for all its signals
	TypeBarrierOr  Type = 5 // waits for any of its signals
)

// String returns a name such as "dispatch".
func (t Type) String() string {
	if names := [...]string{"vendor", "invalid", "dispatch", "barrier-and", "agent dispatch", "barrier-or"}; int(t) < len(names) {
		return names[t]
	}
	return fmt.Sprintf("type %d", uint8(t))
}

// A Header is a packet's [Type] ORed with flags.
type Header uint16

// The flags of a header. An acquire fence drops stale cached data before the packet
// starts. A release fence writes results out before the packet's signal changes.
// Agent scope is enough among the kernels of one GPU. The host, the copy engines and
// other GPUs need system scope.
const (
	// Ordered, the barrier bit, holds the packet back until all earlier ones
	// of its queue have completed.
	Ordered Header = 1 << 8

	AcquireAgent  Header = 1 << 9
	AcquireSystem Header = 2 << 9
	ReleaseAgent  Header = 1 << 11
	ReleaseSystem Header = 2 << 11

	// SystemFence is the safe choice for any packet.
	SystemFence = Ordered | AcquireSystem | ReleaseSystem
)

// Type returns the header's packet type.
func (h Header) Type() Type { return Type(h) }

// A Packet is a packet of any type. The meaning of Setup, Word and Body depends on
// the type, so make one with the Packet method of a [Dispatch], a [Barrier] or an
// [Indirect].
type Packet struct {
	_      structs.HostLayout
	Header Header
	Setup  uint16 // published in one store with Header
	Word   uint32
	Body   [6]uint64
	// Signal is the handle of a signal from which the GPU subtracts 1 when the packet
	// completes, or 0 for none.
	Signal uint64
}

// A Dispatch is a packet that runs a kernel.
type Dispatch struct {
	_          structs.HostLayout
	Header     Header
	Dimensions uint16    // 1 to 3
	Workgroup  [3]uint16 // in work-items; 1 in an unused dimension
	Reserved0  uint16
	Grid       [3]uint32 // in work-items, not workgroups

	PrivateSegmentSize uint32 // bytes of scratch (private memory) for each work-item
	GroupSegmentSize   uint32 // bytes of shared memory for each workgroup, static and dynamic

	KernelObject uint64 // the address of the kernel's descriptor, not its code
	Kernarg      uint64 // the address of the kernel's arguments
	Reserved1    uint64
	Signal       uint64 // as in Packet
}

// AsDispatch views the packet as a dispatch, to fill it in place.
func (p *Packet) AsDispatch() *Dispatch { return (*Dispatch)(unsafe.Pointer(p)) }

// Packet encodes the dispatch, adding its type to the flags in its Header.
func (d Dispatch) Packet() Packet {
	d.Header |= Header(TypeDispatch)
	return *(*Packet)(unsafe.Pointer(&d))
}

// MaxDependencies is how many signals one barrier can wait for.
const MaxDependencies = 5

// A Barrier holds back all later packets until its dependencies are 0.
type Barrier struct {
	Header       Header                  // flags
	Dependencies [MaxDependencies]uint64 // signal handles; 0 counts as met
	Signal       uint64                  // as in Packet
}

// Packet encodes the barrier as a barrier-AND packet.
func (b Barrier) Packet() Packet {
	p := Packet{Header: b.Header | Header(TypeBarrierAnd), Signal: b.Signal}
	copy(p.Body[:], b.Dependencies[:])
	return p
}
