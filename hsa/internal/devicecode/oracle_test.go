//go:build oracle && linux

package devicecode_test

import (
	"bytes"
	"os/exec"
	"regexp"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// A gfx906 runs these kernels even with sramecc on, where such a load clears the
// register's other half.
func TestOracleVegaBlitLoadsWholeRegisters(t *testing.T) {
	listing, err := exec.Command(testenv.Program(t, "llvm-objdump-22"), "-d", "blit-gfx9-generic.hsaco").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, listing)
	}
	loads := regexp.MustCompile(`\b\w+_(load|read)_\w+`).FindAll(listing, -1)
	if len(loads) == 0 {
		t.Fatalf("the listing has no load:\n%s", listing)
	}
	for _, load := range loads {
		if bytes.Contains(load, []byte("_d16")) {
			t.Errorf("the code has %s: give gfx906 kernels of its own", load)
		}
	}
}
