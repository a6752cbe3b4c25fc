package pcigpu

import (
	"fmt"

	"github.com/gokfd/gokfd/sim/internal/pcigpu/chip"
)

// A language is the packets of one kind of ring.
type language struct {
	name string
	// decode returns the rule and the size of the packet that p starts with. The
	// size may exceed p. With an error, it is 0 if the next packet cannot be found.
	decode func(p dwords) (r rule, size int, err error)
}

// They refer to themselves, through the packets that make rings.
var pm4, sdma, mes = new(language), new(language), new(language)

func init() {
	*pm4 = language{"PM4", decodePM4}
	*sdma = language{"SDMA", decodeSDMA}
	*mes = language{"MES", decodeMES}
}

// A rule says what a packet does.
type rule struct {
	name   string
	dwords int // the least that it has
	// run is nil for a packet that only sets up or flushes what the device lacks:
	// caches, graphics state and time slices.
	run func(*stream, dwords) error
}

// padding is the rule of filler, which is left out of traces.
var padding = rule{dwords: 1}

// A stream is packets that are being run: those from a ring, or of a buffer.
type stream struct {
	*Device
	ring   *ring
	view   view
	rest   dwords // after the current packet
	depth  int    // 0 in the ring
	start  uint64 // the address of a buffer
	budget *budget

	process *processInfo // in a run list, after MAP_PROCESS
}

func (d *Device) newStream(r *ring, packets dwords) *stream {
	d.visits = 0
	return &stream{Device: d, ring: r, view: r.view, rest: packets, budget: d.newBudget()}
}

// run serves all packets. One that fails is logged, and the next still runs, so
// that the kernel gets its fence.
func (s *stream) run() error {
	l := s.ring.language
	for len(s.rest) > 0 {
		r, size, err := l.decode(s.rest)
		switch {
		case size == 0:
			return err
		case size > len(s.rest):
			return fmt.Errorf("the packet %#08x has %d dwords, and only %d are left", s.rest[0], size, len(s.rest))
		}
		packet := s.rest[:size]
		s.rest = s.rest[size:]
		if err == nil && r.name == padding.name {
			continue
		}
		if err := s.budget.spend(costOfPacket); err != nil {
			return err
		}
		if err == nil {
			err = s.runPacket(r, packet)
		}
		if overdrawn := s.payForVisits(); overdrawn != nil {
			return overdrawn
		}
		if err != nil {
			s.log.failed("the kernel's "+l.name+" packet "+r.name, err)
		}
	}
	return nil
}

func (s *stream) payForVisits() error {
	visits := s.visits
	s.visits = 0
	return s.budget.spend(costOfVisit * visits)
}

func (s *stream) runPacket(r rule, packet dwords) error {
	const maxTraced = 64
	if s.log.traces(tracePackets) {
		s.log.trace(tracePackets, "%s %s %x", s.ring.language.name, r.name, packet[:min(len(packet), maxTraced)])
	}
	switch {
	case len(packet) < r.dwords:
		return fmt.Errorf("it has %d dwords, and needs %d", len(packet), r.dwords)
	case r.run == nil:
		return nil
	}
	return r.run(s, packet)
}

// call runs an indirect buffer in the address space of a VMID.
func (s *stream) call(addr uint64, count, vmid uint32) error {
	const maxDepth = 2
	if s.depth == maxDepth {
		return fmt.Errorf("buffers are nested more than %d deep", maxDepth)
	}
	if err := s.budget.spend(costOfDword * uint64(count)); err != nil {
		return err
	}
	inner := *s
	inner.depth++
	inner.start = addr
	if vmid != 0 && s.view.root == 0 {
		inner.view.root = s.registers.qword(s.hub().PageTables + 2*vmid)
		if inner.view.root == 0 {
			return fmt.Errorf("VMID %d has no page table", vmid)
		}
	}
	var err error
	if inner.rest, err = inner.view.loadDwords(addr, uint64(count)); err != nil {
		return err
	}
	return inner.run()
}

func (s *stream) hub() chip.Hub {
	if s.ring.language == sdma && s.chip.SDMAInMMHub {
		return s.chip.MMHub
	}
	return s.chip.GFXHub
}

// skip passes over the dwords that a condition guards.
func (s *stream) skip(count uint32) { s.rest = s.rest[min(int(count), len(s.rest)):] }

// raiseFence raises the ring's interrupt.
func (s *stream) raiseFence(data uint32) {
	s.interrupts.raise(interrupt{source: s.ring.fence, data: [2]uint32{data}})
}

// await stands for a wait. A ring runs alone, so what is not so now never will be.
func await(function, got, want uint32) error {
	outcomes := [...]bool{true, got < want, got <= want, got == want, got != want, got >= want, got > want}
	switch {
	case function >= uint32(len(outcomes)):
		return fmt.Errorf("it has the reserved function %d", function)
	case !outcomes[function]:
		return unmodelledf("a wait that is not over at once (function %d of %#x and %#x), which was passed over", function, got, want)
	}
	return nil
}
