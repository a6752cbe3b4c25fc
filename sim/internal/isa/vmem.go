package isa

import (
	"math"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// An addressing is how a vector memory instruction finds each lane's bytes.
type addressing struct {
	move mover
	// atomics returns a function that applies one lane's update.
	atomics func(w *wave) func(lane int, u update) uint64
}

func (c *core) compileVectorMemory(in *asm.Inst) step {
	if strings.Contains(in.Name, "inv") || strings.Contains(in.Name, "_wb") {
		return (*wave).fence
	}
	switch {
	case isFormatted(in):
		return c.ifBuffer(in, c.compileFormatted(in))
	case in.Encoding == asm.Buffer:
		return c.ifBuffer(in, c.compileAccess(in))
	}
	return c.compileAccess(in)
}

func (c *core) compileAccess(in *asm.Inst) step {
	f := c.accessForm(in)
	var mode addressing
	data, result := c.optionalReg(in.Args[asm.Data]), c.optionalReg(in.Args[asm.Dst])
	switch in.Encoding {
	case asm.Flat:
		mode = c.flatAddressing(in)
	case asm.Global:
		mode = c.globalAddressing(in, f.byLane)
	case asm.Scratch:
		mode = c.scratchAddressing(in)
	default:
		mode = c.bufferAddressing(in)
		if in.Returns {
			result = data
		}
	}
	switch {
	case in.Name == "buffer_store_lds_dword":
		panic(c.unimplemented(""))
	case f.toLDS && !f.load:
		panic(illegalInstruction)
	case f.toLDS:
		return c.compileLoadToLDS(f, in.Imm, mode.move)
	case f.load && in.SystemScope:
		return atSystemScope(c.compileTransfer(f, max(data, result), mode.move))
	case f.atomic == "":
		return c.compileTransfer(f, max(data, result), mode.move)
	}
	regs := atomicOperands{data, -1, result}
	if f.atomic == "cmpswap" { // the value to compare with follows the new one
		regs.b = data + f.size/4
	}
	return func(w *wave) { regs.run(w, &f, mode.atomics(w)) }
}

// globalAddresses returns a function that finds each lane's 64-bit address.
func (c *core) globalAddresses(in *asm.Inst, byLane bool, offset int32) func(w *wave) addresses {
	reg, base := c.vreg(in.Args[asm.Addr]), c.scalarSource(in, in.Args[asm.Base], b64)
	wide := in.Args[asm.Addr].Width == 2
	return func(w *wave) addresses {
		addr := addresses{pair{&w.v[reg], &zeros}, base.read(w) + uint64(offset)}
		if wide {
			addr.hi = &w.v[reg+1]
		} else if byLane {
			addr.lo = &laneOffsets
		}
		return addr
	}
}

func (c *core) globalAddressing(in *asm.Inst, byLane bool) addressing {
	locate := c.globalAddresses(in, byLane, in.Imm)
	return addressing{
		move: func(w *wave, t transfer) { w.moveGlobal(t, locate(w), w.exec()) },
		atomics: func(w *wave) func(int, update) uint64 {
			addr := locate(w)
			return func(lane int, u update) uint64 { return w.updateGlobal(addr.of(lane), u) }
		},
	}
}

// flatAddressing sends each lane to LDS, scratch or global memory, by the
// aperture that its address is in before the offset is added.
func (c *core) flatAddressing(in *asm.Inst) addressing {
	locate, reg := c.globalAddresses(in, false, in.Imm), c.vreg(in.Args[asm.Addr])
	return addressing{
		move: func(w *wave, t transfer) {
			addr, exec := locate(w), w.exec()
			shared, private := exec&w.lanesInAperture(addr, sharedBase), exec&w.lanesInAperture(addr, privateBase)
			global := exec &^ (shared | private)
			if global != 0 {
				w.checkFlatOffset(in.Imm)
			}
			w.moveGlobal(t, addr, global)
			if shared != 0 {
				w.moveLDS(t, addr.lo, uint32(in.Imm), shared)
			}
			if private != 0 {
				scratch := w.scratchRecords(reg, uint32(in.Imm))
				scratch.move(w, t, 0, private)
			}
		},
		atomics: func(w *wave) func(int, update) uint64 {
			addr, scratch := locate(w), w.scratchRecords(reg, uint32(in.Imm))
			return func(lane int, u update) uint64 {
				switch uint64(addr.hi[lane]) << 32 {
				case sharedBase:
					return w.updateLDS(uint32(addr.of(lane)), u)
				case privateBase:
					if u.size() > 4 {
						panic(w.unimplemented("a 64-bit atomic on private memory, which hardware lacks too"))
					}
					return w.updateGlobal(scratch.address(w, lane, 0), u)
				}
				w.checkFlatOffset(in.Imm)
				return w.updateGlobal(addr.of(lane), u)
			}
		},
	}
}

func (w *wave) lanesInAperture(addr addresses, base uint64) uint64 {
	return distancesUpTo(&w.temps.offsets, addr.lo, addr.hi, base, math.MaxUint32, w.lanes)
}

func (c *core) scratchAddressing(in *asm.Inst) addressing {
	reg, base := c.optionalReg(in.Args[asm.Addr]), c.scalarSource(in, in.Args[asm.Base], b32)
	return addressing{move: func(w *wave, t transfer) {
		scratch := w.scratchRecords(reg, uint32(base.read(w))+uint32(in.Imm))
		scratch.move(w, t, 0, w.exec())
	}}
}
