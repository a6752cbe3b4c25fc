package isa

import (
	"fmt"
	"strings"
	"sync"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/matrix"
)

// A core is what one worker goroutine needs to run waves: compiled code,
// cached windows and temporaries. It shares none of them. It serves one dispatch
// after another, so a step may depend on nothing of a launch but its dialect.
type core struct {
	*launch
	allLanes uint64

	codeCache
	memory
	alu   alu
	watch spinWatch
	temps temporaries

	workspace *matrix.Workspace // made for the first matrix instruction
	checker   *coreChecks       // and for the first dispatch with a Sanitizer

	// The instruction being run, for errors.
	wave  *wave
	block *block
	step  int

	executed uint64
}

// A step runs one instruction. When it cannot, it panics with an abort or an
// exception, which costs the instructions that succeed nothing.
type step func(w *wave)

// An abort ends the dispatch. Its error still lacks a location.
type abort struct {
	err error
	at  *Location // inside err
}

const timeSlice = 1 << 13 // instructions

// defineOps fills scalarOps and vectorOps. It waits for the first dispatch, so
// that a program which only links the simulator does not pay for it.
var defineOps = sync.OnceFunc(func() {
	defineScalarOps()
	defineIntegerOps()
	defineFloatOps()
	defineCompares()
	defineConversionOps()
	defineFastKernels()
	defineHostKernels()
})

var idleCores = sync.Pool{New: func() any { return new(core) }}

// newCore returns a core for a launch, which may have served another.
func newCore(l *launch) *core {
	defineOps()
	c := idleCores.Get().(*core)
	c.launch, c.allLanes, c.executed = l, 1<<l.lanes-1, 0
	c.space, c.alu.set = l.Memory, l.set
	c.open(dialect{l.Target, l.SRAMECC, l.lanes, l.vgprs, l.firstAccum, l.Sanitizer != nil})
	if l.Sanitizer != nil && c.checker == nil {
		c.checker = new(coreChecks)
	}
	return c
}

// retire lets another dispatch have the core.
func (c *core) retire() {
	c.launch, c.space, c.wave, c.block = nil, nil, nil, nil
	clear(c.windows[:])
	clear(c.allowed[:])
	clear(c.shadows[:])
	idleCores.Put(c)
}

// runGroup runs a workgroup until it ends or each wave has had a time slice.
func (c *core) runGroup(g *group) (state runState, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case abort:
			if r.at.PC == 0 {
				*r.at = c.location()
			}
			state, err = stateEnded, r.err
			if c.wave != nil {
				err = c.wave.trap.blame(err)
			}
		case exception: // from setting a wave up, before it could trap
			state, err = stateEnded, &HaltError{Location: c.location(), Cause: r.String()}
		default:
			panic(r)
		}
	}()
	c.refresh()
	if !g.begun {
		c.block = nil
		c.begin(g)
	}
	if c.Sanitizer != nil {
		defer c.releaseFindings(g.checks)
	}
	first := int((c.Seed + g.index) % uint64(len(g.waves)))
	for budget, idle := timeSlice*len(g.waves), stateSleeping; budget > 0; idle = stateReady {
		ran, busy := false, false
		for i := range g.waves {
			w := &g.waves[(first+i)%len(g.waves)]
			if w.state == stateWaiting && g.barriers > w.passed {
				w.state, w.passed = stateReady, g.barriers
			}
			if w.state <= stateSleeping {
				budget -= c.runWave(w)
				ran, busy = true, busy || w.state != stateSleeping
			}
		}
		switch {
		case g.live == 0:
			return stateEnded, nil
		case !ran:
			violate(BarrierDeadlock, "every wave waits at a barrier that some have not signalled")
		case !busy:
			return idle, nil // only a group that did nothing else counts as sleeping
		}
	}
	return stateReady, nil
}

// runWave runs a wave for up to a time slice, and returns how many
// instructions that was.
func (c *core) runWave(w *wave) (n int) {
	defer func() {
		c.executed += uint64(n)
		if r := recover(); r != nil {
			e, ok := r.(exception)
			if !ok {
				panic(r)
			}
			w.enterTrap(e)
		}
	}()
	c.wave, w.core, w.state, c.watch.state = w, c, stateReady, watchAhead
	for b := c.blockAt(w.pc); ; b = c.follow(b, w.pc) {
		c.block, w.pc = b, b.end
		n += b.count
		for i, run := range b.steps {
			c.step = i
			run(w)
		}
		if w.state != stateReady || n >= timeSlice {
			return n
		}
		if n >= watchFrom && n < watchUntil && c.watch.spinning(w) {
			w.state = stateSleeping
			return n
		}
	}
}

func (c *core) location() Location {
	w := c.wave
	l := Location{PC: w.pc, Workgroup: w.group.id, Wave: w.number}
	if c.block != nil && c.step < len(c.block.sites) {
		s := c.block.sites[c.step]
		l.PC, l.Instruction = s.pc, s.name
	}
	return l
}

// compile returns the step for an instruction, nil if it has no effect here,
// and whether it ends a block. The next instruction is at next.
func (c *core) compile(in *asm.Inst, next uint64) (run step, last bool) {
	run, last = c.compileUnchecked(in, next)
	c.checkForm(in)
	c.checkRegisters(in) // only now, so that an instruction that we lack is called that
	if c.Sanitizer != nil {
		run = c.checked(in, run)
	}
	return run, last
}

func (c *core) compileUnchecked(in *asm.Inst, next uint64) (run step, last bool) {
	if hasNoEffect(in.Name) {
		return nil, false
	}
	if run = c.compileMatrix(in); run != nil {
		return run, false
	}
	switch in.Encoding {
	case asm.SOP1, asm.SOP2, asm.SOPC, asm.SOPK, asm.SOPP:
		if run, last = c.compileControl(in, next); run != nil {
			return run, last
		}
		return c.compileScalar(in), false
	case asm.VOP1, asm.VOP2, asm.VOPC, asm.VOP3, asm.VOP3P, asm.VOPD:
		return c.compileVector(in), false
	case asm.SMEM:
		return c.compileScalarMemory(in), false
	case asm.DS:
		if op := gwsOps[in.Name]; op != nil {
			return c.compileGWS(in, op, next-uint64(in.Size)), true
		}
		return c.compileLDS(in), false
	case asm.Flat, asm.Global, asm.Scratch, asm.Buffer, asm.Typed:
		return c.compileVectorMemory(in), false
	case asm.Image, asm.Sample:
		panic(c.unimplemented(noImages))
	}
	panic(c.unimplemented(""))
}

const noImages = "images and samplers are outside its scope"

// hasNoEffect reports whether an instruction only concerns timing, caches
// that the interpreter does not have, or profiling.
func hasNoEffect(name string) bool {
	switch name {
	case "s_nop", "v_nop", "ds_nop", "s_delay_alu", "s_clause", "s_setprio", "s_wakeup", "s_version",
		"s_waitcnt_depctr", "s_waitcnt_expcnt", "s_waitcnt_lgkmcnt", "s_wait_alu", "s_wait_event", "s_wait_dscnt",
		"s_wait_kmcnt", "s_wait_expcnt", "s_wait_samplecnt", "s_wait_bvhcnt",
		"s_inst_prefetch", "s_set_inst_prefetch_distance", "s_buffer_prefetch_data", "s_icache_inv", "s_gl1_inv",
		"s_incperflevel", "s_decperflevel", "s_ttracedata", "s_ttracedata_imm", "v_pipeflush", "v_clrexcp":
		return true
	}
	for _, prefix := range [...]string{"s_prefetch_", "s_dcache_", "s_atc_probe", "s_cbranch_cdbg"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// checkRegisters makes sure that steps can index registers freely.
func (c *core) checkRegisters(in *asm.Inst) {
	for _, a := range in.Args {
		end, have, file := int(a.Reg)+int(a.Width), min(c.firstAccum, c.vgprs), 'v'
		switch a.File {
		case asm.Accum:
			have, file = c.vgprs-c.firstAccum, 'a'
		case asm.None, asm.Scalar:
			continue
		}
		if end > have {
			violate(RegisterOutOfRange, "it uses %c%d, and the kernel descriptor allocates %d such registers", file, end-1, have)
		}
	}
	if in.Second != nil {
		c.checkRegisters(in.Second)
	}
}

// vreg returns an operand's index in wave.v.
func (c *core) vreg(a asm.Operand) int {
	if a.File == asm.Accum {
		return c.firstAccum + int(a.Reg)
	}
	return int(a.Reg)
}

func (c *core) unimplemented(format string, args ...any) abort {
	e := &UnimplementedError{Target: c.Target, Detail: fmt.Sprintf(format, args...)}
	return abort{e, &e.Location}
}

func violate(name, format string, args ...any) {
	e := &Violation{Name: name, Detail: fmt.Sprintf(format, args...)}
	panic(abort{e, &e.Location})
}
