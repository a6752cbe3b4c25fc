// Package gputest gives a test a GPU: a real one if the machine has one, and a
// simulated one if not. It logs which, so go test -v shows it.
//
// The environment variable GOKFD_TEST_DEVICE overrides the choice. The value "real"
// fails the test on a machine without a GPU. The name of a simulator profile, such
// as gfx90a, selects the simulator even where there is a GPU. Several names with
// commas give several GPUs, and [sim.Profiles] lists the names.
// GOKFD_TEST_SANITIZE=1 sets [Config.Sanitize] for every test.
//
// Each call opens a new runtime, which the test's cleanup closes. Like t.Fatal, the
// functions must be called from the goroutine that runs the test.
package gputest

import (
	"errors"
	"os"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/kfd/topology"
	"github.com/gokfd/gokfd/sim"
)

const defaultProfile = "gfx1100"

// A Config holds options. Its zero value is what the package's functions use.
type Config struct {
	// Sanitize also fails the test for a kernel's own mistakes, as [sim.Config] lists
	// them. Only the simulator can find those, so the simulator is used even where there
	// is a GPU. With GOKFD_TEST_DEVICE=real, the test runs on the GPU unchecked.
	Sanitize bool

	_ [0]func() // not comparable, so that a field of any type can be added
}

func (c Config) sanitizes() bool { return c.Sanitize || os.Getenv("GOKFD_TEST_SANITIZE") == "1" }

// Open returns a runtime that is closed when the test ends. A GPU that is there
// and cannot be used fails the test, so that it is never skipped unnoticed.
func Open(t testing.TB, options ...hsa.Option) *hsa.Runtime {
	t.Helper()
	return Config{}.Open(t, options...)
}

// Open is like the function [Open], with c's options.
func (c Config) Open(t testing.TB, options ...hsa.Option) *hsa.Runtime {
	t.Helper()
	choice := os.Getenv("GOKFD_TEST_DEVICE")
	if choice == "" && c.sanitizes() {
		choice = defaultProfile
	}
	if choice != "" && choice != "real" {
		return c.Simulate(t, choice, options...)
	}
	rt, err := hsa.Open(options...)
	if choice == "" && errors.Is(err, topology.ErrNoHardware) {
		return c.Simulate(t, defaultProfile, options...)
	}
	if err != nil {
		t.Fatalf("gputest: %v (GOKFD_TEST_DEVICE=%s uses the simulator)", err, defaultProfile)
	}
	return adopt(t, rt)
}

// Simulate returns a runtime on a simulated machine with one GPU for each of the
// comma-separated profiles. When the test ends, the runtime is closed and every
// violation that the simulator saw fails the test.
func Simulate(t testing.TB, profiles string, options ...hsa.Option) *hsa.Runtime {
	t.Helper()
	return Config{}.Simulate(t, profiles, options...)
}

// Simulate is like the function [Simulate], with c's options.
func (c Config) Simulate(t testing.TB, profiles string, options ...hsa.Option) *hsa.Runtime {
	t.Helper()
	d, err := sim.Config{Sanitize: c.sanitizes()}.New(profiles)
	if err != nil {
		t.Fatalf("gputest: %v", err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Errorf("gputest: %v", err)
		}
		for _, v := range d.Violations() {
			t.Errorf("gputest: the simulator objects: %v", v)
		}
	})
	rt, err := hsa.Open(append([]hsa.Option{hsa.WithDriver(d)}, options...)...)
	if err != nil {
		t.Fatalf("gputest: %v", err)
	}
	return adopt(t, rt)
}

func adopt(t testing.TB, rt *hsa.Runtime) *hsa.Runtime {
	t.Helper()
	kind := "real"
	if rt.Simulated() {
		kind = "simulated"
	}
	t.Logf("gputest: running on %s GPUs: %v", kind, rt.GPUs())
	t.Cleanup(func() {
		if err := rt.Close(); err != nil {
			t.Errorf("gputest: %v", err)
		}
	})
	return rt
}

// Device returns the first GPU of [Open]'s runtime that gokfd supports.
func Device(t testing.TB, options ...hsa.Option) *hsa.Device {
	t.Helper()
	return Config{}.Device(t, options...)
}

// Device is like the function [Device], with c's options.
func (c Config) Device(t testing.TB, options ...hsa.Option) *hsa.Device {
	t.Helper()
	dev, err := c.Open(t, options...).DefaultDevice()
	if err != nil {
		t.Fatalf("gputest: %v", err)
	}
	return dev
}
