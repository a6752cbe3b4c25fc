package machine

import (
	"os"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A Bus joins a [Space] to the rest of a device that a real kernel drives. Its
// methods are called with the machine locked, so they must not call the machine.
type Bus interface {
	// Walk returns the page of the kernel's page table that holds addr.
	Walk(addr uint64) (Page, bool)
	// Signal raises the interrupt of a compute or an SDMA queue for an event.
	Signal(sdma bool, eventID uint32)
	// WaveMessage raises that of s_sendmsg. A trap handler's is privileged.
	WaveMessage(m0 uint32, privileged bool)
	// BadPacket raises that of a packet which the firmware refuses.
	BadPacket(doorbellID uint32, exception uint)
	// PageFault raises that of an access which the page table refuses.
	PageFault(addr uint64, write, present bool)
}

// The sizes of a [Page].
const (
	SmallPage = gpuPage
	LargePage = 2 << 20
)

// A Page is what a page table maps at some addresses.
type Page struct {
	Addr uint64 // a multiple of the size
	// Data is a [SmallPage] or a [LargePage], aligned to 8 bytes. It must stay
	// addressable until the space is closed.
	Data []byte

	System               bool // it is not VRAM
	Writable, Executable bool
	Uncached, Coherent   bool
}

// A Space is the address space of a process of a real kernel, on the machine's
// first GPU. Only the rules of [Hardware] apply to it, and no cache is tracked.
//
// The calls that change a space or its queues stop the engines of all, until
// [Machine.Continue]. They must come one at a time.
type Space struct {
	v   *vm
	bus Bus
	tag uint64 // of its entries in the TLB; the machine's lock guards it
}

// spaces is what the spaces of a machine share.
type spaces struct {
	room room

	// The machine's lock guards the rest.
	tlb     map[tlbKey]*buffer
	lastTag uint64
	slices  int // time slices of waves that are running now
}

// A tlbKey has a page's first address.
type tlbKey struct{ tag, addr uint64 }

func (s *spaces) newTag() uint64 {
	s.lastTag++
	return s.lastTag
}

// NewSpace adds an address space.
func (m *Machine) NewSpace(bus Bus) (*Space, error) {
	m.lockStill()
	defer m.mu.Unlock()
	if m.closed {
		return nil, os.ErrClosed
	}
	p := m.addProcess(nil, false)
	p.firstOpen()
	s := &Space{v: p.vms[0], bus: bus, tag: m.spaces.newTag()}
	s.v.driver = s
	s.v.hasMemoryPolicy = true // the kernel does not say
	if err := p.ensurePages(&s.v.doorbells, doorbellSliceSize); err != nil {
		p.exit()
		return nil, err
	}
	return s, nil
}

// Close ends the space's queues and kernels.
func (s *Space) Close() {
	m := s.v.p.m
	m.lockStill()
	defer m.mu.Unlock()
	s.v.p.exit()
}

// Ticks reads the fixed-rate counter of the machine's first GPU. It takes no lock.
func (m *Machine) Ticks() uint64 { return m.ticks(m.gpus[0]) }

// Flush empties the TLB. When it returns, no wave uses an older translation.
func (s *Space) Flush() {
	m := s.v.p.m
	m.lockStill()
	defer m.mu.Unlock()
	s.tag = m.spaces.newTag()
	s.v.generation.Add(1)
}

func (s *Space) lookUp(addr uint64) *buffer {
	const maxTLBEntries = 1 << 16
	shared := &s.v.p.m.spaces
	for _, size := range [...]uint64{SmallPage, LargePage} {
		if b := shared.tlb[tlbKey{s.tag, addr - addr%size}]; b != nil && b.has(addr) {
			return b
		}
	}
	page, ok := s.bus.Walk(addr)
	if !ok {
		return nil
	}
	b := s.bufferOf(page)
	if !b.has(addr) { // the very last page, whose end is no address
		return nil
	}
	if shared.tlb == nil || len(shared.tlb) >= maxTLBEntries {
		shared.tlb = make(map[tlbKey]*buffer)
	}
	shared.tlb[tlbKey{s.tag, b.start}] = b
	return b
}

func (s *Space) bufferOf(page Page) *buffer {
	size := uint64(len(page.Data))
	b := &buffer{span: spanOf(page.Addr, size), owner: s.v, pages: &pages{data: page.Data, size: size}, untracked: true}
	if page.System {
		b.kind = gttMemory
	}
	if page.Writable {
		b.flags |= flagWritable
	}
	if page.Executable {
		b.flags |= flagExecutable
	}
	if page.Coherent || page.Uncached {
		b.flags |= flagCoherent
	}
	if page.Uncached {
		b.flags |= flagUncached
	}
	return b
}

// admit lets a queue start at 0 with work to do: the kernel may first map it
// long after making it.
func (s *Space) admit(q *queue) error { return q.reloadWritePointer() }

func (s *Space) equip(k *kernelRun, d *isa.Dispatch) {
	d.Gate = sliceGate{k.queue}
	d.Interrupt = func(m0 uint32, trap isa.HaltError) { s.waveMessage(k, m0, trap.Cause != "") }
	// The kernel's first-level handler finds the process's own here.
	var handler [16]byte
	if tma := k.queue.firstLevelTMA; tma != 0 && s.v.read(tma, handler[:]) == nil {
		d.TBA, d.TMA = le.Uint64(handler[:]), le.Uint64(handler[8:])
	}
}

func (s *Space) waveMessage(k *kernelRun, m0 uint32, privileged bool) {
	m := s.v.p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if !k.queue.stopped {
		k.reported = k.reported || privileged
		s.bus.WaveMessage(m0, privileged)
	}
}

func (s *Space) interrupt(q *queue, eventID uint32) { s.bus.Signal(q.sdmaSlot != nil, eventID) }

func (s *Space) pageFault(f *pageFault, detail string) {
	s.v.p.m.log("page fault on %s", detail)
	s.bus.PageFault(f.addr, writes(f.access), f.present)
}

// queueError cannot know whether the kernel will pass the interrupt on.
func (s *Space) queueError(q *queue, code errorCode) bool {
	if code == errStopped { // as a trap handler would say it
		s.bus.WaveMessage(1<<(code.exception-1)<<doorbellBits|q.doorbellID, true)
	} else {
		s.bus.BadPacket(q.doorbellID, code.exception)
	}
	return true
}

// hang leaves the client waiting, as hardware does.
func (s *Space) hang() {}
