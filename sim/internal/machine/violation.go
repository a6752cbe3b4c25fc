package machine

import (
	"fmt"
	"slices"
)

// A Violation is something that hardware would answer with a hang or a wrong result.
type Violation struct{ Name, Detail string }

// The names of violations, which docs/reference/simulator.md explains. The interpreter
// has some more.
const (
	leak              = "leak"
	nonzeroPad        = "nonzero-pad"
	wrongRenderNode   = "wrong-render-node"
	unacquiredGPU     = "unacquired-gpu"
	sleepingGPU       = "sleeping-gpu"
	noMemoryPolicy    = "no-memory-policy"
	unreservedAddress = "unreserved-address"
	munmapBeforeFree  = "munmap-before-free"
	badUserPointer    = "bad-userptr"
	cpuVRAM           = "cpu-vram"
	cachedPolling     = "cached-polling"
	badEventPage      = "bad-event-page"

	badRing         = "bad-ring"
	badQueueStruct  = "bad-amd-queue"
	badSaveArea     = "bad-save-area"
	noEOP           = "no-eop"
	emptyCUMask     = "empty-cu-mask"
	badDoorbell     = "bad-doorbell"
	ringOverrun     = "ring-overrun"
	changedInFlight = "changed-in-flight"

	badPacket     = "bad-packet"
	badSignal     = "bad-signal"
	badPM4        = "bad-pm4"
	badSDMA       = "bad-sdma"
	sdmaErratum   = "sdma-erratum"
	endlessWait   = "endless-barrier"
	noScratch     = "no-scratch"
	sharedScratch = "shared-scratch"
	noAtomics     = "no-atomics"

	missingBarrier = "missing-barrier"
	missingAcquire = "missing-acquire"
	missingRelease = "missing-release"
	missingFlush   = "missing-flush"
	staleCode      = "stale-code"

	silentFault = "silent-fault"
	silentHalt  = "silent-halt"
	unsupported = "unsupported"
)

// A mistake in a loop must not fill the memory.
const (
	maxPerName  = 32
	maxMessages = 256
)

// report holds what a machine has had to say.
type report struct {
	violations []Violation
	perName    map[string]int
	messages   []string
	lacked     map[string]bool // what the log has said that the simulator lacks
	mistakes   map[kernelMistake]bool
}

// Violations lists what the machine has objected to, oldest first.
func (m *Machine) Violations() []Violation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.report.violations)
}

// Messages implements [simhook.Control].
func (m *Machine) Messages() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.report.messages)
}

// Violate implements [simhook.Control].
func (m *Machine) Violate(name, detail string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.violate(name, "%s", detail)
}

func (m *Machine) violate(name, format string, args ...any) {
	r := &m.report
	if r.perName[name] >= maxPerName {
		return
	}
	if r.perName == nil {
		r.perName = make(map[string]int)
	}
	r.perName[name]++
	v := Violation{name, fmt.Sprintf(format, args...)}
	r.violations = append(r.violations, v)
	if m.cfg.OnViolation != nil {
		m.cfg.OnViolation(v)
	}
}

// violate records a mistake of any client. A null device checks nothing.
func (p *Process) violate(name, format string, args ...any) {
	if !p.m.cfg.Null {
		p.m.violate(name, format, args...)
	}
}

// disapprove records a breach of gokfd's own policy, if the process is under it.
func (p *Process) disapprove(name, format string, args ...any) {
	if p.policy {
		p.violate(name, format, args...)
	}
}

// log adds a line to the kernel log.
func (m *Machine) log(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if r := &m.report; len(r.messages) < maxMessages {
		r.messages = append(r.messages, line)
	}
	if m.cfg.OnMessage != nil {
		m.cfg.OnMessage(line)
	}
}

// logLack says, once, that a call was refused only because the simulator lacks
// it. It is no violation, since libraries try such calls and can do without.
func (m *Machine) logLack(format string, args ...any) {
	r, what := &m.report, fmt.Sprintf(format, args...)
	if r.lacked[what] || len(r.lacked) >= maxMessages {
		return
	}
	if r.lacked == nil {
		r.lacked = make(map[string]bool)
	}
	r.lacked[what] = true
	m.log("%s: the simulator does not implement %s", unsupported, what)
}
