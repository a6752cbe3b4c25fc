// Package gputest gives a test a GPU: a real one if the machine has one, and a
// simulated one if not. It logs which, so go test -v shows it.
//
// The variable GOKFD_TEST_DEVICE overrides the choice. "real" fails the test on
// a machine without a GPU; a simulator profile, or several with commas, is used
// even where there is one.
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

// Open returns a runtime that is closed when the test ends. A GPU that is there
// and cannot be used fails the test, so that it is never skipped unnoticed.
func Open(t testing.TB, options ...hsa.Option) *hsa.Runtime {
	t.Helper()
	choice := os.Getenv("GOKFD_TEST_DEVICE")
	if choice != "" && choice != "real" {
		return Simulate(t, choice, options...)
	}
	rt, err := hsa.Open(options...)
	if choice == "" && errors.Is(err, topology.ErrNoHardware) {
		return Simulate(t, defaultProfile, options...)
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
	d, err := sim.New(profiles)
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
	dev, err := Open(t, options...).DefaultDevice()
	if err != nil {
		t.Fatalf("gputest: %v", err)
	}
	return dev
}
