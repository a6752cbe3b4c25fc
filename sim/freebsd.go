package sim

import (
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// freebsd wraps the simulated Linux kernel in FreeBSD's port of it.
func freebsd(inner ioctl.Driver, _ simhook.Control) (outer ioctl.Driver, stop func()) {
	return inner, func() {}
}
