package isa

import (
	"math/bits"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// dppLane returns the lane that a DPP pattern makes a lane read, or -1 for
// none. A row has 16 lanes.
func dppLane(d *asm.DPP, set *asm.Set, lane int) int {
	control, row, column := int(d.Control), lane&^15, lane&15
	n := control & 15
	within := func(at, size int) int {
		if at < 0 || at >= size {
			return -1
		}
		return lane&^(size-1) | at
	}
	switch {
	case d.Eight:
		return lane&^7 | control>>(3*(lane&7))&7
	case control < 0x100: // quad_perm
		return lane&^3 | control>>(2*(lane&3))&3
	}
	gfx9 := set.Family == asm.GFX9
	switch pattern := control &^ 15; {
	case pattern == 0x100: // row_shl
		return within(column+n, 16)
	case pattern == 0x110: // row_shr
		return within(column-n, 16)
	case pattern == 0x120: // row_ror
		return row | (column-n)&15
	case pattern == 0x150 && (!gfx9 || set.Accum == asm.UnifiedAccum): // row_share, or row_newbcast from gfx90a on
		return row | n
	case pattern == 0x160 && !gfx9: // row_xmask
		return lane ^ n
	case control == 0x140: // row_mirror
		return lane ^ 15
	case control == 0x141: // row_half_mirror
		return lane ^ 7
	case control == 0x130 && gfx9: // wave_shl
		return within(lane+1, 64)
	case control == 0x134 && gfx9: // wave_rol
		return (lane + 1) & 63
	case control == 0x138 && gfx9: // wave_shr
		return lane - 1
	case control == 0x13c && gfx9: // wave_ror
		return (lane - 1) & 63
	case control == 0x142 && gfx9: // row_bcast:15
		return row - 1
	case control == 0x143 && gfx9: // row_bcast:31
		return lane&32 - 1
	}
	panic(illegalInstruction)
}

// A dppPattern is a DPP extension, worked out for each lane.
type dppPattern struct {
	*asm.DPP
	from    [64]uint8
	present uint64 // the lanes that have one to read
	enabled uint64 // by the row and bank masks
}

func (c *core) newDPPPattern(d *asm.DPP) *dppPattern {
	p := &dppPattern{DPP: d}
	for i := range c.lanes {
		if from := dppLane(d, c.set, i); from >= 0 {
			p.from[i] = uint8(from)
			p.present |= 1 << i
		}
		p.enabled |= uint64(d.RowMask>>(i/16)&(d.BankMask>>(i/4%4))&1) << i
	}
	return p
}

// permute fetches a DPP source, and returns the lanes that are still written.
func (p *dppPattern) permute(w *wave, s *vectorSource, tmp *[2]vec, exec uint64) (pair, uint64) {
	valid := p.present
	if !p.FetchInactive && exec != w.allLanes {
		for i := range lanesOf(exec) {
			valid &^= ^exec >> p.from[i] & 1 << i
		}
	}
	for half := range 1 + int(s.typ.bits/64) {
		src, dst := &w.v[s.reg+half], &tmp[half]
		for i, from := range p.from[:w.lanes] {
			dst[i] = src[from%64]
		}
		merge(dst, &zeros, exec&^valid)
	}
	if !p.BoundCtrl {
		exec &= valid
	}
	return pair{&tmp[0], &tmp[1]}, exec & p.enabled
}

// compileCrossLane handles the vector instructions that are no function of
// one lane's sources, and returns nil for the rest.
func (c *core) compileCrossLane(in *asm.Inst) step {
	dst := c.vreg(in.Args[asm.Dst])
	source := func(role asm.Role) *vectorSource {
		s := c.vectorSource(in, in.Args[role], b32)
		return &s
	}
	switch in.Name {
	case "v_readfirstlane_b32":
		src, out := source(asm.Src0), c.scalarDest(in.Args[asm.Dst])
		return func(w *wave) { out.write(w, uint64(w.lanesIn(src, 0)[bits.TrailingZeros64(w.exec())%64])) }
	case "v_readlane_b32":
		src, lane, out := source(asm.Src0), source(asm.Src1).scalar, c.scalarDest(in.Args[asm.Dst])
		return func(w *wave) { out.write(w, uint64(w.lanesIn(src, 0)[int(lane.read(w))&(w.lanes-1)])) }
	case "v_writelane_b32":
		src, lane := source(asm.Src0).scalar, source(asm.Src1).scalar
		return func(w *wave) { w.v[dst][int(lane.read(w))&(w.lanes-1)] = uint32(src.read(w)) }
	case "v_permlane16_b32", "v_permlanex16_b32", "v_permlane16_var_b32", "v_permlanex16_var_b32":
		return c.compileRowPermute(in, source(asm.Src0), source(asm.Src1), source(asm.Src2))
	case "v_permlane64_b32":
		src := source(asm.Src0)
		return func(w *wave) {
			if w.lanes == 64 {
				w.gather(dst, w.lanesIn(src, 0), w.allLanes, func(lane int) int { return lane ^ 32 })
			}
		}
	case "v_permlane16_swap_b32", "v_permlane32_swap_b32":
		// The destination's odd rows (or upper half) change places with the source's even ones.
		src, distance := c.registerRun(in.Args[asm.Src0]).first, 16<<bit(in.Name == "v_permlane32_swap_b32")
		return func(w *wave) {
			a, b, exec := w.v[src], w.v[dst], w.exec()
			for i := range lanesOf(exec) {
				if i&distance != 0 {
					w.v[dst][i] = a[i-distance]
				} else {
					w.v[src][i] = b[i+distance]
				}
			}
		}
	case "v_swap_b32", "v_swap_b16", "v_swaprel_b32":
		return c.compileSwap(in)
	case "v_illegal":
		panic(illegalInstruction)
	case "v_mqsad_u32_u8":
		return c.compileQuadSum(in)
	}
	if strings.HasPrefix(in.Name, "v_movrel") {
		from, to := relativeOffsets(in.Name)
		move := c.newVectorInst(in, "v_mov_b32")
		src := move.sources[0].reg
		return func(w *wave) {
			if move.dst = dst + to(w.s[asm.M0]); move.dst >= len(w.v) { // out of range: dropped
				return
			}
			if src >= 0 {
				move.sources[0].reg = w.inRange(src + from(w.s[asm.M0]))
			}
			move.run(w)
		}
	}
	return nil
}

// inRange returns the register that a read of an indexed one reaches.
func (w *wave) inRange(reg int) int {
	if reg >= len(w.v) {
		return 0
	}
	return reg
}

// lanesIn returns all lanes of the nth source.
func (w *wave) lanesIn(s *vectorSource, n int) *vec { return s.fetch(w, &w.temps.src[n], w.lanes).lo }

// gather gives each active lane of dst the lane of src that from names, or
// zero if that one is not readable.
func (w *wave) gather(dst int, src *vec, readable uint64, from func(lane int) int) {
	out, exec := &w.temps.dst[0], w.exec()
	for i := range lanesOf(exec) {
		j := from(i)
		out[i] = src[j] & -uint32(readable>>j&1)
	}
	merge(&w.v[dst], out, exec)
}

func (c *core) compileRowPermute(in *asm.Inst, src, selectLo, selectHi *vectorSource) step {
	dst, otherRow := c.vreg(in.Args[asm.Dst]), 16*int(bit(strings.Contains(in.Name, "x16")))
	perLane := strings.Contains(in.Name, "_var_")
	fetchInactive, boundCtrl := in.OpSel&1 != 0, in.OpSel&2 != 0
	return func(w *wave) {
		a, lo, hi := w.lanesIn(src, 0), w.lanesIn(selectLo, 1), w.lanesIn(selectHi, 2)
		out, exec, written := &w.temps.dst[0], w.exec(), w.exec()
		for i := range lanesOf(exec) {
			column := int(join(lo[i], hi[i]) >> (i % 16 * 4) & 15)
			if perLane {
				column = int(lo[i] & 15)
			}
			switch from := i&^15 ^ otherRow | column; {
			case fetchInactive || exec>>from&1 != 0:
				out[i] = a[from]
			case boundCtrl:
				out[i] = 0
			default:
				written &^= 1 << i
			}
		}
		merge(&w.v[dst], out, written)
	}
}

func (c *core) compileSwap(in *asm.Inst) step {
	if in.Args[asm.Src0].File != asm.Vector {
		panic(illegalInstruction)
	}
	src, dst, bits := c.vreg(in.Args[asm.Src0]), c.vreg(in.Args[asm.Dst]), uint8(32)
	var srcPart, dstPart uint8
	if in.Name == "v_swap_b16" {
		bits, srcPart, dstPart = 16, in.OpSel&1, in.OpSel>>3
	}
	from, to := relativeOffsets(in.Name)
	return func(w *wave) {
		s, d := src, dst
		if in.Name == "v_swaprel_b32" {
			s, d = s+from(w.s[asm.M0]), d+to(w.s[asm.M0])
		}
		if max(s, d) >= len(w.v) {
			return
		}
		for i := range lanesOf(w.exec()) {
			a, b := uint64(w.v[s][i]>>(16*srcPart)), uint64(w.v[d][i]>>(16*dstPart))
			w.v[d][i] = uint32(insert(uint64(w.v[d][i]), a, bits, dstPart))
			w.v[s][i] = uint32(insert(uint64(w.v[s][i]), b, bits, srcPart))
		}
	}
}

// compileQuadSum compiles v_mqsad_u32_u8, the one operation with 128-bit operands.
func (c *core) compileQuadSum(in *asm.Inst) step {
	if in.Args[asm.Src2].File != asm.Vector {
		panic(c.unimplemented("a scalar accumulator"))
	}
	window, reference := c.vectorSource(in, in.Args[asm.Src0], b64), c.vectorSource(in, in.Args[asm.Src1], b32)
	sums, dst := c.vreg(in.Args[asm.Src2]), c.vreg(in.Args[asm.Dst])
	return func(w *wave) {
		a, b := window.fetch(w, &w.temps.src[0], w.lanes), w.lanesIn(&reference, 1)
		for i := range lanesOf(w.exec()) {
			var r [4]uint32
			for n := range r {
				r[n] = w.v[sums+n][i] + uint32(sumOfDifferences(int64(a.get(b64, i)>>(8*n)), int64(b[i]), 8, true))
			}
			for n, x := range r {
				w.v[dst+n][i] = x
			}
		}
	}
}

// compileLDSPermute handles the instructions that move data between lanes
// through the LDS hardware, without touching its memory.
func (c *core) compileLDSPermute(in *asm.Inst) step {
	dst, addr, data, offset := c.vreg(in.Args[asm.Dst]), c.vreg(in.Args[asm.Addr]), c.vreg(in.Args[asm.Data]), int(in.Imm)
	span := c.lanes
	if c.set.Family == asm.GFX10 || c.set.Family == asm.GFX11 {
		span = 32 // each half of a wave of 64 keeps to itself
	}
	addressed := func(w *wave, lane int) int { return lane&^(span-1) | (int(w.v[addr][lane])+offset)/4&(span-1) }
	switch in.Name {
	case "ds_swizzle_b32":
		return func(w *wave) {
			w.gather(dst, &w.v[addr], w.exec(), func(lane int) int { return swizzleLane(offset, lane) })
		}
	case "ds_permute_b32":
		return func(w *wave) {
			var out vec
			for i := range lanesOf(w.exec()) {
				out[addressed(w, i)] = w.v[data][i]
			}
			merge(&w.v[dst], &out, w.exec())
		}
	}
	inactive := c.allLanes * uint64(bit(in.Name == "ds_bpermute_fi_b32"))
	return func(w *wave) {
		w.gather(dst, &w.v[data], w.exec()|inactive, func(lane int) int { return addressed(w, lane) })
	}
}

// swizzleLane returns the lane that ds_swizzle_b32 makes a lane read.
func swizzleLane(pattern, lane int) int {
	half, i, mask := lane&32, lane&31, pattern&31
	switch {
	case pattern >= 0xe000: // FFT
		return half | int(bits.Reverse8(uint8(i)))>>3>>bits.OnesCount(uint(mask)) | i&mask
	case pattern >= 0xc000: // rotate the bits outside the mask
		distance := pattern >> 5 & 31
		if pattern&(1<<10) != 0 {
			distance = -distance
		}
		return half | i&mask | (i+distance)&31&^mask
	case pattern >= 0x8000: // any order within four lanes
		return lane&^3 | pattern>>(2*(lane&3))&3
	}
	return half | (i&mask | pattern>>5&31) ^ pattern>>10&31
}
