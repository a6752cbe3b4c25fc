package trace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Difference is a place where two traces diverge.
type Difference struct {
	// A and B are indexes of the two traces' records. One of them is -1 if
	// only the other trace has the call.
	A, B int
	// Outcome is set if the driver answered differently, or if a call that only
	// one trace has went wrong. Otherwise the programs asked for different things.
	Outcome bool
	// Reason says what differs, in words.
	Reason string
}

// Diff lines up two traces of the same job, process by process, and returns
// their differences in order.
//
// Addresses, handles, descriptors and ids are compared by what they stand for.
// What depends on timing is set aside: waits that report no error or exception,
// SET_EVENT, RESET_EVENT, clock readings, calls that had to be restarted, the
// number of like staging buffers, and the order of releases that follow each
// other. So are facts about the machine, such as the driver's minor version,
// the apertures and the free memory. Lost records are skipped.
func Diff(a, b *Trace) []Difference {
	var d differ
	as, bs := stepsOf(a), stepsOf(b)
	n := max(len(as), len(bs))
	as, bs = append(as, make([][]*step, n-len(as))...), append(bs, make([][]*step, n-len(bs))...)
	for i := range n {
		d.align(as[i], bs[i])
	}
	return d.found
}

type differ struct{ found []Difference }

// lookahead bounds the search for the place where two traces meet again.
const lookahead = 128

func (d *differ) align(a, b []*step) {
	for len(a) > 0 || len(b) > 0 {
		i, j := nextMatch(a, b)
		// A changed call may happen to equal a later one. It was changed, not
		// added or dropped, if the traces then keep in step at least as long.
		if i+j > 0 && inStep(a, b) >= max(1, inStep(a[i:], b[j:])) {
			d.compare(a[0], b[0])
			a, b = a[1:], b[1:]
			continue
		}
		d.gap(a[:i], b[:j])
		if a, b = a[i:], b[j:]; len(a) > 0 && len(b) > 0 && sameCall(a[0], b[0]) {
			d.compare(a[0], b[0])
			a, b = a[1:], b[1:]
		}
	}
}

// nextMatch returns the nearest pair of equal calls, or else the end of the
// stretch that it searched.
func nextMatch(a, b []*step) (i, j int) {
	for distance := range min(lookahead, len(a)+len(b)) {
		for i := max(0, distance-len(b)+1); i <= min(distance, len(a)-1); i++ {
			if sameCall(a[i], b[distance-i]) {
				return i, distance - i
			}
		}
	}
	return min(len(a), lookahead/2), min(len(b), lookahead/2)
}

// inStep counts the leading calls that have the same names, up to lookahead.
func inStep(a, b []*step) (n int) {
	for n < min(len(a), len(b), lookahead) && a[n].name == b[n].name {
		n++
	}
	return n
}

// gap reports stretches that have no equal calls. Calls of the same name are
// taken for one call with different arguments.
func (d *differ) gap(a, b []*step) {
	for _, s := range a {
		j := slices.IndexFunc(b, func(t *step) bool { return t.name == s.name })
		if j < 0 {
			d.found = append(d.found, Difference{s.index, -1, s.wentWrong(), s.only("A")})
			continue
		}
		d.gap(nil, b[:j])
		d.compare(s, b[j])
		b = b[j+1:]
	}
	for _, s := range b {
		d.found = append(d.found, Difference{-1, s.index, s.wentWrong(), s.only("B")})
	}
}

func (s *step) reportsException() bool {
	return s.request == ioctl.AMDKFD_IOC_WAIT_EVENTS && len(s.results) > 0
}
func (s *step) wentWrong() bool { return s.outcome != "ok" || s.reportsException() }

func (s *step) only(side string) string {
	if s.reportsException() {
		return "a GPU exception is reported only in " + side
	}
	return s.name + " is only in " + side
}

// twins reports whether two terms name the same place in objects that were made
// by calls that line up. If those differ, that has been reported.
func twins(x, y term) bool {
	return x.object != nil && y.object != nil && x.object.twin == y.object && x.offset == y.offset
}

func sameCall(a, b *step) bool {
	if a.name != b.name {
		return false
	}
	for x, y := range pairs(a.args, b.args) {
		if x.value != y.value && !twins(x, y) {
			return false
		}
	}
	return true
}

// pairs yields the terms of two lists that have the same name. A term that one
// list lacks is paired with an absent one, unless it may have gone unseen.
func pairs(a, b []term) func(func(x, y term) bool) {
	find := func(list []term, t term) (term, bool) {
		if i := slices.IndexFunc(list, func(u term) bool { return u.name == t.name }); i >= 0 {
			return list[i], true
		}
		return term{name: t.name, value: "absent"}, false
	}
	return func(yield func(x, y term) bool) {
		for _, x := range a {
			if y, found := find(b, x); (found || !x.fleeting) && !yield(x, y) {
				return
			}
		}
		for _, y := range b {
			if x, found := find(a, y); !found && !y.fleeting && !yield(x, y) {
				return
			}
		}
	}
}

// compare reports the differences between two steps that are lined up.
func (d *differ) compare(a, b *step) {
	var answers []string
	if a.outcome != b.outcome {
		answers = []string{fmt.Sprintf("the result is %s in A, %s in B", a.outcome, b.outcome)}
	} else {
		answers = compareTerms(a.results, b.results)
	}
	if reasons := append(compareTerms(a.args, b.args), answers...); len(reasons) > 0 {
		d.found = append(d.found, Difference{a.index, b.index, len(answers) > 0, a.name + ": " + strings.Join(reasons, "; ")})
	}
	if a.made != nil && b.made != nil {
		a.made.twin, b.made.twin = b.made, a.made
	}
}

func compareTerms(a, b []term) (reasons []string) {
	for x, y := range pairs(a, b) {
		switch {
		case twins(x, y):
		case x.value != y.value:
			reasons = append(reasons, fmt.Sprintf("%s is %s in A, %s in B", x.name, x.value, y.value))
		case x.object != nil && y.object != nil && x.object.twin != nil && y.object.twin != nil:
			reasons = append(reasons, fmt.Sprintf("%s is a different %s", x.name, x.object.what))
		}
	}
	return reasons
}
