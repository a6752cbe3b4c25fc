//go:build oracle && linux

package main

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// One brief run keeps the benchmarks working. Only what it counts is checked,
// since times mean nothing on a busy machine.
func TestOracleCounts(t *testing.T) {
	testenv.Tool(t, "rocm")
	testenv.Program(t, "strace")
	cmd := exec.Command("go", "run", "./bench", "-null", "-rounds", "1", "-batches", "5")
	cmd.Dir = testenv.Root(t)
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	// ours holds gokfd's first number in each row, by the row's name, after that
	// of the row that it continues.
	ours, parent := make(map[string]float64), ""
	for line := range strings.Lines(string(out)) {
		if cells := strings.Split(line, " | "); len(cells) > 1 {
			name, continues := strings.CutPrefix(cells[0], "| …")
			if !continues {
				parent, name = strings.TrimPrefix(name, "| "), ""
			}
			if n, err := strconv.ParseFloat(strings.Fields(cells[1])[0], 64); err == nil {
				ours[parent+name] = n
			}
		}
	}
	for row, most := range map[string]float64{
		"CPU time per launch ioctls":                                     0,
		"CPU time per launch heap allocations":                           0,
		"CPU time per launch system calls of any kind":                   0,
		"CPU time per launch through kfdgen's bindings heap allocations": 0,
		"CPU time per kernel of a replayed 100 ioctls":                   0,
		"Allocate and free 4 KiB ioctls":                                 0,
		"Allocate and free 64 MiB ioctls":                                0,

		"Process start to first finished kernel ioctls":                               50,
		"Process start to first finished kernel program and libraries, without glibc": 4,
	} {
		if got, ok := ours[row]; !ok || got > most {
			t.Errorf("%s: %v (found: %v), want at most %v", row, got, ok, most)
		}
	}
}
