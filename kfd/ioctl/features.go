package ioctl

import "github.com/gokfd/gokfd/internal/feature"

// WithFeatures returns a wrapper of d whose capabilities follow a list of optional
// features, whatever the environment variable GOKFD_FEATURES says. The list is
// written as for that variable, such as "events,faults,sdma": see docs/freebsd.md. A
// nil d means [System].
//
// On FreeBSD, the calls of those features are then let through for the rest of the
// process's life. A kernel that does not support them may panic.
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
