package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/trace"
)

func (c *command) show() int {
	if c.NArg() != 1 {
		return c.Misuse("show takes one FILE")
	}
	t, err := c.load(c.Arg(0))
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	w := bufio.NewWriter(c.Stdout)
	p := c.newPrinter(w, t.Header)
	for i := range t.Records {
		p.print(&t.Records[i])
	}
	if err := cmp.Or(p.finish(), w.Flush()); err != nil {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}

// A printer writes a trace as the flags ask. After an error it only counts.
type printer struct {
	json    *trace.Writer // nil for text
	lines   io.Writer     // nil for no text
	totals  io.Writer
	summary trace.Summary
	err     error
}

func (c *command) newPrinter(w io.Writer, h trace.Header) *printer {
	p := &printer{totals: w}
	switch {
	case c.json || c.output != "":
		p.totals = c.Stderr
		p.json, p.err = trace.NewWriter(w, h)
		return p
	case !c.summary:
		p.lines = w
	}
	_, p.err = fmt.Fprintf(w, "# %v\n", h)
	return p
}

func (p *printer) print(r *trace.Record) {
	p.summary.Add(r)
	p.write(r)
}

// write prints a record without counting it.
func (p *printer) write(r *trace.Record) {
	switch {
	case p.err != nil:
	case p.json != nil:
		p.err = p.json.Write(r)
	case p.lines != nil:
		_, p.err = fmt.Fprintln(p.lines, line(r))
	}
}

func (p *printer) finish() error {
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.totals, "\n%v", &p.summary)
	}
	return p.err
}

// line returns a record with its time, thread and duration.
func line(r *trace.Record) string {
	who := fmt.Sprint(r.PID)
	if r.TID != 0 && r.TID != r.PID {
		who += fmt.Sprint("/", r.TID)
	}
	s := fmt.Sprintf("%.6f %s %v", r.Time.Seconds(), who, r)
	if r.Duration > 0 {
		s += fmt.Sprintf(" <%v>", r.Duration.Round(100*time.Nanosecond))
	}
	return s
}
