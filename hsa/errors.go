package hsa

import (
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Errors match these with [errors.Is]. One from the kernel also matches its
// errno, and one from [Device.Load] the errors of package loader.
var (
	// ErrNoGPU means that there is no GPU that the process can use.
	ErrNoGPU = topology.ErrNoGPU
	// ErrInvalid means that a call's arguments are wrong. Nothing was queued.
	ErrInvalid = errors.New("invalid argument")
	// ErrClosed means that something was used after it was closed or freed.
	ErrClosed = kfd.ErrClosed
	// ErrOutOfMemory leaves everything usable.
	ErrOutOfMemory = kfd.ErrOutOfMemory
	// ErrStalled means that a wait was given up. The stream stays usable, since
	// a kernel may simply be long. The error is a [*queue.StallError].
	ErrStalled = queue.ErrStalled
	// ErrNoPeerAccess means that one GPU cannot reach another's memory.
	ErrNoPeerAccess = errors.New("no peer access")
)

var (
	errRuntimeClosed = fmt.Errorf("runtime: %w", ErrClosed)
	errStreamClosed  = fmt.Errorf("stream: %w", ErrClosed)
	errBufferFreed   = fmt.Errorf("buffer: %w", ErrClosed)
	errModuleFreed   = fmt.Errorf("module: %w", ErrClosed)
)

// invalidError is an [ErrInvalid] whose text needs no prefix.
type invalidError string

func (e invalidError) Error() string      { return string(e) }
func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalid(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }
