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

// WithDriver replaces the running kernel's driver, as with a simulated one.
func WithDriver(d ioctl.Driver) Option { return func(c *config) { c.driver = d } }

// WithFeatures says what the driver can bear: "none", "all", or a list such as
// "events,faults,sdma". It overrides GOKFD_FEATURES. See [ioctl.WithFeatures].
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

// WithVisibleDevices keeps only some of the GPUs that the environment leaves
// visible, by their numbers there, which kfdinfo shows. They become devices 0, 1
// and so on, in the order given.
func WithVisibleDevices(numbers ...int) Option {
	return func(c *config) { c.visible = append([]int{}, numbers...) }
}

// WithGuard gives each buffer pages of its own and ends it at an unmapped page, so
// that an overrun by one element faults. It overrides GOKFD_GUARD.
func WithGuard(on bool) Option { return func(c *config) { c.Guard = on } }

// WithSDMA says whether copies may use the SDMA engines, where the driver has
// them. Otherwise kernels copy. It overrides HSA_ENABLE_SDMA.
func WithSDMA(on bool) Option { return func(c *config) { c.NoSDMA = !on } }

// WithStallTimeout sets how long a call that waits in passing bears with a GPU
// that makes no progress, before it returns [ErrStalled]. Each GPU is judged
// apart, and so are a slow call of the driver and a blocked writer. A running
// kernel is not progress, so set it above the longest kernel. The default is 30 s.
func WithStallTimeout(d time.Duration) Option { return func(c *config) { c.StallTimeout = d } }

// WithSpin sets how long a wait spins before it sleeps. The default is 100 µs, and 0
// sleeps at once. HIP spins without limit, as math.MaxInt64 does, which takes a core
// and saves a wake-up. Waits spin on half of GOMAXPROCS at most, and any others sleep.
func WithSpin(d time.Duration) Option { return func(c *config) { c.Spin = d } }

// WithStackSize sets the bytes of stack for each work-item of a kernel that
// recurses or calls through pointers. A GPU does not notice an overflow. The
// default is HIP's, 1024.
func WithStackSize(bytes int) Option { return func(c *config) { c.StackSize = bytes } }

// WithOutput sets where kernels' printf goes, and where their failed assertions
// and the runtime's warnings go. Writes do not overlap; a nil writer discards.
// The defaults are standard output and standard error. A wait for a kernel also
// waits until its text is written, so a writer that blocks holds up those waits,
// as far as their contexts allow.
func WithOutput(stdout, stderr io.Writer) Option {
	return func(c *config) { c.Stdout, c.Stderr = stdout, stderr }
}

// WithTimeline writes every kernel and copy to w with its GPU timestamps, as
// JSON that Perfetto opens. The file is complete after [Runtime.Close], which
// returns any error in writing it. Launches cost more while it is on.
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
