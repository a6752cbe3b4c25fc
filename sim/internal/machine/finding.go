package machine

import (
	"fmt"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A kernelMistake is reported once, however often its kernel is launched.
type kernelMistake struct {
	isa.Mistake
	code *buffer // another may come to have its addresses
}

// Report implements [isa.Sanitizer].
func (k *kernelRun) Report(f isa.Finding) {
	v := k.queue.vm
	m := v.p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	mistake := kernelMistake{f.Mistake, v.bufferAt(f.Cause)}
	if m.report.mistakes[mistake] || m.report.perName[f.Name] >= maxPerName {
		return
	}
	if m.report.mistakes == nil {
		m.report.mistakes = make(map[kernelMistake]bool)
	}
	m.report.mistakes[mistake] = true
	v.p.violate(f.Name, "%s", k.describeFinding(f))
}

func (k *kernelRun) describeFinding(f isa.Finding) string {
	text := fmt.Sprintf("%s: %v", f.Detail, f.Location)
	if f.Lane != isa.NoLane {
		text += fmt.Sprintf(", lane %d", f.Lane)
	}
	if f.Other.PC != 0 {
		text += fmt.Sprintf("; %s %v", f.OtherRole, f.Other)
	}
	return text
}
