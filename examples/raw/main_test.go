package main

import (
	"testing"

	"github.com/gokfd/gokfd/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.Check(t, new(options).run, "1000 elements", exampletest.OneGPU...)
}

func TestRunThroughPM4(t *testing.T) {
	o := &options{pm4: true}
	exampletest.Check(t, o.run, "1000 elements", append(exampletest.OneGPU, "gfx950", "gfx1151")...)
}
