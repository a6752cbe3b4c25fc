package isa

import (
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A vectorOp is the meaning of a vector instruction, apart from where its
// operands come from and the modifiers on them.
type vectorOp struct {
	dst    dataType
	src    [3]dataType
	kernel kernel
	// fast, in Go, and host, in assembly, may replace kernel unless an integer
	// result is clamped or MODE asks for unusual rounding.
	fast, host kernel

	readsMask, writesMask bool // alu.mask, before and after
	updates               bool // the last source is the destination
	denormals             denormalRule
	mixed                 bool // op_sel_hi makes any of its singles a half
	ownModifiers          bool // the kernel gives the modifier bits a meaning of its own
}

type denormalRule uint8

const (
	flushByMode  denormalRule = iota
	flushAlways               // inputs and result
	flushNoInput              // the result follows the mode
)

// vectorOps holds each operation under one name; see vectorSpellings.
var vectorOps = map[string]*vectorOp{}

// vectorSpellings turns other names for an operation into the one in vectorOps.
var vectorSpellings = strings.NewReplacer(
	"v_dual_", "v_", "v_s_", "v_", "v_cmpx_", "v_cmp_", "_nc_", "_", "mad_co_", "mad_",
	"addc_co", "add_co_ci", "subb_co", "sub_co_ci", "subbrev_co", "subrev_co_ci",
	"exp_legacy", "exp", "log_legacy", "log", "legacy_f32", "dx9_zero_f32", "_iflag", "",
	"legacy_f16", "f16", "legacy_u16", "u16", "legacy_i16", "i16",
	"pkrtz", "pk_rtz", "pknorm", "pk_norm", "_rpi_", "_nearest_", "_flr_", "_floor_",
	"ffbh_u32", "clz_i32_u32", "ffbl_b32", "ctz_i32_b32", "ffbh_i32", "cls_i32",
	"accvgpr_read", "mov", "accvgpr_write", "mov", "accvgpr_mov", "mov",
)

// These forms of a three-source operation take its last source from the
// destination, or one of its sources from a literal.
var (
	accumulatingForms = strings.NewReplacer("fmac_", "fma_", "v_mac_", "v_mad_", "dot2acc", "dot2", "dot2c", "dot2", "dot4c", "dot4", "dot8c", "dot8")
	literalForms      = strings.NewReplacer("fmaak", "fma", "fmamk", "fma", "madak", "mad", "madmk", "mad")
)

// A pair is the registers of a vector operand; hi only if it has 64 bits.
type pair struct{ lo, hi *vec }

// temporaries holds operands on their way into and out of a kernel.
type temporaries struct {
	src     [3][2]vec
	dst     [2]vec
	spare   vec
	data    [4]vec // on its way between memory and LDS
	addr    [2]vec // low and high halves
	offsets vec    // in a window or in LDS
}

// A vectorInst is a compiled vector instruction.
type vectorInst struct {
	*asm.Inst
	op      *vectorOp
	sources []vectorSource
	dpp     *dppPattern

	quick     kernel // the best of op's kernels,
	slowModes uint32 // unless MODE has any of these bits

	dst      int      // in wave.v; -1 for none
	part     partRule // of dst that is written
	adjusted bool     // the result needs clamping or scaling

	maskIn   scalarSource
	maskOut  int // scalar register
	setsExec bool
}

// A partRule says how a result narrower than its register is written.
type partRule struct {
	shift, bits uint8 // bits is 0 for a whole register
	rest        uint8 // what happens to the other bits
}

// As in an SDWA instruction's dst_unused.
const (
	restZero = iota
	restSign
	restKeep
)

func (c *core) compileVector(in *asm.Inst) step {
	if in.Second != nil {
		return c.compileDual(in)
	}
	if run := c.compileCrossLane(in); run != nil {
		return run
	}
	if strings.HasPrefix(in.Name, "v_cvt_scalef32_") {
		return c.compileScaledConversion(in)
	}
	name := vectorSpellings.Replace(in.Name)
	if run := c.compilePacked(in, name); run != nil {
		return run
	}
	v := c.newVectorInst(in, name)
	if strings.HasPrefix(in.Name, "v_s_") {
		return v.onScalars(c)
	}
	return v.step(c)
}

// lookUp finds an operation, and the operands that are its sources.
func (c *core) lookUp(in *asm.Inst, name string) (op *vectorOp, args [3]asm.Operand, opSel uint8) {
	args, opSel = [3]asm.Operand{in.Args[asm.Src0], in.Args[asm.Src1], in.Args[asm.Src2]}, in.OpSel
	if op = vectorOps[name]; op != nil {
		if op.updates {
			args[2] = in.Args[asm.Dst]
		}
		return op, args, opSel
	}
	if op = vectorOps[accumulatingForms.Replace(name)]; op != nil {
		args[2] = in.Args[asm.Dst]
		return op, args, opSel&^4 | opSel>>1&4
	}
	if op = vectorOps[literalForms.Replace(name)]; op == nil {
		panic(c.unimplemented(""))
	}
	if args[2] = in.Args[asm.Constant]; strings.Contains(name, "mk_") {
		args[1], args[2], opSel = args[2], args[1], opSel&^2|opSel&2<<1
	}
	return op, args, opSel
}

func (c *core) newVectorInst(in *asm.Inst, name string) *vectorInst {
	op, args, opSel := c.lookUp(in, name)
	v := &vectorInst{Inst: in, op: op, dst: -1, maskOut: sink, setsExec: strings.HasPrefix(in.Name, "v_cmpx_")}
	v.chooseKernel()
	if in.DPP != nil {
		v.dpp = c.newDPPPattern(in.DPP)
	}
	for i, t := range op.src {
		if t == none {
			break
		}
		s := c.vectorSource(in, args[i], t)
		if t.bits == 16 && opSel>>i&1 != 0 {
			s.selectPart(16, 16, false)
		}
		if in.SDWA != nil && i < 2 {
			shift, bits := sdwaPart(in.SDWA.Src[i])
			s.selectPart(shift, bits, in.SDWA.Sext>>i&1 != 0)
		}
		if !op.ownModifiers {
			s.setSigns(in, i)
		}
		v.sources = append(v.sources, s)
	}
	if op.readsMask {
		v.maskIn = scalarSource{kind: fromPair, reg: asm.VCC}
		if m := in.Args[asm.Src2]; op.src[2] == none && m.File != asm.None {
			v.maskIn = c.scalarSource(in, m, typeOfWidth(m))
		}
	}
	if op.dst == none { // a comparison: the long encoding has its mask in Dst
		v.maskOut = min(c.scalarDest(in.Args[asm.Mask]).reg, c.scalarDest(in.Args[asm.Dst]).reg)
		return v
	}
	v.dst, v.maskOut = c.vreg(in.Args[asm.Dst]), c.scalarDest(in.Args[asm.Mask]).reg
	v.adjusted = op.dst.isFloat() && (in.Clamp || in.Omod != 0)
	switch {
	case in.SDWA != nil:
		shift, bits := sdwaPart(in.SDWA.Dst)
		if v.part = (partRule{shift, bits, in.SDWA.Unused}); bits == 32 {
			v.part = partRule{bits: op.dst.bits % 32}
		}
	case op.dst.bits == 16 && c.clearsHighHalf(in):
		v.part = partRule{bits: 16}
	case op.dst.bits == 16:
		v.part = partRule{opSel >> 3 * 16, 16, restKeep}
	}
	return v
}

func (v *vectorInst) chooseKernel() {
	op := v.op
	if op.usesFloats() {
		v.slowModes = anyRounding | modeHalfSaturates
	}
	v.quick = op.quickest()
	if v.Clamp && !op.dst.isFloat() {
		v.quick = op.kernel
	}
}

func (op *vectorOp) quickest() kernel {
	switch {
	case op.host != nil:
		return op.host
	case op.fast != nil:
		return op.fast
	}
	return op.kernel
}

func (op *vectorOp) usesFloats() bool {
	return op.dst.float.Exp != 0 || op.src[0].float.Exp != 0
}

// clearsHighHalf reports whether a 16-bit result zeroes the rest of its
// register, as it does in the instructions that GFX9 inherited from GCN3.
func (c *core) clearsHighHalf(in *asm.Inst) bool {
	const firstLongOnly = 0x1c0 // below it, VOP3 repeats the short encodings
	if c.set.Family == asm.GFX10 {
		return in.Name == "v_sat_pk_u8_i16" // whose result is defined as 32 bits there
	}
	short := in.Encoding != asm.VOP3P && (in.Encoding != asm.VOP3 || in.Opcode < firstLongOnly)
	multiplyAdd := strings.HasPrefix(in.Name, "v_mac") || strings.HasPrefix(in.Name, "v_mad")
	return c.set.Family == asm.GFX9 && (short && !multiplyAdd || strings.Contains(in.Name, "_legacy_"))
}

func sdwaPart(selector uint8) (shift, bits uint8) {
	switch {
	case selector < 4:
		return 8 * selector, 8
	case selector < 6:
		return 16 * (selector - 4), 16
	}
	return 0, 32
}

// step returns the quickest way to run the instruction.
func (v *vectorInst) step(c *core) step {
	modified := slices.ContainsFunc(v.sources, func(s vectorSource) bool { return s.modified })
	if modified || v.dpp != nil || v.adjusted || v.part.bits != 0 || v.op.denormals == flushAlways {
		return v.run
	}
	modes, usual := v.slowModes, uint32(0)
	if v.op.usesFloats() {
		modes, usual = modes|keepDenormals, keepDenormals
	}
	if c.set.Family == asm.GFX9 {
		modes |= modeIndexing
	}
	return func(w *wave) {
		if w.hwreg[regMode]&modes == usual && w.exec() == w.allLanes {
			v.runPlain(w)
		} else {
			v.run(w)
		}
	}
}

// runPlain is run for a whole wave, when nothing is done to sources or result.
func (v *vectorInst) runPlain(w *wave) {
	x := &w.alu
	x.inst, x.mode, x.exec, x.n = v, w.hwreg[regMode], w.allLanes, w.lanes
	for i := range v.sources {
		if s := &v.sources[i]; s.reg >= 0 && s.typ.bits != 64 {
			x.src[i].lo = &w.v[s.reg]
		} else {
			x.src[i] = s.fetch(w, &w.temps.src[i], x.n)
		}
	}
	if v.op.readsMask {
		x.mask = v.maskIn.read(w)
	}
	if v.dst >= 0 {
		x.d = w.registers(v.dst, v.op.dst)
	}
	v.quick(x)
	if v.op.writesMask {
		v.writeMask(w, x.mask&x.exec)
	}
}

func (v *vectorInst) run(w *wave) {
	if w.hwreg[regMode]&modeIndexing != 0 && w.set.Family == asm.GFX9 {
		v = v.indexed(w)
	}
	x := &w.alu
	exec := v.prepare(w, w.exec())
	// If all that the kernel computes is wanted, it can be computed in place.
	inPlace := exec == 1<<x.n-1 && v.part.bits == 0 && v.dst >= 0
	if inPlace {
		x.d = w.registers(v.dst, v.op.dst)
	} else {
		x.d = pair{&w.temps.dst[0], &w.temps.dst[1]}
	}
	v.compute(x)
	if !inPlace && v.dst >= 0 {
		v.part.write(&w.v[v.dst], x.d.lo, exec)
		if v.op.dst.bits == 64 {
			merge(&w.v[v.dst+1], x.d.hi, exec)
		}
	}
	if v.op.writesMask {
		v.writeMask(w, x.mask&exec)
	}
}

func (v *vectorInst) writeMask(w *wave, mask uint64) {
	w.setMask(v.maskOut, mask)
	if v.setsExec {
		w.setMask(asm.Exec, mask)
	}
}

// prepare loads the alu with the sources, and returns the lanes to compute.
func (v *vectorInst) prepare(w *wave, exec uint64) uint64 {
	x := &w.alu
	x.inst, x.mode, x.n = v, w.hwreg[regMode], lanesUpTo(exec)
	mayFlush := x.mode&keepDenormals != keepDenormals || v.op.denormals == flushAlways
	for i := range v.sources {
		s, tmp := &v.sources[i], &w.temps.src[i]
		p := s.fetch(w, tmp, x.n)
		if i == 0 && v.dpp != nil {
			p, exec = v.dpp.permute(w, s, tmp, exec)
		}
		if s.modified {
			p = s.modify(p, tmp, x.n)
		}
		if mayFlush && v.op.denormals != flushNoInput && x.flushes(s.typ, keepInputs) {
			p = flush(s.typ, p, pair{&tmp[0], &tmp[1]}, x.n)
		}
		x.src[i] = p
	}
	if v.op.readsMask {
		x.mask = v.maskIn.read(w)
	}
	x.exec = exec // DPP may have disabled lanes
	return exec
}

// compute runs the kernel and the output modifiers.
func (v *vectorInst) compute(x *alu) {
	op := v.op
	if x.mode&v.slowModes == 0 {
		v.quick(x)
	} else {
		op.kernel(x)
	}
	if v.adjusted {
		v.adjust(x)
	}
	if (x.mode&keepDenormals != keepDenormals || op.denormals == flushAlways) && x.flushes(op.dst, keepResults) {
		flush(op.dst, x.d, x.d, x.n)
	}
}

func (v *vectorInst) adjust(x *alu) {
	t := v.op.dst
	for i := range lanesOf(x.exec) {
		r := t.float.Value(x.d.get(t, i)) * [...]float64{1, 2, 4, 0.5}[v.Omod]
		if v.Clamp && (r == r || x.mode&modeClampNaN != 0 || x.set.LikeRDNA4) {
			if r = min(r, 1); !(r > 0) {
				r = 0
			}
		}
		x.d.set(t, i, x.round(t.float, r))
	}
}

func flush(t dataType, from, to pair, n int) pair {
	if t.bits < 64 {
		keepIfAny(to.lo, from.lo, uint32(t.float.Inf()), uint32(t.float.Sign()), n)
		return to
	}
	for i := range n {
		to.set(t, i, t.float.Flush(from.get(t, i)))
	}
	return to
}

func (p partRule) write(dst, src *vec, exec uint64) {
	part := (uint32(1)<<p.bits - 1) << p.shift
	switch {
	case p.bits == 0:
		merge(dst, src, exec)
	case p.rest == restKeep:
		deposit(dst, src, exec, uint32(p.shift), part, ^part)
	case p.rest == restSign:
		unused := 32 - p.bits
		for i := range lanesOf(exec) {
			dst[i] = uint32(int32(src[i]<<unused)>>unused) << p.shift
		}
	default:
		deposit(dst, src, exec, uint32(p.shift), part, 0)
	}
}

// indexed returns the instruction with the registers that m0 selects.
func (v *vectorInst) indexed(w *wave) *vectorInst {
	index, enabled := int(field(w.s[asm.M0], 0, 8)), field(w.s[asm.M0], 12, 4)
	moved := *v
	moved.sources = append([]vectorSource(nil), v.sources...)
	for i := range moved.sources {
		if s := &moved.sources[i]; enabled>>i&1 != 0 && s.reg >= 0 {
			if s.reg += index; s.reg+int(s.typ.bits/64) >= len(w.v) { // out of range: v0
				s.reg = 0
			}
		}
	}
	if enabled&8 != 0 && v.dst >= 0 {
		if moved.dst += index; moved.dst+int(v.op.dst.bits/64) >= len(w.v) { // out of range: dropped
			moved.dst = -1
		}
	}
	return &moved
}

// compileDual compiles a pair that reads all its sources before either half writes.
func (c *core) compileDual(in *asm.Inst) step {
	first := c.newVectorInst(in, vectorSpellings.Replace(in.Name))
	second := c.newVectorInst(in.Second, vectorSpellings.Replace(in.Second.Name))
	runFirst, runSecond := first.step(c), second.step(c)
	inOrder := func(a, b step) step {
		return func(w *wave) {
			a(w)
			b(w)
		}
	}
	switch {
	case !second.reads(first.dst):
		return inOrder(runFirst, runSecond)
	case !first.reads(second.dst):
		return inOrder(runSecond, runFirst)
	}
	return func(w *wave) {
		reg, other := &w.v[first.dst], &w.temps.spare
		*other = *reg
		runFirst(w)
		*reg, *other = *other, *reg
		runSecond(w)
		*reg = *other
	}
}

func (v *vectorInst) reads(reg int) bool {
	return slices.ContainsFunc(v.sources, func(s vectorSource) bool { return s.reg == reg })
}

// compileScalarFloat runs a scalar floating-point instruction as the vector
// instruction of the same name, on one lane.
func (c *core) compileScalarFloat(in *asm.Inst) step {
	if !strings.Contains(in.Name, "_f16") && !strings.Contains(in.Name, "_f32") {
		panic(c.unimplemented(""))
	}
	name := "v" + in.Name[1:]
	if name == "v_cvt_hi_f32_f16" {
		name, in.OpSel = "v_cvt_f32_f16", 1
	}
	return c.newVectorInst(in, name).onScalars(c)
}

// onScalars runs the instruction on one lane, whatever EXEC holds, for a
// result in a scalar register or in SCC.
func (v *vectorInst) onScalars(c *core) step {
	dst := c.scalarDest(v.Args[asm.Dst])
	return func(w *wave) {
		x := &w.alu
		v.prepare(w, 1)
		x.d = pair{&w.temps.dst[0], &w.temps.dst[1]}
		if v.compute(x); v.op.writesMask {
			w.scc = x.mask&1 != 0
		} else {
			dst.write(w, x.d.get(v.op.dst, 0))
		}
	}
}
