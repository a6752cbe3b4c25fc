package linuxkpi

import (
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

func (d *driver) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	return d.Backend.Ioctl(fd, req, arg)
}

func (d *driver) Capabilities() ioctl.Capabilities {
	c := ioctl.Capabilities(d.Backend.Capabilities())
	c.Name, c.Simulated = d.inner.Capabilities().Name+" of "+c.Name, true
	return c
}

// Personality boots the port round a Linux driver, and returns the backend on
// top of it and the function that ends the process.
//
// Nobody knows which build a porter runs, so the two GPUs get different ones:
// gfx1151 has a node directory and direct mode, the other one node and bounce mode.
// A repaired port has one node and direct mode.
func Personality(linux ioctl.Driver, repaired bool, violate func(name, detail string)) (d ioctl.Driver, exit func()) {
	k := New(linux, Config{Bounce: true}, violate)
	switch gpus := k.gpus(); {
	case repaired:
		k.config = Config{Repaired: true}
	case len(gpus) > 0 && gpus[0].target == 110501:
		k.config = Config{NodeDirectory: true, NoRenderAlias: true}
	}
	// A call that the backend holds back is still the caller's mistake.
	b := freebsd.New(k, freebsd.Options{Refused: func(reason string) { violate(Panic, reason) }})
	return Driver(b, linux), func() { b.Stop(); k.Exit() }
}
