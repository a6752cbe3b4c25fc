package hsa

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/gokfd/gokfd/hsa/internal/work"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// An Option configures [Open].
type Option func(*config)

type config struct {
	work.Config
	driver  ioctl.Driver
	visible []int // nil for all
	// adapt, if set, wraps the driver. As a function it costs nothing in a program that has none.
	adapt func(ioctl.Driver) (ioctl.Driver, error)
}

// WithDriver makes the runtime use d in place of the operating system's driver.
// Package sim provides a simulated one. The runtime does not close d.
func WithDriver(d ioctl.Driver) Option { return func(c *config) { c.driver = d } }

// WithFeatures says which optional features of the driver the runtime may use:
// "none", "all", or a list such as "events,faults,sdma". It is meant for drivers
// that are still incomplete, and overrides the environment variable GOKFD_FEATURES.
// See [ioctl.WithFeatures].
func WithFeatures(list string) Option {
	adapt := func(d ioctl.Driver) (ioctl.Driver, error) {
		d, err := ioctl.WithFeatures(d, list)
		if err != nil {
			return nil, invalid("WithFeatures: %v", err)
		}
		return d, nil
	}
	return func(c *config) { c.adapt = adapt }
}

// WithVisibleDevices limits the runtime to some GPUs. The numbers are those that
// kfdinfo shows, which count the GPUs that ROCR_VISIBLE_DEVICES and
// HIP_VISIBLE_DEVICES leave visible. The chosen GPUs become devices 0, 1 and so on,
// in the order given.
func WithVisibleDevices(numbers ...int) Option {
	return func(c *config) { c.visible = append([]int{}, numbers...) }
}

// WithGuard gives each buffer pages of its own and ends it at an unmapped page, so
// that an overrun by one element faults. It is off by default, and overrides the
// environment variable GOKFD_GUARD.
func WithGuard(on bool) Option { return func(c *config) { c.Guard = on } }

// WithSDMA says whether copies may use the SDMA engines, where the driver has them.
// Without them, the runtime copies with kernels. It is on by default, and overrides
// the environment variable HSA_ENABLE_SDMA.
func WithSDMA(on bool) Option { return func(c *config) { c.NoSDMA = !on } }

// WithStallTimeout limits the waiting of calls that take no context, such as a
// launch into a full hardware queue. Such a call returns [ErrStalled] once the GPU
// has made no progress for d. The default is 30 s. A kernel that is still running
// does not count as progress, so set d above the time of the longest kernel.
//
// Progress on one GPU does not extend a wait for another. The limit also applies,
// separately, to a slow call of the driver and to a blocked writer.
func WithStallTimeout(d time.Duration) Option { return func(c *config) { c.StallTimeout = d } }

// WithSpin sets how long a wait spins before it sleeps. The default is 100 µs, and 0
// sleeps at once. With math.MaxInt64 a wait spins without limit, as in HIP, which
// occupies a core and saves the time of a wake-up. At most GOMAXPROCS/2 waits (but
// at least one) spin at a time, and the others sleep.
func WithSpin(d time.Duration) Option { return func(c *config) { c.Spin = d } }

// WithStackSize sets the bytes of stack for each work-item of a kernel that
// recurses or calls through pointers. A GPU does not notice an overflow. The
// default is HIP's, 1024.
func WithStackSize(bytes int) Option { return func(c *config) { c.StackSize = bytes } }

// WithOutput sets the writers for text from the GPU. A kernel's printf goes to
// stdout. Its failed assertions and the runtime's warnings go to stderr. The
// defaults are os.Stdout and os.Stderr, and a nil writer discards. The runtime makes
// one Write at a time, and closes neither writer.
//
// A wait for a kernel also waits until the kernel's text is written. A writer that
// blocks therefore holds up such a wait until the Write returns or the wait's
// context ends.
func WithOutput(stdout, stderr io.Writer) Option {
	return func(c *config) { c.Stdout, c.Stderr = stdout, stderr }
}

// WithTimeline writes every kernel and copy to w with its GPU timestamps, as JSON
// that Perfetto opens. The output is complete after [Runtime.Close], which returns
// any error in writing it and does not close w. Launches cost more while it is on.
func WithTimeline(w io.Writer) Option {
	return func(c *config) {
		if w != nil {
			c.Timeline = w
		}
	}
}

func configure(options []Option) (config, error) {
	c := config{Config: work.Config{StallTimeout: 30 * time.Second, StackSize: 1024, Stdout: os.Stdout, Stderr: os.Stderr}}
	c.Guard = os.Getenv("GOKFD_GUARD") == "1"
	c.NoSDMA = os.Getenv("HSA_ENABLE_SDMA") == "0"
	c.Spin = signal.DefaultSpin
	switch os.Getenv("HIP_FORCE_DEV_KERNARG") {
	case "0":
		c.Args = work.ArgsOnHost
	case "1":
		c.Args = work.ArgsInVRAM
	}
	for _, o := range options {
		if o != nil {
			o(&c)
		}
	}
	if v := reflect.ValueOf(c.driver); v.Kind() == reflect.Pointer && v.IsNil() {
		return c, invalid("the driver is a nil %T", c.driver)
	}
	if c.StallTimeout <= 0 {
		return c, invalid("a stall timeout of %v: it must be positive", c.StallTimeout)
	}
	if c.Spin < 0 {
		return c, invalid("a spin of %v: it cannot be negative", c.Spin)
	}
	if c.StackSize <= 0 || c.StackSize > 1<<30 {
		return c, invalid("a stack of %d bytes: it must be positive, and 1 GiB at most", c.StackSize)
	}
	var err error
	if c.adapt != nil {
		c.driver, err = c.adapt(c.driver)
	}
	return c, err
}

// pick returns the GPUs that [WithVisibleDevices] leaves.
func (c *config) pick(gpus []*topology.GPU) (picked []*topology.GPU, err error) {
	if c.visible == nil {
		return gpus, nil
	}
	for _, number := range c.visible {
		switch {
		case number < 0 || number >= len(gpus):
			return nil, invalid("WithVisibleDevices names GPU %d, and those that the environment leaves are numbered from 0: %v", number, gpus)
		case slices.Contains(picked, gpus[number]):
			return nil, invalid("WithVisibleDevices names GPU %d twice", number)
		}
		picked = append(picked, gpus[number])
	}
	if len(picked) == 0 {
		return nil, fmt.Errorf("%w: WithVisibleDevices names none", ErrNoGPU)
	}
	return picked, nil
}
