// Package simhook lets this module's tests and commands look inside a simulated
// driver and break it, without making any of that public API.
package simhook

import (
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Control is the handle on one simulated machine.
type Control interface {
	// Counters returns the totals so far, over all processes.
	Counters() Counters
	// EngineBytes returns what each SDMA engine has copied so far.
	EngineBytes() map[Engine]uint64
	// Tune edits the knobs. They take effect at once, on what is made afterwards.
	Tune(edit func(*Knobs))
	// Hold stops the packet processors, which then cost no CPU, or restarts them.
	Hold(still bool)
	// Reset resets the GPU with that index, counted from 0 in node order, as the
	// kernel does after a hang. That stops the queues of every GPU for good, and
	// from KFD 1.23 on it unmaps this GPU's doorbells.
	Reset(gpu int)
	// ResetQueues resets only that GPU's queues that are running a kernel, which
	// sends their processes the same event.
	ResetQueues(gpu int)
	// Leaks describes each queue, buffer, event and mapping that is still held,
	// other than what KFD keeps for the life of a process.
	Leaks() []string
	// InterruptWaits ends the WAIT_EVENTS calls that sleep now, as a signal does.
	InterruptWaits()
	// Messages returns the kernel log: faults, queue errors and resets.
	Messages() []string
	// Violate records a violation.
	Violate(name, detail string)
}

// An Engine is an SDMA engine of the GPU with an index, counted from 0 in node order.
type Engine struct{ GPU, Number int }

// OfSession returns the control of a *simexec.Session. That package sets it.
var OfSession func(session any) Control

// DefaultMinor, if not 0, is the minor version of KFD on the Linux machines
// that package sim makes with no version given. Only a TestMain sets it.
var DefaultMinor uint32

type key struct{}

// Attach makes c the result of [Of] for d and for its wrappers.
func Attach(d ioctl.Driver, c Control) { d.Keep(key{}, func() any { return c }) }

// Of returns the control of a simulated driver, or nil for any other.
func Of(d ioctl.Driver) Control {
	c, _ := d.Keep(key{}, func() any { return nil }).(Control)
	return c
}

// Requests that only a null device answers, on /dev/kfd, so that a benchmark in
// another process or language can reach it. Other kernels give ENOTTY.
const (
	// HoldRequest is [Control.Hold]. Its argument is a uint32: 1 or 0.
	HoldRequest ioctl.Request = 0x40044bf0
	// IoctlCountRequest reads [Counters.Ioctls] into a uint64. Neither request
	// is counted.
	IoctlCountRequest ioctl.Request = 0x80084bf1
)

// Counters counts what a machine saw.
type Counters struct {
	Ioctls uint64
	Waits  uint64 // WAIT_EVENTS calls, which Ioctls includes
	Mmaps  uint64
	// Doorbells counts the new values found in doorbells. They are polled, so
	// writes that follow each other closely count as one.
	Doorbells   uint64
	Packets     uint64 // AQL packets, dispatches included
	Dispatches  uint64
	SDMAPackets uint64
	CopiedBytes uint64 // by SDMA
	Signals     uint64 // completion signals that AQL packets changed
	Interrupts  uint64

	SystemAcquires, SystemReleases uint64 // AQL fences at system scope
	CodeInvalidations              uint64
	ScratchRequests                uint64
	VRAMMmaps                      uint64 // CPU mappings ever made of VRAM

	// The bytes that kernels, and the command processors of AQL queues, have read
	// across PCIe while [Knobs.CountFetches] was set.
	KernelFetches, ProcessorFetches uint64

	// What is alive now.
	Buffers, Queues, Events uint64
	GPUMappings             uint64 // pairs of a buffer and a GPU
	ReservedBytes           uint64 // addresses from Reserve, mapped or not
	VRAMBytes, GTTBytes     uint64
}

// Knobs changes how a machine behaves. The zero value changes nothing.
type Knobs struct {
	// VRAMLimit and GTTLimit, if not 0, replace the bytes that each GPU, and
	// the host, can allocate.
	VRAMLimit, GTTLimit uint64
	// NoSDMASlots acts as if other processes held every SDMA queue.
	NoSDMASlots bool
	// NoPeers refuses to map one GPU's VRAM on another.
	NoPeers bool
	// NoAtomics takes PCIe atomics away, whatever the topology says.
	NoAtomics bool
	// NoSVM is a kernel built without SVM, like Debian's: SVM and SET_XNACK_MODE give EPERM.
	NoSVM bool
	// Hidden has a bit for each GPU index that a device cgroup denies. Set it
	// before the first Open.
	Hidden uint64
	// Forbidden has a bit for each GPU whose render node gives EACCES, and which
	// therefore sleeps, unless AlwaysOn has its bit too.
	Forbidden, AlwaysOn uint64
	// Asleep has a bit for each GPU that sleeps while no process is bound to it.
	// Before Linux 7.3, reading one of its sensors wakes it for good.
	Asleep uint64
	// DesktopBytes is how much of each GPU's memory graphics clients hold. Only
	// sysfs shows it, as KFD would evict them.
	DesktopBytes uint64
	// AnyStartIndex lets a queue start at the index that both of its pointers
	// hold when it is created. Hardware starts at 0.
	AnyStartIndex bool
	// Latency delays the first packet after each doorbell.
	Latency time.Duration
	// DestroyTimesOut makes DESTROY_QUEUE fail with ETIME, the queue being gone.
	DestroyTimesOut bool
	// CountFetches has each read across PCIe counted. Kernels then make those slowly,
	// and with no check for a missing acquire.
	CountFetches bool
	// DeadEngine, if set, picks the SDMA engines whose queues do not run.
	DeadEngine func(Engine) bool

	// The rest break the GPU without a word, as a half-finished driver does.
	DeadDoorbell   bool // no queue runs
	DeadSDMA       bool // no SDMA queue runs
	NoInterrupts   bool // no signal event is ever set by the GPU
	NoFaultReports bool // faults and queue errors set no event
	NoSignals      bool // AQL packets leave their completion signals alone
	SkipKernels    bool // dispatches complete without running
	SkipLDS        bool // those that use LDS do
	SkipScratch    bool // those that use scratch do
	SkipCopies     bool // SDMA copies and fills move nothing
}
