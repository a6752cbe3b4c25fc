package corpus

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const dir = "../../../testdata/corpus"

func load(t testing.TB, names ...string) *Program {
	t.Helper()
	p, err := Load(dir, names...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEveryKernelIsLaunched(t *testing.T) {
	files, err := filepath.Glob(dir + "/*.hip")
	if err != nil || len(files) != len(units) {
		t.Fatalf("found %q (%v), want %d files", files, err, len(units))
	}
	declaration := regexp.MustCompile(`(?m)^KERNEL (?:__launch_bounds__\(\d+\) )?(\w+)`)
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var declared, launched []string
		for _, m := range declaration.FindAllStringSubmatch(string(text), -1) {
			declared = append(declared, m[1])
		}
		for _, c := range load(t, strings.TrimSuffix(filepath.Base(file), ".hip")).Cases {
			launched = append(launched, c.Kernel)
		}
		if diff := cmp.Diff(declared, launched); diff != "" {
			t.Errorf("%s (-declared +launched):\n%s", file, diff)
		}
	}
}

// A kernel that does nothing, or gets one bit wrong in any output, must fail.
func TestWrongResultsFail(t *testing.T) {
	s := sample(t)[0]
	for i, c := range s.Cases {
		for j, a := range c.Args {
			if a.Role != Output {
				continue
			}
			want := s.Want[i][j]
			if err := a.compare(want, want); err != nil {
				t.Errorf("%s, argument %d: %v", c.Kernel, j, err)
			}
			flipped := append([]byte{want[0] ^ 1}, want[1:]...)
			if a.compare(a.Data, want) == nil || a.compare(flipped, want) == nil {
				t.Errorf("%s, argument %d: a wrong result passes", c.Kernel, j)
			}
		}
	}
}

func TestCheck(t *testing.T) {
	inf, nan, minusZero := f32(math.Inf(1)), f32(math.NaN()), f32(math.Copysign(0, -1))
	loose := Tolerance{ULPs: 2}
	for _, test := range []struct {
		got, want f32
		tolerance Tolerance
		ok        bool
	}{
		{1, 1 + 0x1p-23, Tolerance{}, false},
		{0, minusZero, Tolerance{}, false},
		{nan, -nan, Tolerance{}, true},
		{nan, 1, Tolerance{Absolute: math.Inf(1)}, false},
		{inf, math.MaxFloat32, loose, false},
		{1, 1 + 0x2p-23, loose, true},
		{1, 1 + 0x3p-23, loose, false},
		{0x1p-149, -0x1p-149, loose, true},
		{1, -1, loose, false},
		{0, 0.25, Tolerance{Absolute: 0.25}, true},
		{0, 0.26, Tolerance{Absolute: 0.25}, false},
	} {
		c := launch("k", 1, 1, out[f32](1).within(test.tolerance))
		if err := c.Check(Result{encode(test.got)}, Result{encode(test.want)}); (err == nil) != test.ok {
			t.Errorf("%+v: error is %v", test, err)
		}
	}
	if launch("k", 1, 1, in([]u8{1})).Check(Result{{2}}, Result{{2}}) == nil {
		t.Error("a changed input passes")
	}
}

func TestRandomKernelDependsOnlyOnItsSeed(t *testing.T) {
	generate := func(first uint64, count int) (string, Case) {
		p, err := Random(dir, first, count)
		if err != nil {
			t.Fatal(err)
		}
		return p.Source[strings.LastIndex(p.Source, ") {\n  const u32 lane"):], p.Cases[count-1]
	}
	aloneSource, alone := generate(7, 1)
	lastSource, last := generate(5, 3)
	if aloneSource != lastSource || !cmp.Equal(alone, last) {
		t.Error("seed 7 gives another kernel after seeds 5 and 6")
	}
	if other, _ := generate(8, 1); other == aloneSource {
		t.Error("seeds 7 and 8 give the same kernel")
	}
}

func TestParseBuild(t *testing.T) {
	for _, want := range WholeMatrix() {
		if got, err := ParseBuild(want.String()); got != want {
			t.Errorf("%v parses as %v, %v", want, got, err)
		}
	}
	for _, bad := range []string{"", "gfx1100", "gfx1100-", "gfx1100-clang", "gfx1100-O3-wave32"} {
		if _, err := ParseBuild(bad); err == nil {
			t.Errorf("%q parses", bad)
		}
	}
}
