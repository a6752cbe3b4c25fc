package check

import (
	"fmt"
	"strings"
	"time"
)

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
	for _, line := range r.conclusion() {
		t.out.printf("%s\n", line)
	}
	return t.out.err
}
