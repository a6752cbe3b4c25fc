package ioctl

import "github.com/gokfd/gokfd/internal/feature"

// WithFeatures returns a wrapper of d on which gokfd uses only the listed optional
// features of the driver. It takes the place of the environment variable
// GOKFD_FEATURES. A nil d means [System].
//
// The list is "none", "all", or some of these words with commas between them:
//
//   - threads: any thread may call the driver, and may wait there for long.
//   - events: a wait sleeps until an interrupt, and does not poll.
//   - faults: the driver reports GPU faults and traps.
//   - event-page: a program may map the kernel's own event page.
//   - userptr: the process's own pages can be pinned, and dma-bufs shared.
//   - sdma: copies use the GPU's copy engines.
//   - cleanup: the kernel frees what a process leaves behind.
//   - any-gpu: on FreeBSD, GPUs other than gfx11 are used too.
//
// The default is "all" on Linux and "none" on FreeBSD, whose kernel may panic on a
// feature that it lacks. There the effect lasts as long as the process: once any list
// or the variable has had a feature, its calls are let through, and neither "threads"
// nor "cleanup" can be turned off again.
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
