package isa

import (
	"fmt"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// With a Sanitizer, each instruction is compiled into a step that checks it
// and then runs the plain one. Without one, none of this is in the code.
//
//	check_operands.go  which registers an instruction uses
//	check_wait.go      missing-wait
//	check_race.go      lds-race, with check_barrier.go
//	taint*.go          uninitialized

// A register is a scalar or a vector register, in one numbering.
type register uint16

const (
	sccRegister  register = sink + 15 // which no instruction names
	firstVector  register = sink + 16
	maxRegisters          = 1024 // a power of two above them all
)

func (r register) isVector() bool { return r >= firstVector }

// describe names a register as the assembler does.
func (c *core) describe(r register) string {
	switch n := int(r) - int(firstVector); {
	case n >= c.firstAccum:
		return fmt.Sprintf("a%d", n-c.firstAccum)
	case n >= 0:
		return fmt.Sprintf("v%d", n)
	case r == asm.VCC || r == asm.VCC+1:
		return "vcc"
	case r == asm.M0:
		return "m0"
	case r >= asm.TTMP0 && r < asm.M0:
		return fmt.Sprintf("ttmp%d", r-asm.TTMP0)
	}
	return fmt.Sprintf("s%d", r)
}

// What may be amiss with a register. Most have neither, and need no more than a glance.
const (
	flagLoading = 1 << iota // a load has been issued for it, which may since have completed
	flagTainted             // some of its bits are unwritten
)

// waveChecks is what the checks know of one wave.
type waveChecks struct {
	flags  [maxRegisters]uint8
	loads  []pendingLoad // by register; valid where flagged
	taints []taint       // likewise

	counters
	view    barrierView
	scratch scratchShadow
}

func (s *waveChecks) flagsOf(regs []register) (flags uint8) {
	for _, r := range regs {
		flags |= s.flags[r%maxRegisters]
	}
	return flags
}

// groupChecks is what the checks know of one workgroup.
type groupChecks struct {
	waves []waveChecks
	races raceDetector
	lds   ldsShadow
}

// coreChecks is the checks' working memory.
type coreChecks struct {
	access  accessState
	probes  probeBuffers
	offsets vec
	known   [4]vec // on its way to or from a shadow
	unused  vec    // takes results that nobody wants
}

// beginChecks sets the checks up for a workgroup that is about to start.
func (c *core) beginChecks(g *group) {
	if g.checks == nil {
		g.checks = new(groupChecks)
	}
	all := g.checks
	start := all.races.begin(int(c.GroupSize), all.waves)
	all.lds.begin(int(c.GroupSize))
	all.waves = resized(all.waves, len(g.waves))
	for i := range all.waves {
		s := &all.waves[i]
		clear(s.flags[:])
		s.loads = resized(s.loads, int(firstVector)+c.vgprs)
		s.taints = resized(s.taints, int(firstVector)+c.vgprs)
		s.begin(start)
		s.view.begin(&all.races, i)
		s.scratch.begin()
		g.waves[i].checks = s
	}
}

// checked returns the step that checks an instruction. run is its plain step, or nil.
func (c *core) checked(in *asm.Inst, run step) step {
	if wait := c.compileWait(in, run); wait != nil {
		return wait
	}
	if run == nil {
		return nil
	}
	u := c.usageOf(in)
	switch {
	case u.memory != nil:
		return func(w *wave) { w.checkAccess(u, run) }
	case u.steers:
		run = c.withBarrierOrder(in, run)
		return func(w *wave) { w.checkControl(u, run) }
	case u.relative != nil:
		return func(w *wave) { w.checkComputation(u.relativeTo(w), run) }
	case u.streams != 0: // a permutation by the LDS hardware
		return func(w *wave) {
			w.checkComputation(u, run)
			w.issue(u.streams)
			w.expect(u.results, u.streams)
		}
	}
	indexable := c.set.Family == asm.GFX9 && u.indexable
	return func(w *wave) {
		switch {
		case indexable && w.hwreg[regMode]&modeIndexing != 0:
			w.checkComputation(u.indexedBy(w), run)
		case w.checks.flagsOf(u.all) == 0:
			run(w)
		default:
			w.checkComputation(u, run)
		}
	}
}

// checkComputation checks and runs an instruction that only changes registers.
func (w *wave) checkComputation(u *usage, run step) {
	flags := w.checks.flagsOf(u.all)
	if flags&flagLoading != 0 {
		w.checkLoaded(u, 0)
	}
	if flags&flagTainted == 0 {
		run(w)
		return
	}
	w.propagate(u, run)
}

// checkControl checks and runs an instruction that steers the wave.
func (w *wave) checkControl(u *usage, run step) {
	if w.checks.flagsOf(u.all) != 0 {
		w.checkLoaded(u, 0)
		w.checkBranch(u)
		w.untaint(u.results, w.allLanes)
	}
	run(w)
	if u.streams != 0 {
		w.issue(u.streams)
		w.expect(u.results, u.streams)
	}
}

// currentPC is the address of the running instruction.
func (c *core) currentPC() uint64 { return c.block.sites[c.step].pc }

// placeOf describes an instruction that a wave of this workgroup has run.
func (w *wave) placeOf(pc uint64, number int) Location {
	in, _ := w.fetch(pc)
	return Location{PC: pc, Instruction: in.Name, Workgroup: w.group.id, Wave: number}
}
