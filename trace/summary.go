package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A Summary counts calls by name. The zero value is an empty summary. It is not safe
// for concurrent use.
type Summary struct {
	byName map[string]*tally
	lost   uint64
}

type tally struct {
	name     string
	calls    int
	total    time.Duration
	longest  time.Duration
	failures map[string]int // by errno
}

// Add counts a record.
func (s *Summary) Add(r *Record) {
	if r.Call == Lost {
		s.lost += r.Lost
		return
	}
	name := r.Name()
	t := s.byName[name]
	if t == nil {
		if s.byName == nil {
			s.byName = make(map[string]*tally)
		}
		t = &tally{name: name, failures: make(map[string]int)}
		s.byName[name] = t
	}
	t.calls++
	t.total += r.Duration
	t.longest = max(t.longest, r.Duration)
	if r.Errno != "" || r.Unfinished {
		t.failures[r.outcome()]++
	}
}

// String returns a table of the calls, the costliest first, and a line of
// totals that includes the number of events lost.
func (s *Summary) String() string {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	if len(s.byName) > 0 {
		fmt.Fprintln(w, "call\tcount\ttotal\tlongest\terrors")
	}
	var calls, failed int
	for _, t := range slices.SortedFunc(maps.Values(s.byName), func(a, b *tally) int {
		return cmp.Or(cmp.Compare(b.total, a.total), cmp.Compare(b.calls, a.calls), cmp.Compare(a.name, b.name))
	}) {
		var failures []string
		for _, errno := range slices.Sorted(maps.Keys(t.failures)) {
			failures = append(failures, fmt.Sprint(t.failures[errno], " ", errno))
			failed += t.failures[errno]
		}
		calls += t.calls
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\n", t.name, t.calls, brief(t.total), brief(t.longest), cmp.Or(strings.Join(failures, ", "), "-"))
	}
	w.Flush()
	return fmt.Sprintf("%scalls: %d, failed: %d, events lost: %d\n", &table, calls, failed, s.lost)
}

// brief prints about three digits of a duration, or a dash if it is unknown.
func brief(d time.Duration) string {
	if d <= 0 {
		return "-"
	}
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
