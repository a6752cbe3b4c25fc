package sim

import (
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
)

// freebsd wraps the simulated Linux kernel in FreeBSD's port of it.
func freebsd(inner ioctl.Driver, repaired bool, c simhook.Control) (outer ioctl.Driver, stop func()) {
	return linuxkpi.Personality(inner, repaired, c.Violate)
}
