package simhook

import "github.com/gokfd/gokfd/kfd/ioctl"

// A Process is a client of a machine that lives in the same program. It has the
// machine hear of what a kernel would see for itself.
type Process interface {
	// Spawn returns the driver of another process on the machine.
	Spawn() (ioctl.Driver, error)
	// Exec ends the process, and returns the driver of the program that replaces it.
	Exec() (ioctl.Driver, error)
	// Kill ends the process, whatever it holds.
	Kill()
	// Moving announces that the process's pinned pages are about to be replaced.
	Moving(Move)
}

// A Move is a way in which a process's pages are replaced by others.
type Move int

// The moves.
const (
	Munmap Move = iota + 1 // they are unmapped, and others mapped there
	Fork                   // a child shares them, and a write copies them
)

type processKey struct{}

// AttachProcess makes p the result of [ProcessOf] for d and for its wrappers.
func AttachProcess(d ioctl.Driver, p Process) { d.Keep(processKey{}, func() any { return p }) }

// ProcessOf returns the process of a driver from package sim, or nil for any other.
func ProcessOf(d ioctl.Driver) Process {
	p, _ := d.Keep(processKey{}, func() any { return nil }).(Process)
	return p
}
