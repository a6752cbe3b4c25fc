package machine

import (
	"fmt"
	"math"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// computeRegisters holds what SET_SH_REG has set, from COMPUTE_DISPATCH_INITIATOR on.
type computeRegisters [0x80]uint32

const firstComputeRegister = 0x200 // among the SH registers

// The registers that a dispatch reads, by their place in [computeRegisters].
const (
	regStart       = 0x04 // X, Y and Z
	regThreads     = 0x07 // likewise
	regProgram     = 0x0c // low and high, in units of 256 bytes
	regScratchBase = 0x10 // likewise
	regRsrc1       = 0x12
	regRsrc2       = 0x13
	regTmpringSize = 0x18
	regRsrc3       = 0x28
	regRsrc3GFX9   = 0x2d
	regUserData    = 0x40

	userDataRegisters = 16
)

// Bits of COMPUTE_DISPATCH_INITIATOR.
const (
	initiatorEnable        = 1 << 0
	initiatorPartialGroups = 1 << 1
	initiatorStartAtZero   = 1 << 2
	initiatorCountsItems   = 1 << 5
	initiatorWave32        = 1 << 15
)

func (r *computeRegisters) address(low int) uint64 {
	return uint64(r[low])<<8 | uint64(r[low+1]&0xff)<<40
}

// setShReg keeps the first XCC's registers, where all of a dispatch runs.
func (p *pm4Processor) setShReg(c dwords) error {
	first, values := int(c.bits(1, 0, 16))-firstComputeRegister, c[8:]
	if first < 0 || first+values.count() > len(p.registers) {
		return hangf(badPM4, "SET_SH_REG sets %d registers from %#x, which are not all compute registers", values.count(), c.bits(1, 0, 16))
	}
	if g := p.vm.gpu; g.earlyGFX9() && first <= regRsrc3GFX9 && regRsrc3GFX9 < first+values.count() {
		p.vm.p.disapprove(badPM4, "SET_SH_REG sets COMPUTE_PGM_RSRC3, which %s lacks", g.Target)
	}
	if p.top().active()&p.xccs.first() == 0 {
		return nil
	}
	for i := range values.count() {
		p.registers[first+i] = values.dword(i)
	}
	return nil
}

// dispatchDirect starts a kernel, and is done when that has ended.
func (p *pm4Processor) dispatchDirect(c dwords) (bool, error) {
	if k := p.kernel; k != nil {
		if !k.ended {
			return false, nil
		}
		p.kernel = nil
		return true, k.failure()
	}
	d, err := p.describeDispatch(c)
	if d == nil || err != nil {
		return true, err
	}
	m := p.vm.p.m
	m.count.Dispatches++
	if m.cfg.Null || m.skipsKernel(d.GroupSize, d.PrivateSize) {
		return true, nil
	}
	p.launch(d, fmt.Sprintf("the dispatch at dword %d of %v", p.read, p.queue))
	return false, nil
}

// describeDispatch reads the registers. It returns nil if there is nothing to run.
func (p *pm4Processor) describeDispatch(c dwords) (*isa.Dispatch, error) {
	r, g, initiator := &p.registers, p.vm.gpu, c.dword(4)
	if initiator&initiatorEnable == 0 {
		return nil, hangf(badPM4, "DISPATCH_DIRECT has the initiator %#x, without COMPUTE_SHADER_EN", initiator)
	}
	if initiator&initiatorStartAtZero == 0 && r[regStart]|r[regStart+1]|r[regStart+2] != 0 {
		return nil, hangf(unsupported, "the simulator does not implement a dispatch that starts at a workgroup other than 0")
	}
	if p.top().active()&p.xccs.first() == 0 {
		return nil, hangf(unsupported, "the simulator does not implement a dispatch that PRED_EXEC keeps from the queue's first XCC")
	}
	d := &isa.Dispatch{UserData: append([]uint32(nil), r[regUserData:][:userDataRegisters]...)}
	for i := range d.Grid {
		count := uint64(c.dword(1 + i))
		if count == 0 {
			return nil, nil
		}
		full, partial := uint64(r[regThreads+i]&0xffff), uint64(r[regThreads+i]>>16)
		switch {
		case initiator&initiatorCountsItems != 0:
		case initiator&initiatorPartialGroups != 0 && partial != 0:
			count = (count-1)*full + partial
		default:
			count *= full
		}
		if count > math.MaxUint32 {
			return nil, hangf(unsupported, "the simulator does not implement a grid of %d work-items in one dimension", count)
		}
		d.Grid[i], d.Workgroup[i] = uint32(count), uint16(full)
	}

	rsrc3, ldsUnit := r[regRsrc3], uint32(512)
	if g.major < 10 {
		rsrc3 = r[regRsrc3GFX9]
	}
	if g.version == 90500 {
		ldsUnit = 1280
	}
	desc := registerDescriptor(r[regRsrc1], r[regRsrc2], rsrc3, initiator&initiatorWave32 != 0)
	d.Descriptor, d.DescriptorAddr = desc, r.address(regProgram)
	d.GroupSize = r[regRsrc2] >> 15 & 0x1ff * ldsUnit
	if scratchEnabled := r[regRsrc2]&1 != 0; scratchEnabled {
		d.Scratch, d.PrivateSize = g.registerScratch(r, desc.lanes(g))
	}
	return d, g.checkResources(d.Workgroup, d.GroupSize, &desc)
}

// registerScratch describes the scratch of one XCC, and returns a lane's share.
func (g *gpu) registerScratch(r *computeRegisters, lanes uint64) (isa.Scratch, uint32) {
	unit, sizeBits, swizzle := uint64(1024), 13, uint32(1<<31)
	if g.major >= 11 {
		unit, sizeBits, swizzle = 256, 15, 1<<30
	}
	if g.major >= 12 {
		sizeBits = 18
	}
	waveBytes := uint64(r[regTmpringSize]) >> 12 & (1<<sizeBits - 1) * unit
	return isa.Scratch{
		TmpringSize:   r[regTmpringSize],
		Resource:      [4]uint32{1: swizzle},
		Base:          r.address(regScratchBase),
		ShaderEngines: int(g.engines / g.xccs),
	}, uint32(waveBytes / lanes)
}
