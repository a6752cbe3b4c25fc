package hsa_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
)

// The module tests run the kernels of testdata/module.

var (
	// moduleFamilies has one GPU of each family for which every bundle has code.
	moduleFamilies = []string{"gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"}
	// allFamilies adds the older ones, which the bundles with generic code serve.
	allFamilies = append([]string{"gfx900", "gfx908", "gfx1010"}, moduleFamilies...)
)

// A moduleRig is a stream and a loaded module. Its methods end the test on an
// error.
type moduleRig struct {
	*testing.T
	ctx    context.Context
	dev    *hsa.Device
	stream *hsa.Stream
	module *hsa.Module
}

// onEachFamily calls f for each simulated GPU, or only for the one that
// GOKFD_TEST_DEVICE chooses. f gets a way to open it.
func onEachFamily(t *testing.T, profiles []string, f func(t *testing.T, open func(...hsa.Option) *moduleRig)) {
	chosen := os.Getenv("GOKFD_TEST_DEVICE")
	if chosen != "" {
		profiles = []string{chosen}
	}
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			f(t, func(options ...hsa.Option) *moduleRig {
				if chosen != "" {
					return newModuleRig(t, gputest.Open(t, options...))
				}
				return newModuleRig(t, gputest.Simulate(t, profile, options...))
			})
		})
	}
}

func newModuleRig(t *testing.T, rt *hsa.Runtime) *moduleRig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &moduleRig{T: t, ctx: ctx}
	var err error
	r.dev, err = rt.DefaultDevice()
	r.ok(err)
	r.stream, err = r.dev.NewStream()
	r.ok(err)
	return r
}

func (r *moduleRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *moduleRig) equal(want, got any) {
	r.Helper()
	if !cmp.Equal(want, got) {
		r.Errorf("(-want +got):\n%s", cmp.Diff(want, got))
	}
}

// load loads a file of testdata/module. A chosen GPU may have no code in it.
func (r *moduleRig) load(file string) *moduleRig {
	r.Helper()
	var err error
	r.module, err = r.dev.Load(testenv.Testdata(r, "module/"+file))
	if errors.Is(err, loader.ErrWrongTarget) && os.Getenv("GOKFD_TEST_DEVICE") != "" {
		r.Skip(err)
	}
	r.skipIfItLacksAtomics(err)
	r.ok(err)
	return r
}

// skipIfItLacksAtomics excuses a chosen GPU that rightly refuses a kernel which calls the host.
func (r *moduleRig) skipIfItLacksAtomics(err error) {
	r.Helper()
	if !errors.Is(err, errors.ErrUnsupported) || os.Getenv("GOKFD_TEST_DEVICE") == "" {
		return
	}
	link, linkErr := r.dev.KFD().HostLink()
	r.ok(linkErr)
	if !link.Atomics() {
		r.Skip(err)
	}
}

func (r *moduleRig) kernel(name string) *hsa.Kernel {
	r.Helper()
	k, err := r.module.Kernel(name)
	r.ok(err)
	return k
}

func (r *moduleRig) launch(name string, g hsa.Grid, args ...any) {
	r.Helper()
	err := r.stream.Launch(r.kernel(name), g, args...)
	r.skipIfItLacksAtomics(err)
	r.ok(err)
}

func rigBuffer[T any](r *moduleRig, data ...T) *hsa.Buffer[T] {
	r.Helper()
	b, err := hsa.Alloc[T](r.dev, len(data))
	r.ok(err)
	r.ok(b.Upload(r.stream, data))
	return b
}

func rigRead[T any](r *moduleRig, b *hsa.Buffer[T]) []T {
	r.Helper()
	data := make([]T, b.Len())
	r.ok(b.Download(r.ctx, r.stream, data))
	return data
}

func rigVariable[T any](r *moduleRig, name string) *hsa.Buffer[T] {
	r.Helper()
	b, err := hsa.Variable[T](r.module, name)
	r.ok(err)
	return b
}

// rigRun launches a kernel whose first argument is n zeros, and returns them.
func rigRun[T any](r *moduleRig, name string, g hsa.Grid, n int, args ...any) []T {
	r.Helper()
	out := rigBuffer(r, make([]T, n)...)
	r.launch(name, g, append([]any{out}, args...)...)
	return rigRead(r, out)
}

func tabulate(n int, f func(i uint32) uint32) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = f(uint32(i))
	}
	return values
}

var oneItem = hsa.Cover(1, 1)
