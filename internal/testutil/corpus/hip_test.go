//go:build oracle && linux

package corpus

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

var everything = flag.Bool("everything", false, "run the whole corpus through HIP in every build and on every target")

// AMD's own runtime launches the corpus on the simulator, with none of gokfd's stack.
func TestOracleCorpusThroughHIP(t *testing.T) {
	runner, err := toolchain(t).HIPRunner(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	kfdsim := rocmtest.New(t)
	check := func(t *testing.T, s *Suite) {
		code := filepath.Join(t.TempDir(), "corpus.hsaco")
		if err := os.WriteFile(code, s.Code, 0o666); err != nil {
			t.Fatal(err)
		}
		profile, _ := rocmtest.Profile(s.Build.Target)
		got, err := Results(s.Cases, kfdsim.Run(t, rocmtest.Command{
			Flags: []string{"-gpu", profile}, Args: []string{runner, code}, Stdin: Jobs(s.Cases, s.Build.Wave()),
		}))
		if err == nil {
			err = s.Check(got)
		}
		if err != nil {
			t.Error(err)
		}
	}

	// The whole corpus on each family, and unoptimised on the oldest and the newest.
	eachBuild(t, load(t), slices.DeleteFunc(Matrix(), func(b Build) bool {
		_, known := rocmtest.Profile(b.Target)
		usual := !b.Clang && !b.Wave64 && (b.Level == "O3" || b.Target == "gfx90a" || b.Target == "gfx1201")
		return !known || !usual && !*everything
	}), check)

	// On the other processors, the kernels that ask most of a runtime.
	var others []Build
	for _, profile := range simtest.Profiles() {
		if !strings.Contains(profile, "-") && !slices.Contains(slices.Concat(Targets, OldTargets), profile) && rocmtest.Knows(profile) {
			others = append(others, Build{Target: profile, Level: "O3"})
		}
	}
	if *everything {
		eachBuild(t, load(t), others, check)
	} else {
		eachBuild(t, load(t, "control"), others, check)
	}
}
