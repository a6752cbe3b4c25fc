package loader_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/loader"
)

func target(s string) loader.Target { return must(loader.ParseTarget(s)) }

func selected(data []byte, device string) ([]string, error) {
	objects, err := loader.Select(data, target(device))
	var targets []string
	for _, c := range objects {
		targets = append(targets, c.Target.String())
	}
	return targets, err
}

func TestParseTarget(t *testing.T) {
	for in, want := range map[string]string{
		"gfx1100": "gfx1100", "gfx10-3-generic": "gfx10-3-generic", "gfx1300": "gfx1300",
		"amdgcn-amd-amdhsa--gfx90a:xnack-:sramecc+": "gfx90a:sramecc+:xnack-",
	} {
		if got := target(in).String(); got != want {
			t.Errorf("%s: got %s, want %s", in, got, want)
		}
	}
	for _, in := range []string{"", "gfx", "sm_80", "GFX1100", "gfx1100 ", "gfx90a:", "gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx90a,gfx942"} {
		if got, err := loader.ParseTarget(in); err == nil {
			t.Errorf("%q: got %v", in, got)
		}
	}
}

func TestRunsOn(t *testing.T) {
	const mi210 = "gfx90a:sramecc+:xnack-"
	for _, tc := range []struct {
		code, device string
		want         bool
	}{
		{"gfx90a", mi210, true},
		{"gfx90a:xnack-", mi210, true},
		{"gfx90a:xnack+", mi210, false},
		{"gfx90a:sramecc-", mi210, false},
		{"gfx90a:xnack-", "gfx90a", false},
		{"gfx9-generic", mi210, false},
		{"gfx9-generic", "gfx906:sramecc-:xnack-", true},
		{"gfx9-generic", "gfx906:sramecc+:xnack-", false},
		{"gfx906", "gfx906:sramecc+:xnack-", true},
		{"gfx9-4-generic:xnack-", "gfx950:sramecc+:xnack-", true},
		{"gfx942", "gfx950", false},
		{"gfx1030", "gfx1034", false},
		{"gfx10-3-generic", "gfx1034", true},
		{"gfx11-generic", "gfx1153", true},
		{"gfx11-generic", "gfx1200", false},
		{"gfx12-generic", "gfx1250", false},
	} {
		if got := target(tc.code).RunsOn(target(tc.device)); got != tc.want {
			t.Errorf("%s on %s: got %v", tc.code, tc.device, got)
		}
	}
	if (loader.Target{}).RunsOn(target(mi210)) {
		t.Error("the zero target runs on a GPU with no generic processor")
	}
}

func TestSelectPrefersTheClosestCode(t *testing.T) {
	generic, features := fixture(t, "basics-generic.bundle", "gfx11-generic"), testenv.Testdata(t, "module/features.bundle")
	objects := [][]byte{generic, vecadd.Code("gfx1100"), vecadd.Code("gfx90a"), must(loader.Entries(features))[0].Data}
	for range 2 {
		slices.Reverse(objects)
		for device, want := range map[string]string{
			"gfx1100": "gfx1100", "gfx1103": "gfx11-generic",
			"gfx90a:sramecc+:xnack+": "gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-": "gfx90a",
		} {
			if got, err := selected(bundle(objects...), device); !slices.Equal(got, []string{want}) {
				t.Errorf("%s: got %v, %v; want %s", device, got, err, want)
			}
		}
	}
}

func TestWrongTarget(t *testing.T) {
	_, err := selected(vecadd.Code("gfx1030"), "gfx90a:sramecc+:xnack-")
	if want := "no code for this GPU: the file holds code for gfx1030, but the GPU is gfx90a:sramecc+:xnack-; compile with --offload-arch=gfx90a"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	_, err = selected(testenv.Testdata(t, "module/features.bundle"), "gfx90a:sramecc-:xnack+")
	checkError(t, err, loader.ErrWrongTarget, "gfx90a:sramecc+:xnack+, gfx90a:sramecc+:xnack-, gfx90a:sramecc-:xnack-", "--offload-arch=gfx90a:sramecc-:xnack+")

	// Both translation units have the same targets.
	_, err = selected(testenv.Testdata(t, "module/host.elf"), "gfx1034")
	if e, ok := errors.AsType[*loader.TargetError](err); !ok || len(e.Have) != 7 || e.Device != target("gfx1034") {
		t.Errorf("got %v", err)
	}
}

func TestBundleFormats(t *testing.T) {
	plain := bundle(vecadd.Code("gfx1030"), vecadd.Code("gfx1100"))
	forms := [][]byte{plain}
	for version := uint16(1); version <= 3; version++ {
		forms = append(forms, compress(version, useZlib, plain), compress(version, useZstd, plain))
	}
	// A zstd frame of one raw block shows its content, which here has the magic.
	decoy := bundle(append(vecadd.Code("gfx1100"), "CCOB\x03\x00\x01\x00"...))
	frame := le.AppendUint32([]byte("\x28\xb5\x2f\xfd\xa0"), uint32(len(decoy)))
	frame = append(le.AppendUint32(frame, uint32(len(decoy))<<3|1)[:len(frame)+3], decoy...)
	forms = append(forms, wrap(1, useZstd, decoy, frame), wrap(3, useZstd, decoy, frame))

	for i, form := range forms {
		if got, err := selected(form, "gfx1100"); !slices.Equal(got, []string{"gfx1100"}) {
			t.Errorf("form %d: got %v, %v", i, got, err)
		}
	}
	for _, padding := range []int{0, 4001} {
		joined := bytes.Join(append(forms, nil), make([]byte, padding))
		if got, err := selected(joined, "gfx1100"); len(got) != len(forms) {
			t.Errorf("joined with %d zeros: got %v, %v", padding, got, err)
		}
		if all := must(loader.Entries(joined)); all[len(all)-1].Unit != len(forms)-1 {
			t.Errorf("the last unit is %d", all[len(all)-1].Unit)
		}
	}
}

func TestHostLibrary(t *testing.T) {
	objects := must(loader.Select(testenv.Testdata(t, "module/host.elf"), gfx1100))
	got := map[string]int{}
	for _, name := range []string{"first", "second", "common"} {
		i, _, err := loader.FindKernel(objects, name)
		got[name] = must(i, err)
	}
	i, _, err := loader.FindVariable(objects, "second_value")
	got["second_value"] = must(i, err)
	if diff := cmp.Diff(map[string]int{"first": 0, "second": 1, "common": 0, "second_value": 1}, got); diff != "" {
		t.Errorf("code objects (-want +got):\n%s", diff)
	}
}
