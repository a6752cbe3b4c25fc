//go:build linux

package main

import (
	"fmt"
	"io"
	"strconv"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A table is written a row at a time, as Markdown.
type table struct {
	w       io.Writer
	counted bool // the device counts ioctls
}

// A target bounds the ratio of gokfd's figure to a peer's.
type target struct {
	peer int // an index into the row's series; 0 bounds gokfd's own figure
	most float64
	text string
}

// A figure is something that a sample holds, with the way to print it.
type figure struct {
	of     func(sample) float64
	format func(float64) string
}

var (
	duration    = figure{nanoseconds, formatDuration}
	ioctlCount  = figure{func(s sample) float64 { return s.ioctls }, formatCount}
	allocations = figure{func(s sample) float64 { return s.allocations }, formatCount}
	resident    = figure{func(s sample) float64 { return s.residentBytes }, formatMiB}
	fileSize    = figure{func(s sample) float64 { return s.fileBytes }, formatMiB}
)

// formatCount keeps three digits, with no exponent.
func formatCount(n float64) string {
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 3, 64), 64) // it has just been formatted
	return strconv.FormatFloat(n, 'f', -1, 64)
}

func formatMiB(n float64) string { return fmt.Sprintf("%.2f MiB", n/(1<<20)) }

func formatDuration(ns float64) string {
	switch {
	case ns >= 999500:
		return formatCount(ns/1e6) + " ms"
	case ns >= 999.5:
		return formatCount(ns/1e3) + " µs"
	}
	return formatCount(ns) + " ns"
}

// row prints gokfd's series and its peers', of which there may be two.
func (t table) row(name string, f figure, results []series, targets ...target) {
	fmt.Fprintf(t.w, "| %s |", name)
	for i := range 3 {
		if i < len(results) {
			median, least, greatest := results[i].spread(f.of)
			fmt.Fprint(t.w, " ", f.format(median))
			if f.format(least) != f.format(greatest) {
				fmt.Fprintf(t.w, " (%s to %s)", f.format(least), f.format(greatest))
			}
		}
		fmt.Fprint(t.w, " |")
	}
	for i, target := range targets {
		value, verdict, ratio := results[0].median(f.of), "met", ""
		if target.peer != 0 {
			value = results[0].over(results[target.peer], f.of)
			ratio = fmt.Sprintf("%.3g×, ", value)
		}
		if value > target.most {
			verdict = "**missed**"
		}
		if i > 0 {
			fmt.Fprint(t.w, ";")
		}
		fmt.Fprintf(t.w, " %s: %s%s", target.text, ratio, verdict)
	}
	fmt.Fprintln(t.w, " |")
}

// timeRows prints a time and, beside it, the ioctls that are part of it.
func (t table) timeRows(name string, results []series, ioctls []target, targets ...target) {
	t.row(name, duration, results, targets...)
	if t.counted {
		t.row("… ioctls", ioctlCount, results, ioctls...)
	}
}

func ofHIP(most float64) target { return target{1, most, fmt.Sprintf("≤ %v× HIP", most)} }

func report(w io.Writer, o options) error {
	simulated := ioctl.System().Capabilities().Simulated
	t, none := table{w, simulated}, []target{{0, 0, "0"}}
	device := "this machine's GPU"
	if simulated {
		device = "a simulated null device (kfdsim -null), where no kernel runs and an ioctl costs more than on hardware"
	}
	fmt.Fprintf(w, "Host cost on %s. Medians of %d processes, with the least and the greatest.\nA ratio is the median of the rounds' ratios.\n\n", device, o.rounds)
	fmt.Fprint(w, "| Measure | gokfd | HIP | C on ROCr | Target |\n|---|---|---|---|---|\n")

	ran := false
	for _, m := range []struct {
		name     string
		programs []string
		print    func([]series)
	}{
		{"launch", []string{"client", "hip", "rocr"}, func(r []series) {
			t.timeRows("CPU time per launch", r, none, ofHIP(0.07))
			t.row("… heap allocations", allocations, r[:1], none...)
		}},
		{"bindings", []string{"client", "hip", "rocr"}, func(r []series) {
			t.timeRows("CPU time per launch through kfdgen's bindings", r, none, ofHIP(0.045), target{2, 1.5, "≤ 1.5× the C"})
			t.row("… heap allocations", allocations, r[:1], none...)
		}},
		{"streams", []string{"client"}, func(r []series) {
			const least = 1.7
			rate := r[1].over(r[0], nanoseconds)
			t.row("Time per launch from one goroutine", duration, r[1:])
			t.row("… from two, on two streams", duration, r[:1], target{0, r[0].median(nanoseconds) * rate / least, fmt.Sprintf("≥ %v× one's rate (%.3g×)", least, rate)})
		}},
		{"replay", []string{"client", "hip"}, func(r []series) { t.timeRows("CPU time per kernel of a replayed 100", r, nil, ofHIP(0.07)) }},
		{"wait", []string{"client", "hip", "rocr"}, func(r []series) { t.timeRows("Launch and wait", r, nil, ofHIP(0.25)) }},
		{"first", []string{"first", "hip", "rocr"}, func(r []series) {
			t.timeRows("Process start to first finished kernel", r, []target{{0, 50, "≤ 50"}}, ofHIP(0.015), target{2, 0.3, "≤ 0.3× ROCr"})
			t.row("… peak resident memory", resident, r, target{2, 1, "below ROCr"})
			t.row("… program and libraries, without glibc", fileSize, r, target{0, 4 << 20, "≤ 4 MiB"})
		}},
		{"small", []string{"client", "hip"}, func(r []series) { t.timeRows("Allocate and free 4 KiB", r, none, ofHIP(0.15)) }},
		{"large", []string{"client", "hip"}, func(r []series) { t.timeRows("Allocate and free 64 MiB", r, none, ofHIP(0.15)) }},
		{"load", []string{"client", "hip"}, func(r []series) { t.timeRows("Load 1,000 kernels and launch one", r, nil, ofHIP(0.1)) }},
		{"upload", []string{"client"}, func(r []series) {
			t.row("A plain `copy` of 256 MiB on two cores", duration, r[1:])
			speed := r[1].median(nanoseconds) / r[0].median(nanoseconds)
			t.timeRows("Upload 256 MiB from a Go slice", r[:1], nil, target{0, r[1].median(nanoseconds) / 0.9, fmt.Sprintf("≥ 0.9× the copy's speed (%.2g×)", speed)})
		}},
	} {
		if o.only != "" && o.only != m.name {
			continue
		}
		ran = true
		var sides []side
		for _, program := range m.programs {
			sides = append(sides, side{program: program, measure: m.name})
		}
		if m.name == "upload" {
			sides = append(sides, side{program: "client", measure: "copy"})
		}
		if m.name == "streams" {
			sides = append(sides, side{program: "client", measure: "stream"})
		}
		results, err := o.compare(sides...)
		if err != nil {
			return err
		}
		m.print(results)
		if m.name == "launch" {
			if err := t.systemCallRow(o, sides); err != nil {
				return err
			}
		}
	}
	if !ran {
		return fmt.Errorf("there is no measure %q", o.only)
	}
	return nil
}

func (t table) systemCallRow(o options, sides []side) error {
	var results []series
	for _, s := range sides {
		s.env = peerSettings[len(peerSettings)-1]
		n, err := o.systemCalls(s)
		if err != nil {
			return err
		}
		results = append(results, series{{ioctls: n}})
	}
	t.row("… system calls of any kind", ioctlCount, results, target{0, 0, "0"})
	return nil
}
