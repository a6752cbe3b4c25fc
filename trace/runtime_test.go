//go:build linux || freebsd || darwin

package trace_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/trace"
)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// recordCopies traces the runtime as it moves enough to grow its staging pool.
func recordCopies(t *testing.T, profile string, seed uint64) *trace.Trace {
	d := must(sim.Config{Seed: seed}.New(profile))(t)
	defer d.Close()
	var file bytes.Buffer
	rt := must(hsa.Open(hsa.WithDriver(must(recorder.New(d, &file))(t))))(t)
	dev := must(rt.Device(0))(t)
	data := make([]byte, 5<<20)
	buffer, s := must(hsa.Alloc[byte](dev, len(data)))(t), must(dev.NewStream())(t)
	if err := errors.Join(buffer.Upload(s, data), buffer.Download(t.Context(), s, data), rt.Close()); err != nil {
		t.Fatal(err)
	}
	return must(trace.Read(&file))(t)
}

func TestRunsOfTheRuntimeAgreeWhateverTheTiming(t *testing.T) {
	first := recordCopies(t, "gfx1100", 0)
	for seed := range uint64(4) {
		if found := trace.Diff(first, recordCopies(t, "gfx1100", seed)); len(found) > 0 {
			t.Errorf("seed %d: %v", seed, found)
		}
	}
	if found := trace.Diff(first, recordCopies(t, "gfx1103-freebsd", 0)); len(found) == 0 {
		t.Error("a run on FreeBSD, which makes no events, agrees with one on Linux")
	}
}

func TestLinuxAndFreeBSDAgreeUnderOneSetting(t *testing.T) {
	for features, port := range map[string]string{"none": "gfx1103-freebsd", "all": "gfx1103-freebsd-repaired"} {
		t.Setenv("GOKFD_FEATURES", features)
		if found := trace.Diff(recordCopies(t, "gfx1103", 0), recordCopies(t, port, 0)); len(found) > 0 {
			t.Errorf("with %s: %v", features, found)
		}
	}
}
