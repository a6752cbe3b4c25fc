package corpus

import (
	"os"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
)

// device returns a simulated GPU for a build, or with GOKFD_TEST_DEVICE=real
// the machine's own, if the build is for it.
func device(t testing.TB, b Build) *hsa.Device {
	t.Helper()
	if os.Getenv("GOKFD_TEST_DEVICE") == "real" {
		dev := gputest.Device(t)
		if dev.Target().Processor != b.Target {
			t.Skipf("the code is not for %v", dev)
		}
		return dev
	}
	dev, err := gputest.Simulate(t, b.Target).Device(0)
	if err != nil {
		t.Fatal(err)
	}
	return dev
}

// runSanitized demands the right results, and no report, under the sanitizer.
func runSanitized(t *testing.T, s *Suite) {
	t.Helper()
	dev, err := gputest.Config{Sanitize: true}.Simulate(t, s.Build.Target).Device(0)
	if err == nil {
		err = s.Run(t.Context(), dev)
	}
	if err != nil {
		t.Error(err)
	}
}

func sample(t testing.TB) []*Suite {
	t.Helper()
	suites, err := Sample(dir)
	if err != nil {
		t.Fatal(err)
	}
	return suites
}

func TestSample(t *testing.T) {
	for _, s := range sample(t) {
		t.Run(s.Build.String(), func(t *testing.T) {
			t.Parallel()
			if err := s.Run(t.Context(), device(t, s.Build)); err != nil {
				t.Error(err)
			}
			runSanitized(t, s)
		})
	}
}

// The wave size changes the results of some kernels, so a run that is held to
// the other size's results must fail.
func TestRunReportsWrongResults(t *testing.T) {
	suites := sample(t)
	votes := func(b Build) *Suite {
		s := suites[slices.IndexFunc(suites, func(s *Suite) bool { return s.Build == b })]
		return s.Only(func(kernel string) bool { return kernel == "votes" })
	}
	s := votes(Build{Target: "gfx1201", Level: "O3"})
	s.Want = votes(Build{Target: "gfx1201", Level: "O3", Wave64: true}).Want
	if err := s.Run(t.Context(), device(t, s.Build)); err == nil {
		t.Error("a wave32 kernel gives the results of wave64")
	}
}
