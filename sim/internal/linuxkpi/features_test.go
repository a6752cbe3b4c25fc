package linuxkpi_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/internal/linuxkpi"
)

func TestEachWordLiftsItsRuleAlone(t *testing.T) {
	for word, lift := range map[string]func(*ioctl.Capabilities){
		"threads": func(c *ioctl.Capabilities) { c.MaxWait = 0 },
		"events":  func(c *ioctl.Capabilities) { c.NoEvents = false },
		"faults":  func(c *ioctl.Capabilities) { c.NoFaultReports = false },
		"userptr": func(c *ioctl.Capabilities) { c.NoUserPointers = false },
		"sdma":    func(c *ioctl.Capabilities) { c.NoSDMA = false },
		"cleanup": func(c *ioctl.Capabilities) { c.NoExitCleanup = false },
		"any-gpu": func(c *ioctl.Capabilities) { c.OnlyMajor = 0 },
	} {
		t.Setenv(feature.Env, "")
		m := boot(t, linuxkpi.Config{Repaired: true}, "gfx1103")
		want := m.Capabilities()
		lift(&want)
		if want == m.Capabilities() {
			t.Errorf("%s is lifted by default", word)
		}
		byOption := must(ioctl.WithFeatures(m, word))
		t.Setenv(feature.Env, word)
		byEnv := boot(t, linuxkpi.Config{Repaired: true}, "gfx1103")
		if byOption.Capabilities() != want || byEnv.Capabilities() != want {
			t.Errorf("%s gives %+v and %+v, want %+v", word, byOption.Capabilities(), byEnv.Capabilities(), want)
		}
		double(t, byOption)
	}
}

func TestTheRepairedPortBearsEverything(t *testing.T) {
	t.Setenv(feature.Env, "all")
	for _, profiles := range []string{"gfx1103-freebsd-repaired", "gfx90a,gfx1103-freebsd-repaired"} {
		d := simtest.New(t, sim.Config{Seed: 1}, profiles)
		double(t, d)
		if c := simhook.Of(d).Counters(); c.SDMAPackets == 0 || c.Waits == 0 {
			t.Errorf("%s: %+v", profiles, c)
		}
	}
}

func TestTheStablePortDoesNotBearThreads(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	_, err := hsa.Open(hsa.WithDriver(m), hsa.WithFeatures("threads"))
	simtest.WantError(t, err, syscall.EBADF, `the feature "threads" is on`)
}

func TestWithThreadsAWaitHoldsUpNoOtherCall(t *testing.T) {
	m := boot(t, linuxkpi.Config{Repaired: true}, "gfx1103")
	event := must(acquire(t, must(ioctl.WithFeatures(m, "threads"))).NewEvent())
	waiting, set := make(chan uint32, 1), make(chan struct{})
	m.tap.setIntercept(func(req ioctl.Request, arg unsafe.Pointer, kernel func() freebsd.Errno) freebsd.Errno {
		if req == ioctl.AMDKFD_IOC_WAIT_EVENTS {
			waiting <- (*ioctl.WaitEventsArgs)(arg).Timeout
			<-set
		}
		return kernel()
	})
	go func() {
		defer close(set)
		if timeout := <-waiting; timeout < 1000 {
			t.Errorf("the wait was cut to %d ms", timeout)
		}
		if err := event.Set(); err != nil {
			t.Error(err)
		}
	}()
	if woken, err := event.Wait(time.Minute); !woken || err != nil {
		t.Errorf("the wait gave %v, %v", woken, err)
	}
}

func TestOnLinuxALaterRuntimeMayAskForMore(t *testing.T) {
	d := simtest.New(t, sim.Config{}, "gfx1100")
	for _, features := range []string{"none", "faults", "none"} {
		a := newAdder(t, d, hsa.WithFeatures(features))
		if got := a.dev.KFD().Process().ReportsTraps(); got != (features == "faults") {
			t.Errorf("with %s, traps are reported: %v", features, got)
		}
		simtest.Must(t, a.rt.Close())
	}
	// RUNTIME_ENABLE is refused once there is a queue.
	d = simtest.New(t, sim.Config{}, "gfx1100")
	newQueue(t, acquire(t, must(ioctl.WithFeatures(d, "none"))))
	if spots := acquire(t, d).BlindSpots(kfd.AQL); !strings.Contains(strings.Join(spots, " "), "had a queue") {
		t.Errorf("the blind spots are %q", spots)
	}
}

func TestAnUnknownWordIsRefused(t *testing.T) {
	m := boot(t, linuxkpi.Config{}, "gfx1103")
	_, err := hsa.Open(hsa.WithDriver(m), hsa.WithFeatures("evnts"))
	simtest.WantError(t, err, hsa.ErrInvalid, "events, faults")
	t.Setenv(feature.Env, "evnts")
	_, err = hsa.Open(hsa.WithDriver(m))
	if err == nil || errors.Is(err, hsa.ErrNoGPU) || !strings.Contains(err.Error(), `GOKFD_FEATURES: unknown feature "evnts"`) {
		t.Errorf("Open gave %v", err)
	}
}

func TestTheSaveAreaWarningNamesThePortsFile(t *testing.T) {
	d := simtest.New(t, sim.Config{}, "gfx1151-freebsd")
	if w := newQueue(t, acquire(t, d)).Warning(); !strings.Contains(w, "kfd_queue.c") || strings.Contains(w, "update") {
		t.Errorf("the warning is %q", w)
	}
}
