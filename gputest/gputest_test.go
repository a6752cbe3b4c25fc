package gputest_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// recorded is a test whose log and verdict can be examined.
type recorded struct {
	testing.TB
	log      strings.Builder
	failed   bool
	cleanups []func()
}

func (r *recorded) Logf(format string, args ...any)   { fmt.Fprintf(&r.log, format+"\n", args...) }
func (r *recorded) Errorf(format string, args ...any) { r.Logf(format, args...); r.failed = true }
func (r *recorded) Fatalf(format string, args ...any) { r.Errorf(format, args...); runtime.Goexit() }
func (r *recorded) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }

func record(t *testing.T, test func(testing.TB)) *recorded {
	r, done := &recorded{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	for _, f := range slices.Backward(r.cleanups) {
		f()
	}
	return r
}

func TestChoiceOfDevice(t *testing.T) {
	type outcome struct {
		log    string
		failed bool
	}
	cases := map[string]outcome{"gfx90a,gfx942": {"simulated GPUs: [gfx90a gfx942]", false}, "gfx1": {"gfx1100", true}}
	if _, err := topology.Discover(ioctl.System(), nil); err != nil {
		cases[""], cases["real"] = outcome{"simulated GPUs: [gfx1100]", false}, outcome{"GOKFD_TEST_DEVICE=gfx1100", true}
	}
	for choice, want := range cases {
		t.Setenv("GOKFD_TEST_DEVICE", choice)
		if r := record(t, func(t testing.TB) { gputest.Device(t) }); r.failed != want.failed || !strings.Contains(r.log.String(), want.log) {
			t.Errorf("GOKFD_TEST_DEVICE=%s: failed=%v: %s", choice, r.failed, &r.log)
		}
	}
}

func TestAFaultThatTheTestIgnoredFailsIt(t *testing.T) {
	r := record(t, func(r testing.TB) {
		dev, _ := gputest.Simulate(r, "gfx1100").Device(0)
		mod, _ := dev.Load(vecadd.Bundle)
		k, _ := mod.Kernel(vecadd.Kernel)
		s, _ := dev.NewStream()
		_ = s.Launch(k, hsa.Cover(1, 1), nil, nil, nil, int32(1))
	})
	if !r.failed || !strings.Contains(r.log.String(), "memory fault") {
		t.Errorf("failed=%v: %s", r.failed, &r.log)
	}
}

func TestSanitize(t *testing.T) {
	overrun := func(c gputest.Config) *recorded {
		return record(t, func(r testing.TB) {
			dev := c.Device(r)
			mod, _ := dev.Load(testenv.Testdata(t, "mistakes/bugs.bundle"))
			k, _ := mod.Kernel("off_by_one")
			s, _ := dev.NewStream()
			x, _ := hsa.Alloc[float32](dev, 10)
			_ = s.Launch(k, hsa.Cover(11, 64), x, int32(10))
		})
	}
	check := func(r *recorded) {
		t.Helper()
		if log := r.log.String(); !r.failed || !strings.Contains(log, "at bugs.hip:6") || !strings.Contains(log, "gputest_test.go:") {
			t.Errorf("failed=%v: %s", r.failed, log)
		}
	}
	t.Setenv("GOKFD_TEST_SANITIZE", "")
	t.Setenv("GOKFD_TEST_DEVICE", "")
	check(overrun(gputest.Config{Sanitize: true}))
	t.Setenv("GOKFD_TEST_DEVICE", "gfx942")
	if r := overrun(gputest.Config{}); r.failed {
		t.Errorf("without the sanitizer: %s", &r.log)
	}
	t.Setenv("GOKFD_TEST_SANITIZE", "1")
	check(overrun(gputest.Config{}))
}

func Example() {
	// In a file of your own, this is func TestUpload(t *testing.T).
	_ = func(t *testing.T) {
		dev := gputest.Device(t)
		if _, err := hsa.Alloc[float32](dev, 1024); err != nil {
			t.Fatal(err)
		}
	}
}
