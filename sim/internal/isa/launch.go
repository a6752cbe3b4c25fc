package isa

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"sync"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A descriptor is a decoded kernel descriptor.
type descriptor struct {
	entry      uint64
	lanes      int
	vgprs      int // allocated, accumulation registers included
	firstAccum int // the vector register that is a0, or vgprs if there is none
	mode       uint32

	userInputs    uint32 // which of the input… values are in scalar registers
	userSGPRs     int
	preloadLength int // in dwords, like preloadOffset
	preloadOffset int

	scratch     bool
	groupIDs    uint32 // one bit for each dimension
	groupInfo   bool
	itemIDCount int
}

// What the command processor can put in the first scalar registers, in order.
const (
	inputScratchResource = 1 << iota
	inputPacket
	inputQueue
	inputKernarg
	inputDispatchID
	inputFlatScratch
	inputPrivateSize
)

// field returns n bits of x, from bit pos.
func field(x uint32, pos, n int) uint32 { return x >> pos & (1<<n - 1) }

func parseDescriptor(b *[64]byte, addr uint64, set *asm.Set) descriptor {
	le := binary.LittleEndian
	rsrc3, rsrc1, rsrc2, properties := le.Uint32(b[44:]), le.Uint32(b[48:]), le.Uint32(b[52:]), le.Uint32(b[56:])
	k := descriptor{
		entry:       addr + le.Uint64(b[16:]),
		lanes:       64,
		mode:        field(rsrc1, 12, 8) | field(rsrc1, 26, 1)*modeHalfSaturates,
		userInputs:  field(properties, 0, 7),
		userSGPRs:   int(field(rsrc2, 1, 5)),
		scratch:     field(rsrc2, 0, 1) != 0,
		groupIDs:    field(rsrc2, 7, 3),
		groupInfo:   field(rsrc2, 10, 1) != 0,
		itemIDCount: min(int(field(rsrc2, 11, 2))+1, 3),
	}
	if !set.LikeRDNA4 {
		k.mode |= field(rsrc1, 21, 1)*modeClampNaN | field(rsrc1, 23, 1)*modeIEEE
	}
	granule := 8
	switch {
	case set.Accum == asm.UnifiedAccum:
		k.firstAccum = 4 * int(field(rsrc3, 0, 6)+1)
		k.preloadLength, k.preloadOffset = int(field(properties, 16, 7)), int(field(properties, 23, 9))
	case set.Family != asm.GFX9 && field(properties, 10, 1) != 0:
		k.lanes = 32
	default:
		granule = 4
	}
	k.vgprs = granule * int(field(rsrc1, 0, 6)+1)
	switch set.Accum {
	case asm.NoAccum:
		k.firstAccum = k.vgprs
	case asm.SeparateAccum: // the wave keeps that file after the other
		k.firstAccum, k.vgprs = k.vgprs, 2*k.vgprs
	}
	if k.preloadLength > 0 {
		k.entry += 256 // past the code that loads the arguments on older firmware
	}
	return k
}

// A launch is a dispatch with all that follows from it worked out. It does
// not change while waves run.
type launch struct {
	*Dispatch
	descriptor
	set *asm.Set

	groups        [3]uint64 // in each dimension
	groupCount    uint64
	wavesPerGroup int
	userValues    []uint32 // the first scalar registers of every wave
	pool          scratchPool
	reported      *sync.Map // the Mistakes that the Sanitizer has had
}

func newLaunch(d *Dispatch) (*launch, error) {
	set, err := asm.ForTarget(d.Target)
	if err != nil {
		return nil, err
	}
	l := &launch{Dispatch: d, set: set, groupCount: 1}
	if d.Sanitizer != nil {
		l.reported = new(sync.Map)
	}
	l.descriptor = parseDescriptor(&d.Descriptor, d.DescriptorAddr, set)
	items := 1
	for i, size := range d.Workgroup {
		if items *= int(size); items == 0 || items > 1024 {
			return nil, fmt.Errorf("a workgroup of %v does not have 1 to 1024 work-items", d.Workgroup)
		}
		l.groups[i] = (uint64(d.Grid[i]) + uint64(size) - 1) / uint64(size)
		var overflow uint64
		if overflow, l.groupCount = bits.Mul64(l.groupCount, l.groups[i]); overflow != 0 {
			l.groupCount = math.MaxUint64 // endless either way
		}
	}
	if d.GroupSize > maxLDS {
		return nil, fmt.Errorf("no GPU has the %d bytes of LDS that the dispatch asks for", d.GroupSize)
	}
	l.wavesPerGroup = (items + l.lanes - 1) / l.lanes
	if l.pool, err = newScratchPool(l); err != nil {
		return nil, err
	}
	return l, l.fillUserValues()
}

const maxLDS = 160 << 10

// privateSize returns the scratch bytes that each lane may use.
func (l *launch) privateSize() uint64 { return (uint64(l.PrivateSize) + 3) &^ 3 }

func (l *launch) fillUserValues() error {
	if l.UserData != nil {
		l.userValues = l.UserData[:min(l.userSGPRs, len(l.UserData))]
		return nil
	}
	pair := func(x uint64) []uint32 { return []uint32{uint32(x), uint32(x >> 32)} }
	resource := l.Scratch.Resource
	if l.set.Family == asm.GFX10 { // the index stride follows the kernel's wave size
		resource[3] = resource[3]&^(3<<21) | uint32(1+l.lanes/32)<<21
	}
	for i, values := range [...][]uint32{
		resource[:], pair(l.PacketAddr), pair(l.QueueAddr), pair(l.KernargAddr), pair(l.ID),
		pair(l.Scratch.Base), {uint32(l.privateSize())},
	} {
		if l.userInputs>>i&1 != 0 {
			l.userValues = append(l.userValues, values...)
		}
	}
	if need := len(l.userValues) + l.preloadLength; need > l.userSGPRs {
		return &Violation{Name: BadDescriptor, Detail: fmt.Sprintf("it enables %d user SGPRs but counts %d", need, l.userSGPRs)}
	}
	return nil
}

// A scratchPool divides the queue's scratch memory into one slot for each wave.
type scratchPool struct {
	slots, slotsPerXCC int
	waveBytes          uint64
	xccBytes           uint64
	lowestFirst        bool
}

func newScratchPool(l *launch) (scratchPool, error) {
	if l.PrivateSize == 0 {
		return scratchPool{}, nil
	}
	s, family := &l.Scratch, l.set.Family
	xccs := max(s.XCCs, 1)
	unit, sizeBits, swizzleBit := uint64(1024), 13, 31
	p := scratchPool{slotsPerXCC: int(field(s.TmpringSize, 0, 12)), xccBytes: uint64(s.Resource[2])}
	p.lowestFirst = l.UserData != nil
	if family >= asm.GFX11 { // these count waves for each shader engine
		unit, sizeBits, swizzleBit = 256, 15, 30
		p.slotsPerXCC *= max(s.ShaderEngines/xccs, 1)
	}
	if family == asm.GFX12 {
		sizeBits = 18
	}
	p.slots, p.waveBytes = p.slotsPerXCC*xccs, unit*uint64(field(s.TmpringSize, 12, sizeBits))

	var problem string
	switch need := l.privateSize() * uint64(l.lanes); {
	case p.waveBytes < need:
		problem = fmt.Sprintf("compute_tmpring_size gives a wave %d bytes, and it needs %d", p.waveBytes, need)
	case p.slotsPerXCC < l.wavesPerGroup:
		problem = fmt.Sprintf("compute_tmpring_size has room for %d waves, and one workgroup has %d", p.slotsPerXCC, l.wavesPerGroup)
	case field(s.Resource[1], 30, 2) != 1<<(swizzleBit-30):
		problem = fmt.Sprintf("the scratch descriptor's second word is %#x, and on %v swizzling is bit %d alone", s.Resource[1], family, swizzleBit)
	default:
		return p, nil
	}
	return p, &Violation{Name: ScratchSetup, Detail: problem}
}

// offset returns where the nth resident wave's scratch starts. The highest
// slots go first, so that a pool too small for its fields faults at once.
func (p *scratchPool) offset(n int) uint64 {
	if p.slots == 0 {
		return 0
	}
	slot := p.slots - 1 - n
	if p.lowestFirst {
		slot = n
	}
	return uint64(slot/p.slotsPerXCC)*p.xccBytes + uint64(slot%p.slotsPerXCC)*p.waveBytes
}
