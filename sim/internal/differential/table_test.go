//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
)

// facts holds values by name.
type facts map[string]string

// absent is the value of a fact that only the other runtime gave rise to.
const absent = "absent"

// A difference is a fact with two values.
type difference struct{ fact, hip, gokfd string }

func differences(hip, gokfd facts) (list []difference) {
	all := maps.Clone(hip)
	maps.Copy(all, gokfd)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if d := (difference{name, cmp.Or(hip[name], absent), cmp.Or(gokfd[name], absent)}); d.hip != d.gokfd {
			list = append(list, d)
		}
	}
	return list
}

// A table lists the differences that are allowed.
type table []*row

// A row has the patterns of a fact and of its two values.
type row struct {
	cells [3][]*pattern
	text  string
}

// A pattern is the text of a code span, in which * stands for anything.
type pattern struct {
	*regexp.Regexp
	text string
	seen atomic.Bool
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

// parseTable reads the Markdown table whose columns are Fact, HIP, gokfd, Why
// and Cost. A cell may have several patterns, of which one must match.
func parseTable(markdown string) (table, error) {
	_, body, ok := strings.Cut(strings.ReplaceAll(markdown, "\r\n", "\n"), "| Fact | HIP | gokfd | Why | Cost |\n|---|---|---|---|---|\n")
	if !ok {
		return nil, errors.New("there is no table of differences")
	}
	body, _, _ = strings.Cut(body, "\n\n")
	var t table
	for line := range strings.Lines(body) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if len(cells) != 5 {
			return nil, fmt.Errorf("this row lacks a fact, two values, a reason or a cost: %s", line)
		}
		r := &row{text: cells[0]}
		for i := range r.cells {
			for _, m := range codeSpan.FindAllStringSubmatch(cells[i], -1) {
				expr := "^" + strings.ReplaceAll(regexp.QuoteMeta(m[1]), `\*`, ".*") + "$"
				r.cells[i] = append(r.cells[i], &pattern{Regexp: regexp.MustCompile(expr), text: m[1]})
			}
			if len(r.cells[i]) == 0 {
				return nil, fmt.Errorf("column %d of this row has no pattern: %s", i+1, line)
			}
		}
		t = append(t, r)
	}
	return t, nil
}

// allows reports whether a row matches d, and notes the patterns that did.
func (t table) allows(d difference) bool {
	return slices.ContainsFunc(t, func(r *row) bool {
		var matched []*pattern
		for i, value := range []string{d.fact, d.hip, d.gokfd} {
			j := slices.IndexFunc(r.cells[i], func(p *pattern) bool { return p.MatchString(value) })
			if j < 0 {
				return false
			}
			matched = append(matched, r.cells[i][j])
		}
		for _, p := range matched {
			p.seen.Store(true)
		}
		return true
	})
}

// stale lists the patterns that no difference has needed.
func (t table) stale() (list []string) {
	for _, r := range t {
		for _, p := range slices.Concat(r.cells[:]...) {
			if !p.seen.Load() {
				list = append(list, fmt.Sprintf("`%s` in the row of %s", p.text, r.text))
			}
		}
	}
	return list
}
