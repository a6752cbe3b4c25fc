package check

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gokfd/gokfd/internal/feature"
)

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

// conclusion gives the verdicts, and last the setting that the run has earned.
func (r *Report) conclusion() (lines []string) {
	if len(r.Verdicts) == 0 {
		return nil
	}
	for runtime, v := range r.Verdicts {
		line := fmt.Sprintf("%-6s %s", v.Runtime+":", v.describe())
		if runtime == gokfd && v.Outcome == WillRun && r.outrunsEarned() {
			line += " with the setting below"
		}
		lines = append(lines, line)
	}
	if r.Earned == "" {
		return append(lines, "earned: no setting, until gokfd is known to run")
	}
	return append(lines, fmt.Sprintf("earned: %s=%s", feature.Env, r.Earned))
}

// outrunsEarned reports whether the setting in force has a feature that was not earned.
func (r *Report) outrunsEarned() bool {
	inForce, _ := feature.Parse(r.Features) // both came from a Set
	earned, _ := feature.Parse(r.Earned)
	return !earned.Has(inForce &^ feature.AnyGPU)
}

func (v Verdict) describe() string {
	const mostNamed = 6
	untried := strings.Join(v.Untried, ", ")
	if len(v.Untried) > mostNamed {
		untried = fmt.Sprint(len(v.Untried), " probes")
	}
	switch v.Outcome {
	case WillRun:
		return "will run"
	case Unknown:
		return "not known; not tried: " + untried
	}
	var blockers []string
	for _, b := range v.BlockedBy {
		if b.Defect == "" {
			blockers = append(blockers, b.Probe)
		} else {
			blockers = append(blockers, fmt.Sprintf("%s (%s)", b.Probe, b.Defect))
		}
	}
	s := "blocked by " + strings.Join(blockers, ", ")
	if untried != "" {
		s += "; not tried: " + untried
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
