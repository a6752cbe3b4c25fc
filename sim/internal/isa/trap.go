package isa

import (
	"fmt"
	"time"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// An exception sends a wave to the trap handler. One below 256 is the
// operand of s_trap.
type exception int

const (
	illegalInstruction exception = 256 + iota
	apertureViolation            // also a misaligned atomic
)

func (e exception) String() string {
	switch e {
	case illegalInstruction:
		return "illegal instruction"
	case apertureViolation:
		return "aperture violation"
	}
	return fmt.Sprintf("s_trap %d", int(e))
}

// trapState remembers the last trap, to explain a halt.
type trapState struct {
	inHandler bool
	halt      HaltError // its Cause is empty until there is a trap
	missed    Location  // of the first abortTrap that no handler took, if its PC is not 0
}

// abortTrap is what LLVM makes of __builtin_trap, and so of a failed assert.
const abortTrap exception = 2

// blame returns the error of a wave that has failed. Newer compilers follow the
// trap with a report of their own, which needs no explaining.
func (t *trapState) blame(err error) error {
	if t.missed.PC == 0 || t.halt.Reported {
		return err
	}
	return &MissedAbortError{t.missed, err}
}

// Hardware registers, by their numbers in s_getreg_b32.
const (
	regMode          = 1
	regStatus        = 2
	regTrapStatus    = 3 // before RDNA4
	regStatePriv     = 4 // RDNA4
	regMemoryBases   = 15
	regExceptionPriv = 17 // RDNA4
	regScratchLo     = 20 // RDNA
	regScratchHi     = 21
	regCycles        = 29
	regCyclesHi      = 30
)

// Bits of the MODE register.
const (
	modeRound         = 0 // position of 2 bits for f32, then 2 for f16 and f64
	modeDenorm        = 4 // likewise
	modeClampNaN      = 1 << 8
	modeIEEE          = 1 << 9
	modeHalfSaturates = 1 << 23
	modeIndexing      = 1 << 27 // GFX9: m0 indexes vector registers
)

// Bits of the STATUS register.
const (
	statusPrivileged  = 5
	statusTrapEnabled = 6
	statusExecZero    = 9
	statusVCCZero     = 10
)

// A trapLayout places what the families keep in different registers.
type trapLayout struct {
	state, scc, halt        int // a register and two of its bits
	flags, memory, illegal  int // likewise, for exceptions
	trapID, debuggerEnabled int // the position in ttmp1; the ttmp whose bit 23 it is
}

func (w *wave) trapLayout() trapLayout {
	t := trapLayout{state: regStatus, halt: 13, flags: regTrapStatus, memory: 8, illegal: 11, trapID: 16, debuggerEnabled: 11}
	switch {
	case w.set.Family == asm.GFX12:
		t = trapLayout{state: regStatePriv, scc: 9, halt: 14, flags: regExceptionPriv, memory: 4, illegal: 6, trapID: 28, debuggerEnabled: 11}
	case w.set.Family == asm.GFX9 && w.set.ArchitectedScratch:
		t.debuggerEnabled = 13
	}
	return t
}

// enterTrap does what the hardware and the kernel's first-level handler
// (amdkfd/cwsr_trap_handler_gfx*.asm) do between them.
func (w *wave) enterTrap(e exception) {
	at := w.location()
	if w.trap.inHandler {
		w.halt(e.String() + " in the trap handler")
	}
	w.trap.halt = HaltError{Location: at, Cause: e.String()}
	if w.TBA == 0 {
		if e >= illegalInstruction {
			w.halt("")
		}
		if e == abortTrap && w.trap.missed.PC == 0 {
			w.trap.missed = at
		}
		w.pc = at.PC + 4 // with no second-level handler, s_trap is stepped over
		return
	}
	t := w.trapLayout()
	saved := at.PC
	switch e {
	case illegalInstruction:
		w.hwreg[t.flags] |= 1 << t.illegal
	case apertureViolation:
		w.hwreg[t.flags] |= 1 << t.memory
	default:
		saved |= uint64(e) << (32 + t.trapID)
	}
	w.trap.inHandler, w.pc = true, w.TBA
	w.setPair(asm.TTMP0, saved)
	w.setPair(asm.TTMP0+2, w.TBA)
	w.s[asm.TTMP0+12] = w.getHardwareRegister(t.state)
	w.s[asm.TTMP0+t.debuggerEnabled] &^= 1 << 23
	w.setPair(asm.TTMP0+14, w.TMA)
	w.scc = true // from testing the handler's address
}

// halt ends the dispatch. The wave's last trap, if any, takes the blame.
func (w *wave) halt(cause string) {
	e := w.trap.halt
	if e.Cause == "" {
		e.Cause = cause
	} else if w.trap.inHandler && cause != "s_sethalt" {
		e.Cause += ", then " + cause
	}
	panic(abort{&e, &e.Location})
}

func (w *wave) returnFromTrap(pc uint64) {
	w.trap.inHandler, w.pc = false, pc&(1<<48-1)
	if t := w.trapLayout(); w.hwreg[t.state]>>t.halt&1 != 0 {
		w.halt("s_rfe_b64")
	}
}

func (w *wave) getHardwareRegister(id int) uint32 {
	x := w.hwreg[id]
	if t := w.trapLayout(); id == t.state {
		x = x&^(1<<t.scc) | bit(w.scc)<<t.scc
	}
	rdna := w.set.Family != asm.GFX9
	switch {
	case id == regStatus:
		x &^= 1<<statusPrivileged | 1<<statusExecZero | 1<<statusVCCZero
		x |= bit(w.trap.inHandler)<<statusPrivileged | 1<<statusTrapEnabled |
			bit(w.exec() == 0)<<statusExecZero | bit(w.mask(asm.VCC) == 0)<<statusVCCZero
	case id == regMemoryBases:
		x = sharedBase>>48<<16 | privateBase>>48
	case id == regScratchLo && rdna:
		x = uint32(w.flatScratch)
	case id == regScratchHi && rdna:
		x = uint32(w.flatScratch >> 32)
	case id == regCycles && rdna && !w.set.RDNA1:
		if x = uint32(w.clock()); w.set.Family != asm.GFX12 {
			x = field(x, 0, 20)
		}
	case id == regCyclesHi && w.set.Family == asm.GFX12:
		x = uint32(w.clock() >> 32)
	}
	return x
}

func (w *wave) setHardwareRegister(id int, x uint32) {
	lo, hi := split(w.flatScratch)
	switch t := w.trapLayout(); {
	case id == t.state && !w.trap.inHandler: // only the trap handler may write it
		return
	case id == t.state:
		w.scc = x>>t.scc&1 != 0
	case id == regScratchLo:
		w.flatScratch = join(x, hi)
	case id == regScratchHi:
		w.flatScratch = join(lo, x)
	}
	w.hwreg[id] = x
}

var processStart = time.Now()

func (w *wave) clock() uint64 {
	if w.Clock != nil {
		return w.Clock()
	}
	return uint64(time.Since(processStart) / 10) // 100 MHz
}

// Messages of s_sendmsg and s_sendmsg_rtn.
const (
	msgInterrupt      = 1
	msgDeallocVGPRs   = 3  // from RDNA3 on
	msgGetDoorbell    = 10 // before RDNA3; the answer arrives in exec_lo
	msgReturnBell     = 128
	msgReturnRealtime = 131
)

func (c *core) compileMessage(in *asm.Inst) step {
	id, returns := int(in.Imm&0xff), in.Encoding == asm.SOP1
	answer := func(f func(*wave) uint64) step {
		dst := c.scalarDest(in.Args[asm.Dst])
		return func(w *wave) { dst.write(w, f(w)) }
	}
	switch modern := c.set.Family >= asm.GFX11; {
	case !returns && id == msgInterrupt:
		return func(w *wave) {
			w.trap.halt.Reported = true
			if w.fence(); w.Interrupt != nil {
				w.Interrupt(w.s[asm.M0], w.trap.halt)
			}
		}
	case !returns && id == msgDeallocVGPRs && modern:
		return func(*wave) {}
	case !returns && id == msgGetDoorbell && !modern:
		return func(w *wave) { w.s[asm.Exec] = w.DoorbellID }
	case returns && id == msgReturnBell:
		return answer(func(w *wave) uint64 { return uint64(w.DoorbellID) })
	case returns && id == msgReturnRealtime:
		return answer((*wave).clock)
	}
	panic(c.unimplemented("message %d", id))
}
