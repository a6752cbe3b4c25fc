package report

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Frame reads the GPUs' usage and processes anew, and returns the lines that
// show them. If rows is above 0, there are no more lines than that.
func (r *Report) Frame(now time.Time, rows int) []string {
	r.now = now
	holders, _ := r.holders()   // a snapshot has none
	for _, h := range holders { // a process keeps its card awake, so there is no sleep to put off
		delete(r.sensors, r.GPUs[h.GPU].MemoryUsage(r.src).Card)
	}
	heading := now.Format(time.DateTime) + "  " + r.heading()
	gpus := r.usageLines()
	var processes []string
	if len(holders) > 0 {
		processes = r.holderLines(holders)
	}
	if rows > 0 {
		room := rows - 2 // less the heading and the gap
		gpus = shorten(gpus, max(room-len(processes), room*2/3), "GPUs")
		processes = shorten(processes, room-len(gpus), "processes")
	}
	lines := append([]string{heading}, gpus...)
	if len(processes) > 0 {
		lines = slices.Concat(lines, []string{""}, processes)
	}
	return lines
}

// shorten fits a table with its heading into that many lines.
func shorten(table []string, rows int, what string) []string {
	if len(table) <= rows {
		return table
	}
	if rows <= 0 {
		return nil
	}
	kept := rows - 1
	return append(table[:kept], fmt.Sprintf("and %d more %s", len(table)-max(kept, 1), what))
}

func (r *Report) usageLines() []string {
	var text strings.Builder
	t := table(&text)
	fmt.Fprintln(t, "GPU\tTARGET\tUSED\tMEMORY\tGTT\tLOAD\tTEMP\tPOWER\tCLOCK\tPRODUCT")
	for i, g := range r.GPUs {
		u := r.usage(g.Node)
		sensors := []string{figure(u.BusyPercent, "%"), figure(u.Celsius, " C"), figure(u.Watts, " W"), figure(u.ShaderMHz, " MHz")}
		if u.Asleep {
			sensors = []string{"asleep", "-", "-", "-"}
		}
		product := r.product(g.Node)
		if u.Partition {
			product = fmt.Sprintf("part of %v, %s", u.Card, product)
		}
		fmt.Fprintf(t, "%d\t%v\t%s\t%s\t%s\t%s\t%s\n", i, g.Target,
			sizeIfKnown(u.MemoryUsed), memorySize(g.Node), sizeIfKnown(u.GTTUsed), strings.Join(sensors, "\t"), product)
	}
	_ = t.Flush() // into memory
	return splitLines(text.String())
}

func (r *Report) holderLines(holders []holder) []string {
	var text strings.Builder
	_ = r.holderTable(&text, holders) // into memory
	return splitLines(text.String())
}

func splitLines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
