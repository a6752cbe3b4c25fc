//go:build oracle

package amdkfd

import (
	"context"
	_ "embed"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/oracle/qemu"
	"github.com/gokfd/gokfd/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite testdata/amdkfd with what the real kernels answer")

//go:embed guest/run.sh
var guestScript string

// TestOracleRealKernel boots each kernel once, for all that we ask of it.
func TestOracleRealKernel(t *testing.T) {
	bin := t.TempDir()
	build := sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "build", "-ldflags=-s", "-o", bin, "./internal/oracle/amdkfd/guest")
		cmd.Dir, cmd.Env = testenv.Root(t), append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
		return cmd.CombinedOutput()
	})
	for _, series := range []string{"6.12", "6.1"} {
		t.Run(series, func(t *testing.T) {
			t.Parallel()
			machine := qemu.Find(t, series)
			if out, err := build(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			files, err := machine.Run(context.Background(), bin, guestScript)
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("Linux %s%s", files["release"], files["console"])
			name := "amdkfd/" + series + ".txt"
			if *update {
				if err := os.WriteFile(filepath.Join(testenv.Root(t), "testdata", name), []byte(files["table"]), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(strings.Split(string(testenv.Testdata(t, name)), "\n"), strings.Split(files["table"], "\n")); diff != "" {
				t.Error(diff)
			}
		})
	}
}
