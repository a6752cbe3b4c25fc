package check

import (
	"encoding/json"
	"strings"
)

// tap is version 13 of the Test Anything Protocol. The plan comes last, so a
// run that is cut short is seen as one.
type tap struct {
	out    output
	rounds int
	n      int
}

func (t *tap) Begin(r *Report) error {
	t.rounds = r.Rounds
	t.out.printf("TAP version 13\n# %s\n", r.heading())
	return t.out.err
}

func (t *tap) Starting(probe string, _ int) error {
	t.out.printf("# start %s\n", probe)
	return t.out.flush()
}

func (t *tap) Finished(res Result) error {
	t.n++
	title := strings.ReplaceAll(res.title(t.rounds), "#", " round ") // # would start a directive
	details := res.details()
	switch res.Status {
	case Skip:
		t.out.printf("ok %d - %s # SKIP %s\n", t.n, title, res.Note)
	case Fail:
		t.out.printf("not ok %d - %s\n", t.n, title)
	default:
		t.out.printf("ok %d - %s\n", t.n, title)
		if res.Note != "" {
			details = append([]detail{{"note", res.Note}}, details...)
		}
	}
	if len(details) > 0 {
		t.out.printf("  ---\n")
		for _, d := range details {
			quoted, _ := json.Marshal(d.text) // never fails, and is YAML too
			t.out.printf("  %s: %s\n", d.label, quoted)
		}
		t.out.printf("  ...\n")
	}
	return t.out.err
}

func (t *tap) End(r *Report) error {
	switch {
	case r.Status == NoGPU:
		t.out.printf("1..0 # SKIP %s\n", r.Reason)
	case r.Reason != "":
		t.out.printf("Bail out! %s\n", r.Reason)
	default:
		t.out.printf("# %s\n", r.summary())
		for _, line := range r.conclusion() {
			t.out.printf("# %s\n", line)
		}
		t.out.printf("1..%d\n", t.n)
	}
	return t.out.err
}
