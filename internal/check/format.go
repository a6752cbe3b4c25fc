package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
)

// NewFormat returns the observer that writes a run to stdout in the named
// format. Formats that come out only at the end log their progress to stderr.
func NewFormat(name string, stdout, stderr io.Writer) (Observer, error) {
	switch name {
	case "text":
		return &text{out: output{w: stdout}}, nil
	case "tap":
		return &tap{out: output{w: stdout}}, nil
	case "json":
		return &whole{NewLog(stderr), stdout, writeJSON}, nil
	case "junit":
		return &whole{NewLog(stderr), stdout, writeJUnit}, nil
	}
	return nil, UsageError(fmt.Sprintf("-format %q: the formats are text, tap, junit and json", name))
}

// An output remembers its first error.
type output struct {
	w   io.Writer
	err error
}

func (o *output) printf(format string, args ...any) {
	if o.err == nil {
		_, o.err = fmt.Fprintf(o.w, format, args...)
	}
}

// flush puts what was written on the disk, if that is where it goes.
func (o *output) flush() error {
	if f, ok := o.w.(interface{ Sync() error }); ok {
		_ = f.Sync() // terminals and pipes refuse
	}
	return o.err
}

// whole is a format that needs the finished report.
type whole struct {
	Observer // the log
	w        io.Writer
	write    func(io.Writer, *Report) error
}

func (f *whole) End(r *Report) error { return cmp.Or(f.Observer.End(r), f.write(f.w, r)) }

func writeJSON(w io.Writer, r *Report) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(r)
}

// NewLog returns an observer that writes one line before each probe and one
// after it. If the machine goes down, the last line names the probe that did it.
func NewLog(w io.Writer) Observer { return &log{output{w: w}} }

type log struct{ out output }

func (l *log) line(format string, args ...any) error {
	l.out.printf(format+"\n", args...)
	return l.out.flush()
}

func (l *log) Begin(r *Report) error              { return l.line("%s", r.heading()) }
func (l *log) Starting(probe string, _ int) error { return l.line("start %s", probe) }
func (l *log) End(r *Report) error                { return l.line("%s", r.summary()) }

func (l *log) Finished(res Result) error {
	if res.Failure != nil {
		return l.line("%s %s: %s", res.Status, res.Probe, firstLine(res.Failure.Error))
	}
	return l.line("%s %s", res.Status, res.Probe)
}

func firstLine(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return line
}

// heading says in one line what is being tested.
func (s Setting) heading() string {
	h := fmt.Sprintf("kfdcheck %s on %s: %s", s.Gokfd, s.System, s.Driver)
	if s.GPU != "" {
		h += ", " + s.GPU
	}
	if s.Fault != "" {
		h += ", broken by -fault " + s.Fault
	}
	if s.Simulated {
		h += "; simulated, no hardware is tested"
	}
	return h
}

// summary gives the outcome in one line.
func (r *Report) summary() string {
	if r.Status == NoGPU {
		return "nothing was tested: " + r.Reason
	}
	s := fmt.Sprintf("%d passed, %d failed, %d skipped", r.count(Pass), r.count(Fail), r.count(Skip))
	if r.Simulated {
		s += " on a simulated GPU"
	}
	if first := r.FirstFailure(); first != nil {
		s += "; the first failure is " + first.Probe
	}
	for _, f := range r.flakes() {
		s += fmt.Sprintf("; %s is flaky (failed %d of %d)", f.probe, f.failed, f.failed+f.passed)
	}
	if r.Reason != "" {
		s += "; " + r.Reason
	}
	return s
}

// title names a result among those of all rounds.
func (res Result) title(rounds int) string {
	if rounds > 1 {
		return fmt.Sprintf("%s#%d", res.Probe, res.Round)
	}
	return res.Probe
}

// A detail is one labelled line about a result.
type detail struct{ label, text string }

// details lists what a person needs to follow up a result.
func (res Result) details() (list []detail) {
	add := func(label, text string) {
		if text != "" {
			list = append(list, detail{label, text})
		}
	}
	if f := res.Failure; f != nil {
		add("error", f.Error)
		add("expected", f.Expected)
		if c := f.Call; c != nil {
			add("call", c.Name+"("+c.Args+")")
			add("gave", c.Results)
			if c.Hung {
				add("errno", "none: the call never returned")
			} else {
				add("errno", cmp.Or(c.Errno, "none: the call succeeded"))
			}
		}
		add("look_at", strings.Join(f.Look, ", "))
		add("hint", f.Hint)
		add("simulator", strings.Join(f.Violations, "\n"))
	}
	if d := res.Defect; d != nil {
		add("known_defect", d.Name+": "+d.Description)
	}
	return list
}

// explanation is the details as lines that start with indent.
func (res Result) explanation(indent string) string {
	const labelWidth = 14
	var b strings.Builder
	for _, d := range res.details() {
		text := strings.ReplaceAll(d.text, "\n", "\n"+indent+strings.Repeat(" ", labelWidth))
		fmt.Fprintf(&b, "%s%-*s%s\n", indent, labelWidth, strings.ReplaceAll(d.label, "_", " ")+":", text)
	}
	return b.String()
}

// text is the format for people. A probe's name appears before it starts, and
// its outcome completes the line.
type text struct {
	out     output
	rounds  int
	started bool
}

func (t *text) Begin(r *Report) error {
	t.rounds = r.Rounds
	t.out.printf("%s\n\n", r.heading())
	return t.out.err
}

func (t *text) Starting(probe string, round int) error {
	t.started = true
	t.out.printf("%-18s ", Result{Probe: probe, Round: round}.title(t.rounds))
	return t.out.flush()
}

func (t *text) Finished(res Result) error {
	took := fmt.Sprintf("%.1f ms", float64(res.Duration)/float64(time.Millisecond))
	if !t.started {
		t.out.printf("%-18s ", res.title(t.rounds))
	}
	if res.Status == Skip {
		took = ""
	}
	t.started = false
	word := map[Status]string{Pass: "ok", Fail: "FAIL", Skip: "skip"}[res.Status]
	line := strings.TrimRight(fmt.Sprintf("%-4s %10s  %s", word, took, res.Note), " ")
	t.out.printf("%s\n%s", line, res.explanation("    "))
	return t.out.err
}

func (t *text) End(r *Report) error {
	if len(r.Results) > 0 {
		t.out.printf("\n")
	}
	t.out.printf("%s\n", r.summary())
	return t.out.err
}
