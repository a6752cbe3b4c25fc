package main

import (
	"testing"

	"github.com/gokfd/gokfd/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.Check(t, run, "8 frames of 160x128 pixels, 56 rings", exampletest.OneGPU...)
}
