package pcigpu

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gokfd/gokfd/sim/internal/machine"
)

// The levels of [Config.Trace].
const (
	traceQueues = 1 + iota
	tracePackets
	traceRegisters
)

// The names of the device's own violations.
const (
	unmodelled     = "unmodelled"       // the device lacks something that the driver used
	badKernelInput = "bad-kernel-input" // the driver gave it something that no GPU could use
	sleepingGPU    = "sleeping-gpu"
)

// maxViolations keeps a guest that writes nonsense from filling the log.
const maxViolations = 256

// A logger says what the device has to say. It is safe for concurrent use.
type logger struct {
	level       int
	onViolation func(machine.Violation)
	onMessage   func(string)

	mu   sync.Mutex // guards seen
	seen map[machine.Violation]bool
}

func (l *logger) traces(level int) bool { return l.level >= level }

// trace logs a message if the level is on. Level 0 always is.
func (l *logger) trace(level int, format string, args ...any) {
	if l.traces(level) {
		l.onMessage(fmt.Sprintf(format, args...))
	}
}

func (l *logger) unmodelled(format string, args ...any) { l.violate(unmodelled, format, args...) }

// violate reports a violation, unless it has been reported before.
func (l *logger) violate(name, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.seen) >= maxViolations {
		return
	}
	v := machine.Violation{Name: name, Detail: fmt.Sprintf(format, args...)}
	if l.seen[v] {
		return
	}
	if l.seen == nil {
		l.seen = make(map[machine.Violation]bool)
	}
	l.seen[v] = true
	l.onViolation(v)
	if len(l.seen) == maxViolations {
		l.onMessage(fmt.Sprintf("after %d violations, no more are reported", maxViolations))
	}
}

// An unmodelledError says what the device lacks. Any other error is the driver's.
type unmodelledError string

func (e unmodelledError) Error() string { return string(e) }

func unmodelledf(format string, args ...any) error {
	return unmodelledError(fmt.Sprintf(format, args...))
}

// failed reports the error, if there is one, of something that the driver asked for.
func (l *logger) failed(what string, err error) {
	if err == nil || errors.Is(err, errDone) {
		return
	}
	name := badKernelInput
	if _, ok := errors.AsType[unmodelledError](err); ok {
		name = unmodelled
	}
	l.violate(name, "%s: %v", what, err)
}
