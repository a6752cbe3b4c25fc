package main

import (
	"fmt"
	"io"
	"sync"

	"github.com/gokfd/gokfd/sim"
)

// maxReports limits the violations that are printed: a mistake in a loop repeats.
const maxReports = 50

// A reporter prints what the GPUs have to say.
type reporter struct {
	verbose bool

	mu         sync.Mutex // guards the rest
	w          io.Writer
	violations int
}

func (r *reporter) violation(v sim.Violation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.violations++
	if r.violations <= maxReports || r.verbose {
		fmt.Fprintf(r.w, "kfdvm: violation: %v\n", v)
	}
}

func (r *reporter) message(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.verbose {
		fmt.Fprintf(r.w, "kfdvm: GPU: %s\n", line)
	}
}

// summarize returns the number of violations.
func (r *reporter) summarize() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.violations > maxReports && !r.verbose {
		fmt.Fprintf(r.w, "kfdvm: %d more violations are not shown\n", r.violations-maxReports)
	}
	return r.violations
}
