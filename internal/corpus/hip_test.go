//go:build oracle && linux

package corpus

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gokfd/gokfd/internal/rocmtest"
)

// AMD's own runtime launches the corpus on the simulator, with none of gokfd's stack.
func TestOracleCorpusThroughHIP(t *testing.T) {
	runner, err := toolchain(t).HIPRunner(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	kfdsim := rocmtest.New(t)
	eachBuild(t, load(t), func(t *testing.T, s *Suite) {
		profile := s.Build.Target
		if profile == "gfx1151" {
			profile += "-early" // later kernels refuse this ROCr's queues
		}
		if !rocmtest.Knows(profile) {
			t.Skipf("this HIP does not know %s", profile)
		}
		code := filepath.Join(t.TempDir(), "corpus.hsaco")
		if err := os.WriteFile(code, s.Code, 0o666); err != nil {
			t.Fatal(err)
		}
		got, err := Results(s.Cases, kfdsim.Run(t, rocmtest.Command{
			Flags: []string{"-gpu", profile}, Args: []string{runner, code}, Stdin: Jobs(s.Cases, s.Build.Wave()),
		}))
		if err == nil {
			err = s.Check(got)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
