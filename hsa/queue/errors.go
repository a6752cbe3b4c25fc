package queue

import (
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// ErrStalled matches every [*StallError].
var ErrStalled = errors.New("the GPU makes no progress")

// A StallError says where a queue stood when a wait for it was given up.
type StallError struct {
	Stage       string        // what was going on: "uploading code"
	Queue       string        // the queue's name
	Read, Write uint64        // the queue's indices
	Signal      int64         // the awaited signal's value, which should have reached 0
	After       time.Duration // how long the wait lasted
	// Hints lists what could have stopped the queue without the driver reporting it, on
	// this machine. It may be empty.
	Hints string
	// Kernels names the device's kernels that may be running or waiting to run, oldest
	// first. Only package hsa sets it.
	Kernels string
}

// Error says how long the wait lasted, followed by [StallError.State].
func (e *StallError) Error() string {
	return fmt.Sprintf("stalled for %v %s", e.After, e.State())
}

// State describes the stage and the queue, without calling the wait a stall.
func (e *StallError) State() string {
	finding := "the GPU has fetched every packet, and one has not completed"
	if e.Read < e.Write {
		finding = "the GPU has not fetched every packet, because an earlier one still runs or the queue does not"
	}
	text := fmt.Sprintf("while %s, on the %s (write index %d, read index %d, signal %d): %s; if it hangs, look for amdgpu errors in dmesg",
		e.Stage, e.Queue, e.Write, e.Read, e.Signal, finding)
	if e.Hints != "" {
		text += " (" + e.Hints + ")"
	}
	if e.Kernels != "" {
		text += "; kernels in flight: " + e.Kernels
	}
	return text
}

// Is matches [ErrStalled].
func (e *StallError) Is(target error) bool { return target == ErrStalled }

// A Trap is the error of a wave (warp) that stopped on an exception or a trap
// instruction. Its queue runs no further.
type Trap struct {
	Code int // an ioctl.EC_QUEUE_WAVE_* value
}

// Error describes the exception.
func (e *Trap) Error() string { return "a kernel trapped: " + describeException(e.Code) }

// A BadPacket is the error of a packet that the command processor refused. Its queue
// runs no further.
type BadPacket struct {
	Code int // an ioctl.EC_QUEUE_* value
}

// Error says why the packet was refused.
func (e *BadPacket) Error() string { return "the GPU refused a packet: " + describeException(e.Code) }

// exceptions pairs the two ways in which a queue's exception arrives: a code
// from the kernel, and a bit in the queue's inactive signal from the firmware.
var exceptions = [...]struct {
	code        int
	inactiveBit uint64
	text        string
}{
	{ioctl.EC_QUEUE_WAVE_ABORT, 0, "it aborted, as a failed assert or __builtin_trap does"},
	{ioctl.EC_QUEUE_WAVE_TRAP, 1 << 31, "it ran a trap instruction, as a failed assert or __builtin_trap does"},
	{ioctl.EC_QUEUE_WAVE_MATH_ERROR, 0, "arithmetic exception"},
	{ioctl.EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION, 1 << 30, "illegal instruction"},
	{ioctl.EC_QUEUE_WAVE_MEMORY_VIOLATION, 0, "memory violation"},
	{ioctl.EC_QUEUE_WAVE_APERTURE_VIOLATION, 1 << 29, "an address outside every aperture"},
	{ioctl.EC_QUEUE_PACKET_DISPATCH_DIM_INVALID, 0x2, "invalid dimensions"},
	{ioctl.EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID, 0x4, "invalid LDS size"},
	{ioctl.EC_QUEUE_PACKET_DISPATCH_CODE_INVALID, 0x8, "invalid kernel object"},
	{ioctl.EC_QUEUE_PACKET_RESERVED, 0, "a reserved field is set"},
	{ioctl.EC_QUEUE_PACKET_UNSUPPORTED, 0x20, "unknown packet type"},
	{ioctl.EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID, 0x40, "the workgroup is too large"},
	{ioctl.EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID, 0x80, "the kernel needs too many registers for this workgroup"},
	{ioctl.EC_QUEUE_PACKET_VENDOR_UNSUPPORTED, 0x100, "unknown vendor packet"},
	{ioctl.EC_QUEUE_PREEMPTION_ERROR, 0, "the queue could not be preempted"},
}

func describeException(code int) string {
	for _, e := range exceptions {
		if e.code == code {
			return e.text
		}
	}
	return fmt.Sprintf("exception %d", code)
}

// payloadError decodes the kernel's report, in which bit n stands for code n+1.
func payloadError(mask uint64) error {
	code := bits.TrailingZeros64(mask) + 1
	if code < ioctl.EC_QUEUE_PACKET_DISPATCH_DIM_INVALID {
		return &Trap{code}
	}
	return &BadPacket{code}
}

// inactiveError decodes a queue's inactive signal. The firmware's codes lie in its low
// half, and those of package trap's handler above them.
func inactiveError(value uint64) error {
	const handlerShift = 32 + 10
	if mask := value >> handlerShift; mask != 0 {
		return payloadError(mask)
	}
	for _, e := range exceptions {
		if value&e.inactiveBit != 0 {
			return payloadError(1 << (e.code - 1))
		}
	}
	return fmt.Errorf("the firmware stopped the queue with the unknown code %#x", value)
}
