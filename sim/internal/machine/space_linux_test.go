package machine

import (
	"debug/elf"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// A flatBus maps the same memory again and again, in small pages.
type flatBus struct {
	Bus
	memory  []byte
	signals chan uint32
	m       *Machine
}

func (b *flatBus) Walk(addr uint64) (Page, bool) {
	addr -= addr % SmallPage
	return Page{Addr: addr, Data: b.memory[addr%uint64(len(b.memory)):][:SmallPage], Writable: true, Executable: true, Uncached: true}, true
}

// Signal holds the machine in the middle of a round, as a change to a space would.
func (b *flatBus) Signal(_ bool, eventID uint32) {
	b.m.held.Store(true)
	b.signals <- eventID
}

func newFlatSpace(t *testing.T) (*Space, *flatBus) {
	description, err := profile.Build(profile.Options{}, "gfx1100")
	if err != nil {
		t.Fatal(err)
	}
	m, err := New(Config{Description: description, OnViolation: func(v Violation) { t.Error(v) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	bus := &flatBus{memory: make([]byte, 1<<20), signals: make(chan uint32, 100), m: m}
	s, err := m.NewSpace(bus)
	if err != nil {
		t.Fatal(err)
	}
	return s, bus
}

// addSDMAQueue adds the nth queue, with packets in its ring.
func (b *flatBus) addSDMAQueue(s *Space, n uint32, packets ...uint32) *Queue {
	const ringSize = 128 << 10
	ring, pointers := uint64(n+1)*ringSize, uint64(n+1)*16
	for i, dword := range packets {
		le.PutUint32(b.memory[ring+4*uint64(i):], dword)
	}
	le.PutUint64(b.memory[pointers:], 4*uint64(len(packets)))
	return s.NewQueue(QueueDescriptor{Doorbell: 8 * n, Args: ioctl.CreateQueueArgs{
		QueueType: ioctl.KFD_IOC_QUEUE_TYPE_SDMA, RingBaseAddress: ring, RingSize: ringSize, WritePointerAddress: pointers, ReadPointerAddress: pointers + 8,
	}})
}

func TestChangeWaitsForOneTurnAndStarvesNoQueue(t *testing.T) {
	s, bus := newFlatSpace(t)
	for n := range uint32(3) { // each has one interrupt for each of two turns
		turn := slices.Concat([]uint32{sdmaTrap, n}, slices.Repeat([]uint32{1<<16 | sdmaNop, 1}, packetsPerTurn-1))
		bus.addSDMAQueue(s, n, slices.Repeat(turn, 2)...)
	}
	for _, want := range []uint32{0, 1, 2, 0} {
		bus.m.Continue()
		got := <-bus.signals
		s.Flush()
		if got != want || len(bus.signals) > 0 {
			t.Fatalf("queue %d and %d more had a turn, want only queue %d", got, len(bus.signals), want)
		}
	}
}

func TestQueueKeepsNoLargePacket(t *testing.T) {
	const payload = 10_000
	s, bus := newFlatSpace(t)
	q := bus.addSDMAQueue(s, 0, slices.Concat([]uint32{payload<<16 | sdmaNop}, make([]uint32, payload), []uint32{sdmaTrap, 0})...)
	bus.m.Continue()
	<-bus.signals
	q.Preempt()
	if held := cap(q.q.engine.(*sdmaEngine).packet); held > gpuPage {
		t.Errorf("the queue still holds %d bytes", held)
	}
}

func TestSpacesShareOneBoundedTLB(t *testing.T) {
	first, bus := newFlatSpace(t)
	second, err := bus.m.NewSpace(bus)
	if err != nil {
		t.Fatal(err)
	}
	bus.m.mu.Lock()
	defer bus.m.mu.Unlock()
	for addr := uint64(0); addr < 40_000*SmallPage; addr += SmallPage {
		if first.lookUp(addr) == second.lookUp(addr) {
			t.Fatalf("one space got the other's page at %#x", addr)
		}
	}
	if n := len(bus.m.spaces.tlb); n > 1<<16 {
		t.Errorf("the TLB has %d entries", n)
	}
}

func TestGuestsSymbolsAreNotRead(t *testing.T) {
	s, bus := newFlatSpace(t)
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1, 64}, Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_AMDGPU)}
	copy(bus.memory[SmallPage:], bytesOf(&header))
	bus.m.mu.Lock()
	defer bus.m.mu.Unlock()
	if found := s.v.imageAt(SmallPage + 256); found.base != 0 {
		t.Errorf("the code object at %#x was read", found.base)
	}
}
