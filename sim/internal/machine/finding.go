package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa"
	"github.com/gokfd/gokfd/sim/internal/symbols"
)

// A kernelMistake is reported once, however often its kernel is launched.
type kernelMistake struct {
	isa.Mistake
	code *buffer // another may come to have its addresses

	// With -g these stand in for the Cause, since unrolling copies an instruction.
	source string
	target uint64 // the buffer of an access out of bounds, as a line may have several
}

// Report implements [isa.Sanitizer].
func (k *kernelRun) Report(f isa.Finding) {
	v := k.queue.vm
	m := v.p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	atInstruction := kernelMistake{Mistake: f.Mistake, code: v.bufferAt(f.Cause)}
	if m.report.mistakes[atInstruction] || m.report.perName[f.Name] >= maxPerName || k.followsFromBounds(f) {
		return
	}
	if m.report.mistakes == nil {
		m.report.mistakes = make(map[kernelMistake]bool)
	}
	inSource := k.inSource(atInstruction, f.Addr)
	if !m.report.mistakes[inSource] {
		v.p.violate(f.Name, "%s", k.describeFinding(f))
	}
	m.report.mistakes[atInstruction], m.report.mistakes[inSource] = true, true
}

// inSource identifies a mistake by its source line, if that is known.
func (k *kernelRun) inSource(mistake kernelMistake, addr uint64) kernelMistake {
	frames := k.framesAt(mistake.Cause)
	if frames[0].Line == 0 {
		return mistake
	}
	mistake.Cause, mistake.source = 0, describeFrames(frames)
	if mistake.Name == isa.OutOfBounds {
		t, _ := k.queue.vm.tenantNear(addr)
		mistake.target = t.start
	}
	return mistake
}

// followsFromBounds reports whether a finding is only that nothing wrote what a
// read out of bounds has found.
func (k *kernelRun) followsFromBounds(f isa.Finding) bool {
	if f.Name != isa.Uninitialized || f.Addr == 0 {
		return false
	}
	t, found := k.queue.vm.tenantNear(f.Addr)
	return found && !t.has(f.Addr) && k.queue.vm.p.m.report.perName[isa.OutOfBounds] > 0
}

// nextLine starts each line of a report but the first.
const nextLine = "\n    "

// describeFinding gives the kernel, the source line and the mistake on one line, and
// below it each instruction and buffer that has a part in it.
func (k *kernelRun) describeFinding(f isa.Finding) string {
	frames := k.framesAt(f.PC)
	headline := k.name()
	source := symbols.OwnSource(frames)
	if source != "" {
		headline += " at " + source
	}
	headline += ": " + f.Detail
	body := nextLine + instruction(f.Location) + ", in " + k.describeLane(f.Location, f.Lane) + describeFrames(frames)
	if f.Other.PC != 0 {
		body += nextLine + f.OtherRole + " " + instruction(f.Other)
		if f.Other.Wave != f.Wave {
			body += fmt.Sprintf(", in wave %d", f.Other.Wave)
		}
		body += describeFrames(k.framesAt(f.Other.PC))
	}
	if t, found := k.queue.vm.tenantNear(f.Addr); found && f.Addr != 0 {
		headline += ", " + t.place(f.Addr, k)
		body += nextLine + fmt.Sprintf("the %s is at %#x", t.noun, t.start)
		for clause := range strings.Lines(t.history) {
			body += nextLine + "    " + strings.TrimSpace(clause)
		}
	}
	if source == "" && !k.queue.vm.imageAt(f.PC).HasLines() {
		body += nextLine + "no source lines were found; compile with -g to get them"
	}
	return headline + body
}

// stoppedAt returns the instruction at which a kernel has failed, and lines that
// place it in the source, if anything is known. k may be nil.
func (k *kernelRun) stoppedAt() (pc uint64, source string) {
	if k == nil {
		return 0, ""
	}
	type located interface {
		error
		Where() isa.Location
	}
	failure, ok := errors.AsType[located](k.err)
	if !ok || failure.Where().PC == 0 {
		return 0, ""
	}
	pc = failure.Where().PC
	if name := k.functionAt(k.entry()); name != "" {
		source = nextLine + "in the kernel " + name
	}
	return pc, source + describeFrames(k.framesAt(pc))
}

// running lists the kernels that have run for a while and not ended, each with the
// line where it was last seen.
func (v *vm) running() string {
	var kernels []string
	for _, q := range v.p.queues.items {
		k := q.kernel
		if q.vm != v || q.stopped || k == nil || k.ended || k.lastPC.Load() == 0 {
			continue
		}
		text := k.name()
		if source := symbols.OwnSource(k.framesAt(k.lastPC.Load())); source != "" {
			text += " at " + source
		}
		kernels = append(kernels, text)
	}
	slices.Sort(kernels)
	return strings.Join(slices.Compact(kernels), ", ")
}

func (k *kernelRun) entry() uint64 {
	return k.dispatch.DescriptorAddr + (*descriptor)(&k.dispatch.Descriptor).entryOffset()
}

// name returns the kernel's C++ name, or else its address.
func (k *kernelRun) name() string {
	return cmp.Or(k.functionAt(k.entry()), fmt.Sprintf("the kernel at %#x", k.entry()))
}

func (k *kernelRun) functionAt(pc uint64) string {
	code := k.queue.vm.imageAt(pc)
	return code.Function(pc - code.base)
}

func (k *kernelRun) framesAt(pc uint64) []symbols.Frame {
	code := k.queue.vm.imageAt(pc)
	return code.Frames(pc - code.base)
}

// describeFrames gives a line to each frame, or none for code built without -g.
func describeFrames(frames []symbols.Frame) (text string) {
	if symbols.OwnSource(frames) == "" {
		return ""
	}
	for _, f := range frames {
		text += nextLine + "    " + cmp.Or(f.Source(), "an unknown line") + " in " + cmp.Or(f.Function, "an unknown function")
	}
	return text
}

func instruction(l isa.Location) string {
	return fmt.Sprintf("%s at pc %#x", cmp.Or(l.Instruction, "the instruction"), l.PC)
}

// describeLane also gives a lane's place in its workgroup, which is HIP's threadIdx.
func (k *kernelRun) describeLane(l isa.Location, lane int) string {
	text := fmt.Sprintf("workgroup %v, wave %d", l.Workgroup, l.Wave)
	if lane == isa.NoLane {
		return text
	}
	d := k.dispatch
	lanes := (*descriptor)(&d.Descriptor).lanes(k.queue.vm.gpu)
	rest := uint32(l.Wave)*uint32(lanes) + uint32(lane)
	var item [3]uint32
	for i := range item {
		whole := uint32(d.Workgroup[i])
		size := min(whole, d.Grid[i]-l.Workgroup[i]*whole)
		item[i], rest = rest%size, rest/size
	}
	return fmt.Sprintf("%s, lane %d (work-item %v)", text, lane, item)
}
