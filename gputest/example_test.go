package gputest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/gputest"
)

func ExampleSimulate() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()

	rt := gputest.Simulate(t, "gfx942,gfx1100")
	fmt.Println(len(rt.GPUs()), "GPUs to test with")
	// Output:
	// gputest: running on simulated GPUs: [gfx942 gfx1100]
	// 2 GPUs to test with
}

// exampleT stands in for the test that an example lacks, and prints its log.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                          {}
func (*exampleT) Logf(format string, a ...any)     { fmt.Printf(format+"\n", a...) }
func (t *exampleT) Errorf(format string, a ...any) { t.Logf(format, a...) }
func (*exampleT) Fatalf(format string, a ...any)   { panic(fmt.Sprintf(format, a...)) }
func (t *exampleT) Cleanup(f func())               { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
