package freebsd

import "time"

// Capabilities is the twin of ioctl.Capabilities, to which it converts.
type Capabilities struct {
	Name           string
	Simulated      bool
	MaxMinor       uint32
	OnlyMajor      int
	MaxWait        time.Duration
	NoEvents       bool
	NoFaultReports bool
	NoUserPointers bool
	NoSDMA         bool
	NoExitCleanup  bool
}

// maxWait is how long one WAIT_EVENTS may hold the only usable thread.
const maxWait = 2 * time.Millisecond

// Capabilities confines the layers above to the least that can run a kernel.
// They assume the stable port: later ones cannot be told from it safely.
func (*Backend) Capabilities() Capabilities {
	return Capabilities{
		Name:           "FreeBSD amdkfd",
		MaxMinor:       17, // the header says 1.22, over the handlers of 1.17
		OnlyMajor:      11, // other generations have empty callback tables
		MaxWait:        maxWait,
		NoEvents:       true,
		NoFaultReports: true,
		NoUserPointers: true,
		NoSDMA:         true,
		NoExitCleanup:  true,
	}
}
