package main

import (
	"testing"

	"github.com/gokfd/gokfd/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.Check(t, run, "32 replays of 4 layers", exampletest.OneGPU...)
}
