// Package exampletest runs an example within a test.
package exampletest

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/examples/internal/example"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/sim"
)

// OneGPU has a profile for each code object of an example's bundle, and those of FreeBSD.
var OneGPU = []string{"gfx906", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201", "gfx1103-freebsd", "gfx1151-freebsd"}

// Check runs an example on each simulated machine, and demands a last line that
// has the summary and owns up to the simulator. It then runs it on the first
// machine with hostile timing, once sanitized. GOKFD_TEST_DEVICE=real runs it on
// real GPUs instead.
func Check(t *testing.T, body example.Body, summary string, machines ...string) {
	t.Helper()
	if os.Getenv("GOKFD_TEST_DEVICE") == "real" {
		machines = []string{"off"}
	}
	for _, machine := range machines {
		var stdout, stderr strings.Builder
		status := example.Main("example", "", "", body, []string{"-sim", machine}, &stdout, &stderr)
		if machine == "off" {
			if status != cli.OK {
				t.Errorf("exit status %d\n%s%s", status, &stdout, &stderr)
			}
			return
		}
		want := "\nok (" + summary + "; on the simulator, not on a real GPU)\n"
		if status != cli.OK || !strings.HasSuffix(stdout.String(), want) {
			t.Errorf("-sim %s: exit status %d, want 0 and the last line %q\n%s%s", machine, status, want, &stdout, &stderr)
		}
	}
	for seed := uint64(1); seed <= 2; seed++ {
		d, err := sim.Config{Seed: seed, Sanitize: seed == 2}.New(machines[0])
		if err != nil {
			t.Fatal(err)
		}
		_, err = body(t.Context(), d, io.Discard)
		if err = errors.Join(err, d.Close()); err != nil || len(d.Violations()) > 0 {
			t.Errorf("%s with seed %d: error %v, violations %v", machines[0], seed, err, d.Violations())
		}
	}

	// On a device that runs no kernel, the example's comparison with the CPU must fail.
	d, err := sim.Config{Null: true}.New(machines[0])
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if _, err := body(t.Context(), d, io.Discard); err == nil || !strings.Contains(err.Error(), "the CPU makes it") {
		t.Errorf("with kernels that do nothing, the error is %v", err)
	}
}
