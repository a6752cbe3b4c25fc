package hsa_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

// renameChip has a driver's one GPU report another gfx_target_version.
func renameChip(t *testing.T, d ioctl.Driver, version string) hsa.Option {
	return hsa.WithDriver(withGPUProperty(t, d, "gfx_target_version", version))
}

func TestOverrideIntroducesANewChip(t *testing.T) {
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "11.5.1")
	m := simtest.New(t, sim.Config{}, "gfx1151")
	r := rigWith(t, m, renameChip(t, m, "110509"))
	if got, want := r.dev.String(), "GPU 0 (gfx1159 (as gfx1151 by HSA_OVERRIDE_GFX_VERSION))"; got != want {
		t.Errorf("the device is %s, want %s", got, want)
	}
	x := r.alloc(3)
	r.ok(x.Fill(r.s, 7)) // with the runtime's own kernels
	r.step(r.s, x, 2, 1)
	r.holds(r.s, x, []uint32{15, 15, 15})
}

func TestOverrideTakesItsTargetsModes(t *testing.T) {
	for _, c := range []struct{ profile, override, want string }{
		{"gfx90c", "", "gfx90c:xnack+"},
		{"gfx90c,gfx1100", "", "gfx90c:xnack-"},
		{"gfx90c", "9.0.0", "gfx900:xnack+"},
		{"gfx900", "9.0.6", "gfx906:sramecc-:xnack-"},
		{"gfx1012", "10.1.0", "gfx1010:xnack-"},
	} {
		t.Setenv("HSA_OVERRIDE_GFX_VERSION", c.override)
		r := newModuleRig(t, gputest.Simulate(t, c.profile))
		if got := r.dev.Target().String(); got != c.want {
			t.Errorf("%+v: the target is %s", c, got)
		}
		r.loadAndAdd(vecadd.Bundle)
	}
}

func TestGfx906WithECCRefusesGenericCode(t *testing.T) {
	r := newModuleRig(t, gputest.Simulate(t, "gfx906"))
	_, err := r.dev.Load(vecadd.Code("gfx9-generic"))
	simtest.WantError(t, err, nil, "gfx9-generic", "gfx906:sramecc+", "--offload-arch=gfx906")
	r.loadAndAdd(vecadd.Bundle)
}

func TestOverrideDoesNotIntroduceANewFamily(t *testing.T) {
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "12.0.1")
	m := simtest.New(t, sim.Config{}, "gfx1201")
	rt, err := hsa.Open(renameChip(t, m, "120500"))
	simtest.Must(t, err)
	defer rt.Close()
	_, err = rt.Device(0)
	simtest.WantError(t, err, nil, "cannot dispatch to gfx1250", "gfx1200 to gfx1201")
}

// Debian builds its libraries for gfx900, gfx1010 and gfx1030, and not for their siblings.
func TestWrongTargetNamesAnOverrideThatWorks(t *testing.T) {
	for _, c := range []struct{ profile, code, want string }{
		{"gfx90c", "gfx900", "9.0.0"},
		{"gfx1012", "gfx1010", "10.1.0"},
		{"gfx1035", "gfx1030", "10.3.0"},
		{"gfx1035", "gfx1100", ""},
		{"gfx906", "gfx900", ""},
		{"gfx1103", "gfx1100", ""},
	} {
		t.Setenv("HSA_OVERRIDE_GFX_VERSION", "")
		const machOffset, genericVersionOffset = 48, 51
		code := vecadd.Code(c.code) // which for the oldest is generic, and is relabelled here
		code[machOffset], code[genericVersionOffset] = gfx.ByName(c.code).Mach, 0
		_, err := newModuleRig(t, gputest.Simulate(t, c.profile)).dev.Load(code)
		simtest.WantError(t, err, loader.ErrWrongTarget, "--offload-arch="+c.profile)
		_, advice, _ := strings.Cut(fmt.Sprint(err), "HSA_OVERRIDE_GFX_VERSION=")
		override, _, _ := strings.Cut(advice, " ")
		if override != c.want {
			t.Errorf("%+v: %v", c, err)
		}
		if override != "" {
			t.Setenv("HSA_OVERRIDE_GFX_VERSION", override)
			newModuleRig(t, gputest.Simulate(t, c.profile)).loadAndAdd(code)
		}
	}
}

func TestOverrideToADifferentInstructionSetWarns(t *testing.T) {
	for _, c := range []struct {
		profile, override string
		warns             bool
	}{
		{"gfx1170", "11.0.0", true},
		{"gfx908", "9.0.10", true},
		{"gfx1010", "10.3.0", true},
		{"gfx1171", "11.7.0", false},
		{"gfx1103", "11.0.0", false},
		{"gfx950", "9.4.2", false},
		{"gfx90c", "9.0.0", false},
		{"gfx90a", "", false},
	} {
		t.Setenv("HSA_OVERRIDE_GFX_VERSION", c.override)
		var stderr moduleText
		newModuleRig(t, gputest.Simulate(t, c.profile, hsa.WithOutput(nil, &stderr)))
		if text := stderr.take(); strings.Contains(text, "instructions differ") != c.warns {
			t.Errorf("%s as %q: standard error has %q", c.profile, c.override, text)
		}
	}
}

func TestABlockedWarningHoldsUpNoOtherDevice(t *testing.T) {
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")
	stderr := blockedWriter{make(chan struct{}), make(chan struct{})}
	rt := gputest.Simulate(t, "gfx1170,gfx1100", hsa.WithOutput(nil, stderr))
	opened := make(chan int, 2)
	open := func(index int) {
		if _, err := rt.Device(index); err != nil {
			t.Error(err)
		}
		opened <- index
	}
	go open(0)
	<-stderr.entered
	go open(1)
	first := <-opened
	close(stderr.resume)
	<-opened
	if first != 1 {
		t.Error("device 1 did not open until device 0 had given up on its warning")
	}
}
