package mem

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
)

// ErrNoPeerAccess means that one GPU cannot reach another's memory.
var ErrNoPeerAccess = kfd.ErrNoPeerAccess

// An Allocation is the life of a block as a buffer, a module or staging.
//
// Freeing marks it and then visits every queue under that queue's lock, and a
// launch reads the mark under the same lock. So either the launch fails, or the
// free waits for it. Slower operations pin the allocation instead.
type Allocation struct {
	gpu        *GPU
	block      *Block // nil if it is empty
	guests     atomic.Pointer[[]Guest]
	state      atomic.Uint32 // a State
	pins       atomic.Int32  // besides the owner's; -1 once that has gone too
	counted    atomic.Bool   // its free adds to [System.Frees]
	role       Role
	host       bool
	exportable bool // its pages hold nothing else
}

// A State is all that a launch must know of an allocation, for one load.
type State = uint32

// The flags of a [State].
const (
	// Shared memory may be written at any time by the host, or anything else outside
	// the runtime. A kernel that takes it must acquire at system scope. As in HIP, that
	// leaves out the user's pinned buffers, unless some GPU may keep stale lines of them.
	Shared State = 1 << iota
	// Borrowed memory may be freed at any time by the user.
	Borrowed
	// Marked memory has had its [Allocation.MarkFreed].
	Marked
	// copiedTo memory has had its [Allocation.NoteCopyTo].
	copiedTo
)

// A Guest is another GPU that maps an allocation.
type Guest struct {
	GPU     *GPU
	Invited bool // kernels may take it as an argument
}

// A View is a range of an allocation.
type View struct {
	Alloc *Allocation
	Addr  uint64
	Size  int // bytes
}

// Init starts the life of the block that served a request, and returns its bytes.
// An empty request has no block.
func (a *Allocation) Init(g *GPU, r Request, b *Block) View {
	a.gpu, a.block, a.role, a.host = g, b, r.Role, r.OnHost()
	if g.system.mayCacheHostWrites(r) {
		a.state.Store(Shared)
	}
	if b == nil {
		return View{Alloc: a}
	}
	return View{Alloc: a, Addr: b.addr, Size: r.Size}
}

// Whole returns all of the block of an allocation that is not empty.
func (a *Allocation) Whole() View { return View{Alloc: a, Addr: a.block.addr, Size: a.block.size} }

// Slice returns at most size bytes from an offset.
func (v View) Slice(offset, size int) View {
	return View{Alloc: v.Alloc, Addr: v.Addr + uint64(offset), Size: min(size, v.Size-offset)}
}

// Bytes returns a view of the runtime's own memory that the CPU maps.
func (v View) Bytes() []byte { return rawmem.Slice[byte](uintptr(v.Addr), v.Size) }

// GPU returns the GPU through which the memory was allocated.
func (a *Allocation) GPU() *GPU { return a.gpu }

// Host reports whether the memory is the host's.
func (a *Allocation) Host() bool { return a.host }

// Kind returns the kind of a pool's memory that is not empty.
func (a *Allocation) Kind() kfd.MemoryKind { return a.block.region.pool.kind }

// State returns the allocation's flags.
func (a *Allocation) State() State { return a.state.Load() }

// NoteCopyTo records that an SDMA engine writes the memory.
func (a *Allocation) NoteCopyTo() { a.state.Or(copiedTo) }

// MayBeStale reports whether an SDMA engine or another GPU may have written the
// memory, past the caches of some GPU.
func (a *Allocation) MayBeStale() bool { return a.State()&copiedTo != 0 || len(a.Guests()) > 0 }

// Exportable reports whether all of the memory may be shown to others.
func (a *Allocation) Exportable() bool { return a.exportable }

// Place returns the supply that the memory goes back to.
func (a *Allocation) Place() Place { return Place{GPU: a.gpu, Host: a.host} }

// Freed reports whether [Allocation.MarkFreed] has been called, or the owner of
// borrowed memory has freed that.
func (a *Allocation) Freed() bool {
	state := a.State()
	return state&Marked != 0 || state&Borrowed != 0 && a.Memory().Freed()
}

// MarkFreed refuses all later use, and reports whether this is the first call.
// If so, the caller then drops the owner's pin.
func (a *Allocation) MarkFreed() bool {
	already := a.state.Or(Marked)&Marked != 0
	if already {
		return false
	}
	if a.counted.Load() {
		a.gpu.system.frees.Add(1)
	}
	return true
}

// CountFree makes a later free add to [System.Frees]. The caller then asks
// [Allocation.Freed], for an earlier one.
func (a *Allocation) CountFree() {
	if !a.counted.Load() {
		a.counted.Store(true)
	}
}

// Pin keeps a concurrent free from taking effect, unless it already has.
func (a *Allocation) Pin() bool {
	for {
		pins := a.pins.Load()
		if pins < 0 || a.Freed() {
			return false
		}
		pinned := a.pins.CompareAndSwap(pins, pins+1)
		if pinned {
			return true
		}
	}
}

// Unpin drops a pin, and reports whether it was the last. If so, the caller puts
// the memory back once the GPUs that reach it have finished their work.
func (a *Allocation) Unpin() (last bool) { return a.pins.Add(-1) < 0 }

// Put is [Block.Put].
func (a *Allocation) Put() {
	if a.block != nil {
		a.block.Put()
	}
}

// PutNow is [Allocation.Put] for a caller that may wait for the driver.
func (a *Allocation) PutNow() {
	if a.block != nil {
		a.block.putNow()
	}
}

// Guests returns the other GPUs that map the allocation.
func (a *Allocation) Guests() []Guest {
	if guests := a.guests.Load(); guests != nil {
		return *guests
	}
	return nil
}

// Admits reports whether a guest has all that it asks for.
func (a *Allocation) Admits(guest Guest) bool {
	return guest.GPU == a.gpu || slices.ContainsFunc(a.Guests(), func(g Guest) bool {
		return g.GPU == guest.GPU && (g.Invited || !guest.Invited)
	})
}

// Admit maps the allocation, which the caller has pinned, for a guest.
func (a *Allocation) Admit(w Waiter, guest Guest) error {
	if !a.host && !guest.GPU.CanAccess(a.gpu) {
		return fmt.Errorf("%w: the topology has no link between them", ErrNoPeerAccess)
	}
	if err := a.mapTo(w, guest.GPU); err != nil {
		return err
	}
	for {
		old := a.guests.Load()
		guests := []Guest{guest}
		if old != nil {
			guests = append(guests, *old...)
		}
		added := a.guests.CompareAndSwap(old, &guests)
		if added {
			return nil
		}
	}
}

func (a *Allocation) mapTo(w Waiter, g *GPU) error {
	if a.block == nil {
		return nil
	}
	memory := a.block.region.memory
	// The mapping takes page tables, which lie in the guest's memory.
	err := g.system.Retry(w, Place{GPU: g}, func() error { return memory.MapTo(g.kfd) }, nil)
	if !a.host && errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("%w: the kernel refuses the mapping: %w", ErrNoPeerAccess, err)
	}
	return err
}
