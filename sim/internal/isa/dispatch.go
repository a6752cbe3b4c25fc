package isa

import (
	"sync"
	"sync/atomic"
)

// A Dispatch is one kernel launch. The caller has checked the packet.
type Dispatch struct {
	// Target is the device's processor, such as "gfx1100".
	Target string
	// SRAMECC says that the device protects its registers with ECC, which makes
	// a load of half a register clear the other half.
	SRAMECC bool
	// LenientLDS lets a load from past the group segment give 0, and drops a
	// store far past it, as on hardware. Without it both are violations.
	LenientLDS bool
	// Descriptor is the kernel descriptor, read from DescriptorAddr.
	Descriptor     [64]byte
	DescriptorAddr uint64

	Grid      [3]uint32 // in work-items; the last workgroup may be partial
	Workgroup [3]uint16

	PacketAddr  uint64 // the packet, in its ring
	QueueAddr   uint64 // the amd_queue_t
	KernargAddr uint64
	ID          uint64 // the packet's index

	// UserData is set for a dispatch from PM4 registers. It fills the first scalar
	// registers in the place of what the descriptor asks for. Such a dispatch
	// manages its own scratch: slots go from the lowest, and keep their bytes.
	UserData []uint32

	PrivateSize uint32 // the packet's scratch bytes per lane
	GroupSize   uint32 // the packet's LDS bytes per workgroup
	Scratch     Scratch

	Memory Memory
	// TBA and TMA locate the process's second-level trap handler and its
	// data. A TBA of 0 means that none is installed.
	TBA, TMA uint64
	// GWS is the queue's global wave sync, or nil if it has none.
	GWS *GWS
	// DoorbellID is the queue's doorbell number, which a wave can ask for.
	DoorbellID uint32
	// Interrupt, if set, receives m0 of each s_sendmsg(MSG_INTERRUPT), and the
	// wave's last trap, whose Cause is empty if it has had none. It is called
	// from any goroutine.
	Interrupt func(m0 uint32, trap HaltError)
	// Gate, if set, is locked around each time slice of a workgroup, by several
	// goroutines at once. Outside it the waves touch no memory.
	Gate sync.Locker
	// Clock, if set, reads the device's fixed-rate counter.
	Clock func() uint64

	// Seed picks the order of workgroups and the garbage in undefined state.
	Seed uint64
	// MaxResident bounds the workgroups that are in flight at once. With 0
	// the bound is 64.
	MaxResident int
	// MaxFootprint, if set, bounds them further, so that [Dispatch.Footprint] is
	// no more. The workers then keep less compiled code too.
	MaxFootprint int
	// Workers is how many goroutines run workgroups; 0 means GOMAXPROCS.
	Workers int
	// LastPC, if set, receives the address at which each time slice ends, if its
	// workgroup has more to do.
	LastPC *atomic.Uint64
	// Stats, if set, accumulates what the dispatch executed.
	Stats *Stats
	// Shadow, if set beside a Sanitizer, returns the shadow that covers an address,
	// which is empty if nothing is mapped there. It lasts as a Window does.
	Shadow func(addr uint64) Shadow
	// CopiesMemory, if set, reports whether the kernel is a runtime's own for
	// copying, for which it is no mistake to store what nothing wrote.
	CopiesMemory func() bool
	// Sanitizer, if set, turns on the checks for a kernel's own mistakes.
	Sanitizer Sanitizer
	// Bounds, if set beside a Sanitizer, returns the range around an address that
	// the kernel may use, which is empty if using that address is a mistake. The
	// answer holds for the whole dispatch. It is called from any goroutine.
	Bounds func(addr uint64) (start, end uint64)
}

// Scratch holds the scratch fields of the queue's amd_queue_t, and the two
// figures of the device that say how to read them.
type Scratch struct {
	TmpringSize uint32    // compute_tmpring_size
	Resource    [4]uint32 // scratch_resource_descriptor
	Base        uint64    // scratch_backing_memory_location

	ShaderEngines int // over all XCCs; 0 counts as 1
	XCCs          int // 0 counts as 1
}

// Access is the kind of a memory access.
type Access uint8

// The kinds of access. Atomic both reads and writes.
const (
	Read Access = iota
	Write
	Atomic
	Fetch
	// SystemRead is a Read at system scope. Only [Memory.Window] tells the two apart.
	SystemRead
)

func (a Access) String() string { return [...]string{"read", "write", "atomic", "fetch", "read"}[a] }

// Memory is the GPU's view of an address space. Its methods are called from
// many goroutines. An error from any of them ends the dispatch with a
// [MemoryFault] that wraps it.
type Memory interface {
	// Window returns a range that contains addr and allows the access. The
	// interpreter reuses it, for that kind of access only, until Generation
	// changes. Its bytes must stay addressable until Run returns.
	Window(addr uint64, access Access) (Window, error)
	// Read and Write serve the windows that have no Data.
	Read(addr uint64, p []byte) error
	Write(addr uint64, p []byte) error
	// Generation returns a number that changes when a mapping goes away.
	// It is polled often.
	Generation() uint64
}

// A Window is a range of GPU addresses and the host bytes behind it.
type Window struct {
	Base uint64
	// Data starts at Base, and is aligned like it to 8 bytes. It is nil for
	// memory that only Read and Write reach; atomics on such memory exclude
	// those of other waves, but not those of the host.
	Data []byte
}
