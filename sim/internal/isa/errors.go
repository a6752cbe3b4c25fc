package isa

import "fmt"

// A Location says which wave an error came from.
type Location struct {
	PC          uint64
	Instruction string // its mnemonic; empty if it could not be decoded
	Workgroup   [3]uint32
	Wave        int // within the workgroup
}

// Where lets a caller find the location of any error that has one.
func (l Location) Where() Location { return l }

func (l Location) String() string {
	s := fmt.Sprintf("pc %#x, wave %d of workgroup %v", l.PC, l.Wave, l.Workgroup)
	if l.Instruction != "" {
		s = l.Instruction + " at " + s
	}
	return s
}

// A MemoryFault is an access that [Memory] refused.
type MemoryFault struct {
	Location
	Addr   uint64
	Access Access
	Err    error // from Memory
}

func (e *MemoryFault) Error() string {
	return fmt.Sprintf("memory fault: %v of %#x by %v: %v", e.Access, e.Addr, e.Location, e.Err)
}

func (e *MemoryFault) Unwrap() error { return e.Err }

// A HaltError says that a wave halted, so that on hardware the dispatch would
// never complete. Any report to the host has gone through Dispatch.Interrupt.
type HaltError struct {
	Location        // of the instruction that trapped, if one did
	Cause    string // "s_trap 2", "illegal instruction", "aperture violation", "s_sethalt"
	Reported bool   // the wave sent an interrupt between the cause and the halt
}

func (e *HaltError) Error() string {
	return fmt.Sprintf("wave halted after %s: %v", e.Cause, e.Location)
}

// A MissedAbortError is the failure of a wave that should have ended earlier, at
// the trap that is its Location. No code follows such a trap, so the wave has
// run into whatever came next.
type MissedAbortError struct {
	Location
	Err error
}

func (e *MissedAbortError) Error() string { return e.Explain(e.Err.Error()) }

// Explain puts the abort before an account of what followed.
func (e *MissedAbortError) Explain(sequel string) string {
	return fmt.Sprintf("the kernel aborted, as a failed assert or __builtin_trap does (%v), but no trap handler stopped it, and it ran on into other code: %s",
		e.Location, sequel)
}

func (e *MissedAbortError) Unwrap() error { return e.Err }

// An UnimplementedError names a valid instruction that the interpreter lacks.
type UnimplementedError struct {
	Location
	Target string
	Detail string // the unsupported operand or modifier, if the opcode is known
}

func (e *UnimplementedError) Error() string {
	s := fmt.Sprintf("the simulator does not implement the %s instruction %v", e.Target, e.Location)
	if e.Detail != "" {
		s += ": " + e.Detail
	}
	return s
}

// A Violation is something that hardware would answer with a wrong result or
// a hang instead of an error.
type Violation struct {
	Location
	Name   string // one of the constants below
	Detail string
}

func (e *Violation) Error() string {
	if e.PC == 0 {
		return e.Name + ": " + e.Detail
	}
	return fmt.Sprintf("%s: %s: %v", e.Name, e.Detail, e.Location)
}

// The names of violations.
const (
	LDSOutOfRange      = "lds-out-of-range"      // past the packet's group segment size
	ScratchOutOfRange  = "scratch-out-of-range"  // past the packet's private segment size
	ScratchSetup       = "scratch-setup"         // the queue's scratch fields cannot serve the dispatch
	RegisterOutOfRange = "register-out-of-range" // past the descriptor's count of vector registers
	BadDescriptor      = "bad-descriptor"        // the kernel descriptor contradicts itself or the target
	NoGWS              = "no-gws"                // global wave sync on a queue that has none
	BarrierDeadlock    = "barrier-deadlock"      // waves wait at a barrier that can never complete
	PartialTranspose   = "partial-transpose"     // a transposing load with some lanes off
	UnsafeForm         = "unsafe-form"           // an instruction in a form that only other targets carry out correctly
)
