//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// reportInterpreter adds the simulator's own benchmarks, which need no device.
func reportInterpreter(w io.Writer, o options) error {
	t := table{w: w}
	times := figure{nanoseconds, func(v float64) string { return formatCount(v) + "×" }}

	singles, err := o.interpreterMetrics("MatrixProduct", "x-go", 3)
	if err != nil {
		return err
	}
	t.row("Interpreter: tiled f32 matrix product on one core, over plain Go's time", times, []series{singles["x-go"]}, target{0, 4, "≤ 4×"})
	t.row("… million wave instructions a second", figure{nanoseconds, formatCount}, []series{singles["Mwave-inst/s"]})

	halves, err := o.interpreterMetrics("HalfProduct", "x-go", 1)
	if err != nil {
		return err
	}
	t.row("Interpreter: 1024³ f16 product by matrix instructions on one core, over plain Go's time", times, []series{halves["x-go"]}, target{0, 3, "≤ 3×"})

	sanitized, err := o.interpreterMetrics("Sanitizer", "x-plain", 20)
	if err != nil {
		return err
	}
	byKernel := slices.Collect(slices.Chunk(sanitized["x-plain"], o.rounds))
	worst := slices.MaxFunc(byKernel, func(a, b series) int { return cmp.Compare(a.median(nanoseconds), b.median(nanoseconds)) })
	t.row("Sanitizer: the worst of a tiled product, a vector sum and the corpus, over the plain interpreter's CPU time", times, []series{worst}, target{0, 4, "≤ 4×"})
	return nil
}

// interpreterMetrics runs a benchmark once for each round, and returns its figures by unit.
// One unit must be among them.
func (o options) interpreterMetrics(name, needed string, iterations int) (map[string]series, error) {
	cmd := exec.Command("go", "test", "-run=^$", "-bench=^Benchmark"+name+"$/"+nullProfile, "-cpu=1",
		fmt.Sprintf("-benchtime=%dx", iterations), "-count="+strconv.Itoa(o.rounds), "./sim/internal/isa")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	metrics := map[string]series{}
	words := strings.Fields(string(out))
	for i := 1; i < len(words); i++ { // a unit follows its number
		if value, err := strconv.ParseFloat(words[i-1], 64); err == nil {
			metrics[words[i]] = append(metrics[words[i]], sample{nanoseconds: value})
		}
	}
	if len(metrics[needed]) == 0 {
		return nil, fmt.Errorf("%v printed no result:\n%s", cmd, out)
	}
	return metrics, nil
}
