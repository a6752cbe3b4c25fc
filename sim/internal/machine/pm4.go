package machine

import (
	"math/bits"
	"slices"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// PM4 opcodes, as amdgpu's soc15d.h and nvd.h have them.
const (
	pm4Nop            = 0x10
	pm4DispatchDirect = 0x15
	pm4PredExec       = 0x23
	pm4WriteData      = 0x37
	pm4WaitRegMem     = 0x3c
	pm4IndirectBuffer = 0x3f
	pm4EventWrite     = 0x46
	pm4ReleaseMem     = 0x49
	pm4AcquireMem     = 0x58
	pm4SetShReg       = 0x76
)

// A pm4Rule says how many dwords a command may have, and what it does. run
// returns false if the command must wait, and is then called again.
type pm4Rule struct {
	name     string
	min, max int
	run      func(*pm4Processor, dwords) (done bool, err error)
}

const anySize = 1 << 15

var pm4Rules = map[byte]pm4Rule{
	pm4Nop:            {"NOP", 1, anySize, atOnce(func(*pm4Processor, dwords) error { return nil })},
	pm4DispatchDirect: {"DISPATCH_DIRECT", 5, 5, (*pm4Processor).dispatchDirect},
	pm4PredExec:       {"PRED_EXEC", 2, 2, atOnce((*pm4Processor).predicate)},
	pm4WriteData:      {"WRITE_DATA", 5, anySize, atOnce((*pm4Processor).writeData)},
	pm4WaitRegMem:     {"WAIT_REG_MEM", 7, 7, (*pm4Processor).waitRegMem},
	pm4IndirectBuffer: {"INDIRECT_BUFFER", 4, 4, atOnce((*pm4Processor).jump)},
	pm4EventWrite:     {"EVENT_WRITE", 2, 4, atOnce((*pm4Processor).eventWrite)},
	pm4ReleaseMem:     {"RELEASE_MEM", 8, 8, atOnce((*pm4Processor).releaseMem)},
	pm4AcquireMem:     {"ACQUIRE_MEM", 7, 8, atOnce((*pm4Processor).acquireMem)},
	pm4SetShReg:       {"SET_SH_REG", 3, anySize, atOnce((*pm4Processor).setShReg)},
}

func atOnce(f func(*pm4Processor, dwords) error) func(*pm4Processor, dwords) (bool, error) {
	return func(p *pm4Processor, c dwords) (bool, error) { return true, f(p, c) }
}

// pm4Header decodes a command's first dword. size counts dwords, with the header.
func pm4Header(h uint32) (opcode byte, size int, err error) {
	const filler, noBody = 0x80000000, 0x3fff
	opcode, count := byte(h>>8), int(h>>16&0x3fff)
	switch {
	case h == filler, h>>30 == 3 && opcode == pm4Nop && count == noBody:
		return pm4Nop, 1, nil
	case h>>30 != 3:
		return 0, 0, hangf(badPM4, "%#08x is not the header of a command", h)
	}
	return opcode, count + 2, nil
}

// A pm4Processor runs PM4 commands for a queue: those of its ring, or those that
// an AQL packet jumps to. The XCCs that serve the queue run them in step.
type pm4Processor struct {
	*queue
	xccs      xccSet
	frames    []pm4Frame // the command from the ring, then the buffers that it has led to
	seen      bool       // the observer has had the current command
	registers computeRegisters
}

// An xccSet has a bit for each XCC.
type xccSet uint8

func (s xccSet) first() xccSet { return s & -s }
func (s xccSet) last() xccSet  { return 1 << (bits.Len8(uint8(s)) - 1) }

// A pm4Frame is what is left of a run of commands.
type pm4Frame struct {
	commands dwords
	size     int    // in bytes, with what has run
	xccs     xccSet // that run the frame
	// After PRED_EXEC only some of them do, until this many bytes are left.
	predicated  xccSet
	predicateTo int
}

// active returns the XCCs that run the frame's next command.
func (f *pm4Frame) active() xccSet {
	if len(f.commands) > f.predicateTo {
		return f.xccs & f.predicated
	}
	return f.xccs
}

func (p *pm4Processor) busy() bool { return len(p.frames) > 0 }

func (p *pm4Processor) top() *pm4Frame { return &p.frames[len(p.frames)-1] }

// push makes commands the next to run.
func (p *pm4Processor) push(commands dwords, xccs xccSet) {
	p.frames = append(p.frames, pm4Frame{commands: commands, size: len(commands), xccs: xccs, predicated: xccs})
	p.countCommandBytes(len(commands))
}

// drop forgets the frame at a depth.
func (p *pm4Processor) drop(depth int) {
	p.countCommandBytes(-p.frames[depth].size)
	p.frames = slices.Delete(p.frames, depth, depth+1)
}

func (p *pm4Processor) countCommandBytes(n int) {
	p.commandBytes += n
	p.vm.p.m.commandBytes += n
}

// next runs a command, and reports whether it could.
func (p *pm4Processor) next() (bool, error) {
	depth := len(p.frames) - 1
	f := &p.frames[depth]
	opcode, size, err := pm4Header(f.commands.dword(0))
	if err != nil {
		return false, err
	}
	if size > f.commands.count() {
		return false, hangf(badPM4, "the command %#08x has %d dwords, and its buffer ends after %d", f.commands.dword(0), size, f.commands.count())
	}
	if f.active() != 0 {
		if done, err := p.run(opcode, f.commands[:4*size]); !done || err != nil {
			return false, err
		}
	}
	p.seen = false
	f = &p.frames[depth] // a jump may have moved it
	f.commands = f.commands[4*size:]
	p.dropEndedFrames(depth)
	return true, nil
}

// dropEndedFrames follows a command of the frame at that depth.
func (p *pm4Processor) dropEndedFrames(depth int) {
	if depth > 0 && depth < len(p.frames)-1 && len(p.frames[depth].commands) == 0 {
		p.drop(depth) // so that a chain of any length fits
	}
	for p.busy() && len(p.top().commands) == 0 {
		p.drop(len(p.frames) - 1)
	}
}

func (p *pm4Processor) run(opcode byte, c dwords) (done bool, err error) {
	if see := p.vm.p.m.cfg.Observer.PM4; see != nil && !p.seen && len(p.frames) > 1 {
		see(View{p.vm.p}, p.QueueInfo, c)
	}
	p.seen = true
	switch rule, ok := pm4Rules[opcode]; {
	case !ok:
		return false, hangf(unsupported, "the simulator does not implement the PM4 opcode %#x", opcode)
	case c.count() < rule.min || c.count() > rule.max:
		return false, hangf(badPM4, "%s cannot have %d dwords", rule.name, c.count())
	default:
		return rule.run(p, c)
	}
}

// predicate serves PRED_EXEC, which keeps the next commands to some XCCs.
func (p *pm4Processor) predicate(c dwords) error {
	if len(p.frames) == 1 {
		return hangf(badPM4, "PRED_EXEC works only in an indirect buffer")
	}
	f := p.top()
	f.predicated = xccSet(c.bits(1, 24, 8))
	f.predicateTo = max(len(f.commands)-len(c)-4*int(c.bits(1, 0, 14)), 0)
	return nil
}

// validJump reports whether an INDIRECT_BUFFER is well formed.
func validJump(c dwords) bool { return c.dword(1)%4 == 0 && c.bits(3, 23, 1) != 0 }

// jump serves INDIRECT_BUFFER. It reads all of the buffer now.
func (p *pm4Processor) jump(c dwords) error {
	const maxFrames = 3 // a buffer may call another, and that one no more
	const maxCommandBytes = 128 << 20
	f, chained := p.top(), c.bits(3, 20, 1) != 0 && len(p.frames) > 1
	size := 4 * int(c.bits(3, 0, 20))
	switch {
	case !validJump(c):
		return hangf(badPM4, "INDIRECT_BUFFER has the address %#x and the control word %#x, and needs whole dwords and the valid bit", c.qword(1), c.dword(3))
	case len(p.frames) == maxFrames && !chained:
		return hangf(badPM4, "indirect buffers are nested more than two deep")
	case p.vm.p.m.commandBytes+size > maxCommandBytes:
		return hangf(unsupported, "the simulator holds only %d MiB of indirect buffers, over all queues", maxCommandBytes>>20)
	}
	commands := make([]byte, size)
	if err := p.vm.transfer(c.qword(1), commands, isa.Fetch); err != nil {
		return err
	}
	xccs := f.active()
	if chained { // it does not return
		f.commands = f.commands[:len(c)]
	}
	p.push(commands, xccs)
	return nil
}
