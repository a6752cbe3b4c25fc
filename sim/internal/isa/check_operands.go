package isa

import (
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A usage says what an instruction does with registers.
type usage struct {
	sources, results []register
	all              []register // both, each once
	streams          streamSet  // that count it

	parts     []computation // one, or the two of a dual instruction
	memory    *memoryUsage  // if it accesses memory
	steers    bool          // it branches, or reaches the wave's hardware state
	testsVCC  bool          // it branches on whether VCC is zero
	indexable bool          // GFX9's indexing mode applies to it
	relative  *relativeMove // if m0 always indexes it
}

// A computation is an instruction that changes only registers, or half of one.
type computation struct {
	operands [3][]register // by source
	implicit []register    // other sources
	dst      []register
	masks    []register // other results

	lanewise bool  // each active lane's result replaces dst, and comes from that lane alone
	strict   bool  // and it depends on every source, whatever the others hold
	spread   smear // how far a doubt about one bit of dst reaches
}

// A memoryUsage tells the operands of a memory instruction apart.
type memoryUsage struct {
	accessForm
	address, data []register
	scalar        bool
	opaque        bool // it rearranges its data in ways that taints do not follow
}

// A relativeMove holds the result of relativeOffsets.
type relativeMove struct{ from, to func(m0 uint32) int }

// registersOf lists the registers of an operand: none for a constant.
func (c *core) registersOf(a asm.Operand) (regs []register) {
	first, count := register(a.Reg), register(a.Width)
	switch {
	case a.File == asm.Vector || a.File == asm.Accum:
		first = firstVector + register(c.vreg(a))
	case a.File == asm.Scalar && a.Reg == asm.SCC:
		return []register{sccRegister}
	case a.File == asm.Scalar && a.Reg == asm.VCCZ:
		return c.maskRegisters(asm.VCC)
	case a.File == asm.None, a.Reg == asm.Null, a.Reg >= sink:
		return nil
	}
	for n := range count {
		if first >= firstVector || first+n < sink {
			regs = append(regs, first+n)
		}
	}
	return regs
}

func (c *core) maskRegisters(first register) []register {
	return []register{first, first + 1}[:c.lanes/32]
}

func (c *core) registersIn(in *asm.Inst, roles ...asm.Role) (regs []register) {
	for _, role := range roles {
		regs = append(regs, c.registersOf(in.Args[role])...)
	}
	return regs
}

// usageOf describes an instruction that has compiled.
func (c *core) usageOf(in *asm.Inst) *usage {
	u := &usage{streams: c.streamsOf(in)}
	switch in.Encoding {
	case asm.SOP1, asm.SOP2, asm.SOPC, asm.SOPK, asm.SOPP:
		c.describeScalar(u, in)
	case asm.VOP1, asm.VOP2, asm.VOPC, asm.VOP3, asm.VOP3P, asm.VOPD:
		u.indexable = true
		for half := in; half != nil; half = half.Second {
			u.parts = append(u.parts, c.vectorComputation(half))
		}
	default:
		c.describeMemory(u, in)
	}
	if strings.Contains(in.Name, "_movrel") || in.Name == "v_swaprel_b32" {
		from, to := relativeOffsets(in.Name)
		u.relative = &relativeMove{from, to}
	}
	u.gather()
	return u
}

// gather completes the lists of registers.
func (u *usage) gather() {
	for _, p := range u.parts {
		u.sources = slices.Concat(u.sources, p.operands[0], p.operands[1], p.operands[2], p.implicit)
		u.results = slices.Concat(u.results, p.dst, p.masks)
	}
	u.all = slices.Concat(u.sources, u.results)
	slices.Sort(u.all)
	u.all = slices.Compact(u.all)
}

func (c *core) describeScalar(u *usage, in *asm.Inst) {
	dst := c.registersIn(in, asm.Dst)
	control, _ := c.compileControl(in, 0)
	if control == nil {
		// SCC counts as a result of them all. One that leaves it alone, or reads
		// its destination, shows that when it is probed.
		p := computation{dst: dst, masks: []register{sccRegister}, spread: smearOf(in, nil)}
		p.operands[0], p.operands[1] = c.registersIn(in, asm.Src0), c.registersIn(in, asm.Src1)
		if strings.HasPrefix(in.Name, "s_cmpk_") {
			p.operands[0], p.dst = dst, nil
		}
		if strings.Contains(in.Name, "exec_") {
			p.masks = append(p.masks, asm.Exec, asm.Exec+1)
		}
		p.strict = strings.HasPrefix(in.Name, "s_cmp")
		u.parts = []computation{p}
		return
	}
	u.steers, u.sources, u.results = true, c.registersIn(in, asm.Src0), dst
	switch {
	case strings.HasPrefix(in.Name, "s_cbranch_scc"):
		u.sources = []register{sccRegister}
	case strings.HasPrefix(in.Name, "s_cbranch_vcc"):
		u.sources, u.testsVCC = c.maskRegisters(asm.VCC), true
	case in.Name == "s_setreg_b32":
		u.sources, u.results = dst, nil
	case in.Name == "s_barrier_signal_isfirst":
		u.results = []register{sccRegister}
	}
}

func (c *core) vectorComputation(in *asm.Inst) computation {
	p := computation{dst: c.registersIn(in, asm.Dst), masks: c.registersIn(in, asm.Mask)}
	for i := range p.operands {
		p.operands[i] = c.registersIn(in, asm.Src0+asm.Role(i))
	}
	if strings.HasPrefix(in.Name, "v_cmpx_") {
		p.masks = append(p.masks, c.maskRegisters(asm.Exec)...)
	}
	if strings.Contains(in.Name, "swap") {
		p.masks = p.operands[0]
	}
	name := vectorSpellings.Replace(in.Name)
	op := vectorOps[literalForms.Replace(name)]
	if op == nil && vectorOps[accumulatingForms.Replace(name)] != nil {
		op, p.operands[2] = vectorOps[accumulatingForms.Replace(name)], p.dst
	}
	p.spread = smearOf(in, op)
	if op == nil {
		return p
	}
	if op.readsMask && (op.src[2] != none || in.Args[asm.Src2].File == asm.None) {
		p.implicit = c.maskRegisters(asm.VCC)
	}
	if op.dst == none { // a comparison, whose long encoding has its mask in Dst
		p.dst, p.masks = nil, append(p.masks, p.dst...)
	}
	whole := op.dst.bits != 16 && !op.updates && in.SDWA == nil
	p.lanewise = whole && in.DPP == nil && !strings.HasPrefix(in.Name, "v_s_")
	discards := op.readsMask || strings.Contains(name, "dx9_zero") || isPacking(name)
	p.strict = p.lanewise && !discards && (op.dst == none || op.usesFloats() && !op.writesMask)
	return p
}

// isPacking reports whether an instruction's result has several numbers in a register.
func isPacking(name string) bool {
	return strings.Contains(name, "_pk") || strings.Contains(name, "_pack_")
}

func (c *core) describeMemory(u *usage, in *asm.Inst) {
	address := c.registersIn(in, asm.Addr, asm.Base, asm.Offset)
	data, dst := c.registersIn(in, asm.Data, asm.Data1), c.registersIn(in, asm.Dst)
	switch {
	case strings.Contains(in.Name, "permute") || in.Name == "ds_swizzle_b32":
		u.parts = []computation{{operands: [3][]register{address, data}, dst: dst}}
		return
	case scalarQueries[in.Name] != nil:
		u.steers, u.results = true, data
		return
	case gwsOps[in.Name] != nil:
		u.steers = true
		return
	}
	f, ok := parseAccess(in.Name)
	m := &memoryUsage{accessForm: f, address: address, data: data, scalar: in.Encoding == asm.SMEM, opaque: !ok}
	loads := strings.Contains(in.Name, "_load") || strings.Contains(in.Name, "_read")
	switch m.toLDS = f.toLDS || in.ToLDS; {
	case m.toLDS:
		m.data, dst = nil, nil
	case loads && dst == nil: // a buffer or scalar load has its destination in Data
		m.data, dst = nil, data
	case in.Returns && dst == nil:
		dst = data[:min(len(data), f.size/4)]
	}
	if m.toLDS || f.byLane && in.Encoding == asm.DS {
		m.address = append(m.address, asm.M0)
	}
	u.memory, u.sources, u.results = m, slices.Concat(m.address, m.data), dst
}

// relativeTo returns the usage of a movrel or swaprel instruction with the wave's m0.
func (u *usage) relativeTo(w *wave) *usage {
	m0 := w.s[asm.M0]
	return u.shifted(w, [3]int{u.relative.from(m0)}, u.relative.to(m0))
}

// indexedBy returns the usage in GFX9's indexing mode.
func (u *usage) indexedBy(w *wave) *usage {
	index, enabled := int(field(w.s[asm.M0], 0, 8)), field(w.s[asm.M0], 12, 4)
	offset := func(operand int) int { return index * int(enabled>>operand&1) }
	return u.shifted(w, [3]int{offset(0), offset(1), offset(2)}, offset(3))
}

func (u *usage) shifted(w *wave, sources [3]int, dst int) *usage {
	w.checkIndex()
	p := u.parts[0]
	shift := func(regs []register, by int) (moved []register) {
		for _, r := range regs {
			switch to := int(r) + by; {
			case u.indexable && !r.isVector():
				moved = append(moved, r)
			case r.isVector() && to < int(firstVector)+len(w.v), to < sink:
				moved = append(moved, register(to))
			}
		}
		return moved
	}
	if len(p.masks) > 0 && p.masks[0].isVector() { // a swap
		p.masks = shift(p.masks, sources[0])
	}
	for i, by := range sources {
		p.operands[i] = shift(p.operands[i], by)
	}
	p.dst = shift(p.dst, dst)
	moved := &usage{parts: []computation{p}}
	moved.gather()
	return moved
}
