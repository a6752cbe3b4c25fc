package isa

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// The interpreter completes a memory instruction at once. Hardware only counts
// it, and the wave must wait until the count has fallen. So the check numbers
// each instruction, and works out which ones the waits so far have proved
// complete. The rules are those of LLVM's SIInsertWaitcnts.

// A stream is a kind of memory instruction.
type stream uint8

const (
	// These complete in the order of their issue. On GFX9 the stores are among
	// the vector loads; RDNA counts them apart, and no register waits for them.
	vectorStream stream = iota
	ldsStream
	// These complete in any order, so only a wait for all of them proves anything.
	scalarStream
	numStreams
)

type streamSet uint8

func (s stream) set() streamSet       { return 1 << s }
func (s streamSet) has(t stream) bool { return s&t.set() != 0 }

// counters holds, for each stream, the numbers of the last instruction to be
// issued and of the last that is sure to be complete.
type counters struct{ issued, completed [numStreams]uint32 }

func (c *counters) begin(start uint32) {
	for s := range numStreams {
		c.issued[s], c.completed[s] = start, start
	}
}

// await notes that at most some instructions of a stream are outstanding.
func (c *counters) await(s stream, outstanding uint32) {
	if outstanding == 0 || s != scalarStream && c.issued[s]-c.completed[s] > outstanding {
		c.completed[s] = c.issued[s] - outstanding
	}
}

func (c *counters) awaitAll() { c.completed = c.issued }

// A pendingLoad is the last memory instruction to have written a register.
type pendingLoad struct {
	pc      uint64
	numbers [numStreams]uint32
	streams streamSet // in which it must complete
}

// streamsOf returns the streams that count an instruction. A flat one is in two.
func (c *core) streamsOf(in *asm.Inst) (streams streamSet) {
	switch in.Encoding {
	case asm.SMEM:
		return scalarStream.set()
	case asm.DS:
		return ldsStream.set()
	case asm.Flat:
		streams = ldsStream.set()
	case asm.Global, asm.Scratch, asm.Buffer, asm.Typed:
	default:
		if strings.HasPrefix(in.Name, "s_sendmsg_rtn") {
			return scalarStream.set()
		}
		return 0
	}
	if c.set.Family == asm.GFX9 || in.Returns || strings.Contains(in.Name, "_load") || in.Name == "global_inv" {
		streams |= vectorStream.set()
	}
	return streams
}

// issue counts an instruction. A wave stalls rather than overflow a counter.
func (w *wave) issue(streams streamSet) {
	for s := range numStreams {
		if !streams.has(s) {
			continue
		}
		most := uint32(63)
		if s == ldsStream && w.set.Family == asm.GFX9 {
			most = 15
		}
		w.checks.issued[s]++
		w.checks.await(s, most)
	}
}

// expect notes that the instruction just issued will write registers.
func (w *wave) expect(regs []register, streams streamSet) {
	s, l := w.checks, pendingLoad{w.currentPC(), w.checks.issued, streams}
	for _, r := range regs {
		s.loads[r] = l
		s.flags[r] |= flagLoading
	}
}

// noWait is a count that is always met.
const noWait = 1 << 16

// waitCounts returns how many instructions of each stream a wait lets be outstanding.
func (c *core) waitCounts(in *asm.Inst) (counts [numStreams]uint32, isWait bool) {
	imm := uint32(in.Imm)
	vector, lds, scalar := uint32(noWait), uint32(noWait), uint32(noWait)
	switch family := c.set.Family; {
	case in.Name == "s_wait_idle", in.Name == "s_waitcnt" && family == asm.GFX12:
		vector, lds, scalar = 0, 0, 0
	case in.Name == "s_waitcnt" && family == asm.GFX9:
		vector, lds = field(imm, 0, 4)|field(imm, 14, 2)<<4, field(imm, 8, 4)
	case in.Name == "s_waitcnt" && family == asm.GFX10:
		vector, lds = field(imm, 0, 4)|field(imm, 14, 2)<<4, field(imm, 8, 6)
	case in.Name == "s_waitcnt":
		vector, lds = field(imm, 10, 6), field(imm, 4, 6)
	case in.Name == "s_waitcnt_vmcnt", in.Name == "s_wait_loadcnt":
		vector = field(imm, 0, 6)
	case in.Name == "s_waitcnt_lgkmcnt", in.Name == "s_wait_dscnt", in.Name == "s_wait_storecnt_dscnt":
		lds = field(imm, 0, 6)
	case in.Name == "s_wait_loadcnt_dscnt":
		vector, lds = field(imm, 8, 6), field(imm, 0, 6)
	case in.Name == "s_wait_kmcnt":
		scalar = field(imm, 0, 5)
	default:
		return counts, false
	}
	if c.set.Family != asm.GFX12 { // lgkmcnt counts both
		scalar = lds
	}
	return [...]uint32{vectorStream: vector, ldsStream: lds, scalarStream: scalar}, true
}

// compileWait returns nil unless the instruction waits for one of the streams.
func (c *core) compileWait(in *asm.Inst, run step) step {
	counts, ok := c.waitCounts(in)
	if !ok {
		return nil
	}
	return func(w *wave) {
		for s, count := range counts {
			w.checks.await(stream(s), count)
		}
		if run != nil {
			run(w)
		}
	}
}

// counterName returns what the family's wait instructions call a stream's counter.
func (c *core) counterName(s stream) string {
	if c.set.Family == asm.GFX12 {
		return [...]string{"loadcnt", "dscnt", "kmcnt"}[s]
	}
	return [...]string{"vmcnt", "lgkmcnt", "lgkmcnt"}[s]
}

// checkLoaded reports the use of a register whose load may be outstanding. An
// instruction may overwrite what an earlier one of the streams inOrder has yet to.
func (w *wave) checkLoaded(u *usage, inOrder streamSet) {
	c := w.checks
	for _, r := range u.all {
		if c.flags[r]&flagLoading == 0 {
			continue
		}
		l := &c.loads[r]
		for s := range numStreams {
			if !l.streams.has(s) || l.numbers[s] <= c.completed[s] {
				continue
			}
			reads := slices.Contains(u.sources, r)
			if reads || !inOrder.has(s) {
				w.reportUnloaded(r, s, reads)
			}
		}
		c.flags[r] &^= flagLoading
	}
}

// reportUnloaded then acts as if the wave had waited, so that one missing wait
// is one report.
func (w *wave) reportUnloaded(r register, s stream, reads bool) {
	pc := w.checks.loads[r].pc
	w.checks.awaitAll()
	m := Mistake{MissingWait, pc}
	if !w.isNew(m) || w.trap.inHandler { // the first-level handler has waited
		return
	}
	verb := "overwritten"
	if reads {
		verb = "read"
	}
	w.found(Finding{
		Mistake: m, Lane: NoLane, Other: w.placeOf(pc, w.number), OtherRole: "loaded by",
		Detail: fmt.Sprintf("%s is %s before a wait on %s for its load", w.describe(r), verb, w.counterName(s)),
	})
}
