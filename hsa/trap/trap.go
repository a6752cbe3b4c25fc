// Package trap installs gokfd's trap handler, the GPU code that runs when a wave
// (warp) fails. It is for a program that runs queues of its own, since package hsa
// installs the handler itself.
//
// With the handler, a wave that traps, fails an assert or meets an illegal
// instruction stops, and its queue's Err and Wait return a queue.Trap. Without one,
// nobody is told: the queue hangs, or the kernel runs on. [PC] says where the wave
// stopped. The handler steps over a debug trap, s_trap 3. The example of package
// hsa/hostcall shows it at work.
package trap

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/kfd"
)

//go:generate go run ../../internal/cmd/gencode -targets gfx90a,gfx942,gfx1010,gfx1030,gfx1100,gfx1200 -text -o trap-%s.bin trap.asm
//go:generate go run ../../internal/cmd/gencode -targets gfx90a,gfx1010,gfx1030 -text -o fallback-%s.bin fallback.asm

var (
	//go:embed trap-gfx90a.bin
	trap90a []byte
	//go:embed trap-gfx942.bin
	trap94 []byte
	//go:embed trap-gfx1010.bin
	trap101 []byte
	//go:embed trap-gfx1030.bin
	trap103 []byte
	//go:embed trap-gfx1100.bin
	trap11 []byte
	//go:embed trap-gfx1200.bin
	trap12 []byte
	//go:embed fallback-gfx90a.bin
	fallback90a []byte
	//go:embed fallback-gfx1010.bin
	fallback101 []byte
	//go:embed fallback-gfx1030.bin
	fallback103 []byte
)

// handlers has the code by the processor that it was built for. It is bare machine
// code that starts at its first byte, for any 256-aligned address, and takes no TMA.
var handlers = map[string][]byte{
	"gfx90a":  trap90a,
	"gfx942":  trap94,
	"gfx1010": trap101,
	"gfx1030": trap103,
	"gfx1100": trap11,
	"gfx1200": trap12,
}

// fallbacks has the handlers for a driver that passes no trap on. They take the TMA of
// [kfd.GPU.SetTrapHandler]. ROCr has an older handler for the same chips, though on
// gfx10.3 that one only halts the wave.
var fallbacks = map[string][]byte{
	"gfx90a":  fallback90a,
	"gfx1010": fallback101,
	"gfx1030": fallback103,
}

// The handler records a wave's program counter in the page after its own, so that
// it never writes to what an instruction cache may hold.
const recordOffset, recordSize = 4096, 8

// Install gives the handler to all of the process's queues on a GPU. Call it before
// they run a kernel. There is nothing to free: the GPU's [kfd.Process] owns the
// handler, as [kfd.GPU.SetTrapHandler] describes, and a handler that is already
// installed stays.
//
// Some drivers cannot pass the handler's reports on, as before Linux 6.5. The handler
// then tells only AQL queues, and a wait may take 200 ms to notice. On gfx942, gfx950
// and from gfx11 on, it has no way to do that. There, and on a driver that reports no
// faults at all, nothing is installed and the error matches [errors.ErrUnsupported].
// Kernels still run.
// [kfd.GPU.BlindSpots] lists what goes unreported even with the handler.
func Install(g *kfd.GPU) error {
	if g.Process() == nil {
		return errors.New("the GPU is nil or was not made by Process.Acquire")
	}
	info := g.Info()
	chip := gfx.Of(info.Target, info.Override)
	code := handler(chip, g.Process().ReportsTraps())
	switch {
	case !chip.Supported():
		return fmt.Errorf("%w: gokfd has no trap handler for %v, only for %s", errors.ErrUnsupported, info, gfx.SupportedNames())
	case code == nil || g.Process().Capabilities().NoFaultReports:
		return fmt.Errorf("%w: a trap handler on %v: %s", errors.ErrUnsupported, info, strings.Join(g.BlindSpots(kfd.AQL), "; "))
	}
	image := make([]byte, recordOffset+recordSize)
	copy(image, code)
	return g.SetTrapHandler(image)
}

// PC returns the address of the instruction at which the handler last stopped a wave
// of the GPU, or 0 if it has recorded none. The handler records nothing for a bad
// access to memory, since the wave has run past that instruction by then. The GPU's
// process must not be closed during the call.
func PC(g *kfd.GPU) uint64 {
	memory := peek.TrapHandler(g)
	if len(memory) < recordOffset+recordSize {
		return 0
	}
	return atomic.LoadUint64((*uint64)(unsafe.Pointer(&memory[recordOffset])))
}

// handler returns the code for a chip, or nil if there is none.
func handler(target *gfx.Target, driverReports bool) []byte {
	switch {
	case !target.Supported():
		return nil
	case driverReports:
		return handlers[target.Family.TrapCode]
	}
	return fallbacks[target.Family.TrapCode]
}
