package loader

import (
	"errors"
	"fmt"
	"strings"
)

// Errors of this package match one of these with [errors.Is]. A valid file that uses
// something the loader lacks matches [errors.ErrUnsupported].
var (
	ErrFormat      = errors.New("invalid GPU code")     // the file is damaged, or holds no GPU code
	ErrTooLarge    = errors.New("GPU code too large")   // the file exceeds one of the limits
	ErrWrongTarget = errors.New("no code for this GPU") // always a *TargetError
	ErrUndefined   = errors.New("undefined symbol")     // the code uses a symbol that it does not define
	ErrNotFound    = errors.New("not found")            // no kernel or variable has the name
	ErrAmbiguous   = errors.New("ambiguous")            // several have
)

// A TargetError reports that a file holds no code that a GPU can run.
type TargetError struct {
	Device Target
	Have   []Target // what the file holds, each once
}

// Error names the device's target and those that the file holds.
func (e *TargetError) Error() string {
	have := make([]string, len(e.Have))
	flag := Target{Processor: e.Device.Processor}
	for i, t := range e.Have {
		have[i] = t.String()
		if t.Processor == e.Device.Processor {
			flag = e.Device // only the features differ, so spell them out
		}
	}
	return fmt.Sprintf("%v: the file holds code for %s, but the GPU is %v; compile with --offload-arch=%v",
		ErrWrongTarget, list(have, 32, ", "), e.Device, flag)
}

// Is matches [ErrWrongTarget].
func (e *TargetError) Is(target error) bool { return target == ErrWrongTarget }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrFormat, fmt.Sprintf(format, args...))
}

func tooLarge(what string, size, limit uint64) error {
	return fmt.Errorf("%w: %s is %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}

// list joins at most limit items, and counts the rest.
func list(items []string, limit int, sep string) string {
	switch {
	case len(items) == 0:
		return "none"
	case len(items) > limit:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], sep), len(items)-limit)
	}
	return strings.Join(items, sep)
}
