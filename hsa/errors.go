package hsa

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Test for these errors with [errors.Is]. An error from the driver also matches its
// errno, and an error from [Device.Load] may match those of package loader.
var (
	// ErrNoGPU means that there is no GPU that the process can use.
	ErrNoGPU = topology.ErrNoGPU
	// ErrInvalid means that a call's arguments are wrong. Nothing was queued.
	ErrInvalid = errors.New("invalid argument")
	// ErrClosed means that something was used after it was closed or freed.
	ErrClosed = kfd.ErrClosed
	// ErrOutOfMemory means that an allocation failed. Everything stays usable.
	ErrOutOfMemory = kfd.ErrOutOfMemory
	// ErrStalled means that a wait was given up. The stream stays usable, since
	// a kernel may simply be long. The error is a [*queue.StallError].
	ErrStalled = queue.ErrStalled
	// ErrNoPeerAccess means that one GPU cannot reach another's memory.
	ErrNoPeerAccess = mem.ErrNoPeerAccess
)

// A PartialError is the error of a call that had queued part of its work, which
// will run. A call that fails with any other error has queued nothing.
//
// Only work that is too large to queue in one step can fail in this way: a
// [Stream.Replay] or [Stream.Submit] of many steps, a large [Buffer.Upload],
// [Buffer.CopyFrom] or [Buffer.Fill], their pitched forms, or the [Module.Free] of a
// library with several destructors.
type PartialError struct {
	// Exactly the first Queued of Total parts were queued. A part is a step for Replay,
	// a packet for Submit, a destructor for Free, and a byte for a copy or a fill. The
	// bytes of a pitched block are counted row after row.
	Queued, Total int
	// Err says why the rest was not queued.
	Err error

	unit string
}

// Error says how much was queued, and why the rest was not.
func (e *PartialError) Error() string {
	if e == nil {
		return "no partial error"
	}
	return fmt.Sprintf("only the first %d of %d %s were queued: %v", e.Queued, e.Total, cmp.Or(e.unit, "parts"), e.Err)
}

// Unwrap returns e.Err.
func (e *PartialError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

// partial adds to an error how much had been queued, if anything.
func partial(queued, total int, unit string, err error) error {
	if err == nil || queued == 0 {
		return err
	}
	return &PartialError{Queued: queued, Total: total, Err: err, unit: unit}
}

// invalidError is an [ErrInvalid] whose text needs no prefix.
type invalidError string

func (e invalidError) Error() string      { return string(e) }
func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalid(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }
