//go:build oracle && linux

package trap

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// Processors share a handler only where the assembler gives them the same.
func TestOracleTrapHandlers(t *testing.T) {
	testenv.Program(t, "clang-22")
	testenv.Tool(t, "rocm")
	testenv.Tool(t, "llvm23")
	checkHandlers(t, "trap.asm", true)
	checkHandlers(t, "fallback.asm", false)
}

func checkHandlers(t *testing.T, source string, driverReports bool) {
	var chips []string
	for mach := range 256 {
		if chip := gfx.ByMach(uint8(mach)); handler(chip, driverReports) != nil {
			chips = append(chips, chip.Name)
		}
	}
	dir := t.TempDir()
	assemble := exec.Command("go", "run", "../../internal/cmd/gencode", "-targets", strings.Join(chips, ","), "-text", "-o", filepath.Join(dir, "%s"), source)
	if out, err := assemble.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	files, err := os.ReadDir(dir)
	if err != nil || len(files) == 0 {
		t.Fatalf("gencode wrote no handler: %v", err)
	}
	for _, f := range files {
		code, err := os.ReadFile(filepath.Join(dir, f.Name()))
		if err != nil || !bytes.Equal(code, handler(gfx.ByName(f.Name()), driverReports)) {
			t.Errorf("the handler for %s is not what %s gives: %v", f.Name(), source, err)
		}
	}
}
