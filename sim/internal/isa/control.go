package isa

import (
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

var branchConditions = map[string]func(w *wave) bool{
	"s_branch":         func(*wave) bool { return true },
	"s_cbranch_scc0":   func(w *wave) bool { return !w.scc },
	"s_cbranch_scc1":   func(w *wave) bool { return w.scc },
	"s_cbranch_vccz":   func(w *wave) bool { return w.mask(asm.VCC) == 0 },
	"s_cbranch_vccnz":  func(w *wave) bool { return w.mask(asm.VCC) != 0 },
	"s_cbranch_execz":  func(w *wave) bool { return w.exec() == 0 },
	"s_cbranch_execnz": func(w *wave) bool { return w.exec() != 0 },
}

// compileControl handles the scalar instructions that steer a wave or reach
// its hardware registers, and returns nil for the rest.
func (c *core) compileControl(in *asm.Inst, next uint64) (run step, last bool) {
	target := next + uint64(4*int64(in.Imm))
	if taken := branchConditions[in.Name]; taken != nil {
		return func(w *wave) {
			if taken(w) {
				w.pc = target
			}
		}, true
	}
	if strings.HasPrefix(in.Name, "s_wait") {
		return (*wave).fence, false // loads are already complete
	}
	dst, src := c.scalarDest(in.Args[asm.Dst]), c.scalarSource(in, in.Args[asm.Src0], typeOfWidth(in.Args[asm.Src0]))
	switch in.Name {
	case "s_endpgm", "s_endpgm_saved":
		return func(w *wave) {
			w.state = stateEnded
			w.group.leave(w)
		}, true
	case "s_getpc_b64":
		return func(w *wave) { dst.write(w, next) }, false
	case "s_setpc_b64", "s_swappc_b64":
		return func(w *wave) {
			w.pc = src.read(w) &^ 3
			dst.write(w, next)
		}, true
	case "s_call_b64":
		return func(w *wave) {
			w.pc = target
			dst.write(w, next)
		}, true
	case "s_sleep", "s_sleep_var":
		return func(w *wave) { w.state = stateSleeping }, true
	case "s_trap":
		e := exception(in.Imm & 0xff)
		if c.set.Family == asm.GFX12 {
			e &= 0xf
		}
		return func(w *wave) {
			if !w.trap.inHandler {
				panic(e)
			}
		}, true
	case "s_code_end":
		panic(illegalInstruction)
	case "s_rfe_b64":
		return func(w *wave) { w.returnFromTrap(src.read(w)) }, true
	case "s_sethalt":
		return func(w *wave) { w.setHalt(in.Imm) }, true
	case "s_sendmsg", "s_sendmsg_rtn_b32", "s_sendmsg_rtn_b64":
		return c.compileMessage(in), false
	case "s_sendmsghalt":
		send := c.compileMessage(in)
		return func(w *wave) {
			send(w)
			w.setHalt(1)
		}, true
	case "s_barrier", "s_barrier_signal", "s_barrier_signal_isfirst", "s_barrier_wait":
		return c.compileBarrier(in), true
	}
	return c.compileMode(in, dst, src), false
}

// setHalt is s_sethalt. In the trap handler the ordinary halt bit takes effect
// only on return; the fatal one, at once.
func (w *wave) setHalt(operand int32) {
	const on, fatal = 1, 4
	if operand&on != 0 && (!w.trap.inHandler || operand&fatal != 0 && w.set.Family != asm.GFX9) {
		w.halt("s_sethalt")
	}
	t := w.trapLayout()
	w.hwreg[t.state] = w.hwreg[t.state]&^(1<<t.halt) | uint32(operand&on)<<t.halt
}

func (c *core) compileBarrier(in *asm.Inst) step {
	const workgroup = -1
	id, _ := in.Args[asm.Src0].Int()
	if in.Name == "s_barrier_wait" {
		id = int64(in.Imm)
	}
	if in.Name != "s_barrier" && id != workgroup {
		panic(c.unimplemented("a barrier other than the workgroup's"))
	}
	switch in.Name {
	case "s_barrier_signal":
		return func(w *wave) { w.group.signal(w) }
	case "s_barrier_signal_isfirst":
		return func(w *wave) { w.scc = w.group.signal(w) }
	case "s_barrier_wait":
		return func(w *wave) {
			if len(w.group.waves) > 1 { // a lone wave is in no workgroup, and never waits
				w.state = stateWaiting
			}
		}
	}
	return func(w *wave) {
		w.group.signal(w)
		w.state = stateWaiting
	}
}

// compileMode handles access to MODE and the other hardware registers.
func (c *core) compileMode(in *asm.Inst, dst scalarDest, src scalarSource) step {
	imm := uint32(in.Imm)
	id, pos, size := int(field(imm, 0, 6)), int(field(imm, 6, 5)), int(field(imm, 11, 5))+1
	set := func(id, pos, size int, value scalarSource) step {
		mask := uint32(1<<size-1) << pos
		return func(w *wave) {
			w.setHardwareRegister(id, w.getHardwareRegister(id)&^mask|uint32(value.read(w))<<pos&mask)
		}
	}
	switch in.Name {
	case "s_getreg_b32":
		return func(w *wave) { dst.write(w, uint64(field(w.getHardwareRegister(id), pos, size))) }
	case "s_setreg_b32":
		return set(id, pos, size, c.scalarSource(in, in.Args[asm.Dst], b32))
	case "s_setreg_imm32_b32":
		return set(id, pos, size, constant(uint64(in.Literal)))
	case "s_round_mode":
		return set(regMode, modeRound, 4, constant(uint64(imm)))
	case "s_denorm_mode":
		return set(regMode, modeDenorm, 4, constant(uint64(imm)))

	// While indexing is on, m0 has the index in its low byte, and in bits 12
	// to 15 the operands that it applies to.
	case "s_set_gpr_idx_on":
		return func(w *wave) {
			w.s[asm.M0] = w.s[asm.M0]&^0xf0ff | uint32(src.read(w)&0xff) | imm&15<<12
			w.hwreg[regMode] |= modeIndexing
		}
	case "s_set_gpr_idx_idx":
		return func(w *wave) { w.s[asm.M0] = w.s[asm.M0]&^0xff | uint32(src.read(w)&0xff) }
	case "s_set_gpr_idx_mode":
		return func(w *wave) { w.s[asm.M0] = w.s[asm.M0]&^0xf000 | imm&15<<12 }
	case "s_set_gpr_idx_off":
		return func(w *wave) { w.hwreg[regMode] &^= modeIndexing }
	}
	return nil
}
