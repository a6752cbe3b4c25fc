package ioctl

import "github.com/gokfd/gokfd/internal/feature"

// WithFeatures returns a Driver that is d, but bears what a list such as
// "events,faults,sdma" names, whatever GOKFD_FEATURES says. The words are that
// variable's: see docs/freebsd.md. A nil driver means [System].
//
// On FreeBSD the backend then lets those features' calls through for the rest of
// the process's life, and a kernel that does not bear them may panic.
func WithFeatures(d Driver, list string) (Driver, error) {
	set, err := feature.Parse(list)
	if err != nil {
		return nil, err
	}
	if d == nil {
		d = System()
	}
	caps := feature.Capabilities(d.Capabilities())
	port := feature.PortOf(d)
	if port == nil {
		return &featured{d, Capabilities(set.Apply(caps))}, nil
	}
	port.Allow(set)
	return &featured{d, Capabilities(port.Limit(caps, set))}, nil
}

type featured struct {
	Driver
	caps Capabilities
}

func (d *featured) Capabilities() Capabilities { return d.caps }
