//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// baseDir is where, among what was built, the programs of another checkout lie.
const baseDir = "base"

// buildBase builds the Go programs of another checkout of gokfd.
func buildBase(dir, checkout string) error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(dir, baseDir)+"/", "./bench/client", "./bench/first")
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the benchmarks in %s: %w\n%s", checkout, err, out)
	}
	return nil
}

// reportAgainstBase prints each of gokfd's figures beside that of another checkout.
func reportAgainstBase(w io.Writer, o options) error {
	fmt.Fprintf(w, "This checkout against %s, on one device. Medians of %d processes, with the least and the greatest.\nA ratio is the median of the rounds' ratios.\n\n", o.base, o.rounds)
	fmt.Fprint(w, "| Measure | This | Base | | Target |\n|---|---|---|---|---|\n")
	t := table{w: w}
	noWorse := target{1, 1.1, "≤ 1.1× the base"}
	ran := false
	for _, measure := range []string{"launch", "replay", "wait", "first", "small", "large", "load", "upload"} {
		if o.only != "" && o.only != measure {
			continue
		}
		ran = true
		program := "client"
		if measure == "first" {
			program = "first"
		}
		results, err := o.compare(side{program: program, measure: measure}, side{program: filepath.Join(baseDir, program), measure: measure})
		if err != nil {
			return err
		}
		t.row(measure, duration, results, noWorse)
		t.row("… ioctls", ioctlCount, results)
		if measure == "first" {
			t.row("… peak resident memory", resident, results, noWorse)
			t.row("… program", fileSize, results, noWorse)
		}
	}
	if !ran {
		return fmt.Errorf("there is no measure %q", o.only)
	}
	return nil
}
