package main

import (
	"io"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/examples/internal/example"
	"github.com/gokfd/gokfd/examples/internal/exampletest"
	"github.com/gokfd/gokfd/internal/cli"
)

func TestLinkedGPUs(t *testing.T) {
	exampletest.Check(t, run, "50003 elements on rings of [2 4 8] GPUs", strings.Repeat("gfx942,", 7)+"gfx942")
}

func TestMixedGPUs(t *testing.T) {
	exampletest.Check(t, run, "50003 elements on rings of [2 4] GPUs", "gfx1100-smallbar,gfx1030,gfx1201,gfx90a")
}

func TestOneGPUIsASkip(t *testing.T) {
	var stderr strings.Builder
	status := example.Main("allreduce", "", "", run, []string{"-sim", "gfx1100"}, io.Discard, &stderr)
	if status != cli.NoGPU || !strings.Contains(stderr.String(), "at least 2 GPUs") {
		t.Errorf("exit status %d, with %q", status, &stderr)
	}
}
