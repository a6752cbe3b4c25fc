package main

import (
	"fmt"
	"slices"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/trace"
)

func (c *command) diff() int {
	if c.NArg() != 2 {
		return c.Misuse("diff takes two files")
	}
	var traces [2]*trace.Trace
	for i, name := range c.Args() {
		var err error
		if traces[i], err = c.load(name); err != nil {
			return c.Fail(cli.Usage, err) // as for diff(1), 1 has a meaning of its own
		}
	}
	for i, t := range traces {
		fmt.Fprintf(c.Stdout, "%c: %s (%v; %d records)\n", 'A'+i, c.Arg(i), t.Header, len(t.Records))
		if slices.ContainsFunc(t.Records, func(r trace.Record) bool { return r.Call == trace.Lost }) {
			advice := "; trace again with a larger -buffer"
			if t.Truncated || t.Header.Source == "ptrace" { // which has no buffer
				advice = ""
			}
			fmt.Fprintf(c.Stderr, "kfdtrace: %s lost events, so the comparison may mislead%s\n", c.Arg(i), advice)
		}
	}

	found := trace.Diff(traces[0], traces[1])
	if len(found) == 0 {
		fmt.Fprintln(c.Stdout, "the traces agree")
		return cli.OK
	}
	// Two systems often differ harmlessly before the call that goes wrong.
	firstAnswer := slices.IndexFunc(found, func(d trace.Difference) bool { return d.Outcome })
	shown := 0
	for i, d := range found {
		switch {
		case i == 0:
			fmt.Fprint(c.Stdout, "\nfirst divergence: ")
		case i == firstAnswer:
			fmt.Fprint(c.Stdout, "\nfirst different answer from the driver: ")
		case c.all:
			fmt.Fprintln(c.Stdout)
		default:
			continue
		}
		shown++
		fmt.Fprintln(c.Stdout, d.Reason)
		for side, index := range []int{d.A, d.B} {
			if index >= 0 {
				fmt.Fprintf(c.Stdout, "  %c #%d %v\n", 'A'+side, index+1, &traces[side].Records[index])
			}
		}
	}
	if shown < len(found) {
		fmt.Fprintf(c.Stdout, "\n-all shows %d more\n", len(found)-shown)
	}
	return cli.Failure
}
