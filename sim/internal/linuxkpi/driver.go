package linuxkpi

import (
	"io/fs"
	"unsafe"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Driver returns the FreeBSD backend as a Driver. What lasts as long as the
// process stays with linux, the driver inside the kernel.
func Driver(b *freebsd.Backend, linux ioctl.Driver) ioctl.Driver {
	b.Register(linux)
	return &driver{b, inner{linux}}
}

type driver struct {
	*freebsd.Backend
	inner
}

// inner puts the Linux driver one level down, where the backend's methods hide its own.
type inner struct{ ioctl.Driver }

func (d *driver) Host() fs.FS { return d.inner.Host() }

func (d *driver) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	return d.Backend.Ioctl(fd, req, arg)
}

func (d *driver) Capabilities() ioctl.Capabilities {
	c := ioctl.Capabilities(d.Backend.Capabilities())
	c.Name, c.Simulated = d.inner.Capabilities().Name+" (FreeBSD amdkfd)", true
	return c
}
